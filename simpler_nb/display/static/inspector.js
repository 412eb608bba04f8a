/** The selected task or edge: its line, why it is where it is, its neighbours and its breakpoints. */
import { button, el, fill, grouped, paneHead, prose, small, sourceLine } from "./dom.js";
import { KINDS, NEVER, State } from "./state.js";

const MOST_CHIPS = 6;

/** A button that sets or removes a breakpoint, which `make` describes. @param {import("./app.js").App} app
 * @param {string} text @param {string} label @param {() => object} make */
export function breakpointButton(app, text, label, make) {
  const toggle = () => app.toggleBreakpoint(/** @type {any} */ ({ label, ...make() }));
  return button(text, toggle, { "aria-pressed": app.hasBreakpoint(label) });
}

/** @param {import("./app.js").App} app @returns {import("./app.js").Pane} */
export function inspectorPane(app) {
  const { run, scene } = app;
  const element = el("div.snb-pane.snb-inspector");

  /** @param {number[]} tasks @param {(task: number) => import("./app.js").Selection} selectionOf */
  function chips(tasks, selectionOf) {
    const more = tasks.length > MOST_CHIPS && small(`+ ${grouped(tasks.length - MOST_CHIPS)}`);
    return [...tasks.slice(0, MOST_CHIPS).map((task) => app.chip(task, selectionOf(task))), more];
  }

  /** Why the task is in its state. @param {number} task @param {number[]} producers */
  function status(task, producers) {
    const state = run.states[task];
    const unfinished = producers.filter((producer) => run.states[producer] < State.COMPLETED);
    if (state === State.UNSUBMITTED && scene.orchestrated) {
      const refused = scene.failure?.task === task && app.step === scene.steps;
      return [refused ? "Refused: the run stops here." : "The orchestrator has not submitted it yet."];
    }
    if (state <= State.WAITING) {
      if (!unfinished.length) return ["It has no unfinished producer, but is not in a ready queue yet."];
      return ["Waiting for", ...chips(unfinished, (other) => ({ task: other }))];
    }
    const kind = scene.pinned
      ? "its lane"
      : `the scheduler to give it ${KINDS[run.tasks.kind[task]] === "MIX" ? "a cluster" : "a core"}`;
    if (state === State.READY) return [`Ready: its producers have completed, and it waits for ${kind}.`];
    const lanes = scene.lanes.filter((_, lane) => run.taskOn(lane) === task);
    if (state === State.RUNNING)
      return [
        lanes.length ? `Running on ${lanes.slice(0, 8).join(", ")}${lanes.length > 8 ? " and more" : ""}.` : "Running.",
      ];
    return [`Completed at step ${grouped(run.stepOf(task, State.COMPLETED))}.`];
  }

  /** @param {number} task */
  function breakpoints(task) {
    const starting = (tasks) => ({
      tasks,
      steps: tasks.map((each) => run.stepOf(each, State.RUNNING)).filter((step) => step !== NEVER),
    });
    const namesakes = () => run.where((other) => run.tasks.name[other] === run.tasks.name[task]);
    return [
      small("Break on"),
      breakpointButton(app, "this task", `${run.name(task)} ${run.id(task)}`, () => starting([task])),
      breakpointButton(app, "this kernel", `every ${run.name(task)}`, () => starting(namesakes())),
    ];
  }

  /** @param {number} task */
  function taskView(task) {
    const detail = app.channel.get(["task", task]);
    const selected = app.selection.task !== undefined;
    const facts = detail?.facts && small([...detail.facts, detail.source?.place].filter(Boolean).join(" · "));
    const clear =
      selected && button("Clear", () => app.select({}), { title: "Follow the current event again (Escape)" });
    const head = paneHead(
      "Task",
      el("span", { "data-role": "subject" }, prose(run.label(task))),
      facts,
      el("span.snb-spacer"),
      scene.live && detail?.hasPipes && button("Step into its pipes", () => app.replaceRun(["inside", task])),
      breakpoints(task),
      clear,
    );
    if (!detail?.facts) return [head, small(detail?.error ?? "Waiting for the kernel …")];
    const edges = (title, tasks, edgeOf) =>
      tasks.length > 0 &&
      el(
        "span.snb-row.snb-group",
        {},
        small(title),
        chips(tasks, (other) => ({ task, edge: edgeOf(other) })),
      );
    return [
      head,
      sourceLine(detail.source),
      el("div.snb-row.snb-readout", { "data-role": "status" }, status(task, detail.producers)),
      el(
        "div.snb-row",
        {},
        edges("Edges from", detail.producers, (other) => [other, task]),
        edges("Edges to", detail.consumers, (other) => [task, other]),
        detail.scalars.length > 0 && small(`Scalars: ${detail.scalars.join(", ")}`),
      ),
    ];
  }

  /** @param {number[]} edge */
  function edgeView([pred, succ]) {
    const answer = app.channel.get(["edge", pred, succ]);
    const picture = el("div");
    picture.innerHTML = answer?.picture ?? "";
    const lines = answer?.lines ?? [answer?.error ?? "Waiting for the kernel …"];
    const head = paneHead("Edge", app.chip(pred), "→", app.chip(succ));
    return el(
      "div.snb-finding",
      { "data-role": "edge" },
      head,
      lines.map((line) => el("p", {}, prose(line))),
      picture,
    );
  }

  function paint() {
    const { edge } = app.selection;
    const hint = [paneHead("Task"), small("Select a task or an edge, or step to follow each event's task.")];
    fill(element, app.subject < 0 ? hint : taskView(app.subject), edge && edgeView(edge));
  }

  return { element, paint, urgent: app.showsMismatch && !app.scene.pinned };
}
