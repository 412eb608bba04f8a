/** The controls under a tensor: the choice of plane, jumps to the first and the worst mismatch, and the zoom. */
import { button, iconButton, numberField } from "../frame/controls.js";
import { el } from "../frame/dom.js";

/** @import {Viewport} from "../state/viewport.js" */

/** Make the plane's controls, laid out like an index: a field for each fixed axis, and buttons for rows and columns.
 * @param {Viewport} port @param {(change: () => void) => void} changing */
function planePicker(port, changing) {
  const { shape, axes, at } = port;
  const picker = (/** @type {number} */ axis) => {
    const role = axes.indexOf(axis);
    if (role < 0) {
      const props = { min: 0, max: shape[axis] - 1, value: at[axis], "aria-label": `axis ${axis} at` };
      return numberField(props, (number) => changing(() => port.turn(axes, at.with(axis, number))));
    }
    const following = [...shape.keys()].map((by) => (axis + 1 + by) % shape.length);
    const next = following.find((other) => !axes.includes(other)) ?? axis;
    const turned = /** @type {[number, number]} */ (axes.with(role, next));
    const title = `Axis ${axis} gives the ${role ? "columns" : "rows"}. Use axis ${next} instead`;
    return button(role ? "↔" : "↕", () => changing(() => port.turn(turned, at)), { title, "aria-label": title });
  };
  return el("span.snb-pager", {}, "[", [...shape.keys()].map(picker), "]");
}

/** @param {Wire.TensorValue} value @param {Viewport} port
 * @param {{goTo: (index: number[]) => void, centre: () => number[], repaint: () => void}} view */
export function tensorTools({ first, worst }, port, view) {
  const changing = (/** @type {() => void} */ change) => {
    change();
    view.repaint();
  };
  return [
    port.shape.length > 2 && planePicker(port, changing),
    first && button("First mismatch", () => view.goTo(first)),
    worst && button("Worst", () => view.goTo(worst), { "aria-label": "Worst mismatch" }),
    iconButton("minus", "Zoom the tensor out", () => changing(() => port.zoomBy(4, view.centre()))),
    iconButton("plus", "Zoom the tensor in", () => changing(() => port.zoomBy(0.25, view.centre()))),
  ];
}
