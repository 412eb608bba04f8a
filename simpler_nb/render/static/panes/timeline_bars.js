/** Draws the timeline. The bars are drawn once for each time window, and the moving parts are drawn over them. */
import { paletteAt, prepareCanvas, ticks } from "../frame/canvas.js";
import { clamp } from "../state/numbers.js";
import { firstAbove, laneParts } from "../state/run.js";
import { litChain } from "./timing.js";

const CORE_GUTTER = 58;
const CHIP_GUTTER = 46; // more, for the name of each chip
const MOST_SIGNALS = 300; // arrows in one time window
const AXIS = 16;
const TALLEST_BAR = 24;
const TALLEST_PIPE = 52; // so that a flag's arrow has room between two pipes

export class TimelineBars {
  /** @param {import("../state/app.js").App} app @param {import("../state/time_window.js").TimeWindow} shown */
  constructor(app, shown) {
    const { laneStarts, spans } = app.run;
    this.app = app;
    this.shown = shown;
    this.spans = spans;
    this.lanes = app.scene.lanes.map((_, lane) => lane).filter((lane) => laneStarts[lane + 1] > laneStarts[lane]);
    this.chips = this.lanes.map((lane) => (app.scene.pinned ? "" : laneParts(app.scene.lanes[lane]).chip));
    this.gutter = CORE_GUTTER + (this.chips[0] ? CHIP_GUTTER : 0);
    this.still = document.createElement("canvas");
    this.drawnFor = "";
    this.width = 0;
    this.row = 0;
  }

  /** The gap between the bars of two lanes. */
  get gap() {
    return this.row > 8 ? Math.max(this.row - TALLEST_BAR, 2) : 1;
  }

  /** Format a time. Modelled time is in ticks, which have no unit. @param {number} time */
  timeText(time) {
    const digits = clamp(Math.ceil(Math.log10(this.shown.until / this.shown.length)) + 3, 4, 12);
    const rounded = (/** @type {number} */ number) => Number(number.toPrecision(digits));
    if (!this.app.scene.measured) return String(rounded(time));
    return this.shown.whole > 5000 ? `${rounded(time / 1000)} ms` : `${rounded(time)} µs`;
  }

  /** @param {number} time */
  xOf(time) {
    return this.gutter + ((time - this.shown.since) / this.shown.length) * (this.width - this.gutter - 2);
  }

  /** @param {number} x */
  timeAt(x) {
    return this.shown.since + ((x - this.gutter) / (this.width - this.gutter - 2)) * this.shown.length;
  }

  /** @param {number} span @returns {[number, number, number, number] | null} */
  rectangle(span) {
    const { since, until, lane } = this.spans;
    if (until[span] < this.shown.since || since[span] > this.shown.until) return null;
    const [left, gap] = [Math.max(this.xOf(since[span]), this.gutter), this.gap];
    const right = Math.min(this.xOf(until[span]), this.width);
    return [left, this.lanes.indexOf(lane[span]) * this.row + gap / 2, Math.max(right - left - 1, 1), this.row - gap];
  }

  /** Return the span nearest to a point on that point's lane, or -1 below the lanes.
   * @param {number} x @param {number} y */
  spanAt(x, y) {
    const [lane, time, { since, until }] = [this.lanes[Math.floor(y / this.row)], this.timeAt(x), this.spans];
    if (lane === undefined) return -1;
    const [first, end] = this.app.run.laneStarts.slice(lane, lane + 2);
    const next = firstAbove(since, time, first, end);
    return next === end || (next > first && time - until[next - 1] <= since[next] - time) ? next - 1 : next;
  }

  /** @param {HTMLCanvasElement} canvas @param {number} width @param {number} room the height there is */
  draw(canvas, width, room) {
    const { app, lanes, shown } = this;
    const colours = paletteAt(canvas.parentElement ?? canvas);
    const tallest = app.scene.pinned || app.run.columns.waits.length ? TALLEST_PIPE : TALLEST_BAR + 2;
    [this.width, this.row] = [width, clamp(Math.floor((room - AXIS) / lanes.length), 3, tallest)];
    const height = lanes.length * this.row;
    const chain = litChain(app);
    const key = [width, this.row, shown.since, shown.length, colours.ink, chain !== null].join();
    if (key !== this.drawnFor) this.drawStill(prepareCanvas(this.still, width, height + AXIS), colours, chain);
    this.drawnFor = key;
    const [context, now] = [prepareCanvas(canvas, width, height + AXIS), this.xOf(app.event.time)];
    context.drawImage(this.still, 0, 0, width, height + AXIS);
    Object.assign(context, { globalAlpha: 0.45, fillStyle: colours.paper }); // what has not happened yet is faded
    if (!chain) context.fillRect(Math.max(now, this.gutter), 0, width, height);
    Object.assign(context, { globalAlpha: 1, strokeStyle: colours.error, lineWidth: 2, fillStyle: colours.ink });
    context.setLineDash([4, 2]);
    for (const { severity, tasks } of app.scene.verdicts.findings) {
      if (severity === "error" && tasks.length === 2 && !app.run.columns.waits.at(0)?.endless)
        this.drawArrow(context, tasks, true);
    }
    context.setLineDash([]);
    context.strokeStyle = colours.select;
    const { task = -1, lane = -1, edge } = app.selection;
    for (const box of app.run.spansOf(task).map((span) => this.rectangle(span))) if (box) context.strokeRect(...box);
    if (edge) this.drawArrow(context, edge);
    if (lanes.includes(lane)) context.strokeRect(1, lanes.indexOf(lane) * this.row + 1, this.gutter - 4, this.row - 2);
    if (now >= this.gutter) context.fillRect(now - 0.75, 0, 1.5, height + 2);
  }

  /**
   * @param {CanvasRenderingContext2D} context @param {import("../frame/canvas.js").Palette} colours
   * @param {Int32Array | null} chain
   */
  drawStill(context, colours, chain) {
    const { app, row, width, shown } = this;
    Object.assign(context, { font: `${clamp(row, 9, 11)}px system-ui, sans-serif`, textBaseline: "middle" });
    for (const [nth, lane] of this.lanes.entries()) {
      context.fillStyle = colours.panel;
      context.fillRect(this.gutter, nth * row + (this.gap - 1) / 2, width - this.gutter, row - this.gap + 1);
      context.fillStyle = colours.muted;
      const y = Math.max((nth + 0.5) * row, 5);
      const name = this.chips[nth] ? laneParts(app.scene.lanes[lane]).core : app.scene.lanes[lane];
      if (nth % Math.ceil(10 / row) === 0) context.fillText(name, this.gutter - CORE_GUTTER, y, CORE_GUTTER - 4);
      if (!this.chips[nth] || this.chips[nth] === this.chips[nth - 1]) continue;
      if (nth) context.fillRect(0, nth * row - 0.5, width, 0.5);
      context.fillStyle = colours.ink;
      context.fillText(this.chips[nth], 0, y, CHIP_GUTTER - 4);
    }
    context.strokeStyle = colours.accent;
    const lit = new Set(chain);
    for (const [span, task] of this.spans.task.entries()) {
      const [x, y, w, h] = this.rectangle(span) ?? [0, 0, 0, 0];
      context.globalAlpha = chain && !lit.has(task) ? 0.25 : 1;
      context.fillStyle = w > 6 ? colours["accent-fill"] : colours.accent;
      context.fillRect(x, y, w, h);
      if (w <= 6) continue;
      context.strokeRect(x + 0.5, y + 0.5, w - 1, h - 1);
      const fits = (/** @type {string} */ text) => h >= 8 && context.measureText(text).width < w - 6;
      context.fillStyle = colours.ink;
      const words = app.run.name(task).split(" ");
      const shorter = words.map((_, dropped) => words.slice(0, words.length - dropped).join(" "));
      const labels = app.scene.pinned ? shorter : [app.run.title(task), ...shorter];
      context.fillText(labels.find(fits) ?? "", x + 4, y + h / 2 + 0.5);
    }
    context.globalAlpha = 1;
    if (chain) this.drawChain(context, chain, colours.warning);
    context.strokeStyle = colours.stroke;
    for (const edge of app.run.columns.arrows) this.drawArrow(context, edge);
    this.drawWaits(context, colours);
    Object.assign(context, { fillStyle: colours.muted, font: "10px system-ui, sans-serif" });
    for (const time of ticks(shown.since, shown.until, width / 90)) {
      const text = this.timeText(time);
      const half = context.measureText(text).width / 2;
      context.fillText(text, Math.min(this.xOf(time), width - half) - half, this.lanes.length * row + AXIS / 2 + 1);
    }
  }

  /**
   * Mark each wait for a signal along the foot of its bar, and draw an arrow from where the signal was sent.
   * @param {CanvasRenderingContext2D} context @param {import("../frame/canvas.js").Palette} colours
   */
  drawWaits(context, colours) {
    const { shown, row, gap } = this;
    const waits = this.app.run.columns.waits.filter(({ since, until }) => until >= shown.since && since <= shown.until);
    const top = (/** @type {number} */ lane) => this.lanes.indexOf(lane) * row + gap / 2;
    context.save();
    context.beginPath();
    context.rect(this.gutter, 0, this.width, this.lanes.length * row);
    context.clip();
    for (const [nth, { lane, since, until, sender, sent, endless }] of waits.entries()) {
      const colour = endless ? colours.error : colours.warning;
      Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth: endless ? 1.5 : 1 });
      const [left, right, height] = [this.xOf(since), this.xOf(until), Math.max((row - gap) / 5, 1)];
      context.fillRect(left, top(lane) + row - gap - height, right - left, height);
      if (sender < 0 || sender === lane || waits.length > MOST_SIGNALS) continue;
      const down = Number(top(lane) > top(sender));
      const stuckAt = right - ((right - left) * ((nth % 6) + 1)) / 7; // so that the arrows of a cycle stay apart
      const [from, to] = endless ? [stuckAt, stuckAt] : [this.xOf(sent), right];
      context.setLineDash(endless ? [4, 2] : []);
      strokeArrow(context, [from, top(sender) + down * (row - gap)], [to, top(lane) + (1 - down) * (row - gap)]);
    }
    context.restore();
  }

  /**
   * Draw one line through the last call of each task in the chain.
   * @param {CanvasRenderingContext2D} context @param {Int32Array} chain @param {string} colour
   */
  drawChain(context, chain, colour) {
    const { since, until, lane } = this.spans;
    context.save();
    context.beginPath();
    context.rect(this.gutter, 0, this.width, this.lanes.length * this.row);
    context.clip();
    context.beginPath();
    for (const task of chain) {
      const span = this.app.run.spansOf(task).reduce((a, b) => (until[b] > until[a] ? b : a));
      const y = (this.lanes.indexOf(lane[span]) + 1) * this.row - 1.5;
      for (const time of [since[span], until[span]]) context.lineTo(this.xOf(time), y);
    }
    Object.assign(context, { strokeStyle: colour, lineWidth: chain.length > 100 ? 0.75 : 2, lineJoin: "round" });
    context.stroke();
    context.restore();
  }

  /** Draw an arrow from the end of one bar to the start of the other, or between their middles.
   * @param {CanvasRenderingContext2D} context @param {number[]} edge */
  drawArrow(context, [pred, succ], middles = false) {
    const { task } = this.spans;
    const [tail, head] = [task.lastIndexOf(pred), task.indexOf(succ)].map((span) => span >= 0 && this.rectangle(span));
    if (!tail || !head) return;
    const down = this.gap > 2 ? Math.sign(head[1] - tail[1]) : 0;
    const inset = (/** @type {number[]} */ box) => (middles ? box[2] / 2 : down ? Math.min(box[2] / 4, 10) : 2);
    const [x0, y0] = [tail[0] + tail[2] - inset(tail), tail[1] + (tail[3] * (1 + down)) / 2];
    const [x1, y1] = [head[0] + inset(head), head[1] + (head[3] * (1 - down)) / 2];
    strokeArrow(context, [x0, y0], [x1, y1]);
  }
}

/** @param {CanvasRenderingContext2D} context @param {number[]} tail @param {number[]} head */
function strokeArrow(context, [x0, y0], [x1, y1]) {
  const [angle, barb] = [Math.atan2(y1 - y0, x1 - x0), 3 + 2.5 * context.lineWidth];
  context.beginPath();
  context.moveTo(x0, y0);
  context.lineTo(x1, y1);
  context.stroke();
  context.save();
  context.fillStyle = context.strokeStyle;
  context.beginPath();
  context.moveTo(x1, y1);
  for (const turn of [-0.5, 0.5])
    context.lineTo(x1 - barb * Math.cos(angle + turn), y1 - barb * Math.sin(angle + turn));
  context.fill();
  context.restore();
}
