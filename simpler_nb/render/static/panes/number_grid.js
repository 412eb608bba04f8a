/** Shows a window of a tensor as a table of numbers, with row and column numbers. */
import { el } from "../frame/dom.js";
import { Flag } from "../state/cells.js";

/** @import {Cells, Side} from "../state/cells.js" */
/** @typedef {{chosen: number[] | null, choose: (cell: number) => void, hover: (cell: number | null, event: MouseEvent) => void}} Pointer */
/** @typedef {{digits: number, widths: number[]}} Setting the first width is that of the row numbers */

export const ROW_HEIGHT = 18;
export const NARROWEST = 24;
const WIDEST = 72;
const CELL_PADDING = 4;
const PADDING_FOR_MORE_DIGITS = 9;
const SIDES = /** @type {const} */ (["got", "want", "difference"]);
const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));

/** Return a row's label. In a tensor with one axis, that is the index of its first element.
 * @param {Cells} cells @param {number} wrap */
function rowLabel(cells, wrap, row = 0) {
  return String((cells.extent[0] + row) * (wrap || 1));
}

/** @param {Cells} cells @param {number} wrap */
function columnLabel(cells, wrap, column = 0) {
  return `${wrap ? "+" : ""}${cells.extent[2] + column}`;
}

/** Choose column widths that line up in all three tables. Return null if they need more than `room`.
 * @param {Cells} cells @param {number} wrap @param {number} digits @param {string} family @param {number} room
 * @returns {Setting | null} */
export function setting(cells, wrap, digits, family, room) {
  ruler.font = `10.5px ${family}`;
  const padding = digits > 3 ? PADDING_FOR_MORE_DIGITS : CELL_PADDING;
  const widthOf = (/** @type {string} */ text) => Math.ceil(ruler.measureText(text).width) + padding;
  const margin = widthOf(rowLabel(cells, wrap, cells.height - 1));
  const needed = Array.from({ length: cells.width }, (_, column) => {
    const rows = [...Array(cells.height).keys()];
    const texts = SIDES.flatMap((side) => rows.map((row) => cells.text(side, cells.at(row, column), digits)));
    return Math.max(NARROWEST, widthOf(columnLabel(cells, wrap, column)), ...texts.map(widthOf));
  });
  const spare = room - margin - needed.reduce((sum, width) => sum + width, 0);
  if (spare < 0 && cells.width > 1) return null;
  const even = Math.min((room - margin) / cells.width, WIDEST);
  const widths = needed.map((width) => (Math.max(...needed) <= even ? even : width + Math.min(spare / cells.width, 8)));
  return { digits, widths: [margin, ...widths.map(Math.floor)] };
}

/** @param {Cells} cells @param {Side} side @param {number} wrap @param {Setting} setting @param {Pointer} pointer */
export function numberGrid(cells, side, wrap, { digits, widths }, pointer) {
  const columns = [...Array(cells.width).keys()];
  const cellAt = (/** @type {number} */ row, /** @type {number} */ column) => {
    const cell = cells.at(row, column);
    if (cells.is(cell, Flag.PADDING))
      return el("td.snb-padding", { onmousemove: (event) => pointer.hover(null, event) });
    const wrong = cells.is(cell, Flag.WRONG) && side !== "want";
    const props = {
      "data-chosen": pointer.chosen?.[0] === row && pointer.chosen[1] === column,
      onclick: () => pointer.choose(cell),
      onmousemove: (/** @type {MouseEvent} */ event) => pointer.hover(cell, event),
    };
    const look = wrong ? ".snb-wrong" : cells.value(side, cell) === null ? ".snb-void" : "";
    return el(`td${look}`, props, cells.text(side, cell, digits));
  };
  const sized = (/** @type {number} */ width) => el("col", { style: `width: ${width}px` });
  const head = el("tr", {}, el("th"), ...columns.map((at) => el("th", { scope: "col" }, columnLabel(cells, wrap, at))));
  const rows = Array.from({ length: cells.height }, (_, row) => {
    const label = el("th", { scope: "row" }, rowLabel(cells, wrap, row));
    return el("tr", {}, label, ...columns.map((column) => cellAt(row, column)));
  });
  const props = {
    style: `width: ${widths.reduce((sum, width) => sum + width)}px`,
    onmouseleave: (/** @type {MouseEvent} */ event) => pointer.hover(null, event),
  };
  return el(
    "table.snb-grid",
    props,
    el("colgroup", {}, widths.map(sized)),
    el("thead", {}, head),
    el("tbody", {}, rows),
  );
}
