/** A cut of a tensor as Python sent it, seen through a window of rows and columns. Nothing here touches the DOM. */

export const Flag = { WRONG: 1, NO_VALUE: 2, NO_GOLDEN: 4, ABSENT: 8 };
export const NUMBERS = { rows: 16, columns: 8 }; // the largest window that is shown as numbers

/** @typedef {[number, number, number, number]} Window top, bottom, left, right */
/** @typedef {"got" | "want" | "difference"} Side */

export class Plane {
  /** A reduced answer is shown whole; any other can be cropped here. @param {any} data @param {Window | null} crop */
  constructor(data, crop) {
    this.data = data;
    this.reduced = Boolean(data.rows);
    /** @type {Window} */
    this.window = crop && !this.reduced ? crop : data.window;
    const [top, bottom, left, right] = this.window;
    [this.height, this.width] = this.reduced ? data.cells : [bottom - top, right - left];
  }

  get asNumbers() {
    return this.height <= NUMBERS.rows && this.width <= NUMBERS.columns && !this.reduced;
  }

  /** The position in the data of a cell of the window. @param {number} row @param {number} column */
  cell(row, column) {
    const [top, , left] = this.data.window;
    return (row + this.window[0] - top) * this.data.cells[1] + column + this.window[2] - left;
  }

  /** The tensor's index of the element that a cell shows. @param {number} cell */
  indexOf(cell) {
    const { rows, columns, cells, window, wrap, axes, at } = this.data;
    const row = rows ? rows[cell] : window[0] + Math.floor(cell / cells[1]);
    const column = columns ? columns[cell] : window[2] + (cell % cells[1]);
    return wrap
      ? [row * wrap + column]
      : at.map((fixed, axis) => (axis === axes[0] ? row : axis === axes[1] ? column : fixed));
  }

  /** An element's row and column in the whole plane. @param {number[]} index */
  placeOf(index) {
    const { wrap, axes } = this.data;
    return wrap ? [Math.floor(index[0] / wrap), index[0] % wrap] : [index[axes[0]], index[axes[1]]];
  }

  /** The row and column of the window that hold an element, if they do. @param {number[] | undefined} index */
  locate(index) {
    const { shape, axes, at } = this.data;
    if (index?.length !== shape.length || at.some((fixed, axis) => !axes.includes(axis) && index[axis] !== fixed))
      return null;
    const [[row, column], [top, bottom, left, right]] = [this.placeOf(index), this.window];
    if (!(row >= top && row < bottom && column >= left && column < right)) return null;
    const span = (length, cells) => Math.ceil(length / cells);
    return [
      Math.floor((row - top) / span(bottom - top, this.height)),
      Math.floor((column - left) / span(right - left, this.width)),
    ];
  }

  /** Null where that side has no value. @param {Side} side @param {number} cell @returns {number | bigint | null} */
  value(side, cell) {
    const { got, want, flags } = this.data;
    const missing = { got: Flag.NO_VALUE, want: Flag.NO_GOLDEN, difference: Flag.NO_VALUE | Flag.NO_GOLDEN }[side];
    if (flags[cell] & (missing | Flag.ABSENT) || (side !== "got" && !want)) return null;
    if (side !== "difference") return this.data[side][cell];
    if (got[cell] === want[cell]) return 0;
    return typeof got[cell] === typeof want[cell] ? got[cell] - want[cell] : Number(got[cell]) - Number(want[cell]);
  }

  /** @param {number} cell */
  writer(cell) {
    return typeof this.data.writers === "number" ? this.data.writers : this.data.writers[cell];
  }

  /** How wide a row of numbers is. */
  charactersPerRow() {
    let longest = 1;
    for (let at = 0; at < this.height * this.width; at++) {
      const cell = this.cell(Math.floor(at / this.width), at % this.width);
      const values = ["got", "want", "difference"].map((side) => this.value(side, cell) ?? 0);
      longest = Math.max(longest, ...values.map((value) => shortNumber(value).length));
    }
    return (longest + 0.6) * this.width;
  }

  /** The least and greatest finite values of these sides. @param {Side[]} sides */
  range(sides) {
    let [low, high] = [Infinity, -Infinity];
    for (const side of sides) {
      for (let cell = 0; cell < this.data.flags.length; cell++) {
        const value = Number(this.value(side, cell) ?? Number.NaN);
        if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
      }
    }
    return low <= high ? [low, high] : [0, 0];
  }

  /** A window of at most this size around a place in the plane. @param {number[]} place @param {number[]} size */
  windowAround(place, size) {
    const sides = [0, 1].map((axis) => {
      const length = Math.min(size[axis], this.data.size[axis]);
      const start = Math.max(0, Math.min(Math.floor(place[axis] - length / 2), this.data.size[axis] - length));
      return [start, start + length];
    });
    return /** @type {Window} */ (sides.flat());
  }
}

/** At most about five characters. @param {number | bigint} value */
export function shortNumber(value) {
  const number = Number(value);
  if (!Number.isFinite(number)) return Number.isNaN(number) ? "NaN" : number > 0 ? "∞" : "−∞";
  const size = Math.abs(number);
  if (number !== 0 && (size >= 1e5 || size < 0.005)) return number.toExponential(0).replace("+", "");
  return String(Number(number.toFixed(size >= 100 ? 0 : size >= 10 ? 1 : 2)));
}

/** @param {number | bigint | null} value */
export function fullNumber(value) {
  if (value === null) return "none";
  return typeof value === "bigint" || Number.isInteger(value) ? String(value) : String(Number(value.toPrecision(8)));
}
