/** A run of three tasks on one core, each waiting for the one before, as Python would send it. */
import { standInModel } from "../../simpler_nb/render/static/state/stand_in.js";

const ints = (...values) => Int32Array.of(...values);

export function delivery(steps = 9) {
  const run = {
    names: ["load", "mul"],
    name: ints(0, 1, 1),
    kind: Uint8Array.of(1, 1, 1),
    ring: Uint32Array.of(0, 1, 1),
    local: Uint32Array.of(0, 0, 1),
    milestones: [ints(0, 0, 0), ints(1, 4, 7), ints(2, 5, 8), ints(3, 6, 9)],
    kernels: [
      ["copy", ints(0, 2)],
      ["mul", ints(1)],
    ],
    spans: { lane: Int16Array.of(0, 0, 0), task: ints(0, 1, 2), start: ints(2, 5, 8), end: ints(3, 6, 9) },
  };
  const opening = { step: 6, task: 1, arg: 0, finding: -1, moment: [1, 0, "final", 0, 0], pane: "Findings" };
  const scene = { steps, lanes: ["AIV 8"], chunkLength: 100, verdicts: { opening } };
  return { scene, answers: { '["run"]': run }, live: false, depth: 0 };
}

export function savedModel() {
  const saved = { delivery: delivery(), witnesses: { 0: delivery(8) }, position: 6, selection: { task: 1, arg: 0 } };
  return standInModel(saved, []);
}
