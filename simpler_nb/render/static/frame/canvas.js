/** Helpers for the panes that draw on a canvas. */

const COLOUR_NAMES = [
  "paper",
  "panel",
  "line",
  "stroke",
  "ink",
  "muted",
  "accent",
  "accent-fill",
  "error",
  "select",
  "warning",
];

/** @typedef {Record<string, string>} Palette */

/** Return a canvas's context, cleared and scaled to CSS pixels. @param {HTMLCanvasElement} canvas */
export function prepareCanvas(canvas, width = 0, height = 0) {
  const ratio = window.devicePixelRatio || 1;
  canvas.width = Math.max(1, width * ratio);
  canvas.height = Math.max(1, height * ratio);
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(ratio, ratio);
  return context;
}

/** @type {Map<string, Palette>} by colour scheme */
const palettes = new Map();

/** Return the theme's colours that apply to an element. @param {HTMLElement} element @returns {Palette} */
export function paletteAt(element) {
  const ink = getComputedStyle(element).color;
  if (!palettes.has(ink)) {
    const probe = element.appendChild(document.createElement("span"));
    const colours = COLOUR_NAMES.map((name) => {
      probe.style.color = `var(--snb-${name})`;
      return [name, getComputedStyle(probe).color];
    });
    probe.remove();
    palettes.set(ink, Object.fromEntries(colours));
  }
  return /** @type {Palette} */ (palettes.get(ink));
}

/** Return round numbers from `low` up to `high`, at most about `most` of them. */
export function ticks(low = 0, high = 1, most = 8, least = 0) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const pitch = Math.max(power * ([1, 2, 5].find((times) => (high - low) / (power * times) <= most) ?? 10), least);
  const first = Math.ceil(low / pitch);
  return Array.from({ length: Math.floor(high / pitch) - first + 1 }, (_, nth) => (first + nth) * pitch);
}
