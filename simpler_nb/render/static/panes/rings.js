/** The Rings pane: each ring's slots and heap, its oldest task, and why that task is not freed. Python computes it. */
import { chip, heading, paragraphs, prose, small } from "../frame/controls.js";
import { el, fill } from "../frame/dom.js";
import { byteSize, grouped } from "../state/numbers.js";
import { firstAbove, STATE_GLYPHS, State } from "../state/run.js";

const MOST_BLOCKS = 32; // more blocks than this are drawn as one bar

/** @param {import("../state/app.js").App} app @returns {import("../frame/controls.js").Pane} */
export function ringsPane(app) {
  const { run } = app;
  const element = el("div.snb-page-of.snb-rings", { tabindex: 0, role: "group", "aria-label": "Rings" });

  /** @param {number} task @param {string} what @param {string} style @param {number} share of the bar */
  function block(task, what, style, share) {
    const state = run.states[task];
    const label = `${what} of ${run.title(task)}, ${run.stateName(state)}`;
    const props = {
      type: "button",
      title: label,
      style,
      "aria-label": label,
      "aria-current": task === app.selection.task,
      "data-key": `${what} ${task}`,
      "data-state": state,
      onclick: () => app.select({ task }),
    };
    return el("button", props, share > 0.05 && STATE_GLYPHS[state], share > 0.18 && ` ${run.id(task)}`);
  }

  /** @param {Wire.RingGauge} gauge @param {Int32Array} tasks @param {number[]} live positions in both @param {string} what */
  function bar({ start, size, length, partial }, tasks, live, what) {
    const held = live.filter((at) => size[at] > 0);
    const style = (from = 0, width = 0) => `left: ${(100 * from) / length}%; width: ${(100 * width) / length}%`;
    /** @type {number[][]} */
    const stretches = [];
    for (const at of held) {
      const last = stretches.at(-1);
      if (last && last[0] + last[1] === start[at]) last[1] += size[at];
      else stretches.push([start[at], size[at]]);
    }
    const blocks =
      held.length > MOST_BLOCKS
        ? stretches.map((stretch) => el("span", { "data-state": State.RUNNING, style: style(...stretch) }))
        : held.map((at) => block(tasks[at], what, style(start[at], size[at]), size[at] / length));
    return el("div.snb-gauge", { "data-partial": partial }, blocks);
  }

  /** @param {Wire.RingTimeline} ring @param {string[]} reasons */
  function row(ring, reasons) {
    const now = firstAbove(ring.steps, app.step) - 1;
    const [tail, holder, links] = [ring.tail[now], ring.holder[now], ring.links[now]];
    const live = Array.from({ length: ring.head[now] - tail }, (_, nth) => tail + nth);
    const figures = [
      `${grouped(live.length)} of ${grouped(ring.slots)} slots`,
      `${byteSize(ring.bytes[now])} of ${byteSize(ring.heapBytes)} heap`,
      links >= 0 && `${grouped(links)} of ${grouped(ring.depPool)} links`,
    ];
    const pin = () => ["Tail ", chip(app, ring.tasks[tail]), " ", prose(reasons[ring.why[now]]), " "];
    return el(
      "div.snb-ring",
      {},
      heading(`Ring ${ring.number}${ring.where}`, small(figures.filter(Boolean).join(" · "))),
      el(
        "div.snb-fields",
        {},
        [small("slots"), bar(ring.slotGauge, ring.tasks, live, "Slot")],
        [small("heap"), bar(ring.heapGauge, ring.tasks, live, "Heap block")],
      ),
      el("p.snb-small", {}, live.length ? [pin(), holder >= 0 && chip(app, holder)] : "Empty."),
    );
  }

  function paint() {
    const { rings, reasons } = app.channel.need("rings");
    const faulty = (/** @type {Wire.RingTimeline} */ ring) =>
      Number(
        ring.number === run.ring(app.scene.refused) && ring.where.includes(run.onChip(app.scene.refused).slice(3)),
      );
    const rows = rings.toSorted((a, b) => faulty(b) - faulty(a)).map((ring) => row(ring, reasons));
    const { ringAdvice } = app.scene.verdicts;
    const advice =
      ringAdvice && el("div.snb-advice", { "data-role": "advice" }, el("b", {}, "What to do"), paragraphs(ringAdvice));
    fill(element, advice, rows.length ? rows : el("p.snb-hint", {}, "No task has entered a ring."));
  }

  return { element, paint };
}
