/** Which part of a tensor is in view: a plane through it, and a window on the plane, as numbers or as a heatmap. */
import { clamp } from "./numbers.js";

/** @typedef {import("./cells.js").Extent} Extent */

const MOST_NUMBERS = 128; // a plane of more elements opens as a heatmap
const SMALLEST_MAP = 16;
const MARGIN = 32; // what is fetched around a window of numbers, so that panning seldom waits

export class Viewport {
  /** @param {Wire.TensorValue} value */
  constructor({ shape, wrap, planes }) {
    this.shape = shape;
    this.wrap = wrap;
    this.axes = planes[0].axes;
    this.at = planes[0].at;
    this.corner = [0, 0];
    /** The window's height and width as a heatmap. As numbers, they are whatever fits. */
    this.zoom = this.size;
    this.numbers = this.size[0] * this.size[1] <= MOST_NUMBERS;
    /** @type {{place: number[], centred: boolean} | null} what the next window must hold */
    this.target = null;
  }

  /** The plane's rows and columns. */
  get size() {
    return this.wrap ? [Math.ceil(this.shape[0] / this.wrap), this.wrap] : this.axes.map((axis) => this.shape[axis]);
  }

  /** Return an element's row and column, or null if it is not in this plane. @param {number[] | undefined} index */
  placeOf(index) {
    if (index?.length !== this.shape.length || index.some((at, axis) => at >= this.shape[axis])) return null;
    if (this.wrap) return [Math.floor(index[0] / this.wrap), index[0] % this.wrap];
    const elsewhere = this.at.some((fixed, axis) => !this.axes.includes(axis) && index[axis] !== fixed);
    return elsewhere ? null : this.axes.map((axis) => index[axis]);
  }

  /** Return the element at a row and column, or null outside the tensor. @param {number[]} place */
  indexAt([row, column]) {
    const [rows, columns] = this.size;
    if (row < 0 || column < 0 || row >= rows || column >= columns) return null;
    if (this.wrap) return row * this.wrap + column < this.shape[0] ? [row * this.wrap + column] : null;
    return this.at.map((fixed, axis) => (axis === this.axes[0] ? row : axis === this.axes[1] ? column : fixed));
  }

  /** Look at another plane. @param {[number, number]} axes @param {number[]} at */
  turn(axes, at) {
    const sameAxes = String(axes) === String(this.axes);
    [this.axes, this.at] = [axes, at];
    if (!sameAxes) [this.corner, this.zoom] = [[0, 0], this.size];
  }

  /** Bring an element into the window, changing the plane if need be. @param {number[]} index */
  reveal(index, centred = false) {
    if (index.length !== this.shape.length || index.some((at, axis) => at >= this.shape[axis])) return;
    if (!this.placeOf(index)) this.turn(this.axes, index);
    const place = this.placeOf(index);
    this.target = place && { place, centred };
  }

  /** @param {number} down @param {number} across */
  pan(down, across) {
    [this.corner, this.target] = [[this.corner[0] + down, this.corner[1] + across], null];
  }

  /** Zoom around a place. Zooming far in shows numbers, and zooming out shows a heatmap.
   * @param {number} factor @param {number[]} place */
  zoomBy(factor, place) {
    const from = this.numbers ? [SMALLEST_MAP, SMALLEST_MAP] : this.zoom;
    this.numbers = factor < 1 && (this.numbers || from.every((length) => length * factor <= SMALLEST_MAP));
    const longest = Math.max(...from) * factor;
    this.zoom = this.size.map((length) => Math.min(length, Math.ceil(Math.max(longest, SMALLEST_MAP))));
    this.target = { place, centred: true };
  }

  /** Return the window that has this height and width. @param {number[]} room @returns {Extent} */
  extent(room) {
    const [rows, columns] = this.size.map((whole, axis) => {
      const length = clamp(room[axis], 1, whole);
      let start = this.corner[axis];
      if (this.target) {
        const at = this.target.place[axis];
        start = this.target.centred ? at - Math.floor((length - 1) / 2) : clamp(start, at - length + 1, at);
      }
      start = clamp(start, 0, whole - length);
      return [start, start + length];
    });
    return [rows[0], rows[1], columns[0], columns[1]];
  }

  /** Keep the window at the position where it was drawn. @param {Extent} extent */
  settle([top, , left]) {
    this.corner = [top, left];
    if (this.target) this.target.centred = false;
  }

  /** Describe the window, as in "rows 0:5 of 16 × 8". Return "" for the whole plane. @param {Extent} extent */
  describe([top, bottom, left, right]) {
    const [rows, columns] = this.size;
    const parts = [
      bottom - top < rows && `rows ${top}:${bottom}`,
      right - left < columns && `columns ${left}:${right}`,
    ];
    return parts.some(Boolean) ? `${parts.filter(Boolean).join(", ")} of ${rows} × ${columns}` : "";
  }

  /** Return a plane that has already been fetched and can show this window.
   * @param {Wire.Plane[]} planes @param {Extent} extent */
  planeFor(planes, [top, bottom, left, right], exact = this.numbers) {
    const here = (/** @type {Wire.Plane} */ { axes, at }) =>
      String(axes) === String(this.axes) && at.every((fixed, axis) => axes.includes(axis) || fixed === this.at[axis]);
    return planes.filter(here).find(({ window, rows }) => {
      if (rows) return !exact && String(window) === String([top, bottom, left, right]);
      return window[0] <= top && window[1] >= bottom && window[2] <= left && window[3] >= right;
    });
  }

  /** Return the request for the data that a window needs. @param {Extent} extent @returns {Wire.Cut} */
  cutFor([top, bottom, left, right], exact = this.numbers) {
    const [margin, [rows, columns]] = [exact ? MARGIN : 0, this.size];
    const [low, high] = [(n = 0) => Math.max(n - margin, 0), (n = 0, most = 0) => Math.min(n + margin, most)];
    return { axes: this.axes, at: this.at, window: [low(top), high(bottom, rows), low(left), high(right, columns)] };
  }
}
