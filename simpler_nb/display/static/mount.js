/** Puts the panes together. `{model, el}` is the only boundary, so the same code runs in Jupyter and in a file. */
import { App } from "./app.js";
import { bannerPane } from "./banners.js";
import { companionPane } from "./companion.js";
import { el, fill, small } from "./dom.js";
import { findingsPane } from "./findings.js";
import { graphPane } from "./graph.js";
import { inspectorPane } from "./inspector.js";
import { machinePane } from "./machine.js";
import { ringsPane } from "./rings.js";
import { tensorPane } from "./tensors.js";
import { timelinePane } from "./timeline.js";
import { transportPane } from "./transport.js";

const TOP_PANES = [transportPane, bannerPane, graphPane, machinePane];
const LOWER_PANES = [timelinePane, companionPane, inspectorPane, tensorPane, ringsPane, findingsPane];
const SHARED_TRAITS = ["position", "selection", "_breakpoints"];

/** Show the model's current scene in `root`. Returns a function that takes it down. @param {any} model
 * @param {HTMLElement} root */
function showScene(model, root) {
  const app = new App(model, root, paint);
  /** @type {import("./app.js").Pane[]} */
  let panes = [];

  function paint() {
    if (model.get("_scene") !== app.scene || !app.refresh()) return;
    if (!panes.length) {
      panes = [...TOP_PANES, ...LOWER_PANES].map((make) => make(app));
      const [transport, banners, graph, machine] = panes.map((pane) => pane.element);
      const lower = panes.slice(TOP_PANES.length).sort((a, b) => Number(b.urgent ?? false) - Number(a.urgent ?? false));
      fill(
        root,
        transport,
        banners,
        el("div.snb-columns", {}, graph, machine),
        lower.map((pane) => pane.element),
      );
    }
    for (const pane of panes) pane.paint();
    root.dataset.step = String(app.step);
  }

  function retheme() {
    app.knownColours = null;
    paint();
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const typing = /** @type {Element} */ (event.target).matches("input, select");
    const targets = { ArrowLeft: app.step - 1, ArrowRight: app.step + 1, Home: 0, End: app.scene.steps };
    if (typing || event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Escape") app.select({});
    if (!(event.key in targets)) return;
    event.preventDefault();
    app.seek(targets[event.key]);
  }

  const listening = new AbortController();
  const [resized, themed] = [new ResizeObserver(() => requestAnimationFrame(onResize)), new MutationObserver(retheme)];
  let width = 0;
  function onResize() {
    if (width !== root.clientWidth && !listening.signal.aborted) retheme();
    width = root.clientWidth;
  }
  resized.observe(root);
  themed.observe(document.body, { attributeFilter: ["data-jp-theme-light", "class"] });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", retheme, { signal: listening.signal });
  root.addEventListener("keydown", onKey, { signal: listening.signal });
  for (const trait of SHARED_TRAITS) model.on(`change:${trait}`, paint);
  fill(root, el("div.snb-transport", {}, small("Waiting for the kernel …")));
  paint();

  return () => {
    for (const trait of SHARED_TRAITS) model.off(`change:${trait}`, paint);
    for (const pane of panes) pane.close?.();
    listening.abort();
    resized.disconnect();
    themed.disconnect();
    app.channel.close();
  };
}

/** @param {{model: any, el: HTMLElement}} context */
export function render({ model, el: host }) {
  const props = { tabindex: 0, role: "group", "aria-label": "Debugger" };
  const root = host.appendChild(el("div.snb.snb-debugger", props));
  // JupyterLab's own shortcuts, such as "d d" to delete the cell, look for this on the focused element itself.
  root.addEventListener("focusin", ({ target }) => target.setAttribute("data-lm-suppress-shortcuts", "true"));
  let takeDown = showScene(model, root);
  function replace() {
    takeDown();
    takeDown = showScene(model, root);
  }
  model.on("change:_scene", replace);
  return () => {
    model.off("change:_scene", replace);
    takeDown();
    root.remove();
  };
}
