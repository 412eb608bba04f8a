/** Shares the frame between its three areas, and lets the user drag the dividers between them. */
import { clamp } from "../state/numbers.js";
import { el, mark } from "./dom.js";

/** @import {Pane} from "./controls.js" */

const [LEAST_SHARE, MOST_SHARE] = [0.12, 0.8];
const KEY_STEP = 0.05;
/** @type {Record<string, number>} */
const GROWS = { ArrowLeft: 1, ArrowUp: 1, ArrowRight: -1, ArrowDown: -1 };

/**
 * @param {import("../state/app.js").App} app @param {Pane[]} areas the main, the side and the values area
 * @param {"values" | "inner" | "nothing"} below what the values area holds
 * @returns {Pane}
 */
export function layout(app, areas, below) {
  const element = el("div.snb-areas", { "data-below": below }, ...areas.map((each) => each.element));

  /** Make the divider along an area's left or top edge. @param {"side" | "values"} name @param {HTMLElement} area */
  function divider(name, area) {
    const isSide = name === "side";
    const share = () => (isSide ? area.offsetWidth / element.offsetWidth : area.offsetHeight / element.offsetHeight);
    const resize = (/** @type {number | undefined} */ to) => {
      app.arrange({ dragged: { ...app.arranged.dragged, [name]: to && clamp(to, LEAST_SHARE, MOST_SHARE) } });
    };
    const handle = el("div.snb-divider", {
      role: "separator",
      tabindex: 0,
      title: "Drag to resize. Double-click to undo that.",
      "aria-label": isSide ? "Width of the side pane" : "Height of the lower pane",
      "aria-orientation": isSide ? "vertical" : "horizontal",
      "aria-valuenow": 0,
      onpointerdown: (event) => {
        event.preventDefault();
        handle.setPointerCapture(event.pointerId);
      },
      onpointermove: ({ pointerId, clientX, clientY }) => {
        if (!handle.hasPointerCapture(pointerId)) return;
        const { right, bottom, width, height } = element.getBoundingClientRect();
        resize(Math.max(isSide ? (right - clientX) / width : (bottom - clientY) / height, LEAST_SHARE));
      },
      ondblclick: () => resize(undefined),
      onfocus: () => mark(handle, "aria-valuenow", String(Math.round(100 * share()))),
      onkeydown: (event) => {
        if (!(event.key in GROWS)) return;
        event.preventDefault();
        resize(Math.max(share() + KEY_STEP * GROWS[event.key], LEAST_SHARE));
      },
    });
    area.prepend(handle);
    return handle;
  }

  const handles = { side: divider("side", areas[1].element), values: divider("values", areas[2].element) };

  function paint() {
    const { dragged, valuesHeight } = app.arranged;
    element.style.setProperty("--needed", `${valuesHeight}px`);
    for (const name of /** @type {const} */ (["side", "values"])) {
      const percent = Math.round(100 * (dragged[name] ?? 0));
      element.style.setProperty(`--${name}`, percent ? `${100 * (dragged[name] ?? 0)}%` : "");
      if (percent) mark(handles[name], "aria-valuenow", String(percent));
    }
  }

  return { element, paint };
}
