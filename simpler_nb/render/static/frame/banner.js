/** The banner, which says what kind of run this is, links back, and shows the progress of a request for a new run. */
import { button, iconButton, prose } from "./controls.js";
import { el, fill } from "./dom.js";

/** @param {import("../state/app.js").App} app @returns {import("./controls.js").Pane} */
export function banner(app) {
  const told = app.scene.verdicts.banner;
  const element = el("div.snb-notices");

  function dismiss() {
    app.progress = null;
    app.paint();
  }

  function paint() {
    const missing = app.progress?.();
    const back =
      app.delivery.depth > 0 && button("‹ Back", () => app.open("back"), { title: "Go back to the previous run" });
    const words = told && el("span", { title: told.text.replaceAll("`", "") }, prose(told.text));
    fill(
      element,
      (told || back) && el("div.snb-banner", { "data-tone": told?.tone }, back, words),
      missing &&
        el(
          "div.snb-toast",
          { role: "status", "data-tone": missing.coming ? "note" : "error" },
          prose(missing.reason),
          iconButton("close", "Dismiss", dismiss),
        ),
    );
  }

  return { element, paint };
}
