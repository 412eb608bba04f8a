/**
 * The state that the panes share: the step, the selection, the breakpoints and the run. It mirrors the widget model.
 */
import { Channel, Missing, unpack } from "./channel.js";
import { clamp } from "./numbers.js";
import { NEVER, nextAfter, RunState, State } from "./run.js";

/**
 * @typedef {object} Chosen the `selection` trait
 * @property {number} [task]
 * @property {number} [arg]
 * @property {number[]} [element]
 * @property {number[]} [edge]
 * @property {number} [lane]
 * @property {number} [finding]
 */

/**
 * How this view of the debugger is arranged. It is kept while a fork or a witness is open.
 * @typedef {object} Arrangement
 * @property {Record<string, string>} tabs the pane in front in each area
 * @property {string} maximised the area that fills the frame
 * @property {{path: number[], near: number[] | null, allocs: boolean}} picture
 * @property {string} revealed the selection that the picture last followed
 * @property {Wire.Evidence | null} evidence what the tensor pane stays on, until the step or the selection changes
 * @property {Map<string, number>} lengths how far each list has been opened
 * @property {boolean} showsCpp whether the Source pane shows the graph as C++ too
 * @property {string} menu the menu that is open
 * @property {number} valuesHeight the most pixels that any value shown so far has needed
 * @property {{side?: number, values?: number}} dragged the share of the frame that the user has given to an area
 */

const BEFORE_START = {
  sentence: "Nothing has happened yet. Step forward to begin.",
  task: -1,
  time: 0,
  line: -1,
  standing: -1,
  orchestrator: -1,
};

export class App {
  /** @param {import("./channel.js").Model} model @param {() => void} paint @param {Arrangement} [arrangement] */
  constructor(model, paint, arrangement, onAnswer = paint) {
    this.model = model;
    this.paint = paint;
    /** @type {Wire.Delivery} */
    this.delivery = model.get("_delivery");
    /** @type {Wire.Overview} */
    this.scene = unpack(this.delivery.scene);
    this.channel = new Channel(model, this.delivery, onAnswer);
    this.run = new RunState(this.scene, this.channel.need("run"));
    /** @type {import("./run.js").StepEvent} */
    this.event = BEFORE_START;
    /** @type {(() => Missing | null) | null} how the request for another run is going */
    this.progress = null;
    const { inner, memory, hasValues, showsAllocs, verdicts } = this.scene;
    const own = memory ? "Memory" : hasValues && inner?.title;
    /** @type {Arrangement} */
    this.arranged = arrangement ?? {
      tabs: { main: inner ? "Timeline" : "Graph", side: verdicts.opening.pane || own || "Machine" },
      maximised: "",
      picture: { path: [], near: null, allocs: showsAllocs },
      revealed: "",
      evidence: verdicts.opening,
      lengths: new Map(),
      menu: "",
      showsCpp: false,
      valuesHeight: 0,
      dragged: {},
    };
  }

  get step() {
    return clamp(this.model.get("position"), 0, this.scene.steps);
  }

  /** @returns {Chosen} */
  get selection() {
    const selection = this.model.get("selection");
    const tasks = [selection.task ?? [], selection.edge ?? []].flat();
    return tasks.every((task) => this.run.states[task] !== undefined) ? selection : {};
  }

  /** The task that the panes describe: the selected one, or else the current event's. */
  get subject() {
    return this.selection.task ?? this.event.task;
  }

  /** The value that a verdict pointed at, as long as the user has not changed the step or the selection. */
  get pinned() {
    const { evidence } = this.arranged;
    const { task = -1, arg = -1 } = this.selection;
    return evidence?.step === this.step && evidence.task === task && evidence.arg === arg ? evidence.moment : null;
  }

  /** @returns {Wire.Breakpoint[]} */
  get breakpoints() {
    return this.model.get("_breakpoints");
  }

  /** Update this state from the widget model. */
  refresh() {
    const { step, channel } = this;
    const { chunkLength } = this.scene;
    this.run.moveTo(step);
    const chunk = step ? channel.ask("events", Math.floor((step - 1) / chunkLength)) : null;
    if (chunk instanceof Missing) this.event = { ...BEFORE_START, sentence: chunk.reason };
    else this.event = chunk ? this.run.event(chunk, (step - 1) % chunkLength) : BEFORE_START;
  }

  /** Fetch events ahead of time, so that stepping still works while the Jupyter kernel is busy. */
  fetchEvents() {
    const { chunkLength, steps } = this.scene;
    for (let number = 0; number * chunkLength < steps; number++) this.channel.ask("events", number);
  }

  /** @param {number} task @throws {Missing} */
  detail(task) {
    const { pageLength } = this.scene;
    return this.channel.need("details", Math.floor(task / pageLength)).tasks[task % pageLength];
  }

  /** @param {{position?: number, selection?: Chosen, _breakpoints?: Wire.Breakpoint[]}} changes */
  update(changes) {
    for (const [name, value] of Object.entries(changes)) this.model.set(name, value);
    if (!this.channel.gone) this.model.save_changes();
    this.paint();
  }

  /** @param {Partial<Arrangement>} changes */
  arrange(changes) {
    Object.assign(this.arranged, changes);
    this.paint();
  }

  /** @param {number | null} step */
  seek(step) {
    if (step !== null) this.update({ position: clamp(step, 0, this.scene.steps) });
  }

  /** @param {Chosen} selection @param {string} [side] a pane to bring forward */
  select(selection, side) {
    if (side) this.arranged.tabs.side = side;
    this.update({ selection: chosenOf(selection) });
  }

  /** @param {Wire.Evidence} evidence */
  show(evidence) {
    const { step, task, arg, finding, pane } = evidence;
    Object.assign(this.arranged, { evidence, maximised: "" });
    if (pane) this.arranged.tabs.side = pane;
    this.update({ position: step, selection: chosenOf({ task, arg, finding }) });
  }

  /**
   * Ask for another run: a fork, a witness, the inside of a task, or the previous run.
   * @template {keyof Wire.Commands} Name
   * @param {Name} name @param {Wire.Commands[Name][0]} fields
   */
  open(name, ...fields) {
    this.progress = this.channel.command(name, ...fields);
    this.paint();
  }

  /** @param {Wire.Breakpoint["kind"]} kind @param {number[]} key */
  breakpointOn(kind, key) {
    return this.breakpoints.find((point) => point.kind === kind && String(point.key) === String(key));
  }

  /** @param {Wire.Breakpoint["kind"]} kind @param {number[]} key @param {string} label */
  toggleBreakpoint(kind, key, label) {
    const [set, points] = [this.breakpointOn(kind, key), this.breakpoints];
    const history = kind === "write" && !set ? this.channel.ask("history", [key[0], key[1]]) : null;
    if (history instanceof Missing && !history.coming) {
      this.progress = () => history;
      return this.paint();
    }
    if (set && points.length === 1) this.arranged.menu = "";
    this.update({
      _breakpoints: set ? points.filter((each) => each !== set) : [...points, { kind, key, label, steps: [] }],
    });
  }

  /** The steps at which the breakpoints stop, in this run. */
  stops() {
    return this.breakpoints.flatMap((point) => this.stopsOf(point)).filter((step) => step !== NEVER);
  }

  nextStop() {
    return nextAfter(this.stops(), this.step);
  }

  /** @param {Wire.Breakpoint} point @returns {number[]} */
  stopsOf({ kind, key, steps }) {
    if (kind === "given") return steps;
    if (kind === "line") {
      const source = this.channel.ask("source");
      return source instanceof Missing ? [] : source.files[key[0]].rows[key[1]].stops;
    }
    if (kind === "write") {
      const history = this.channel.ask("history", [key[0], key[1]]);
      return history instanceof Missing ? [] : history.steps.slice(1);
    }
    const tasks = kind === "task" ? key : [...this.run.columns.kernels[key[0]][1]];
    return tasks.map((task) => this.run.stepOf(task, State.RUNNING));
  }
}

/** Return the selection without its empty entries. @param {Chosen} selection @returns {Chosen} */
export function chosenOf(selection) {
  return Object.fromEntries(Object.entries(selection).filter(([, value]) => value !== undefined && value !== -1));
}
