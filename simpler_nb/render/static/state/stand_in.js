/**
 * Replaces the widget's model in a page without a Jupyter kernel. It opens only the runs that were exported with it.
 * Its own trait `opened` lists the witnesses and insides of tasks that lead to the run that is shown.
 */
import { chosenOf } from "./app.js";
import { LEFT_OUT, unpack } from "./channel.js";

/**
 * @param {Wire.SavedDebugger} saved @param {ArrayBufferView[]} buffers
 * @returns {import("./channel.js").Model}
 */
export function standInModel({ delivery, witnesses, insides, position, selection }, buffers) {
  /** @param {Wire.Delivery} packed @returns {Wire.Delivery} a witness shares the answers about the program */
  const opened = (packed) => ({ ...packed, answers: unpack(packed.answers, buffers) });
  const first = opened(delivery);
  /** @type {Record<string, any>} */
  const state = { _delivery: first, _breakpoints: [], opened: [], position, selection };
  /** @type {Map<string, Set<Function>>} */
  const listeners = new Map();
  /** @type {Record<string, any>[]} */
  const left = [];

  /** @param {string} event @param {unknown[]} args */
  function emit(event, ...args) {
    for (const listener of [...(listeners.get(event) ?? [])]) listener(...args);
  }

  /** @param {string} name @param {unknown} value */
  function set(name, value) {
    state[name] = value;
    emit(`change:${name}`);
  }

  /** @param {any[]} request */
  function stateAfter([name, step, number]) {
    if (name === "back") return left.pop();
    const held = name === "witness" ? witnesses[number] : name === "inside" && insides[number];
    if (!held || left.some((level) => level._breakpoints)) return undefined; // they do not apply inside a task
    const other = opened(held);
    const { step: position, task, arg, finding } = other.scene.verdicts.opening;
    const points = name === "inside" ? { _breakpoints: state._breakpoints } : {};
    left.push({
      _delivery: state._delivery,
      opened: state.opened,
      position: step,
      selection: state.selection,
      ...points,
    });
    const shared = Object.entries(first.answers).filter(([key]) => /^\["(graph|near|details|edge)"/.test(key));
    const answers = { ...Object.fromEntries(name === "witness" ? shared : []), ...other.answers };
    return {
      _delivery: { ...other, answers, depth: left.length },
      opened: [...state.opened, [name, number]],
      _breakpoints: name === "inside" ? [] : state._breakpoints,
      position,
      selection: chosenOf({ task, arg, finding }),
    };
  }

  return {
    get: (name) => state[name],
    set,
    save_changes() {},
    on: (event, listener) => listeners.set(event, (listeners.get(event) ?? new Set()).add(listener)),
    off: (event, listener) => listeners.get(event)?.delete(listener),
    send({ id, request }) {
      const next = stateAfter(request);
      for (const [name, value] of Object.entries(next ?? {})) set(name, value);
      emit("msg:custom", { id, error: next ? "" : LEFT_OUT.reason });
    },
  };
}
