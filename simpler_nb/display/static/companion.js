/** Beside named lanes: a tile kernel's listing with the running ops marked, or both sides of a plan's buffers. */
import { el, fill, paneHead, prose, small } from "./dom.js";
import { firstAbove, STATE_GLYPHS, State } from "./state.js";

const PARTS = { c: "current", s: "stale", u: "never written" };

/** @param {import("./app.js").App} app @returns {import("./app.js").Pane} */
export function companionPane(app) {
  const { run, scene } = app;
  const { title, note, listing, rowOf, buffers, reasons } = scene.companion ?? {};
  const body = el("div.snb-companion", { tabindex: 0, role: "group", "aria-label": title });
  const element = el("div.snb-pane", { hidden: title ? null : "" }, title && [paneHead(title, small(note)), body]);

  function listingRows() {
    const running = new Map(scene.lanes.map((_, lane) => run.taskOn(lane)).map((task) => [rowOf[task], task]));
    return listing.map(([code, remark, inserted], row) =>
      el(
        "div.snb-listed",
        { "data-inserted": inserted, "data-state": running.has(row) ? State.RUNNING : null },
        el("span", {}, running.has(row) && STATE_GLYPHS[State.RUNNING]),
        el("span", {}, code),
        small(running.has(row) ? `${remark}: ${run.name(running.get(row))}` : remark),
      ),
    );
  }

  /** @param {string} side @param {string} cells one letter of PARTS for each stretch of the buffer */
  function strip(side, cells) {
    if (!cells) return small("not allocated");
    const held = Object.entries(PARTS).filter(([letter]) => cells.includes(letter));
    const label = `${side}: ${held.map(([, words]) => words).join(", ")}`;
    const stretches = (cells.match(/(.)\1*/g) ?? []).map((same) =>
      el("span", { "data-part": same[0], style: `flex: ${same.length}` }, same.length > 11 && PARTS[same[0]]),
    );
    return el("div.snb-strip", { role: "img", title: label, "aria-label": label }, stretches);
  }

  function bufferRows() {
    const rows = buffers.map(({ name, steps, sides }) => {
      const [host, device] = sides[firstAbove(steps, app.step, 0, steps.length) - 1];
      return el("div.snb-sides", {}, el("code", {}, name), strip("host", host), strip("device", device));
    });
    const reason = reasons[app.subject];
    return [
      el(
        "p",
        {},
        prose(
          reason
            ? `Why \`${run.name(app.subject)}\`: ${reason}.`
            : "Select a step, or step forward, to see why it is there.",
        ),
      ),
      el("div.snb-sides", {}, el("span"), small("host"), small("device")),
      ...rows,
    ];
  }

  const paint = () => title && fill(body, listing ? listingRows() : bufferRows());
  return { element, paint };
}
