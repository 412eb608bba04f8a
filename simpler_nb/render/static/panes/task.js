/** The Task pane: the selected task or edge, with its line, its state, its neighbours and its breakpoints. */
import { breakpointButton, button, chip, heading, openable, prose, small, unless } from "../frame/controls.js";
import { el, fill } from "../frame/dom.js";
import { Missing } from "../state/channel.js";
import { layerName, layerOf } from "../state/layers.js";
import { grouped } from "../state/numbers.js";
import { KINDS, State } from "../state/run.js";

/** @import {Child} from "../frame/dom.js" */

const FEW = 4;
/** @type {Record<string, string>} */
const EDGE_NAMES = { creator: "Creator", tensormap: "TensorMap", explicit: "Explicit" };

/** @param {import("../state/app.js").App} app @returns {import("../frame/controls.js").Pane} */
export function taskPane(app) {
  const { run, scene } = app;
  const element = el("div.snb-page-of.snb-task", { tabindex: 0, role: "group", "aria-label": "Task" });

  /** Explain why the task is in its state. @param {number} task @param {number[]} producers @returns {Child} */
  function status(task, producers) {
    const state = run.states[task];
    const unfinished = producers.filter((producer) => run.states[producer] < State.COMPLETED);
    if (scene.refused === task && app.step === scene.steps) return "The run stops here, at this task.";
    if (state === State.UNSUBMITTED && scene.orchestrated) return "The orchestrator has not submitted it yet.";
    if (state <= State.WAITING) {
      if (!unfinished.length) return "It has no unfinished producer, but is not in a ready queue yet.";
      return ["Waiting for", openable(app, `awaited ${task}`, unfinished, FEW, (other) => chip(app, other))];
    }
    const wanted = scene.pinned ? "its lane" : KINDS[run.columns.kind[task]] === "MIX" ? "a cluster" : "a core";
    if (state === State.READY) return `Ready: its producers have completed, and it waits for ${wanted}.`;
    if (state > State.RUNNING) return `Completed at step ${grouped(run.stepOf(task, State.COMPLETED))}.`;
    const lanes = scene.lanes.filter((_, lane) => run.taskOn(lane) === task);
    return lanes.length ? `Running on ${lanes.join(", ")}.` : "Running.";
  }

  /** @param {string} title @param {Child} content */
  function field(title, content) {
    return [small(title), el("div.snb-row", {}, content)];
  }

  /** @param {number} task @param {Wire.TaskDetail} detail */
  function fields(task, { edges, consumers, scalars, kernels }) {
    const producers = [...new Set(edges.map(([pred]) => pred))];
    const ofKernel = (/** @type {number} */ kernel) => {
      const [name] = run.columns.kernels[kernel];
      return breakpointButton(app, kernels.length > 1 ? name : "this kernel", "kernel", [kernel], `every ${name}`);
    };
    const [from, to] = [
      openable(app, `from ${task}`, producers, FEW, (other) => chip(app, other, { task, edge: [other, task] })),
      openable(app, `to ${task}`, consumers, FEW, (other) => chip(app, other, { task, edge: [task, other] })),
    ];
    return el(
      "div.snb-fields",
      {},
      field("Break on", [breakpointButton(app, "this task", "task", [task], run.title(task)), kernels.map(ofKernel)]),
      producers.length > 0 && field("Edges from", from),
      consumers.length > 0 && field("Edges to", to),
      scalars.length > 0 && field("Scalars", el("span", { "data-role": "scalars" }, scalars.join(", "))),
    );
  }

  /** @param {number} task */
  function taskView(task) {
    const [detail, layer, next] = [app.detail(task), layerOf(scene.layers, task), run.nextStepOf(task)];
    const [place, text] = scene.lines[run.columns.line[task]] ?? [];
    const selected = app.selection.task !== undefined;
    const head = el(
      "div.snb-row",
      {},
      el("span.snb-spacer", { "data-role": "subject" }, prose(run.label(task))),
      selected && [
        button("Its next event", () => app.seek(next), { disabled: unless(next !== null) }),
        button("Clear", () => app.select({}), { title: "Follow each event's task again (Escape)" }),
      ],
    );
    return [
      head,
      el("p.snb-small", {}, [...detail.facts, layer && layerName(layer), place].filter(Boolean).join(" · ")),
      text && el("pre", {}, text),
      el("div.snb-row", { "data-role": "status" }, status(task, [...new Set(detail.edges.map(([pred]) => pred))])),
      detail.inside && button(`Step into its ${detail.inside}`, () => app.open("inside", app.step, task)),
      fields(task, detail),
    ];
  }

  /** Describe an edge from the task's own details, for when the Jupyter kernel's explanation is unavailable.
   * @param {number[]} edge */
  function edgeView([pred, succ]) {
    const [answer, { edges, args }] = [app.channel.ask("edge", pred, succ), app.detail(succ)];
    const briefly = (/** @type {[number, number, string]} */ [, at, source]) =>
      `${EDGE_NAMES[source]} edge${args[at] ? `, through argument ${at}, ${args[at].tag}(\`${args[at].name}\`)` : ""}.`;
    const lines = answer instanceof Missing ? edges.filter(([other]) => other === pred).map(briefly) : answer.lines;
    return el(
      "div.snb-edge",
      { "data-role": "edge" },
      heading("Edge", chip(app, pred), "→", chip(app, succ)),
      lines.map((line) => el("p", {}, prose(line))),
      !(answer instanceof Missing) && el("div", { html: answer.picture }),
    );
  }

  let shownEdge = "";
  function paint() {
    const { edge } = app.selection;
    const hint = el("p.snb-hint", {}, "Select a task or an edge, or step to follow each event's task.");
    fill(element, edge && edgeView(edge), app.subject < 0 ? hint : taskView(app.subject));
    if (String(edge) !== shownEdge) element.scrollTop = 0;
    shownEdge = String(edge);
  }

  return { element, paint };
}
