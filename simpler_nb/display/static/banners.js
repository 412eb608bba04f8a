/** What a reader must know about this run: its fault, its witness's verdict, and its notes. */
import { button, el, fill, prose } from "./dom.js";

/** @param {import("./app.js").App} app @returns {import("./app.js").Pane} */
export function bannerPane(app) {
  const { failure, verdict, notes, canReturn, steps } = app.scene;
  const line = (text) => (text.startsWith("    ") ? el("pre", {}, text.trim()) : el("p", {}, prose(text)));
  const banner = (tone, text, ...rest) => el("div.snb-banner", { "data-tone": tone }, text.split("\n").map(line), rest);
  const showStuck = () => app.update({ position: steps, selection: { task: failure.task } });
  const progress = el("div", { role: "status" });
  const element = el(
    "div",
    {},
    failure && banner("error", `This run stops with ${failure.message}`, button("Show the stuck state", showStuck)),
    verdict && banner(verdict.wrong ? "error" : "note", `Witness. ${verdict.text}`),
    notes.length > 0 && banner("plain", notes.join(" ")),
    canReturn &&
      el(
        "div.snb-banner",
        {},
        button("‹ Back to the run before", () => app.replaceRun(["return"])),
      ),
    progress,
  );

  function paint() {
    const answer = app.command && app.channel.get(app.command);
    fill(
      progress,
      app.command && banner(answer?.error ? "error" : "note", answer?.error ?? "Waiting for the kernel …"),
    );
  }

  return { element, paint };
}
