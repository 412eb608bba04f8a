/** The Machine pane: the orchestrator's source line, the ready queues and the cores at this step. */
import { badge, button, chip, heading, openable, small } from "../frame/controls.js";
import { el, fill } from "../frame/dom.js";
import { KINDS, laneParts, STATE_GLYPHS, State } from "../state/run.js";

/** @type {[string, Wire.Badge["tone"]][]} */
const ORCHESTRATOR_STATES = [
  ["working", "note"],
  ["blocked", "warning"],
  ["finished", "good"],
  ["stopped", "error"],
];
const QUEUED_AT_FIRST = 3;
const CORE_KINDS = 3;

/** @param {import("../state/app.js").App} app @returns {import("../frame/controls.js").Pane} */
export function machinePane(app) {
  const { scene, run } = app;
  const { kind } = run.columns;
  const element = el("div.snb-page-of.snb-machine", { tabindex: 0, role: "group", "aria-label": "Machine" });
  const queueNames = scene.pinned ? ["ready"] : KINDS.filter((_, each) => each < CORE_KINDS && kind.includes(each));

  function orchestrator() {
    const [name, tone] = ORCHESTRATOR_STATES[app.event.orchestrator] ?? ["not started", "note"];
    const [place, text] = (name !== "finished" && scene.lines[app.event.standing]) || [];
    const remark = name === "finished" ? "The orchestrator does not wait for its tasks." : "";
    const line = el("div.snb-standing", { title: text }, text ? el("pre", {}, text) : small(remark));
    return [heading("Orchestrator", badge(tone, name), place && small(place)), line];
  }

  function queues() {
    const ready = run.ready().filter((task) => kind[task] < CORE_KINDS);
    const fork = (/** @type {number} */ task) =>
      button("run next", () => app.open("fork", app.step, task), {
        "aria-label": `run next: ${run.title(task)}`,
        title: "Make a new run from this step, in which this task goes next",
      });
    const canChoose = scene.canFork && app.delivery.live && ready.length > 1;
    const entry = (/** @type {number} */ task) =>
      el("span.snb-pair", { "data-key": task }, chip(app, task), canChoose && fork(task));
    const row = (/** @type {string} */ name) => {
      const queued = scene.pinned ? ready : ready.filter((task) => KINDS[kind[task]] === name);
      const entries = queued.length ? openable(app, `queue ${name}`, queued, QUEUED_AT_FIRST, entry) : small("empty");
      return [small(name), el("div.snb-row", {}, entries)];
    };
    return [heading("Ready queues"), el("div.snb-fields", { "data-role": "queues" }, queueNames.map(row))];
  }

  /** @param {number} lane */
  function core(lane) {
    const task = run.taskOn(lane);
    const label = `${scene.lanes[lane]}: ${task < 0 ? "idle" : run.title(task)}`;
    const number = laneParts(scene.lanes[lane]).core.split(" ")[1] ?? String(lane);
    const text = task < 0 ? number : run.id(task).length > 5 ? STATE_GLYPHS[State.RUNNING] : run.id(task);
    return button(text, () => app.select({ lane, task: run.spans.task[run.latestSpan(lane)] }), {
      title: label,
      "aria-label": label,
      "data-key": `lane ${lane}`,
      "data-state": task < 0 ? null : State.RUNNING,
      "aria-current": lane === app.selection.lane || task === app.selection.task,
    });
  }

  function cores() {
    const lanes = [...scene.lanes.keys()];
    if (scene.pinned) {
      const occupant = (/** @type {number} */ task) =>
        el("div.snb-row", {}, task < 0 ? small("idle") : chip(app, task));
      const rows = lanes.map((lane) => [small(scene.lanes[lane]), occupant(run.taskOn(lane))]);
      return [heading("Lanes"), el("div.snb-fields", {}, rows)];
    }
    const typeOf = (/** @type {number} */ lane) =>
      `${laneParts(scene.lanes[lane]).chip} ${scene.lanes[lane].split(" ")[0]}`.trim();
    const rows = [...new Set(lanes.map(typeOf))].map((type) => [
      small(type),
      el("div.snb-cores", {}, lanes.filter((lane) => typeOf(lane) === type).map(core)),
    ]);
    return [heading("Cores"), el("div.snb-fields", {}, rows)];
  }

  // The queues come last, as only they change in height.
  return { element, paint: () => fill(element, scene.orchestrated && orchestrator(), cores(), queues()) };
}
