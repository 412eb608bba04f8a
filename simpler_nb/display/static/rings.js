/** Each ring's slots and heap, and the task at its tail with what keeps it there. */
import { el, fill, grouped, small } from "./dom.js";
import { STATE_GLYPHS, State } from "./state.js";

const MOST_BLOCKS = 32; // more are drawn as one stretch
const SLIVER = 1 / 8; // when a run uses less of a resource than this, its bar shows only the start

/** @param {number} bytes */
function byteSize(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return `${Number((bytes / 1024 ** power).toPrecision(4))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** `urgent` says that the run comes near a ring's limits. @param {import("./app.js").App} app
 * @returns {import("./app.js").Pane} */
export function ringsPane(app) {
  const { run, scene } = app;
  const { address, nbytes, links, local, ring, scopeEnd } = run.tasks;
  const shownOf = (used, capacity, least) => (used < SLIVER * capacity ? Math.max(used * 1.25, least) : capacity);
  const rings = scene.rings.map(([slots, heap, pool], number) => {
    const tasks = run.where((task) => ring[task] === number);
    const top = tasks.reduce((highest, task) => Math.max(highest, address[task] + nbytes[task]), 0);
    const window = pool ? slots + 1 : slots; // a reclaiming ring keeps one slot free
    const [slotsShown, heapShown] = [shownOf(tasks.length, window, 6), shownOf(top, heap, 6144)];
    return { number, tasks, slots, heap, pool, window, slotsShown, heapShown };
  });
  const used = rings.filter(({ tasks }) => tasks.length > 0);

  /** @param {number[]} tasks @param {(task: number) => number[]} place @param {number} length @param {string} what */
  function blocks(tasks, place, length, what) {
    const style = (start, size) => `left: ${(100 * start) / length}%; width: ${(100 * size) / length}%`;
    if (tasks.length > MOST_BLOCKS) {
      const stretches = [];
      for (const [start, size] of tasks.map(place)) {
        const last = stretches.at(-1);
        if (last && last[0] + last[1] === start) last[1] += size;
        else stretches.push([start, size]);
      }
      return stretches.map(([start, size]) => el("span", { "data-state": State.RUNNING, style: style(start, size) }));
    }
    return tasks.map((task) => {
      const [start, size] = place(task);
      const label = `${what} of ${run.name(task)} ${run.id(task)}, ${run.stateName(run.states[task])}`;
      const props = {
        type: "button",
        title: label,
        style: style(start, size),
        "aria-label": label,
        "aria-current": task === app.selection.task,
        "data-key": `${what} ${task}`,
        "data-state": run.states[task],
        onclick: () => app.select({ task }),
      };
      const share = size / length;
      return el("button", props, share > 0.07 && STATE_GLYPHS[run.states[task]], share > 0.24 && ` ${run.id(task)}`);
    });
  }

  /** @param {number} task */
  function pin(task) {
    if (!rings[ring[task]].pool) return "is never reclaimed";
    if (run.states[task] < State.COMPLETED) return "has not completed";
    if (run.states[task] >= State.CONSUMED) return "is about to be reclaimed";
    if (run.stepOf(task, State.CONSUMED) === run.step + 1) return "is about to be consumed";
    return scopeEnd[task] > run.step ? "is pinned by its open scope" : "is retained by a consumer";
  }

  /** @param {any} sizes */
  function row({ number, tasks, slots, heap, pool, window, slotsShown, heapShown }) {
    const live = tasks.filter((task) => run.states[task] > State.UNSUBMITTED && run.states[task] < State.RECLAIMED);
    const owners = live.filter((task) => nbytes[task] > 0);
    const linksUsed = links[live.at(-1) ?? -1] ?? 0;
    const linkText = linksUsed > SLIVER * pool ? `, ${grouped(linksUsed)} of ${grouped(pool)} links` : "";
    const gauge = (caption, partial, content) =>
      el("div", {}, small(caption), el("div.snb-bar", { "data-partial": partial }, content));
    const slotBlocks = blocks(live, (task) => [local[task] % window, 1], slotsShown, "Slot");
    const heapBlocks = blocks(owners, (task) => [address[task], nbytes[task]], heapShown, "Heap block");
    const bytes = owners.reduce((sum, task) => sum + nbytes[task], 0);
    return el(
      "div.snb-ring",
      {},
      el("span.snb-pane-title", {}, `Ring ${number}`),
      gauge(`${grouped(live.length)} of ${grouped(slots)} slots${linkText}`, slotsShown < window, slotBlocks),
      gauge(`${byteSize(bytes)} of ${byteSize(heap)} heap`, heapShown < heap, heapBlocks),
      el(
        "div",
        {},
        small(live.length ? `Tail ${pin(live[0])}` : "Empty"),
        el("div", {}, live.length > 0 && app.chip(live[0])),
      ),
    );
  }

  const element = el("div.snb-pane.snb-rings", { hidden: used.length ? null : "" });
  const urgent = used.some((each) => each.slotsShown === each.window || each.heapShown === each.heap);
  return { element, urgent, paint: () => fill(element, used.map(row)) };
}
