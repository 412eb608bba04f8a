/** The Tensors pane: chooses which argument of the current task to show, at this step or before or after the task. */
import { breakpointButton, button, covering, small } from "../frame/controls.js";
import { el, fill } from "../frame/dom.js";
import { Missing } from "../state/channel.js";
import { firstAbove, State } from "../state/run.js";
import { heightFor, TensorView } from "./tensor_view.js";

const NOW = "At this step";
const NO_VALUES = new Missing("No tensor values were recorded in this run.");
const MOST_ARGUMENT_BUTTONS = 4;

/** @param {import("../state/app.js").App} app @returns {import("../frame/controls.js").Pane} */
export function tensorPane(app) {
  let [stage, arg, shownTensor] = [NOW, 0, ""];
  /** @type {Parameters<typeof paintTools>[0] | null} */
  let choices = null;
  let shownWhole = "";
  const view = new TensorView(app, (element) => {
    const { task, arg: chosen, finding } = app.selection;
    app.select(app.pinned ? { task, arg: chosen, finding, element } : { task: app.subject, arg, element });
  });
  const [tools, cover] = [el("div.snb-row.snb-arguments"), el("div.snb-cover", { hidden: "" })];
  const foot = el("div.snb-tensor-foot", {}, view.readout, view.tools);
  const element = el("div.snb-tensors", {}, view.summary, view.panels, foot, cover);

  /** @param {number} task @param {Wire.TaskDetail} detail */
  function chosenArgument(task, { args, edges }) {
    const { edge, arg: chosen = -1 } = app.selection;
    const ofEdge = edge?.[1] === task ? edges.find(([pred]) => pred === edge[0])?.[1] : -1;
    return [chosen, ofEdge ?? -1, args.findLastIndex((each) => each.writes)].find((position) => args[position]) ?? 0;
  }

  /** @param {string} label @param {string[]} options @param {number} chosen @param {(at: number) => void} choose */
  function menu(label, options, chosen, choose) {
    const props = { "aria-label": label, "data-key": `${label} ${options}`, value: chosen };
    const entries = options.map((text, at) => el("option", { value: at }, text));
    return el("select", { ...props, onchange: ({ target }) => choose(target.selectedIndex) }, entries);
  }

  /** `whole` names the tensor that is shown, if that is more than the argument.
   * @param {{task: number, arg: number, args: Wire.ArgumentDetail[], stages: string[], current: string}} choices */
  function paintTools({ task, arg, args, stages, current }, whole = "") {
    const titles = args.map(({ tag, name }) => `${tag} ${name}`);
    const pick = (/** @type {number} */ position) => {
      if (whole) [stage, app.arranged.evidence] = [NOW, null];
      app.select({ task, arg: position });
    };
    const tab = (/** @type {string} */ title, /** @type {number} */ at) =>
      button(title, () => pick(at), { "aria-pressed": at === arg && !whole, "data-key": `arg ${at}`, title });
    const setStage = (/** @type {number} */ at) => {
      stage = stages[at];
      app.arrange({ evidence: null });
    };
    const roomy = args.length <= MOST_ARGUMENT_BUTTONS && titles.join("").length * 7 < element.clientWidth - 480;
    const { layout, view: key, writeLabel } = args[arg];
    fill(
      tools,
      roomy
        ? titles.map(tab)
        : menu("Argument", whole ? [...titles, whole] : titles, whole ? titles.length : arg, pick),
      whole ? roomy && el("b.snb-small", { "data-role": "whole" }, `Showing all of ${whole}`) : small(layout),
      el("span.snb-spacer"),
      menu("Stage", stages, stages.indexOf(current), setStage),
      key && breakpointButton(app, "Break on write", "write", key, writeLabel),
    );
  }

  /** @param {number} task @param {Wire.ArgumentDetail} argument @param {Wire.ArgumentStages} stages */
  function momentNow(task, { view: key }, { stages, ahead }) {
    const completes = app.run.stepOf(task, State.COMPLETED);
    if (!key) {
      const record = stages.at(app.step < completes ? 0 : -1)?.[1];
      if (!record)
        throw new Missing("The files do not say which buffer this argument uses, and the dump has no record of it.");
      return record;
    }
    const { steps, moments } = app.channel.need("history", key);
    const next = firstAbove(steps, app.step);
    return ahead && steps[next] === completes ? ahead : moments[next - 1];
  }

  function chooseMoment() {
    const [task, { pinned }] = [app.subject, app];
    const detail = task < 0 ? null : app.detail(task);
    if (!detail?.args.length || (pinned && !detail.args[pinned[1]])) {
      choices = null;
      if (pinned) return { moment: pinned, tensor: String(pinned) };
      if (!app.scene.hasValues) throw NO_VALUES;
      throw new Missing(detail ? "This task has no tensor arguments." : "Select a task, or step, to see its values.");
    }
    arg = chosenArgument(task, detail);
    const answer = app.scene.hasValues ? app.channel.ask("stages", task) : NO_VALUES;
    if (answer instanceof Missing && answer.coming) throw answer;
    const { stages, ahead } = answer instanceof Missing ? { stages: [], ahead: null } : answer.args[arg];
    const staged = stages.find(([name, moment]) => (pinned ? String(moment) === String(pinned) : name === stage));
    const names = [NOW, ...stages.map(([name]) => name)];
    choices = { task, arg, args: detail.args, stages: names, current: staged?.[0] ?? NOW };
    if (answer instanceof Missing && !pinned) throw answer;
    const moment = pinned ?? staged?.[1] ?? momentNow(task, detail.args[arg], { stages, ahead });
    return { moment, tensor: String(detail.args[arg].view ?? [task, arg]) };
  }

  function paintValue() {
    shownWhole = "";
    const { moment, tensor } = chooseMoment();
    const value = app.channel.need("value", moment);
    if (!value.planes.length) throw new Missing(value.summary);
    shownWhole = value.whole;
    // The area grows when a value needs it, and never shrinks, so that the graph stays still while the user steps.
    if (heightFor(value) > app.arranged.valuesHeight) return app.arrange({ valuesHeight: heightFor(value) });
    const same = tensor === shownTensor;
    shownTensor = tensor;
    view.show(moment, value, same);
  }

  function paint() {
    covering(cover, paintValue);
    if (choices) paintTools(choices, shownWhole);
    else fill(tools);
    // Old content that stays under the cover could be mistaken for this value.
    if (!cover.hidden && cover.dataset.coming === "false") view.clear();
  }

  return { element, tools, paint };
}
