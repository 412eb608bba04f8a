/** The graph as upstream's C++, beside its Python in the Source pane. The lines of this step's task are marked. */
import { paragraphs } from "../frame/controls.js";
import { el, mark, scrollWithin } from "../frame/dom.js";

/** Make the text of one row of code. A row that wraps goes on a little further in. @param {string} html */
export function codeText(html) {
  const code = el("span.snb-text", { html });
  code.style.setProperty("--hang", `${Math.min(Math.max(code.textContent?.search(/\S/) ?? 0, 0), 24) + 4}ch`);
  return code;
}

/** @param {import("../state/app.js").App} app @returns {import("../frame/controls.js").Pane} */
export function cppListing(app) {
  const element = el("div.snb-source", { tabindex: 0, role: "group", "aria-label": "C++" });
  /** @type {HTMLElement[]} */
  let rows = [];
  let [followedStep, followedTask] = [-1, -1];

  function paint() {
    const { rows: texts, remarks, first, end } = app.channel.need("cpp");
    if (!element.firstChild) {
      rows = texts.map((html, at) => el("div.snb-source-row", {}, el("span", {}, String(at + 1)), codeText(html)));
      const title = el("div.snb-source-place", {}, el("b", {}, "orchestration.cpp"), remarks.map(paragraphs));
      element.append(el("div", { style: "--margin: calc(10px + 4ch)" }, title, rows));
    }
    const [now, selected] = [app.event.task, app.selection.task ?? -1];
    for (const [at, row] of rows.entries()) {
      mark(row, "aria-current", first[now] <= at && at < end[now] ? "step" : "false");
      mark(row, "data-selected", first[selected] <= at && at < end[selected]);
    }
    const task = selected !== followedTask && selected >= 0 ? selected : app.step !== followedStep ? now : -1;
    for (const row of [rows[end[task] - 1], rows[first[task]]]) {
      if (row) scrollWithin(element, row, row.offsetHeight + 24);
    }
    [followedStep, followedTask] = [app.step, selected];
  }

  return { element, paint };
}
