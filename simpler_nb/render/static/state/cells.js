/** The visible cells of a tensor plane that Python sent. Rows and columns here count from the window's corner. */
import { apart, fullNumber, shortNumber, subtract } from "./numbers.js";

export const Flag = { WRONG: 1, NO_VALUE: 2, NO_GOLDEN: 4, PADDING: 8 };
/** Special values for a cell's writer, when that is not a task. */
export const BY_HOST = -2;

/** @typedef {[top: number, bottom: number, left: number, right: number]} Extent */
/** @typedef {"got" | "want" | "difference"} Side */

const LACKS = {
  got: Flag.PADDING | Flag.NO_VALUE,
  want: Flag.PADDING | Flag.NO_GOLDEN,
  difference: Flag.PADDING | Flag.NO_VALUE | Flag.NO_GOLDEN,
};

export class Cells {
  /** Show a downsampled plane whole, and crop any other plane to the window.
   * @param {Wire.Plane} plane @param {Extent} extent */
  constructor(plane, extent) {
    this.plane = plane;
    /** @type {Extent} */
    this.extent = plane.rows ? plane.window : extent;
    const [top, bottom, left, right] = this.extent;
    this.height = plane.rows ? plane.cells[0] : bottom - top;
    this.width = plane.rows ? plane.cells[1] : right - left;
    /** How many rows and columns of the plane one cell stands for. */
    this.pitch = [Math.ceil((bottom - top) / this.height), Math.ceil((right - left) / this.width)];
  }

  /** Return a cell's position in the plane's arrays. @param {number} row @param {number} column */
  at(row, column) {
    const [top, , left] = this.plane.window;
    return (row + this.extent[0] - top) * this.plane.cells[1] + column + this.extent[2] - left;
  }

  /** Return the plane's row and column of the element that a cell shows. @param {number} cell */
  placeOf(cell) {
    const { rows, columns, cells, window } = this.plane;
    if (rows && columns) return [rows[cell], columns[cell]];
    return [window[0] + Math.floor(cell / cells[1]), window[2] + (cell % cells[1])];
  }

  /** Return the row and column of the cell that covers a place in the plane, if there is such a cell.
   * @param {number[] | null} place */
  locate(place) {
    const [top, bottom, left, right] = this.extent;
    if (!place || !(place[0] >= top && place[0] < bottom && place[1] >= left && place[1] < right)) return null;
    return [Math.floor((place[0] - top) / this.pitch[0]), Math.floor((place[1] - left) / this.pitch[1])];
  }

  /** @param {number} cell @param {number} flag */
  is(cell, flag) {
    return (this.plane.flags[cell] & flag) !== 0;
  }

  /** Return a cell's value on one side, or null if that side has no value. @param {Side} side @param {number} cell */
  value(side, cell) {
    const { got, want } = this.plane;
    if (this.is(cell, LACKS[side])) return null;
    if (side === "got") return got[cell];
    return !want ? null : side === "want" ? want[cell] : subtract(got[cell], want[cell]);
  }

  /** @param {Side} side @param {number} cell @param {number} digits */
  text(side, cell, digits) {
    const [value, { got, want }] = [this.value(side, cell), this.plane];
    if (value === null) return this.is(cell, Flag.PADDING) ? "" : "·";
    if (!want || side === "difference" || !this.is(cell, Flag.WRONG)) return shortNumber(value, digits);
    return apart(got[cell], want[cell], digits)[side === "got" ? 0 : 1];
  }

  /** Such as "-0.0498 against 0.4502: off by -0.5". @param {number} cell @param {boolean} judged */
  readout(cell, judged) {
    const [got, want, off] = [this.value("got", cell), this.value("want", cell), this.value("difference", cell)];
    const golden = want === null ? "" : fullNumber(want, this.plane.want instanceof Float32Array);
    if (got === null) return golden && `should ${judged ? "be" : "come to"} ${golden}`;
    const dumped = fullNumber(got, this.plane.got instanceof Float32Array);
    if (off === null) return dumped;
    if (!judged) return `${dumped}, and should end as ${golden}`;
    const wrong = this.is(cell, Flag.WRONG);
    if (Number(off) === 0 && !wrong) return `${dumped} against ${golden}: equal`;
    const amount = typeof off === "bigint" || !Number.isFinite(off) ? shortNumber(off) : Number(off.toPrecision(5));
    return `${dumped} against ${golden}: off by ${amount}${wrong ? "" : ", within tolerance"}`;
  }

  /** @param {number} cell */
  writer(cell) {
    return typeof this.plane.writers === "number" ? this.plane.writers : this.plane.writers[cell];
  }

  /** Return the least and greatest finite values of these sides, in the whole plane. @param {Side[]} sides */
  range(sides) {
    let [low, high] = [Infinity, -Infinity];
    for (const side of sides) {
      for (let cell = 0; cell < this.plane.flags.length; cell++) {
        const value = Number(this.value(side, cell) ?? Number.NaN);
        if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
      }
    }
    return low <= high ? [low, high] : [0, 0];
  }
}
