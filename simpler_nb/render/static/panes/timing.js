/** The Timing pane: where the time went, and what would help. While it is open, the timeline marks the last chain. */
import { el, fill } from "../frame/dom.js";
import { Missing } from "../state/channel.js";

/** @param {import("../state/app.js").App} app @returns {import("../frame/controls.js").Pane} */
export function timingPane(app) {
  const element = el("div.snb-page-of.snb-timing", { tabindex: 0, role: "group", "aria-label": "Timing" });
  /** @type {unknown} */
  let painted = null;

  function paint() {
    const { before, after } = app.channel.need("timing");
    const changes = app.channel.ask("changes");
    if (changes === painted) return;
    painted = changes;
    fill(
      element,
      el("div", { html: before }),
      changes instanceof Missing
        ? el("p.snb-small", {}, el("b", {}, "What would help: "), changes.reason)
        : el("div", { html: changes.html }),
      el("div", { html: after }),
    );
  }

  return { element, paint };
}

/** Return the tasks that the timeline should highlight.
 * @param {import("../state/app.js").App} app @returns {Int32Array | null} */
export function litChain(app) {
  const timing = app.arranged.tabs.side === "Timing" ? app.channel.ask("timing") : null;
  return timing && !(timing instanceof Missing) ? timing.chain : null;
}
