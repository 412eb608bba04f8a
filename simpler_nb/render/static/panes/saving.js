/** Saves the picture that a pane shows as a file. */
import { paletteAt } from "../frame/canvas.js";

const PAINT = ["fill", "fill-opacity", "stroke", "stroke-width", "stroke-opacity", "stroke-linecap", "opacity"];
const FONT = ["font-size", "font-weight", "text-anchor"];
const PNG_SCALE = 2;
const LONGEST_PNG_SIDE = 8192; // browsers refuse much larger canvases

/** Return a drawing as plain SVG. The look that the style sheets give it now is written into its attributes.
 * @param {SVGSVGElement} svg @param {string} paper */
function plainSvg(svg, paper) {
  const copy = /** @type {SVGSVGElement} */ (svg.cloneNode(true));
  const originals = svg.querySelectorAll("*");
  for (const [at, shape] of copy.querySelectorAll("*").entries()) {
    const style = getComputedStyle(originals[at]);
    if (shape.matches(".snb-opener, title")) shape.remove();
    for (const name of shape.getAttributeNames()) {
      if (/^(class|role|tabindex|aria-|data-)/.test(name)) shape.removeAttribute(name);
    }
    for (const name of shape.matches("text") ? [...PAINT, ...FONT] : PAINT) {
      shape.setAttribute(name, style.getPropertyValue(name));
    }
    if (shape.matches("text")) shape.setAttribute("stroke", "none"); // most programs would draw it over the letters
  }
  copy.removeAttribute("style");
  copy.insertAdjacentHTML("afterbegin", `<rect width="100%" height="100%" fill="${paper}"/>`);
  return new XMLSerializer().serializeToString(copy);
}

/** @param {Blob} content @param {string} name */
function download(content, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** @param {HTMLImageElement | HTMLCanvasElement} image @param {number} scale @param {string} paper @param {string} name */
function downloadPng(image, scale, paper, name) {
  const factor = Math.min(scale, LONGEST_PNG_SIDE / Math.max(image.width, image.height));
  const [width, height] = [image.width * factor, image.height * factor];
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.fillStyle = paper;
  context.fillRect(0, 0, width, height);
  context.drawImage(image, 0, 0, width, height);
  canvas.toBlob((png) => png && download(png, `${name}.png`));
}

/** Save the drawing in `holder`. @param {HTMLElement} holder @param {string} format "SVG" or "PNG" @param {string} name */
export async function saveDrawing(holder, format, name) {
  const [svg, { paper }] = [holder.querySelector("svg"), paletteAt(holder)];
  if (!svg) return;
  const text = plainSvg(svg, paper);
  if (format === "SVG") return download(new Blob([text], { type: "image/svg+xml" }), `${name}.svg`);
  const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(text)}` });
  await image.decode();
  downloadPng(image, PNG_SCALE, paper, name);
}

/** Save a canvas as PNG. @param {HTMLCanvasElement} canvas @param {string} name */
export function saveCanvas(canvas, name) {
  downloadPng(canvas, 1, paletteAt(canvas.parentElement ?? canvas).paper, name);
}
