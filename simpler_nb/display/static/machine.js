/** The machine at this step: the orchestrator's line, the ready queues and the cores. */
import { button, el, fill, grouped, paneHead, small, sourceLine } from "./dom.js";
import { KINDS, STATE_GLYPHS, State } from "./state.js";

const ORCHESTRATOR_STATES = [
  ["working", "note"],
  ["blocked", "warning"],
  ["finished", "good"],
  ["stopped", "error"],
];
const QUEUE_CHIPS = 3;

/** @param {import("./app.js").App} app @returns {import("./app.js").Pane} */
export function machinePane(app) {
  const { scene, run } = app;
  const element = el("div.snb-pane.snb-machine", { tabindex: 0, role: "group", "aria-label": "Machine" });
  const queueOf = (task) => (scene.pinned ? scene.lanes[run.tasks.lane[task]] : KINDS[run.tasks.kind[task]]);
  const queueNames = scene.pinned ? ["ready"] : KINDS.slice(0, 3).filter((_, kind) => run.tasks.kind.includes(kind));

  function orchestrator() {
    const [name, tone] = ORCHESTRATOR_STATES[app.event.orchestrator] ?? ["not started", "note"];
    const source = name === "finished" ? null : app.event.source;
    const head = paneHead(
      "Orchestrator",
      el("span.snb-badge", { "data-tone": tone }, name),
      source && small(source.place),
    );
    const remark =
      name === "finished" && el("p.snb-small", {}, "It has submitted every task, and does not wait for them.");
    return el("div.snb-orchestrator", {}, head, sourceLine(source), remark);
  }

  function queues() {
    const ready = run.ready().filter((task) => run.tasks.kind[task] < 3);
    const canChoose = scene.live && scene.canFork && ready.length > 1;
    const entry = (task) => [
      app.chip(task),
      canChoose &&
        button("run next", () => app.replaceRun(["fork", app.step, task]), {
          "aria-label": `run next: ${run.name(task)} ${run.id(task)}`,
          title: "Fork the run here, with this task going next",
        }),
    ];
    const row = (name) => {
      const waiting = scene.pinned ? ready : ready.filter((task) => queueOf(task) === name);
      const more = waiting.length > QUEUE_CHIPS && small(`+ ${grouped(waiting.length - QUEUE_CHIPS)}`);
      const entries = waiting.slice(0, QUEUE_CHIPS).map((task) => el("span.snb-row", {}, entry(task)));
      return [small(name), el("div.snb-row", {}, entries, more, !waiting.length && small("empty"))];
    };
    return el("div", {}, paneHead("Ready queues"), el("div.snb-labelled", {}, queueNames.map(row)));
  }

  /** @param {number} lane */
  function core(lane) {
    const task = run.taskOn(lane);
    const label = `${scene.lanes[lane]}: ${task < 0 ? "idle" : `${run.name(task)} ${run.id(task)}`}`;
    const text = task < 0 ? String(lane) : run.id(task).length > 5 ? STATE_GLYPHS[State.RUNNING] : run.id(task);
    const latest = run.spans.task[run.latestSpan(lane)];
    return button(text, () => app.select({ lane, task: latest }), {
      title: label,
      "aria-label": label,
      "data-key": `lane ${lane}`,
      "data-state": task < 0 ? null : State.RUNNING,
      "aria-current": lane === app.selection.lane || task === app.selection.task,
    });
  }

  function cores() {
    const lanes = scene.lanes.map((_, lane) => lane);
    if (scene.pinned) {
      const occupant = (lane) => (run.taskOn(lane) < 0 ? small("idle") : app.chip(run.taskOn(lane)));
      const rows = lanes.map((lane) => [small(scene.lanes[lane]), el("div.snb-row", {}, occupant(lane))]);
      return el("div", {}, paneHead("Lanes"), el("div.snb-labelled", { "data-wide": true }, rows));
    }
    const typeOf = (lane) => scene.lanes[lane].split(" ")[0];
    const row = (type) => [
      small(type),
      el("div.snb-cores", {}, lanes.filter((lane) => typeOf(lane) === type).map(core)),
    ];
    return el("div", {}, paneHead("Cores"), el("div.snb-labelled", {}, [...new Set(lanes.map(typeOf))].map(row)));
  }

  const paint = () => fill(element, scene.orchestrated && orchestrator(), queues(), cores());
  return { element, paint };
}
