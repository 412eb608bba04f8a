/**
 * Shows a tensor's dumped values, golden values and their difference side by side, with one element's details below.
 */
import { chip, prose, small } from "../frame/controls.js";
import { el, fill } from "../frame/dom.js";
import { BY_HOST, Cells, Flag } from "../state/cells.js";
import { Missing } from "../state/channel.js";
import { Viewport } from "../state/viewport.js";
import { colourKey, drawHeatmap, heatmap } from "./heatmap.js";
import { NARROWEST, numberGrid, ROW_HEIGHT, setting } from "./number_grid.js";
import { tensorTools } from "./tensor_tools.js";

/** @import {Side} from "../state/cells.js" */
/** @typedef {{moment: Wire.Moment, value: Wire.TensorValue, port: Viewport, cells: Cells | null}} Shown */

/** @type {Record<string, number[]>} */
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const LARGEST_GRID = 30; // rows or columns of numbers; within what Python sends around a mismatch
const CAPTION = 18;
const GAPS = [12, 8]; // between panels that are side by side, and between panels that are stacked
const AROUND_THE_ROWS = 120; // the tabs, the summary, the caption, the column numbers and the readout

/** Return the height in pixels that the lower area needs to show all of this value. @param {Wire.TensorValue} value */
export function heightFor(value) {
  const port = new Viewport(value);
  return AROUND_THE_ROWS + (port.numbers ? port.size[0] : LARGEST_GRID) * ROW_HEIGHT;
}

export class TensorView {
  /** @param {import("../state/app.js").App} app @param {(index: number[]) => void} choose */
  constructor(app, choose) {
    this.app = app;
    this.choose = choose;
    this.repaint = app.paint;
    this.summary = el("div.snb-summary", { "data-role": "summary" });
    this.panels = el("div.snb-sides-of", {
      tabindex: 0,
      role: "group",
      "aria-label": "Values. Arrow keys move from element to element.",
      onkeydown: this.onKey,
      onwheel: this.onWheel,
    });
    this.readout = el("div.snb-readout", { "data-role": "element" });
    this.tools = el("div.snb-row.snb-tensor-tools");
    /** @type {Shown | null} */
    this.shown = null;
    /** @type {number | null} */
    this.hovered = null;
    this.pointerAt = "";
    this.drawnFor = "";
    this.revealed = "";
  }

  /** Return the selected element, or else the first wrong element. */
  get element() {
    return this.app.selection.element ?? this.shown?.value.first ?? undefined;
  }

  /** Show a value. If it is the same tensor as before, the window stays as the user left it.
   * @param {Wire.Moment} moment @param {Wire.TensorValue} value @param {boolean} sameTensor */
  show(moment, value, sameTensor) {
    const old = this.shown;
    const kept = sameTensor && String(old?.value.shape) === String(value.shape) ? old?.port : null;
    const shown = { moment, value, port: kept ?? new Viewport(value), cells: old?.cells ?? null };
    this.shown = shown;
    const { element } = this;
    if (element && (!kept || String(element) !== this.revealed)) shown.port.reveal(element, !kept);
    this.revealed = String(element);
    Object.assign(this.summary.dataset, { tone: value.tone });
    this.summary.title = `${value.summary} ${value.remark}`.trim().replaceAll("`", "");
    const remark = value.remark && el("span.snb-remark", { "data-role": "remark" }, " ", prose(value.remark));
    fill(this.summary, prose(value.summary), remark);
    fill(this.tools, tensorTools(value, shown.port, this));
    try {
      this.paintPanels(shown);
    } catch (missing) {
      if (!(missing instanceof Missing) || (missing.coming && !this.drawnFor.startsWith(`${moment} `))) throw missing;
      if (!missing.coming) this.showInstead(missing.reason);
    }
    this.paintReadout();
  }

  /** @param {string} words */
  showInstead(words) {
    if (this.shown) this.shown.cells = null;
    this.drawnFor = "";
    fill(this.panels, words && el("div.snb-remark", {}, words));
  }

  clear() {
    this.showInstead("");
    for (const part of [this.summary, this.readout, this.tools]) fill(part);
  }

  /** @param {Shown} shown @param {import("../state/cells.js").Extent} extent @throws {Missing} */
  cellsIn({ moment, value, port, cells }, extent, exact = port.numbers) {
    const latest = cells && this.drawnFor.startsWith(`${moment} `) ? [cells.plane] : [];
    const held = port.planeFor([...value.planes, ...latest], extent, exact);
    return new Cells(held ?? this.app.channel.need("cut", moment, port.cutFor(extent, exact)), extent);
  }

  /** Fit as many columns as possible. Digits are dropped before columns are.
   * @param {Shown} shown @param {number[]} size */
  fitNumbers(shown, [width, height]) {
    const family = getComputedStyle(this.panels).fontFamily;
    const rows = Math.min(Math.floor((height - 14) / ROW_HEIGHT), LARGEST_GRID);
    let cells = this.cellsIn(shown, shown.port.extent([rows, Math.min(Math.floor(width / NARROWEST), LARGEST_GRID)]));
    for (;;) {
      const set = [4, 3].map((digits) => setting(cells, shown.value.wrap, digits, family, width)).find(Boolean);
      if (set) return { cells, set };
      cells = new Cells(cells.plane, shown.port.extent([rows, cells.width - 1]));
    }
  }

  /** @param {Shown} shown */
  paintPanels(shown) {
    const [{ panels, app }, { moment, value, port }, style] = [this, shown, getComputedStyle(this.panels)];
    const { clientWidth: width, clientHeight: height } = panels;
    const count = value.judged ? 3 : value.planes[0].want ? 2 : 1;
    const share = (/** @type {number} */ length, /** @type {number} */ gap) => (length - gap * (count - 1)) / count;
    const each = style.gridAutoFlow === "row" ? [width, share(height, GAPS[1])] : [share(width, GAPS[0]), height];
    const size = [Math.floor(each[0]), Math.floor(each[1]) - CAPTION];
    const keyNow = () => `${moment} ${JSON.stringify([port, this.element, size, style.color])}`;
    if (keyNow() === this.drawnFor || size[0] < NARROWEST) return;
    const { cells, set } = port.numbers
      ? this.fitNumbers(shown, size)
      : { cells: this.cellsIn(shown, port.extent(port.zoom)), set: null };
    port.settle(cells.extent);
    [shown.cells, this.hovered, this.drawnFor] = [cells, null, keyNow()];
    const indexOf = (/** @type {number} */ cell) => port.indexAt(cells.placeOf(cell)) ?? [];
    const chosen = cells.locate(port.placeOf(this.element));
    const pointer = { chosen, choose: (/** @type {number} */ cell) => this.choose(indexOf(cell)), hover: this.hover };
    const grid = (/** @type {Side} */ side) =>
      set
        ? numberGrid(cells, side, value.wrap, set, pointer)
        : heatmap(cells, value.wrap, pointer, (cell) => this.goTo(indexOf(cell)));
    const figure = (/** @type {Side} */ side, /** @type {import("../frame/dom.js").Child[]} */ ...caption) =>
      el("figure", { "data-side": side }, el("figcaption", {}, caption), grid(side));
    fill(
      panels,
      figure("got", "Dumped", set ? small(port.describe(cells.extent)) : colourKey(cells, app.scene)),
      cells.plane.want && figure("want", value.golden),
      value.judged && figure("difference", "Difference"),
    );
    for (const canvas of panels.querySelectorAll("canvas")) {
      const side = /** @type {Side} */ (canvas.parentElement?.dataset.side);
      drawHeatmap(canvas, cells, side, { size, wrap: value.wrap, scene: app.scene, chosen });
    }
  }

  /** Follow the pointer only when it moves, so that a grid changing under a still pointer does not change the readout.
   * @param {number | null} cell @param {MouseEvent} event */
  hover = (cell, event) => {
    const at = `${event.screenX} ${event.screenY}`;
    if (cell !== null && at === this.pointerAt) return;
    [this.hovered, this.pointerAt] = [cell, at];
    this.paintReadout();
  };

  /** Find the cell under the pointer, or else the cell that shows exactly the chosen element.
   * @param {Shown} shown @returns {[Cells, number] | null} @throws {Missing} */
  cellToRead(shown) {
    const [{ cells, port }, { hovered }] = [shown, this];
    const place = port.placeOf(this.element);
    if (!cells || hovered !== null || !place) return cells && hovered !== null ? [cells, hovered] : null;
    const [row, column] = cells.locate(place) ?? [-1, -1];
    if (row >= 0 && String(cells.placeOf(cells.at(row, column))) === String(place))
      return [cells, cells.at(row, column)];
    const alone = this.cellsIn(shown, [place[0], place[0] + 1, place[1], place[1] + 1], true);
    return [alone, alone.at(0, 0)];
  }

  paintReadout() {
    if (!this.shown) return;
    const { value, port } = this.shown;
    try {
      const [cells, cell] = this.cellToRead(this.shown) ?? [null, 0];
      if (!cells) return fill(this.readout, small("Choose an element to see who last wrote it."));
      const [writer, known] = [cells.writer(cell), !cells.is(cell, Flag.NO_VALUE)];
      const words = `[${port.indexAt(cells.placeOf(cell))?.join(", ")}] ${cells.readout(cell, value.judged)}`;
      const byNoTask = writer === BY_HOST ? "last written by the orchestration" : "no task has written it";
      const written = writer < 0 ? byNoTask : "last written by";
      const origin = small(` · ${known ? written : value.gaps.replace("them", "it")} `);
      fill(this.readout, el("span", {}, words), origin, known && writer >= 0 && chip(this.app, writer));
    } catch (missing) {
      if (!(missing instanceof Missing)) throw missing;
      fill(this.readout, small(`[${this.element?.join(", ")}] ${missing.reason}`));
    }
  }

  /** Switch to numbers, and show this element. @param {number[]} index */
  goTo(index) {
    if (!this.shown) return;
    this.shown.port.numbers = true;
    this.shown.port.reveal(index, true);
    [this.hovered, this.revealed] = [null, String(index)];
    this.choose(index);
  }

  /** Return the place to zoom on: the chosen element, or else the middle of the window. */
  centre() {
    const [top, bottom, left, right] = this.shown?.cells?.extent ?? [0, 0, 0, 0];
    return this.shown?.port.placeOf(this.element) ?? [(top + bottom) >> 1, (left + right) >> 1];
  }

  /** @param {KeyboardEvent} event */
  onKey = (event) => {
    const [{ port, cells }, move] = [this.shown ?? {}, ARROWS[event.key]];
    if (!port || !cells || !move) return;
    event.preventDefault();
    const from = port.placeOf(this.element);
    const to = from ? from.map((at, axis) => at + move[axis] * cells.pitch[axis]) : [cells.extent[0], cells.extent[2]];
    const inView = cells.locate(to);
    const index = port.indexAt(inView ? cells.placeOf(cells.at(inView[0], inView[1])) : to);
    if (index) this.choose(index);
  };

  /** The wheel pans only once the pane has the focus, so that it does not catch a scrolling notebook.
   * @param {WheelEvent} event */
  onWheel = (event) => {
    if (!this.shown?.port.numbers || !this.panels.matches(":focus-within")) return;
    event.preventDefault();
    const [down, across] = event.shiftKey ? [0, event.deltaY || event.deltaX] : [event.deltaY, event.deltaX];
    this.shown.port.pan(Math.sign(down), Math.sign(across));
    this.repaint();
  };
}
