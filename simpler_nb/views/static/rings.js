/** Each ring's slots and heap, and the task at its tail with what keeps it there. */
import { el, grouped, paneHead, small } from "./dom.js";
import { STATE_GLYPHS, State } from "./state.js";

const MOST_BLOCKS = 32; // more are drawn as one stretch

/** @param {number} bytes */
function byteSize(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return `${Number((bytes / 1024 ** power).toPrecision(4))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** Returns a function that draws the rings as they are at the current step. @param {import("./app.js").App} app */
export function ringViews(app) {
  const { run, scene } = app;
  const { address, nbytes, links, local, ring, scopeEnd } = run.tasks;
  const members = scene.rings.map((_, number) => run.where((task) => ring[task] === number));

  /** A bar covers the whole resource unless the run uses only a sliver of it. */
  const extent = (used, capacity) => (used * 8 < capacity ? used : capacity);
  const heapShown = members.map((tasks, number) => {
    const used = tasks.reduce((top, task) => Math.max(top, address[task] + nbytes[task]), 0);
    return extent(used, scene.rings[number][1]);
  });

  /** @param {number[]} tasks @param {(task: number) => number[]} place @param {number} length @param {string} what */
  function bar(tasks, place, length, what) {
    const style = (start, size) => `left: ${(100 * start) / length}%; width: ${(100 * size) / length}%`;
    if (tasks.length > MOST_BLOCKS) {
      const stretches = [];
      for (const [start, size] of tasks.map(place)) {
        const last = stretches.at(-1);
        if (last && last[0] + last[1] === start) last[1] += size;
        else stretches.push([start, size]);
      }
      return el(
        "div.snb-bar",
        {},
        stretches.map((stretch) => el("span", { "data-state": State.RUNNING, style: style(...stretch) })),
      );
    }
    const block = (task) => {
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
      return el("button", props, share > 0.07 && STATE_GLYPHS[run.states[task]], share > 0.22 && ` ${run.id(task)}`);
    };
    return el("div.snb-bar", {}, tasks.map(block));
  }

  /** @param {number} task */
  function pin(task) {
    if (!scene.rings[ring[task]][2]) return "is never reclaimed";
    if (run.states[task] < State.COMPLETED) return "has not completed";
    if (run.states[task] >= State.CONSUMED) return "is about to be reclaimed";
    return scopeEnd[task] > run.step ? "is pinned by its open scope" : "is retained by a consumer";
  }

  /** @param {number[]} tasks @param {number} number */
  function view(tasks, number) {
    const [slots, heap, pool] = scene.rings[number];
    const live = tasks.filter((task) => run.states[task] > State.UNSUBMITTED && run.states[task] < State.RECLAIMED);
    const blocks = live.filter((task) => nbytes[task] > 0);
    const window = extent(tasks.length, pool ? slots + 1 : slots);
    const usage = [`${grouped(live.length)} of ${grouped(slots)} slots`];
    if (heapShown[number])
      usage.push(`${byteSize(blocks.reduce((sum, task) => sum + nbytes[task], 0))} of ${byteSize(heap)}`);
    const linksUsed = links[live.at(-1) ?? -1] ?? 0;
    if (linksUsed * 8 > pool) usage.push(`${grouped(linksUsed)} of ${grouped(pool)} links`);
    const rows = [
      [small("slots"), bar(live, (task) => [local[task] % window, 1], window, "Slot")],
      heapShown[number] > 0 && [
        small("heap"),
        bar(blocks, (task) => [address[task], nbytes[task]], heapShown[number], "Heap block"),
      ],
      live.length > 0 && [small("tail"), el("div.snb-row", {}, app.chip(live[0]), small(pin(live[0])))],
    ];
    return el(
      "div.snb-ring",
      {},
      paneHead(`Ring ${number}`, small(usage.join(" · "))),
      el("div.snb-labelled", {}, rows),
    );
  }

  return () => members.map((tasks, number) => tasks.length > 0 && view(tasks, number));
}
