/** The state of a run at any step, read off the columns that Python made. Nothing here touches the DOM. */

export const NEVER = 2 ** 31 - 1;
export const State = { UNSUBMITTED: 0, WAITING: 1, READY: 2, RUNNING: 3, COMPLETED: 4, CONSUMED: 5, RECLAIMED: 6 };
export const STATE_NAMES = ["not submitted", "waiting", "ready", "running", "completed", "consumed", "reclaimed"];
export const STATE_GLYPHS = ["", "○", "◆", "►", "✓", "●", "↺"];
export const KINDS = ["AIC", "AIV", "MIX", "dummy", "alloc"];

export class RunState {
  /** @param {any} scene @param {any} tasks @param {any} spans */
  constructor(scene, tasks, spans) {
    this.scene = scene;
    this.tasks = tasks;
    this.spans = spans;
    this.count = tasks.name.length;
    this.states = new Uint8Array(this.count);
    this.step = -1;
    /** Spans are ordered by lane: those of lane n run from `laneStarts[n]` up to `laneStarts[n + 1]`. */
    this.laneStarts = [...scene.lanes, null].map((_, lane) => firstAbove(spans.lane, lane - 1, 0, spans.lane.length));
  }

  /** @param {number} step */
  moveTo(step) {
    if (step === this.step) return;
    this.step = step;
    const { states } = this;
    states.fill(0);
    for (const steps of this.tasks.milestones) {
      for (let task = 0; task < states.length; task++) if (steps[task] <= step) states[task]++;
    }
  }

  /** @param {number} task @param {number} state */
  stepOf(task, state) {
    return this.tasks.milestones[state - 1][task];
  }

  /** @param {number} task */
  name(task) {
    return this.tasks.names[this.tasks.name[task]];
  }

  /** @param {number} task */
  id(task) {
    return `r${this.tasks.ring[task]}t${this.tasks.local[task]}`;
  }

  /** @param {number} task */
  label(task) {
    return `\`${this.name(task)}\` ${this.id(task)}`;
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

  /** In the order in which they became ready. */
  ready() {
    const since = this.tasks.milestones[State.READY - 1];
    return this.where((task) => this.states[task] === State.READY).sort((a, b) => since[a] - since[b]);
  }

  /** The latest span to have started on a lane, or -1. @param {number} lane */
  latestSpan(lane) {
    const span = firstAbove(this.spans.start, this.step, this.laneStarts[lane], this.laneStarts[lane + 1]) - 1;
    return span >= this.laneStarts[lane] ? span : -1;
  }

  /** The task that is running on a lane, or -1. @param {number} lane */
  taskOn(lane) {
    const span = this.latestSpan(lane);
    return span >= 0 && this.spans.end[span] > this.step ? this.spans.task[span] : -1;
  }

  /** The next step at which something happens to a task, if any. @param {number} task */
  nextStepOf(task) {
    const steps = this.tasks.milestones.map((column) => column[task]);
    for (let span = this.spans.task.indexOf(task); span >= 0; span = this.spans.task.indexOf(task, span + 1)) {
      steps.push(this.spans.start[span], this.spans.end[span]);
    }
    return nextAfter(steps, this.step);
  }

  /** Tasks by part of their name, or by any spelling of their id. @param {string} query */
  search(query) {
    const text = query.trim().toLowerCase();
    const pair = text.match(/^r(\d+)t(\d+)$/) ?? text.match(/^\((\d+),\s*(\d+)\)$/);
    const id = /^(\d+|0x[0-9a-f]+)$/.test(text) ? BigInt(text) : null;
    const [ring, local] = (pair?.slice(1) ?? (id === null ? [] : [id >> 32n, id & 0xffffffffn])).map(Number);
    const byId = this.where((task) => this.tasks.ring[task] === ring && this.tasks.local[task] === local);
    const named = this.tasks.names.map((name) => text !== "" && name.toLowerCase().includes(text));
    return byId.length ? byId : this.where((task) => named[this.tasks.name[task]]);
  }

  /** One event, from the chunk that holds it. @param {any} chunk @param {number} row */
  event(chunk, row) {
    const [task, detail] = [chunk.task[row], chunk.detail[row]];
    const fields = {
      task: () => this.label(task),
      other: () => this.label(detail),
      lane: () => this.scene.lanes[chunk.lane[row]],
      text: () => chunk.texts[detail],
      n: () => String(detail),
    };
    const sentence = this.scene.sentences[chunk.code[row]].replace(/\{(\w+)\}/g, (_, field) => fields[field]());
    const source = this.scene.sources[chunk.line[row]];
    return { task, sentence, source, time: chunk.time[row], orchestrator: chunk.orchestrator[row] };
  }
}

/** @param {number[]} steps @param {number} step @returns {number | null} */
export function nextAfter(steps, step) {
  const next = steps.reduce((best, other) => (other > step && other < best ? other : best), NEVER);
  return next === NEVER ? null : next;
}

/** In a sorted range, the first position whose value is greater. @param {ArrayLike<number>} values
 * @param {number} value @param {number} from @param {number} to */
export function firstAbove(values, value, from, to) {
  let [low, high] = [from, to];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}
