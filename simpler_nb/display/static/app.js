/** What the panes share: the step, the selection, the breakpoints, and the run's state. The model holds the truth. */
import { Channel } from "./channel.js";
import { clamp, el, themeColours } from "./dom.js";
import { RunState, STATE_GLYPHS } from "./state.js";

/** @typedef {{task?: number, arg?: number, element?: number[], edge?: number[], lane?: number, finding?: number}} Selection */
/** An `urgent` pane is placed above the others.
 * @typedef {{element: HTMLElement, paint: () => void, close?: () => void, urgent?: boolean}} Pane */

const BEFORE_START = { task: -1, sentence: "Nothing has happened yet. Step forward to begin.", source: null, time: 0 };

export class App {
  /** @param {any} model @param {HTMLElement} root @param {() => void} paint */
  constructor(model, root, paint) {
    this.model = model;
    this.root = root;
    this.paint = paint;
    this.scene = model.get("_scene");
    this.channel = new Channel(model, this.scene, paint);
    /** @type {RunState} */
    this.run = /** @type {any} */ (null);
    /** @type {any} */
    this.event = BEFORE_START;
    /** @type {Record<string, string> | null} */
    this.knownColours = null;
    /** @type {any[] | null} a fork or witness that has been asked for */
    this.command = null;
  }

  get step() {
    return clamp(this.model.get("position"), 0, this.scene.steps);
  }

  /** @returns {Selection} */
  get selection() {
    const selection = this.model.get("selection");
    return selection.task === undefined || this.run.states[selection.task] !== undefined ? selection : {};
  }

  /** The task that the inspector and the tensors show: the selected one, or else the current event's. */
  get subject() {
    return this.selection.task ?? this.event.task;
  }

  /** @returns {any[]} */
  get breakpoints() {
    return this.model.get("_breakpoints") ?? [];
  }

  /** Whether wrong values are what this run is about. */
  get showsMismatch() {
    return this.scene.comparison?.status === "mismatch";
  }

  get colours() {
    if (!this.knownColours?.ink) this.knownColours = themeColours(this.root);
    return this.knownColours;
  }

  /** Catch up with the model. False until the columns have arrived. */
  refresh() {
    const [tasks, spans] = [this.channel.get(["tasks"]), this.channel.get(["spans"])];
    if (!tasks?.name || !spans?.lane) return false;
    this.run ??= new RunState(this.scene, tasks, spans);
    this.run.moveTo(this.step);
    const { chunkLength, steps } = this.scene;
    const chunk = this.step ? this.channel.get(["events", Math.floor((this.step - 1) / chunkLength)]) : null;
    if (chunk?.code) this.event = this.run.event(chunk, (this.step - 1) % chunkLength);
    else this.event = this.step ? { ...BEFORE_START, sentence: "Waiting for the kernel …" } : BEFORE_START;
    for (let number = 0; number * chunkLength < steps; number++) this.channel.get(["events", number]);
    return true;
  }

  /** @param {Record<string, any>} changes */
  update(changes) {
    for (const [name, value] of Object.entries(changes)) this.model.set(name, value);
    this.model.save_changes();
  }

  /** @param {number | null} step */
  seek(step) {
    if (step !== null) this.update({ position: clamp(step, 0, this.scene.steps) });
  }

  /** @param {Selection} selection */
  select(selection) {
    const given = Object.entries(selection).filter(([, value]) => value !== null && value !== undefined);
    this.update({ selection: Object.fromEntries(given) });
  }

  /** @param {number} number */
  selectFinding(number) {
    const { tasks, arg } = this.scene.findings[number];
    this.select({ finding: number, task: tasks.at(-1), arg });
  }

  /** @param {{label: string, steps: number[]}} point */
  toggleBreakpoint(point) {
    const others = this.breakpoints.filter(({ label }) => label !== point.label);
    this.update({ _breakpoints: others.length < this.breakpoints.length ? others : [...others, point] });
  }

  /** @param {string} label */
  hasBreakpoint(label) {
    return this.breakpoints.some((point) => point.label === label);
  }

  /** Ask the kernel for another run; it answers by replacing the scene. @param {any[]} command */
  replaceRun(command) {
    this.command = command;
    this.paint();
  }

  /** A button that shows a task with its state, and selects it. @param {number} task @param {Selection} [selection] */
  chip(task, selection = { task }) {
    const state = this.run.states[task];
    const props = {
      type: "button",
      title: this.run.stateName(state),
      "data-key": `task ${task}`,
      "data-state": state,
      "aria-current": task === this.selection.task,
      onclick: () => this.select(selection),
    };
    return el("button.snb-chip", props, `${STATE_GLYPHS[state]} ${this.run.name(task)} ${this.run.id(task)}`.trim());
  }
}
