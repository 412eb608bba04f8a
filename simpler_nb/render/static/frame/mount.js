/** Puts the frame together. `{model, el}` is the only boundary, so the same code runs in Jupyter and in a file. */
import { findingsPane } from "../panes/findings.js";
import { graphPane } from "../panes/graph.js";
import { innerPane } from "../panes/inner.js";
import { machinePane } from "../panes/machine.js";
import { memoryPane } from "../panes/memory.js";
import { ringsPane } from "../panes/rings.js";
import { sourcePane } from "../panes/source.js";
import { taskPane } from "../panes/task.js";
import { tensorPane } from "../panes/tensors.js";
import { timelinePane } from "../panes/timeline.js";
import { timingPane } from "../panes/timing.js";
import { App } from "../state/app.js";
import { area } from "./area.js";
import { banner } from "./banner.js";
import { el, mark } from "./dom.js";
import { layout } from "./layout.js";
import { transport } from "./transport.js";

/** @import {Model} from "../state/channel.js" */

const TRAITS = ["position", "selection", "_breakpoints", "_delivery"];

class Frame {
  /** @param {Model} model @param {HTMLElement} root */
  constructor(model, root) {
    this.model = model;
    this.root = root;
    /** @type {App | null} */
    this.app = null;
    /** @type {import("./controls.js").Pane[]} */
    this.parts = [];
    /** @type {import("../state/app.js").Arrangement[]} those of the runs that this one was opened from */
    this.left = [];
    this.pressed = false;
    this.whole = false;
    this.gone = false;
    this.due = false;
    this.changed = true;
    /** @type {import("./controls.js").Pane[]} */
    this.waiting = [];
  }

  paint = () => {
    this.changed = true;
    this.paintSoon();
  };

  /** Schedule one repaint before the browser's next frame, however many things change. */
  paintSoon = () => {
    if (this.due) return;
    this.due = true;
    queueMicrotask(() => {
      this.due = false;
      this.paintNow();
    });
  };

  /** Repaint after an answer has arrived, but only the parts that were waiting for an answer. */
  paintNow() {
    const delivery = this.model.get("_delivery");
    const unplaced = !this.app && !this.root.offsetWidth; // not in the page yet; it is painted when it is added
    if (this.pressed || !delivery?.scene || unplaced) return;
    const app = this.app?.delivery === delivery ? /** @type {App} */ (this.app) : this.showScene(delivery.depth);
    const waits = (/** @type {() => void} */ work) => {
      const before = app.channel.waits;
      work();
      return app.channel.waits > before;
    };
    app.channel.gone ||= this.gone;
    const parts = this.changed ? this.parts : this.waiting;
    this.changed = waits(() => app.refresh());
    mark(this.root, "data-maximised", app.arranged.maximised);
    this.waiting = parts.filter((part) => waits(part.paint));
    app.fetchEvents();
    Object.assign(this.root.dataset, { step: app.step, depth: delivery.depth });
  }

  /** @param {number} depth */
  showScene(depth) {
    const [old, focused] = [this.app, this.root.contains(document.activeElement)];
    if (old && depth > old.delivery.depth) this.left[old.delivery.depth] = old.arranged;
    this.takeDown();
    const app = new App(this.model, this.paint, this.left.splice(depth)[0], this.paintSoon);
    const { inner, memory, orchestrated, hasValues, hasSource } = app.scene;
    const own = inner ? { [inner.title]: innerPane } : {};
    const below = hasValues ? "values" : inner ? "inner" : "nothing";
    const areas = [
      area(app, "main", { Graph: graphPane, Timeline: timelinePane, ...(hasSource ? { Source: sourcePane } : {}) }),
      area(app, "side", {
        Task: taskPane,
        Findings: findingsPane,
        ...(memory ? { Memory: memoryPane } : {}),
        Machine: machinePane,
        ...(orchestrated ? { Rings: ringsPane } : {}),
        ...(inner ? {} : { Timing: timingPane }),
        ...(below === "inner" ? {} : own),
      }),
      area(app, "values", below === "inner" ? own : { Tensors: tensorPane }),
    ];
    const top = [transport(app, this), banner(app)];
    const body = layout(app, areas, below);
    [this.app, this.parts] = [app, [...top, body, ...areas]];
    this.root.replaceChildren(...top.map((each) => each.element), body.element);
    mark(this.root, "data-worst", app.scene.verdicts.findings[0]?.severity ?? "");
    if (focused) this.root.focus({ preventScroll: true });
    return app;
  }

  takeDown() {
    for (const part of this.parts) part.close?.();
    this.app?.channel.close();
  }

  /** Fill the window or leave it. A popover is used, because no ancestor of the cell can clip a popover. */
  toggleWhole = () => {
    this.whole = !this.whole;
    this.root.popover = this.whole ? "manual" : null;
    if (this.whole) this.root.showPopover();
    this.root.focus({ preventScroll: true });
    this.paint();
  };

  /** Pause painting while a mouse button is down, so that the click's target is not replaced.
   * @param {PointerEvent} event */
  onPointer = (event) => {
    if (event.type === "pointerdown") {
      const target = /** @type {Element} */ (event.target);
      this.pressed = event.button === 0 && target.closest("button, [role=button], td, summary") !== null;
    } else if (this.pressed) {
      setTimeout(() => {
        this.pressed = false;
        this.paint();
      });
    }
  };

  /** Resume painting, and close a menu unless the click is in it. @param {MouseEvent} event */
  onClick = (event) => {
    const target = /** @type {Element} */ (event.target);
    this.pressed = false;
    if (this.app?.arranged.menu && !target.closest?.(".snb-dropdown")) this.app.arrange({ menu: "" });
  };

  /**
   * Keep plain keys from JupyterLab, where "d d" would delete the cell. Ctrl+S and Shift+Enter still reach it.
   * JupyterLab looks for this attribute on the focused element itself.
   * @param {KeyboardEvent} event
   */
  guardKey = ({ target, key, ctrlKey, metaKey, shiftKey }) => {
    if (!(target instanceof Element) || !this.root.contains(target)) return;
    const isForJupyter = ctrlKey || metaKey || (shiftKey && key === "Enter");
    target.toggleAttribute("data-lm-suppress-shortcuts", !isForJupyter);
  };

  /** @param {KeyboardEvent} event */
  onKey = (event) => {
    const [{ app }, target] = [this, /** @type {Element} */ (event.target)];
    const typing = target.matches("input:not([type=range]), select");
    if (!app || typing || event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
    const step = { ArrowLeft: app.step - 1, ArrowRight: app.step + 1, Home: 0, End: app.scene.steps }[event.key];
    if (step !== undefined) app.seek(step);
    else if (event.key !== "Escape") return;
    else if (app.arranged.menu) app.arrange({ menu: "" });
    else if (app.arranged.maximised) app.arrange({ maximised: "" });
    else if (this.whole) this.toggleWhole();
    else app.select({});
    event.preventDefault();
  };

  /** @param {unknown} _ @param {string} status */
  onKernel = (_, status) => {
    if (!["restarting", "autorestarting", "terminating", "dead"].includes(status)) return;
    this.gone = true;
    this.paint();
  };
}

/** @param {{model: Model, el: HTMLElement}} context */
export function render({ model, el: host }) {
  const root = el("div.snb.snb-debugger", { tabindex: 0, role: "group", "aria-label": "Debugger" });
  const holder = host.appendChild(el("div.snb-holder", {}, root));
  const [frame, listening, kernel] = [new Frame(model, root), new AbortController(), model.widget_manager?.kernel];
  const { signal } = listening;
  window.addEventListener("keydown", frame.guardKey, { signal, capture: true });
  root.addEventListener("keydown", frame.onKey);
  root.addEventListener("pointerdown", frame.onPointer);
  window.addEventListener("click", frame.onClick, { signal, capture: true });
  window.addEventListener("pointerup", frame.onPointer, { signal, capture: true });
  window.addEventListener("pointercancel", frame.onPointer, { signal, capture: true });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", frame.paint, { signal });
  const resized = new ResizeObserver(() => requestAnimationFrame(() => signal.aborted || frame.paint()));
  const themed = new MutationObserver(frame.paint);
  resized.observe(root);
  themed.observe(document.body, { attributeFilter: ["data-jp-theme-light", "class"] });
  for (const trait of TRAITS) model.on(`change:${trait}`, frame.paint);
  kernel?.statusChanged?.connect(frame.onKernel);
  frame.paint();

  return () => {
    for (const trait of TRAITS) model.off(`change:${trait}`, frame.paint);
    kernel?.statusChanged?.disconnect(frame.onKernel);
    listening.abort();
    resized.disconnect();
    themed.disconnect();
    frame.takeDown();
    holder.remove();
  };
}
