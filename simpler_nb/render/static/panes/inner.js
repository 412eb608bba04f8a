/** The extra pane for pipes or streams: a kernel's listing, or a plan's buffers on the host and on the device. */
import { prose, small } from "../frame/controls.js";
import { el, fill, scrollToTop, scrollWithin } from "../frame/dom.js";
import { firstAbove, STATE_GLYPHS, State } from "../state/run.js";

/** @type {Record<string, string>} */
const STRETCH_NAMES = { c: "current", s: "stale", u: "never written" };

/** @param {import("../state/app.js").App} app @returns {import("../frame/controls.js").Pane} */
export function innerPane(app) {
  const { run, scene } = app;
  const element = el("div.snb-page-of.snb-inner", { tabindex: 0, role: "group", "aria-label": scene.inner?.title });
  let [followed, followedStep] = [-1, app.step];

  /** @param {Wire.ListingPane} pane */
  function listingRows({ listing, rowOf }) {
    const running = new Map(scene.lanes.map((_, lane) => run.taskOn(lane)).map((task) => [rowOf[task], task]));
    const blamed = (scene.verdicts.findings[app.selection.finding ?? -1]?.tasks ?? []).map((task) => rowOf[task]);
    return listing.map(([code, remark, inserted], row) => {
      const task = running.get(row);
      const state = task === undefined ? null : State.RUNNING;
      const marks = { "data-selected": row === rowOf[app.subject], "data-blamed": blamed.includes(row) };
      return el(
        "div.snb-listed",
        { ...marks, "data-inserted": inserted, "data-state": state },
        el("span", {}, state !== null && STATE_GLYPHS[state]),
        el("span", {}, code),
        small(task === undefined ? remark : `${remark}: ${run.name(task)}`),
      );
    });
  }

  /** @param {string} side @param {string} cells one letter of STRETCH_NAMES for each stretch of the buffer */
  function strip(side, cells) {
    if (!cells) return small("not allocated");
    const held = Object.entries(STRETCH_NAMES).filter(([letter]) => cells.includes(letter));
    const label = `${side}: ${held.map(([, words]) => words).join(", ")}`;
    const stretches = (cells.match(/(.)\1*/g) ?? []).map((same) =>
      el("span", { "data-part": same[0], style: `flex: ${same.length}` }, same.length > 23 && STRETCH_NAMES[same[0]]),
    );
    return el("div.snb-strip", { role: "img", title: label, "aria-label": label }, stretches);
  }

  /** @param {Wire.BuffersPane} pane */
  function bufferRows({ buffers, reasons }) {
    const rows = buffers.map(({ name, steps, sides }) => {
      const [host, device] = sides[firstAbove(steps, app.step) - 1];
      return el("div.snb-sides", {}, el("code", {}, name), strip("host", host), strip("device", device));
    });
    const reason = reasons[app.subject];
    const why = reason ? `Why \`${run.name(app.subject)}\`: ${reason}.` : "Step forward to see why each step is there.";
    const head = el("div.snb-sides", {}, el("span"), small("host"), small("device"));
    return [head, rows, el("p", { "data-role": "reason" }, prose(why))];
  }

  function paint() {
    const { inner } = scene;
    if (!inner) return;
    fill(element, "listing" in inner ? listingRows(inner) : bufferRows(inner), el("p.snb-small", {}, inner.note));
    const row = element.querySelector("[data-selected=true]");
    const blamed = followed < 0 && element.querySelector("[data-blamed=true]");
    if (blamed) scrollToTop(element, blamed, 24);
    if (row && followed !== app.subject) scrollWithin(element, row);
    const stepped = "listing" in inner && app.step !== followedStep && element.children[inner.rowOf[app.event.task]];
    if (stepped) scrollWithin(element, stepped);
    [followed, followedStep] = [app.subject, app.step];
  }

  return { element, paint };
}
