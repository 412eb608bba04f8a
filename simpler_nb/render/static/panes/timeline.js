/** The Timeline pane, with a lane for each used core. It follows the step, and zooms in on a very small selection. */
import { button, iconButton, small, unless } from "../frame/controls.js";
import { el, fill } from "../frame/dom.js";
import { clamp } from "../state/numbers.js";
import { State } from "../state/run.js";
import { TimeWindow } from "../state/time_window.js";
import { saveCanvas } from "./saving.js";
import { TimelineBars } from "./timeline_bars.js";

const SMALLEST_SELECTION = 1 / 40; // of the window

/** @param {import("../state/app.js").App} app @returns {import("../frame/controls.js").Pane} */
export function timelinePane(app) {
  const { run, scene } = app;
  const shown = new TimeWindow(scene.duration);
  const bars = new TimelineBars(app, shown);
  let [followedStep, followedTasks, dragged] = [-1, "", 0];

  /** Return the time from the start of the selected tasks to their end, or null if they never ran. */
  function selectedTimes() {
    const { task, edge, finding = -1 } = app.selection;
    const tasks = scene.verdicts.findings[finding]?.tasks ?? edge ?? (task === undefined ? [] : [task]);
    const spans = tasks.flatMap((each) => run.spansOf(each));
    const [starts, ends] = [run.spans.since, run.spans.until].map((column) => spans.map((span) => column[span]));
    return spans.length ? [starts.reduce((a, b) => Math.min(a, b)), ends.reduce((a, b) => Math.max(a, b))] : null;
  }

  /** @param {() => void} change */
  const moving = (change) => () => {
    change();
    app.paint();
  };

  /** @param {number} span */
  function choose(span) {
    if (span < 0) return;
    app.select({ lane: run.spans.lane[span], task: run.spans.task[span] }, "Task");
    followedTasks = String(selectedTimes()); // what was clicked stays under the pointer
  }

  /** @param {MouseEvent} event */
  function onMove({ buttons, movementX, offsetX, offsetY }) {
    if (buttons === 1) {
      dragged += Math.abs(movementX);
      shown.set(shown.since + bars.timeAt(0) - bars.timeAt(movementX), shown.length);
      app.paint();
    }
    const span = bars.spanAt(offsetX, offsetY);
    const times = () => `${bars.timeText(run.spans.since[span])} to ${bars.timeText(run.spans.until[span])}`;
    canvas.title = span < 0 ? "" : `${run.title(run.spans.task[span])}: ${times()}`;
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const [move, { lanes }] = [{ ArrowUp: -1, ArrowDown: 1, Enter: 0 }[event.key], bars];
    if (move === undefined || !lanes.length) return;
    event.preventDefault();
    const lane = lanes[clamp(lanes.indexOf(app.selection.lane ?? -1) + move, 0, lanes.length - 1)];
    choose(Math.max(run.latestSpan(lane), run.laneStarts[lane]));
  }

  const canvas = /** @type {HTMLCanvasElement} */ (
    el("canvas", {
      tabindex: 0,
      role: "img",
      "aria-label": "Timeline. Up and down arrows choose a lane, and Enter selects its task.",
      onpointerdown: () => {
        dragged = 0;
      },
      onclick: ({ offsetX, offsetY }) => dragged < 6 && choose(bars.spanAt(offsetX, offsetY)),
      ondblclick: () => app.selection.task !== undefined && app.seek(run.stepOf(app.selection.task, State.RUNNING)),
      onmousemove: onMove,
      onkeydown: onKey,
      onwheel: (event) => {
        if (!event.ctrlKey) return;
        event.preventDefault();
        moving(() => shown.zoomBy(event.deltaY < 0 ? 0.8 : 1.25, bars.timeAt(event.offsetX)))();
      },
    })
  );
  const [tools, holder, status] = [el("div.snb-row"), el("div.snb-lanes", {}, canvas), el("div.snb-status")];

  function paint() {
    const [times, { time }] = [selectedTimes(), app.event];
    if (app.step !== followedStep) shown.include(time);
    if (times && String(times) !== followedTasks) {
      const small = times[1] - times[0] < SMALLEST_SELECTION * shown.length;
      if (small || times[0] < shown.since || times[1] > shown.until) shown.frame(times[0], times[1]);
    }
    [followedStep, followedTasks] = [app.step, String(times)];
    const centre = time >= shown.since && time <= shown.until && !times ? time : shown.since + shown.length / 2;
    const toSelection = moving(() => times && shown.frame(times[0], times[1]));
    fill(
      tools,
      button(
        "All",
        moving(() => shown.set(0, shown.whole)),
        { title: "Show the whole run" },
      ),
      button("Selection", toSelection, { title: "Zoom to the selection", disabled: unless(times) }),
      iconButton(
        "minus",
        "Zoom the timeline out",
        moving(() => shown.zoomBy(3, centre)),
      ),
      iconButton(
        "plus",
        "Zoom the timeline in",
        moving(() => shown.zoomBy(1 / 3, centre)),
      ),
      iconButton("save", "Save the timeline as PNG", () => saveCanvas(canvas, `timeline-step-${app.step}`)),
    );
    const idle = scene.lanes.length - bars.lanes.length;
    fill(
      status,
      small(scene.measured ? `${bars.timeText(time)}, measured` : `tick ${bars.timeText(time)}, modelled`),
      el("span.snb-spacer"),
      shown.length < shown.whole && small(`showing ${bars.timeText(shown.since)} to ${bars.timeText(shown.until)}`),
      idle > 0 && small(`${idle} unused ${scene.pinned ? "lane" : "core"}${idle > 1 ? "s" : ""} hidden`),
    );
    if (holder.clientWidth) bars.draw(canvas, holder.clientWidth - 16, holder.clientHeight - 8);
  }

  return { element: el("div.snb-timeline", {}, holder, status), tools, paint };
}
