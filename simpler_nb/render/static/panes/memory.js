/** The Memory pane: which tile holds which bytes of a core's memories, and which are garbage. Python computes it. */
import { heading, prose, small } from "../frame/controls.js";
import { el, fill } from "../frame/dom.js";
import { byteSize } from "../state/numbers.js";

/** @param {import("../state/app.js").App} app @returns {import("../frame/controls.js").Pane} */
export function memoryPane(app) {
  const element = el("div.snb-page-of.snb-memory", { tabindex: 0, role: "group", "aria-label": "Tile memory" });
  const address = (/** @type {number} */ at) => `0x${at.toString(16)}`;

  /** Draw a tile on a bar that spans `length` bytes. @param {Wire.HeldBytes} tile @param {number} length */
  function stretch({ start, end, name, use, garbageShare }, length) {
    const style = `left: ${(100 * start) / length}%; width: ${(100 * (end - start)) / length}%`;
    const garbage = garbageShare > 0 && el("i", { style: `width: ${100 * garbageShare}%` });
    return el("span", { style, title: name, "data-used": use !== "" }, garbage);
  }

  /** @param {Wire.HeldBytes} tile */
  function tileRow({ start, end, name, use, garbage }) {
    return el(
      "div.snb-held",
      { "data-used": use !== "", "data-garbage": garbage !== "" },
      el("span", {}, el("code", {}, name), use && small(` ${use}`)),
      small(`${address(start)} to ${address(end)}`),
      garbage && el("span.snb-garbage", {}, `Garbage: ${garbage}`),
    );
  }

  /** @param {string} name @param {Wire.HeldBytes[]} tiles @param {number} length */
  function section(name, tiles, length) {
    const bar = tiles.map((tile) => stretch(tile, length));
    return [
      heading(name, small(`the first ${byteSize(length)}`)),
      el("div.snb-addresses", { "aria-hidden": "true" }, bar),
      tiles.map(tileRow),
    ];
  }

  /** @type {Map<string, number>} the highest address that any tile reaches in each memory */
  const lengths = new Map();
  for (const { memory, end } of app.scene.memory?.held ?? [])
    lengths.set(memory, Math.max(lengths.get(memory) ?? 1, end));

  let [shown, subject, step] = [app.subject, app.subject, app.step];

  /** Follow whichever has changed last: the selection or the step. */
  function follow() {
    if (app.subject !== subject) shown = app.subject;
    else if (app.step !== step || app.selection.task === undefined || shown !== subject) shown = app.event.task;
    [subject, step] = [app.subject, app.step];
  }

  function paint() {
    const { memory } = app.scene;
    follow();
    const tiles = memory?.states[memory.stateOf[shown]]?.map((at) => memory.held[at]);
    if (!tiles) {
      fill(element, el("p.snb-hint", {}, "Step forward, or select an instruction, to see the tiles after it."));
      return;
    }
    const sections = [...lengths].map(([name, length]) => {
      const own = tiles.filter((tile) => tile.memory === name);
      return own.length > 0 && section(name, own, length);
    });
    const note = "Garbage is what no instruction has written, or what was computed from that. It is hatched.";
    fill(
      element,
      el("p", {}, prose(`After \`${app.run.name(shown)}\`, in the order of the source:`)),
      tiles.length > 0 ? sections : el("p.snb-hint", {}, "No tile has been used yet."),
      el("p.snb-small", {}, note),
    );
  }

  return { element, paint };
}
