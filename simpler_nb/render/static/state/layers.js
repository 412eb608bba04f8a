/**
 * Finds which iteration (round) of a loop a task or a picture is in. Rounds count from 0 here, and from 1 on screen.
 */

/** @typedef {{pager: Wire.Pager, round: number}} Layer */

/** @param {Wire.Pager[]} pagers @param {number} task @returns {Layer | null} */
export function layerOf(pagers, task) {
  const pager = pagers.find(({ start, length, rounds }) => task >= start && task < start + length * rounds);
  return pager ? { pager, round: Math.floor((task - pager.start) / pager.length) } : null;
}

/** Return the layer that contains the picture at this path. @param {Wire.Pager[]} pagers @param {number[]} path */
export function layerAt(pagers, path) {
  const pager = pagers.find((each) => path.length > each.path.length && each.path.every((at, n) => path[n] === at));
  return pager ? { pager, round: path[pager.path.length] * pager.perPage } : null;
}

/** Return the path of the picture that shows a round, or of the nearest picture. @param {Layer} layer */
export function pathOf({ pager, round }) {
  return [...pager.path, Math.floor(Math.max(0, Math.min(round, pager.rounds - 1)) / pager.perPage)];
}

/** Whether a task is on the same page as this round. @param {Layer} layer @param {number} task */
export function inLayer({ pager, round }, task) {
  const other = layerOf([pager], task);
  return other !== null && Math.floor(other.round / pager.perPage) === Math.floor(round / pager.perPage);
}

/** @param {Layer} layer */
export function layerName({ pager, round }) {
  return `${pager.noun} ${round + 1} of ${pager.rounds}`;
}
