/** The range of time that the timeline shows. */
import { clamp } from "./numbers.js";

const DEEPEST_ZOOM = 1e7;

export class TimeWindow {
  /** @param {number} duration */
  constructor(duration) {
    this.whole = duration || 1;
    this.since = 0;
    this.length = this.whole;
  }

  get until() {
    return this.since + this.length;
  }

  /** @param {number} since @param {number} length */
  set(since, length) {
    this.length = clamp(length, this.whole / DEEPEST_ZOOM, this.whole);
    this.since = clamp(since, 0, this.whole - this.length);
  }

  /** Zoom by a factor, keeping the given time in its place on the screen.
   * @param {number} factor @param {number} time */
  zoomBy(factor, time) {
    const length = clamp(this.length * factor, this.whole / DEEPEST_ZOOM, this.whole);
    this.set(time - ((time - this.since) * length) / this.length, length);
  }

  /** Show a range of time, with a margin of the same length on each side.
   * @param {number} since @param {number} until */
  frame(since, until) {
    const length = until - since || this.whole / 100;
    this.set(since - length, 3 * length);
  }

  /** @param {number} time */
  include(time) {
    if (time < this.since || time > this.until) this.set(time - this.length / 2, this.length);
  }
}
