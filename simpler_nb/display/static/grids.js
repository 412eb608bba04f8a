/** One side of a plane, as a table of numbers or as a heatmap. */
import { el, prepareCanvas } from "./dom.js";
import { Flag, fullNumber, shortNumber } from "./plane.js";

/** @typedef {{choose: (cell: number) => void, hover: (cell: number | null) => void, chosen: number[] | null}} Pointer */

export const SPECIAL_COLOURS = { NaN: [204, 121, 167], "∞": [0, 200, 200] };
const MOST_RINGED = 300; // with more wrong cells than this, they are plain to see

/** @param {import("./plane.js").Plane} plane @param {import("./plane.js").Side} side @param {Pointer} pointer */
export function numberGrid(plane, side, pointer) {
  const cellAt = (row, column) => {
    const cell = plane.cell(row, column);
    const [flags, value] = [plane.data.flags[cell], plane.value(side, cell)];
    if (flags & Flag.ABSENT) return el("td");
    const look = value === null ? ".snb-void" : flags & Flag.WRONG && side !== "want" ? ".snb-wrong" : "";
    const props = {
      title: fullNumber(value),
      "data-chosen": pointer.chosen?.[0] === row && pointer.chosen[1] === column,
      onclick: () => pointer.choose(cell),
      onmouseenter: () => pointer.hover(cell),
    };
    return el(`td${look}`, props, value === null ? "·" : shortNumber(value));
  };
  const rowAt = (row) =>
    el(
      "tr",
      {},
      Array.from({ length: plane.width }, (_, column) => cellAt(row, column)),
    );
  const rows = Array.from({ length: plane.height }, (_, row) => rowAt(row));
  return el("table.snb-numbers", { onmouseleave: () => pointer.hover(null) }, el("tbody", {}, rows));
}

/** @param {number[][]} stops @param {number} share from 0 to 1 */
function blend(stops, share) {
  const place = Math.min(share, 0.9999) * (stops.length - 1);
  const [low, high] = [stops[Math.floor(place)], stops[Math.floor(place) + 1]];
  return low.map((channel, at) => channel + (high[at] - channel) * (place % 1));
}

/** Cells without a value are transparent, so that the canvas's hatching shows through.
 * @param {import("./plane.js").Plane} plane @param {import("./plane.js").Side} side
 * @param {(value: number, flags: number) => number[]} colourOf */
function pixels(plane, side, colourOf) {
  const image = new ImageData(plane.width, plane.height);
  for (let row = 0; row < plane.height; row++) {
    for (let column = 0; column < plane.width; column++) {
      const cell = plane.cell(row, column);
      const value = plane.value(side, cell);
      if (value === null) continue;
      const special = SPECIAL_COLOURS[Number.isNaN(value) ? "NaN" : "∞"];
      const colour = Number.isFinite(Number(value)) ? colourOf(Number(value), plane.data.flags[cell]) : special;
      image.data.set([...colour, 255], 4 * (row * plane.width + column));
    }
  }
  const canvas = Object.assign(document.createElement("canvas"), { width: plane.width, height: plane.height });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/** @param {import("./app.js").App} app @param {import("./plane.js").Plane} plane
 * @param {import("./plane.js").Side} side @param {Pointer} pointer @param {number} width */
export function heatGrid(app, plane, side, pointer, width) {
  const { colours, scene } = app;
  const height = Math.round(Math.min(Math.max((width * plane.height) / plane.width, 64), 220));
  const canvas = el("canvas.snb-void", { "aria-hidden": true, onmouseleave: () => pointer.hover(null) });
  const context = prepareCanvas(canvas, width, height);
  const [low, high] = plane.range(side === "difference" ? [side] : ["got", "want"]);
  const [calm, alarm] = [colours.panel, colours.error].map((colour) =>
    (colour.match(/[\d.]+/g) ?? []).slice(0, 3).map(Number),
  );
  const colourOf =
    side === "difference"
      ? (value, flags) =>
          flags & Flag.WRONG
            ? blend([calm, alarm], 0.45 + (0.55 * Math.abs(value)) / Math.max(-low, high, 1e-300))
            : calm
      : (value) => blend(scene.colourStops, high > low ? (value - low) / (high - low) : 0.5);
  context.imageSmoothingEnabled = false;
  context.drawImage(pixels(plane, side, colourOf), 0, 0, width, height);

  const [wide, tall] = [width / plane.width, height / plane.height];
  const ring = ([row, column], colour) => {
    const margin = Math.min(wide, tall) < 6 ? 3 : -1;
    context.strokeStyle = colour;
    context.lineWidth = 2;
    context.strokeRect(column * wide - margin, row * tall - margin, wide + 2 * margin, tall + 2 * margin);
  };
  const wrong = [];
  for (let at = 0; side === "difference" && at < plane.height * plane.width && wrong.length <= MOST_RINGED; at++) {
    const place = [Math.floor(at / plane.width), at % plane.width];
    if (plane.data.flags[plane.cell(place[0], place[1])] & Flag.WRONG) wrong.push(place);
  }
  if (wrong.length <= MOST_RINGED && Math.min(wide, tall) < 3) for (const place of wrong) ring(place, colours.error);
  if (pointer.chosen) ring(pointer.chosen, colours.select);

  const cellUnder = ({ offsetX, offsetY }) =>
    plane.cell(
      Math.max(0, Math.min(Math.floor(offsetY / tall), plane.height - 1)),
      Math.max(0, Math.min(Math.floor((offsetX / canvas.clientWidth) * plane.width), plane.width - 1)),
    );
  canvas.addEventListener("mousemove", (event) => pointer.hover(cellUnder(event)));
  canvas.addEventListener("click", (event) => pointer.choose(cellUnder(event)));
  return canvas;
}
