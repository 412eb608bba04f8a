/** Formats numbers. An integer is never rounded, and two different numbers never look the same. */

/** @typedef {number | bigint} Scalar */

const GROUPING = new Intl.NumberFormat("en-US");
const LARGEST_PLAIN = 1e10; // above every 32-bit integer; larger ones come as bigint

/** @param {number} number */
export function grouped(number) {
  return GROUPING.format(number);
}

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/** @param {number} bytes */
export function byteSize(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return `${Number((bytes / 1024 ** power).toPrecision(4))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** Format a number in about `digits` digits, counting the zero before the point.
 * @param {Scalar} value @param {number} digits */
export function shortNumber(value, digits = 4) {
  if (typeof value === "bigint") return String(value);
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : value > 0 ? "∞" : "-∞";
  const size = Math.abs(value);
  if (Number.isInteger(value) && size < LARGEST_PLAIN) return String(value);
  if (size >= LARGEST_PLAIN || size < 0.5 * 10 ** -Math.min(digits - 1, 3)) {
    return value.toExponential(Math.max(digits - 3, 0)).replace(/\.?0*e\+?/, "e");
  }
  const before = Math.max(Math.floor(Math.log10(size)) + 1, 1);
  return String(Number(value.toFixed(Math.max(digits - before, 0))));
}

/** Format two numbers, with as many extra digits as it takes to tell them apart.
 * @param {Scalar} got @param {Scalar} want @param {number} digits */
export function apart(got, want, digits) {
  for (let more = digits; ; more++) {
    const texts = [shortNumber(got, more), shortNumber(want, more)];
    if (texts[0] !== texts[1] || !Number.isFinite(Number(got)) || more > 20) return texts;
  }
}

/** Return the shortest text that parses back to this value.
 * @param {Scalar} value @param {boolean} single whether it is a float32 */
export function fullNumber(value, single) {
  if (typeof value === "bigint" || !Number.isFinite(value) || Number.isInteger(value)) return shortNumber(value, 10);
  for (let digits = 1; single && digits <= 9; digits++) {
    const rounded = Number(value.toPrecision(digits));
    if (Math.fround(rounded) === value) return String(rounded);
  }
  return String(value);
}

/** Return the difference, which is exact for whole numbers of any size.
 * @param {Scalar} got @param {Scalar} want @returns {Scalar} */
export function subtract(got, want) {
  if (got === want) return 0;
  const whole = [got, want].every((value) => typeof value === "bigint" || Number.isSafeInteger(value));
  return whole ? BigInt(got) - BigInt(want) : Number(got) - Number(want);
}
