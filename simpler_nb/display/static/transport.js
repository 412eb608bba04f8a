/** The step controls, the marked slider, the narration, and the jumps. */
import { button, el, fill, grouped, iconButton, prose, setIcon } from "./dom.js";
import { nextAfter } from "./state.js";

const MARK_GLYPHS = { fault: "✖", finding: "▼", mismatch: "≠", breakpoint: "■" };
const MOST_MARKS = 200;

/** @param {import("./app.js").App} app @returns {import("./app.js").Pane} */
export function transportPane(app) {
  const { steps, marks } = app.scene;
  const breakSteps = () => app.breakpoints.flatMap((point) => point.steps);
  let timer = 0;

  function setPlaying(playing) {
    clearInterval(timer);
    timer = playing ? window.setInterval(advance, steps > 400 ? 50 : 500) : 0;
    setIcon(play, playing ? "pause" : "play", playing ? "Pause" : "Play");
  }

  function advance() {
    const stop = nextAfter(breakSteps(), app.step) ?? steps;
    app.seek(Math.min(app.step + Math.ceil(steps / 1200), stop));
    if (app.step >= stop) setPlaying(false);
  }

  const play = iconButton("play", "Play", () => setPlaying(!timer));
  const slider = el("input", { type: "range", min: 0, max: steps, "aria-label": "Step" });
  slider.addEventListener("input", () => app.seek(slider.valueAsNumber));
  const markLayer = el("div.snb-marks", { "aria-hidden": true });
  const counter = el("span.snb-counter.snb-small");
  const narration = el("div.snb-narration", { role: "status" });
  const jumps = el("div.snb-row");
  const controls = el(
    "div.snb-row",
    {},
    iconButton("first", "First step (Home)", () => app.seek(0)),
    iconButton("back", "Step back (left arrow)", () => app.seek(app.step - 1)),
    iconButton("step", "Step forward (right arrow)", () => app.seek(app.step + 1)),
    iconButton("last", "Last step (End)", () => app.seek(steps)),
    play,
    el("div.snb-track", {}, markLayer, slider),
    counter,
  );

  /** @type {any[] | null} */
  let marked = null;
  function paintMarks() {
    if (marked === app.breakpoints) return;
    marked = app.breakpoints;
    const stops = breakSteps();
    const thinned = stops.filter((_, at) => at % Math.ceil(stops.length / MOST_MARKS) === 0);
    const all = [...marks, ...thinned.map((step) => [step, "breakpoint"])];
    const byPlace = new Map(all.map(([step, kind]) => [Math.round((60 * step) / steps), [step, kind]]));
    const mark = ([step, kind]) =>
      el("span", { "data-kind": kind, style: `left: ${(100 * step) / steps}%` }, MARK_GLYPHS[kind]);
    fill(markLayer, [...byPlace.values()].map(mark));
  }

  /** @param {string} label @param {number | null} step @param {string} [glyph] */
  function jump(label, step, glyph = "") {
    return button(`${glyph} ${label}`.trim(), () => app.seek(step), { disabled: step === null ? "" : null });
  }

  function paint() {
    const { task } = app.selection;
    slider.value = app.step;
    slider.setAttribute("aria-valuetext", `${app.step} of ${steps}`);
    counter.textContent = `step ${grouped(app.step)} / ${grouped(steps)}`;
    fill(narration, prose(app.event.sentence));
    paintMarks();
    const markJump = (kind) => {
      const stops = marks.filter((mark) => mark[1] === kind).map((mark) => mark[0]);
      return stops.length > 0 && jump(kind, nextAfter(stops, app.step), MARK_GLYPHS[kind]);
    };
    const remover = (point) =>
      button(`${point.label} ×`, () => app.toggleBreakpoint(point), {
        "aria-label": `${point.label} × remove breakpoint`,
      });
    fill(
      jumps,
      el("span.snb-small", {}, "Go to the next"),
      jump("event of the selected task", task === undefined ? null : app.run.nextStepOf(task)),
      ["finding", "mismatch", "fault"].map(markJump),
      app.breakpoints.length > 0 && jump("breakpoint", nextAfter(breakSteps(), app.step), MARK_GLYPHS.breakpoint),
      el("span.snb-spacer"),
      app.breakpoints.map(remover),
    );
  }

  return { element: el("div.snb-transport", {}, controls, narration, jumps), paint, close: () => clearInterval(timer) };
}
