/** The Source pane: the cells and files of the run, at this step's line. A click in the margin sets a breakpoint.
 * The lines that the selected finding names are marked. */
import { button, small } from "../frame/controls.js";
import { el, fill, mark, scrollWithin } from "../frame/dom.js";
import { STATE_GLYPHS, State } from "../state/run.js";
import { codeText, cppListing } from "./cpp.js";

/** @type {[string, number][]} */
const NO_SITES = [];

/** @param {import("../state/app.js").App} app @returns {import("../frame/controls.js").Pane} */
export function sourcePane(app) {
  const [own, cpp] = [ownSource(app), cppListing(app)];
  const [element, tools] = [el("div.snb-sources", {}, own.element, cpp.element), el("div")];

  function paint() {
    const showsCpp = app.scene.hasCpp && app.arranged.showsCpp;
    const toggle = () => app.arrange({ showsCpp: !showsCpp, maximised: showsCpp ? "" : "main" });
    const props = { "aria-pressed": showsCpp, title: "Show the same graph as simpler's C++" };
    fill(tools, app.scene.hasCpp && button("C++", toggle, props));
    cpp.element.hidden = !showsCpp;
    own.paint();
    if (showsCpp) cpp.paint();
  }

  return { element, tools, paint };
}

/** @param {import("../state/app.js").App} app @returns {import("../frame/controls.js").Pane} */
function ownSource(app) {
  const { run, scene } = app;
  const element = el("div.snb-source", { tabindex: 0, role: "group", "aria-label": "Source" });
  /** @type {{key: number[], lines: number[], row: HTMLElement, margin: HTMLElement, tally: HTMLElement}[]} */
  const active = [];
  /** @type {Map<string, HTMLElement>} every row, by its place and number */
  const rowAt = new Map();
  /** @type {HTMLElement[]} */
  let blamed = [];
  let [followedStep, followedTask, followedSites] = [-1, -1, NO_SITES];

  /** @param {Wire.SourceFile} file @param {number} nth */
  function section({ place, remark, rows }, nth) {
    const drawn = rows.map(({ number, html, lines }, at) => {
      const gap = at > 0 && number > rows[at - 1].number + 1;
      const code = codeText(html);
      if (!lines.length) return el("div.snb-source-row", { "data-gap": gap }, el("span", {}, String(number)), code);
      const label = place.startsWith("cell [") ? `${place}, line ${number}` : `${place}:${number}`;
      const onclick = () => app.toggleBreakpoint("line", [nth, at], label);
      const props = { type: "button", onclick, "aria-label": `Break on ${label}`, title: "Set or remove a breakpoint" };
      const [margin, tally] = [el("button", props, String(number)), el("span.snb-tally")];
      const row = el("div.snb-source-row", { "data-gap": gap }, margin, code, tally);
      active.push({ key: [nth, at], lines, row, margin, tally });
      return row;
    });
    for (const [at, { number }] of rows.entries()) rowAt.set(String([place, number]), drawn[at]);
    const style = `--margin: calc(30px + ${Math.max(String(rows.at(-1)?.number).length, 3)}ch)`;
    return el("div", { style }, el("div.snb-source-place", {}, el("b", {}, place), " ", small(remark)), drawn);
  }

  /** Count how many of each line's tasks are ready, and how many are running. */
  function tallies() {
    const counts = [State.READY, State.RUNNING].map(() => new Int32Array(scene.lines.length));
    const busy = run.where((task) => run.states[task] === State.READY || run.states[task] === State.RUNNING);
    for (const task of busy) counts[run.states[task] - State.READY][run.columns.line[task]]++;
    return counts;
  }

  /** Return the lines that the selected finding names, or those of the kernel that made the first wrong value. */
  function sitesToMark() {
    const { findings, comparison } = scene.verdicts;
    const isFirstMismatch = app.pinned && String(app.pinned) === String(comparison?.mismatches[0]?.[1].moment);
    return findings[app.selection.finding ?? -1]?.sites ?? (isFirstMismatch ? comparison?.sites : null) ?? NO_SITES;
  }

  /** @param {[string, number][]} sites */
  function blame(sites) {
    for (const row of blamed) mark(row, "data-blamed", false);
    blamed = sites.flatMap((site) => rowAt.get(String(site)) ?? []);
    for (const row of blamed) mark(row, "data-blamed", true);
    return blamed.at(-1);
  }

  function paint() {
    if (!element.firstChild) element.append(...app.channel.need("source").files.map(section));
    const [{ task = -1 }, sites] = [app.selection, sitesToMark()];
    const [now, selected, counts] = [app.event.line, run.columns.line[task] ?? -1, tallies()];
    for (const { key, lines, row, margin, tally } of active) {
      mark(row, "aria-current", lines.includes(now) ? "step" : "false");
      mark(row, "data-selected", lines.includes(selected));
      mark(margin, "aria-pressed", Boolean(app.breakpointOn("line", key)));
      const marks = counts.map((ofLine, nth) => {
        const [count, state] = [lines.reduce((sum, line) => sum + ofLine[line], 0), State.READY + nth];
        const props = { "data-state": state, title: `${count} ${run.stateName(state)}` };
        return count > 0 && el("b", props, `${STATE_GLYPHS[state]}${count > 1 ? count : ""}`);
      });
      if (tally.firstChild || marks.some(Boolean)) fill(tally, marks);
    }
    const wanted = task !== followedTask && selected >= 0 ? selected : app.step !== followedStep ? now : -1;
    const row = (active.find(({ lines }) => lines.includes(wanted)) ?? (followedStep < 0 ? active[0] : null))?.row;
    const shown = (sites !== followedSites && blame(sites)) || row;
    if (shown) scrollWithin(element, shown, shown.offsetHeight + 24);
    [followedStep, followedTask, followedSites] = [app.step, task, sites];
  }

  return { element, paint };
}
