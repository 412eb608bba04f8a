/** Draws a window of a tensor as a heatmap, in which one wrong element among millions is still visible. */
import { paletteAt, prepareCanvas, ticks } from "../frame/canvas.js";
import { el } from "../frame/dom.js";
import { Flag } from "../state/cells.js";
import { shortNumber } from "../state/numbers.js";

/** @import {Cells, Side} from "../state/cells.js" */

const NOT_FINITE = { NaN: [204, 121, 167], "∞": [0, 200, 200] };
const MOST_RINGED = 60; // with more wrong cells than this, they are visible without rings
const MOST_POINTED_AT = 4; // up to this many wrong cells get lines from the edges as well
const RING_RADIUS = 8;
const TOP = 13;

/** @param {number[][]} stops @param {number} share from 0 to 1 */
function blend(stops, share) {
  const place = Math.max(0, Math.min(share, 0.9999)) * (stops.length - 1);
  const [low, high] = [stops[Math.floor(place)], stops[Math.floor(place) + 1]];
  return low.map((channel, at) => channel + (high[at] - channel) * (place % 1));
}

/** Return the values that the first and the last colour stand for. @param {Cells} cells @param {Wire.Overview} scene */
function colourRange(cells, { leastColourRange }) {
  const [low, high] = cells.range(["got", "want"]);
  const margin = Math.max(leastColourRange * Math.max(-low, high) - (high - low), 0) / 2;
  return [low - margin, high + margin];
}

/** Return the width that the row numbers take. @param {Cells} cells @param {number} wrap */
function leftOf(cells, wrap) {
  return 6 * String((cells.extent[1] - 1) * (wrap || 1)).length + 6;
}

/** Make the canvas, which `drawHeatmap` fills once it is in the page.
 * @param {Cells} cells @param {number} wrap @param {import("./number_grid.js").Pointer} pointer
 * @param {(cell: number) => void} zoomTo */
export function heatmap(cells, wrap, pointer, zoomTo) {
  const under = (/** @type {MouseEvent & {target: HTMLElement}} */ { offsetX, offsetY, target }) => {
    const left = leftOf(cells, wrap);
    const row = Math.floor(((offsetY - TOP) / (target.clientHeight - TOP)) * cells.height);
    const column = Math.floor(((offsetX - left) / (target.clientWidth - left)) * cells.width);
    const inside = row >= 0 && row < cells.height && column >= 0 && column < cells.width;
    return inside && !cells.is(cells.at(row, column), Flag.PADDING) ? cells.at(row, column) : null;
  };
  const onCell = (/** @type {(cell: number) => void} */ action) => (/** @type {any} */ event) => {
    const cell = under(event);
    if (cell !== null) action(cell);
  };
  return el("canvas", {
    "aria-hidden": true,
    onmousemove: (event) => pointer.hover(under(event), event),
    onmouseleave: (event) => pointer.hover(null, event),
    onclick: onCell(pointer.choose),
    ondblclick: onCell(zoomTo),
  });
}

/** @param {HTMLCanvasElement} canvas @param {Cells} cells @param {Side} side
 * @param {{size: number[], wrap: number, scene: Wire.Overview, chosen: number[] | null}} options */
export function drawHeatmap(canvas, cells, side, { size, wrap, scene, chosen }) {
  const colours = paletteAt(canvas.parentElement ?? canvas);
  const [context, left] = [prepareCanvas(canvas, size[0], size[1]), leftOf(cells, wrap)];
  const [wide, tall] = [(size[0] - left) / cells.width, (size[1] - TOP) / cells.height];
  const rgb = (/** @type {string} */ name) => (colours[name].match(/[\d.]+/g) ?? []).slice(0, 3).map(Number);
  const [calm, alarm, paper] = ["panel", "error", "paper"].map(rgb);
  const [low, high] = side === "difference" ? cells.range([side]) : colourRange(cells, scene);
  const [image, wrong] = [new ImageData(cells.width, cells.height), /** @type {number[][]} */ ([])];

  /** @param {number} cell */
  function colourOf(cell) {
    const value = cells.value(side, cell);
    if (value === null && side === "difference" && cells.is(cell, Flag.WRONG)) return alarm;
    if (value === null) return paper;
    const number = Number(value);
    if (side !== "difference" && !Number.isFinite(number)) return NOT_FINITE[Number.isNaN(number) ? "NaN" : "∞"];
    if (side !== "difference") return blend(scene.colourStops, high > low ? (number - low) / (high - low) : 0.5);
    const share = Number.isFinite(number) ? Math.abs(number) / Math.max(-low, high, Number.MIN_VALUE) : 1;
    return cells.is(cell, Flag.WRONG) ? blend([calm, alarm], 0.45 + 0.55 * share) : calm;
  }

  for (let row = 0; row < cells.height; row++) {
    for (let column = 0; column < cells.width; column++) {
      const [cell, pixel] = [cells.at(row, column), 4 * (row * cells.width + column)];
      image.data.set(colourOf(cell), pixel);
      image.data[pixel + 3] = 255;
      if (side !== "want" && cells.is(cell, Flag.WRONG)) wrong.push([row, column]);
    }
  }
  const pixels = Object.assign(document.createElement("canvas"), { width: cells.width, height: cells.height });
  pixels.getContext("2d")?.putImageData(image, 0, 0);
  context.imageSmoothingEnabled = false;
  context.drawImage(pixels, left, TOP, size[0] - left, size[1] - TOP);
  context.strokeStyle = colours.line;
  context.strokeRect(left + 0.5, TOP + 0.5, size[0] - left - 1, size[1] - TOP - 1);

  const centreOf = (/** @type {number[]} */ [row, column]) => [left + (column + 0.5) * wide, TOP + (row + 0.5) * tall];
  const hardToSee = Math.min(wide, tall) < 3 ? wrong : [];
  context.fillStyle = colours.error;
  for (const [x, y] of side === "difference" ? hardToSee.map(centreOf) : []) {
    if (wrong.length <= MOST_POINTED_AT) {
      context.fillRect(left, Math.floor(y), size[0] - left, 1);
      context.fillRect(Math.floor(x), TOP, 1, size[1] - TOP);
    }
    context.fillRect(x - Math.max(wide, 1) / 2, y - Math.max(tall, 1) / 2, Math.max(wide, 1), Math.max(tall, 1));
  }
  for (const [x, y] of wrong.length <= MOST_RINGED ? hardToSee.map(centreOf) : []) {
    context.beginPath();
    context.arc(x, y, RING_RADIUS, 0, 2 * Math.PI);
    Object.assign(context, { strokeStyle: colours.paper, lineWidth: 6 }).stroke();
    Object.assign(context, { strokeStyle: colours.error, lineWidth: 3 }).stroke();
  }
  if (chosen) {
    const [[x, y], margin] = [centreOf(chosen), Math.min(wide, tall) < 6 ? 2 : -1];
    Object.assign(context, { strokeStyle: colours.select, lineWidth: 2 });
    context.strokeRect(x - wide / 2 - margin, y - tall / 2 - margin, wide + 2 * margin, tall + 2 * margin);
  }

  const [top, bottom, first, right] = cells.extent;
  Object.assign(context, { font: "9px system-ui, sans-serif", fillStyle: colours.muted, textBaseline: "middle" });
  for (const column of ticks(first, right - 1 || 0.5, size[0] / 50, 1)) {
    const [text, x] = [`${wrap ? "+" : ""}${column}`, left + ((column - first) / cells.pitch[1]) * wide];
    context.fillText(text, Math.min(x, size[0] - context.measureText(text).width), TOP / 2);
  }
  context.textAlign = "right";
  for (const row of ticks(top, bottom - 1 || 0.5, Math.max(size[1] / 26, 2), 1)) {
    const y = TOP + ((row - top) / cells.pitch[0] + 0.5) * tall;
    context.fillText(String(row * (wrap || 1)), left - 3, Math.max(TOP + 4, Math.min(y, size[1] - 5)));
  }
}

/** Make the legend of the colours. @param {Cells} cells @param {Wire.Overview} scene */
export function colourKey(cells, scene) {
  const swatch = (background = "", width = 9) => el("i", { style: `background: ${background}; width: ${width}px` });
  const [low, high] = colourRange(cells, scene).map((value) => shortNumber(value, 3));
  const has = (/** @type {(value: number) => boolean} */ test) =>
    cells.plane.flags.some((_, cell) => [cells.value("got", cell), cells.value("want", cell)].map(Number).some(test));
  const present = { NaN: has(Number.isNaN), "∞": has((value) => Math.abs(value) === Infinity) };
  const specials = /** @type {const} */ (["NaN", "∞"]).map(
    (name) => present[name] && [swatch(`rgb(${NOT_FINITE[name]})`), name],
  );
  const counts = (/** @type {number} */ cell, /** @type {Side} */ side) =>
    Number.isFinite(Number(cells.value(side, cell) ?? Number.NaN));
  const finite = cells.plane.flags.some((_, cell) => counts(cell, "got") || counts(cell, "want"));
  const ramp = swatch(`linear-gradient(90deg, ${scene.colourStops.map((stop) => `rgb(${stop})`)})`, 44);
  return el("span.snb-key", {}, finite && [low, ramp, high], specials);
}
