/** The state of a run at any step, read from the arrays that Python made. */

export const NEVER = 2 ** 31 - 1;
export const State = { UNSUBMITTED: 0, WAITING: 1, READY: 2, RUNNING: 3, COMPLETED: 4, CONSUMED: 5, RECLAIMED: 6 };
export const STATE_GLYPHS = ["", "○", "◆", "►", "✓", "●", "↺"];
export const KINDS = ["AIC", "AIV", "MIX", "dummy", "alloc"];
const STATE_NAMES = ["not submitted", "waiting", "ready", "running", "completed", "consumed", "reclaimed"];

/**
 * @typedef {object} StepEvent
 * @property {string} sentence
 * @property {number} task
 * @property {number} time
 * @property {number} line its own line of source
 * @property {number} standing the orchestrator's line
 * @property {number} orchestrator the orchestrator's state
 */

export class RunState {
  /** @param {Wire.Overview} scene @param {Wire.RunColumns} columns */
  constructor(scene, columns) {
    this.scene = scene;
    this.columns = columns;
    this.spans = columns.spans;
    this.count = columns.name.length;
    this.states = new Uint8Array(this.count);
    this.step = -1;
    /** Spans are ordered by lane: those of lane n run from `laneStarts[n]` up to `laneStarts[n + 1]`. */
    this.laneStarts = [...scene.lanes, null].map((_, lane) => firstAbove(this.spans.lane, lane - 1));
  }

  /** @param {number} step */
  moveTo(step) {
    if (step === this.step) return;
    this.step = step;
    const { states } = this;
    states.fill(0);
    for (const steps of this.columns.milestones) {
      for (let task = 0; task < states.length; task++) if (steps[task] <= step) states[task]++;
    }
  }

  /** @param {number} task @param {number} state */
  stepOf(task, state) {
    return this.columns.milestones[state - 1][task];
  }

  /** @param {number} task */
  name(task) {
    return this.columns.names[this.columns.name[task]];
  }

  /** @param {number} task */
  ring(task) {
    return this.columns.ring[task] % 256;
  }

  /** Return the id without its chip. model/ids.py says how an id holds a chip and a dispatch. @param {number} task */
  id(task) {
    const turn = this.onChip(task) && this.columns.ring[task] >>> 16;
    return `${turn ? `d${turn}` : ""}r${this.ring(task)}t${this.columns.local[task]}`;
  }

  /** Return words such as " on chip 1", or none in a run on one chip. @param {number} task */
  onChip(task) {
    const chip = (this.columns.ring[task] >>> 8) % 256;
    return chip ? ` on chip ${chip - 1}` : "";
  }

  /** @param {number} task */
  title(task) {
    return `${this.name(task)} ${this.id(task)}${this.onChip(task)}`;
  }

  /** Return the task's label, with its name marked as code. @param {number} task */
  label(task) {
    return `\`${this.name(task)}\` ${this.id(task)}${this.onChip(task)}`;
  }

  /** @param {number} state */
  stateName(state) {
    return state === State.UNSUBMITTED && !this.scene.orchestrated ? "not reached" : STATE_NAMES[state];
  }

  /** @param {(task: number) => boolean} test @returns {number[]} */
  where(test) {
    const found = [];
    for (let task = 0; task < this.count; task++) if (test(task)) found.push(task);
    return found;
  }

  /** Return the ready tasks, in the order in which they became ready. */
  ready() {
    const since = this.columns.milestones[State.READY - 1];
    return this.where((task) => this.states[task] === State.READY).sort((a, b) => since[a] - since[b]);
  }

  /** Return the span that started most recently on a lane, or -1. @param {number} lane */
  latestSpan(lane) {
    const span = firstAbove(this.spans.start, this.step, this.laneStarts[lane], this.laneStarts[lane + 1]) - 1;
    return span >= this.laneStarts[lane] ? span : -1;
  }

  /** Return the task that is running on a lane, or -1. @param {number} lane */
  taskOn(lane) {
    const span = this.latestSpan(lane);
    return span >= 0 && this.spans.end[span] > this.step ? this.spans.task[span] : -1;
  }

  /** @param {number} task */
  spansOf(task) {
    const [found, tasks] = [/** @type {number[]} */ ([]), this.spans.task];
    for (let span = tasks.indexOf(task); span >= 0; span = tasks.indexOf(task, span + 1)) found.push(span);
    return found;
  }

  /** Return the next step at which something happens to a task, if there is one. @param {number} task */
  nextStepOf(task) {
    const onLanes = this.spansOf(task).flatMap((span) => [this.spans.start[span], this.spans.end[span]]);
    return nextAfter([...this.columns.milestones.map((column) => column[task]), ...onLanes], this.step);
  }

  /** Find tasks by their id in any format, or else by part of their name or their kernel's name.
   * @param {string} query */
  search(query) {
    const { ring: rings, local: locals, names, name, kernels } = this.columns;
    const text = query.trim().toLowerCase();
    const pair = text.match(/^r(\d+)t(\d+)$/) ?? text.match(/^\((\d+),\s*(\d+)\)$/);
    const id = /^(\d+|0x[0-9a-f]+)$/.test(text) ? BigInt(text) : null;
    const [ring, local] = (pair?.slice(1) ?? (id === null ? [] : [id >> 32n, id & 0xffffffffn])).map(Number);
    const [, chip, onChip] = text.match(/^c(\d+)(.+)$/) ?? [];
    const isNamed = (/** @type {number} */ task) =>
      chip
        ? this.id(task) === onChip && this.onChip(task) === ` on chip ${chip}`
        : (rings[task] === ring || this.ring(task) === ring) && locals[task] === local;
    const byId = this.where(isNamed);
    if (byId.length || !text) return { tasks: byId, byId: byId.length > 0 };
    const named = names.map((each) => each.toLowerCase().includes(text));
    const ofKernel = new Set(kernels.flatMap(([each, tasks]) => (each.toLowerCase().includes(text) ? [...tasks] : [])));
    return { tasks: this.where((task) => named[name[task]] || ofKernel.has(task)), byId: false };
  }

  /** Read one event from the chunk that holds it.
   * @param {Wire.EventChunk} chunk @param {number} row @returns {StepEvent} */
  event(chunk, row) {
    const [task, detail] = [chunk.task[row], chunk.detail[row]];
    /** @type {Record<string, () => string>} */
    const fields = {
      task: () => this.label(task),
      other: () => this.label(detail),
      lane: () => this.scene.lanes[chunk.lane[row]],
      text: () => chunk.texts[detail],
      n: () => String(detail),
    };
    return {
      sentence: this.scene.sentences[chunk.code[row]].replace(/\{(\w+)\}/g, (_, field) => fields[field]()),
      task,
      time: chunk.time[row],
      line: chunk.line[row],
      standing: chunk.standing[row],
      orchestrator: chunk.orchestrator[row],
    };
  }
}

/** Split a lane's name, such as "AIV 8 of chip 1", into its core and its chip. @param {string} name */
export function laneParts(name) {
  const [core, chip = ""] = name.split(" of ");
  return { core, chip };
}

/** @param {number[]} steps @param {number} step @returns {number | null} */
export function nextAfter(steps, step) {
  const next = steps.reduce((best, other) => (other > step && other < best ? other : best), NEVER);
  return next === NEVER ? null : next;
}

/** Return the first position in a sorted range whose value is greater than `value`.
 * @param {ArrayLike<number>} values @param {number} value */
export function firstAbove(values, value, from = 0, to = values.length) {
  let [low, high] = [from, to];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}
