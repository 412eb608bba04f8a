/** The top of the frame, always in view: the step controls, the verdicts, the narration and the breakpoints. */
import { grouped } from "../state/numbers.js";
import { nextAfter } from "../state/run.js";
import { button, dropdown, iconButton, prose, unless } from "./controls.js";
import { el, fill } from "./dom.js";

/** @import {App} from "../state/app.js" */

const MARK_GLYPHS = { fault: "✖", finding: "▼", mismatch: "≠", breakpoint: "■" };
const TONE_GLYPHS = { error: "✖", warning: "▲", good: "✓", note: "", plain: "" };
const MARK_PLACES = 40;

/** @param {App} app @param {{pressed: boolean, whole: boolean, toggleWhole: () => void}} frame
 * @returns {import("./controls.js").Pane} */
export function transport(app, frame) {
  const { steps, verdicts } = app.scene;
  const element = el("div.snb-transport");
  let timer = 0;

  /** @param {boolean} playing */
  function setPlaying(playing) {
    clearInterval(timer);
    timer = playing ? window.setInterval(advance, steps > 400 ? 50 : 500) : 0;
    if (playing && app.step === steps) app.seek(0);
    app.paint();
  }

  function advance() {
    if (frame.pressed) return; // what is being clicked must stay as it is
    const stop = app.nextStop() ?? steps;
    app.seek(Math.min(app.step + Math.ceil(steps / 1200), stop));
    if (app.step >= stop) setPlaying(false);
  }

  /** @param {number[]} stops */
  function track(stops) {
    /** @type {[number, keyof typeof MARK_GLYPHS][]} */
    const all = [
      ...stops.map((step) => /** @type {[number, "breakpoint"]} */ ([step, "breakpoint"])),
      ...verdicts.marks.map(([kind, { step }]) => /** @type {[number, typeof kind]} */ ([step, kind])),
    ];
    const byPlace = new Map(all.map((mark) => [Math.round((MARK_PLACES * mark[0]) / steps), mark]));
    const marks = [...byPlace.values()].map(([step, kind]) =>
      el("span", { "data-kind": kind, style: `left: ${(100 * step) / steps}%` }, MARK_GLYPHS[kind]),
    );
    const slider = el("input", {
      type: "range",
      min: 0,
      max: steps,
      value: app.step,
      "aria-label": "Step",
      "aria-valuetext": `${app.step} of ${steps}`,
      oninput: ({ target }) => app.seek(target.valueAsNumber),
    });
    return el("div.snb-track", {}, el("div.snb-marks", { "aria-hidden": true }, marks), slider);
  }

  /** @param {Wire.Badge} badge */
  function verdict({ kind, tone, text, title, evidence }) {
    const glyph = kind === "comparison" && tone === "error" ? "≠" : TONE_GLYPHS[tone];
    const onclick = () => (evidence ? app.show(evidence) : app.select(app.selection, "Findings"));
    const props = { type: "button", "data-tone": tone, "data-kind": kind, title, onclick };
    return el("button.snb-verdict", props, glyph && el("span", { "aria-hidden": true }, `${glyph} `), text);
  }

  /** @param {string} text @param {string} what @param {(() => void) | null} go */
  function jump(text, what, go) {
    const label = `Go to the next ${what}`;
    return button(text, () => go?.(), { title: label, "aria-label": label, disabled: unless(go) });
  }

  /** Make the button that shows the next mark of this kind, if the run has any. @param {[string, string]} entry */
  function jumpToMark([kind, glyph]) {
    const marked = verdicts.marks.filter((mark) => mark[0] === kind).map((mark) => mark[1]);
    const next = marked.find(({ step }) => step > app.step);
    return marked.length > 0 && jump(`${glyph} ›`, kind, next ? () => app.show(next) : null);
  }

  function breakpointList() {
    const entry = (/** @type {Wire.Breakpoint} */ { kind, key, label }) =>
      el(
        "div.snb-row",
        {},
        el("span.snb-spacer", {}, label),
        iconButton("close", `Remove the breakpoint on ${label}`, () => app.toggleBreakpoint(kind, key, label)),
      );
    return dropdown(
      app,
      "breakpoints",
      (toggle, props) =>
        button(`${app.breakpoints.length} set`, toggle, { "aria-label": "List the breakpoints", ...props }),
      () => app.breakpoints.map(entry),
    );
  }

  function paint() {
    const stops = app.stops();
    const nextStop = nextAfter(stops, app.step);
    const counter = `step ${grouped(app.step)} / ${grouped(steps)}`;
    const controls = el(
      "div.snb-stepping",
      {},
      iconButton("first", "First step (Home)", () => app.seek(0)),
      iconButton("back", "Step back (left arrow)", () => app.seek(app.step - 1)),
      iconButton("step", "Step forward (right arrow)", () => app.seek(app.step + 1)),
      iconButton("last", "Last step (End)", () => app.seek(steps)),
      iconButton(timer ? "pause" : "play", timer ? "Pause" : "Play", () => setPlaying(!timer)),
      track(stops),
      el("span.snb-counter", { style: `width: ${2 * grouped(steps).length + 6}ch` }, counter),
    );
    const whole = frame.whole ? "Return to the normal size (Escape)" : "Fill the whole window";
    const jumps = el(
      "div.snb-jumps",
      {},
      Object.entries(MARK_GLYPHS).map(jumpToMark),
      app.breakpoints.length > 0 && [
        jump("■ Continue", "breakpoint", nextStop === null ? null : () => app.seek(nextStop)),
        breakpointList(),
      ],
    );
    const { sentence } = app.event;
    fill(
      element,
      el(
        "div.snb-top",
        {},
        controls,
        el("div.snb-verdicts", { role: "group", "aria-label": "Verdicts" }, verdicts.badges.map(verdict)),
        iconButton(frame.whole ? "close" : "window", whole, frame.toggleWhole),
      ),
      el(
        "div.snb-telling",
        {},
        el("div.snb-narration", { role: "status", title: sentence.replaceAll("`", "") }, prose(sentence)),
        jumps,
      ),
    );
  }

  return { element, paint, close: () => clearInterval(timer) };
}
