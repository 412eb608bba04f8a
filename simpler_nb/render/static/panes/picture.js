/** Shows Python's drawing of the graph, with each node's state painted on it. The user can zoom and drag it. */
import { el, mark, scrollWithin } from "../frame/dom.js";
import { clamp } from "../state/numbers.js";
import { STATE_GLYPHS, State } from "../state/run.js";

/** @import {App} from "../state/app.js" */

const SMALLEST_FIT = 0.7; // labels stay readable; a larger picture scrolls
const MOST_TABBED_LINKS = 24;
const STATES = STATE_GLYPHS.length;

export class PictureView {
  /** @param {App} app @param {(target: DOMStringMap) => void} activate */
  constructor(app, activate) {
    this.app = app;
    /** @type {Wire.Picture | null} */
    this.picture = null;
    /** @type {SVGElement[]} */
    this.nodes = [];
    /** @type {SVGElement[]} */
    this.links = [];
    this.nodeOf = new Int16Array(app.run.count);
    this.zoom = 0; // 0 fits the pane
    this.followed = -1;
    let dragged = 0;
    const use = (/** @type {Event} */ event) => {
      const target = /** @type {Element} */ (event.target).closest("[role=button]");
      if (target instanceof SVGElement) activate(target.dataset);
    };
    this.element = el("div.snb-canvas", {
      tabindex: 0,
      role: "group",
      "aria-label": "Task graph",
      onclick: (event) => dragged < 6 && use(event),
      onkeydown: (event) => {
        if (event.key !== "Enter" && event.key !== " ") return;
        event.preventDefault();
        use(event);
      },
      onpointerdown: () => {
        dragged = 0;
      },
      onmousemove: ({ buttons, movementX, movementY }) => {
        if (buttons !== 1) return;
        dragged += Math.abs(movementX) + Math.abs(movementY);
        this.element.scrollBy(-movementX, -movementY);
      },
      onwheel: (event) => {
        if (!event.ctrlKey) return;
        event.preventDefault();
        this.zoomBy(event.deltaY < 0 ? 1.1 : 0.9);
      },
    });
    this.resized = new ResizeObserver(() => requestAnimationFrame(() => this.refit()));
    this.resized.observe(this.element, { box: "border-box" });
  }

  /** @param {Wire.Picture} picture */
  show(picture) {
    const { element } = this;
    const hadFocus = element.contains(document.activeElement);
    Object.assign(this, { picture, zoom: 0, followed: -1 });
    element.innerHTML = picture.svg;
    this.nodes = [.../** @type {NodeListOf<SVGElement>} */ (element.querySelectorAll(".snb-node"))];
    this.links = [.../** @type {NodeListOf<SVGElement>} */ (element.querySelectorAll(".snb-link"))];
    this.nodeOf.fill(-1);
    for (const [at, task] of picture.tasks.entries()) this.nodeOf[task] = picture.nodes[at];
    for (const item of element.querySelectorAll(".snb-node, .snb-link, text[data-path]")) {
      item.setAttribute("role", "button");
      item.setAttribute("tabindex", item.matches(".snb-link") && this.links.length > MOST_TABBED_LINKS ? "-1" : "0");
    }
    this.resize();
    element.scrollTo(0, 0);
    if (this.nodes.length) scrollWithin(element, this.nodes[0]);
    if (hadFocus) element.focus({ preventScroll: true });
  }

  /** @param {number} task */
  hasOwnNode(task) {
    return this.nodes[this.nodeOf[task]]?.dataset.task !== undefined;
  }

  resize() {
    const svg = this.element.querySelector("svg");
    if (!svg) return 1;
    const [{ width, height }, { offsetWidth, offsetHeight }] = [svg.viewBox.baseVal, this.element];
    const scale = this.zoom || clamp(Math.min((offsetWidth - 2) / width, (offsetHeight - 2) / height), SMALLEST_FIT, 1);
    Object.assign(svg.style, { width: `${width * scale}px`, height: `${height * scale}px` });
    return scale;
  }

  /** @param {number} factor */
  zoomBy(factor) {
    const { element } = this;
    const [before, { scrollLeft, scrollTop, clientWidth, clientHeight }] = [this.resize(), element];
    this.zoom = clamp(before * factor, 0.15, 3);
    const grown = this.resize() / before;
    const kept = (scrolled = 0, length = 0) => (scrolled + length / 2) * grown - length / 2;
    element.scrollTo(kept(scrollLeft, clientWidth), kept(scrollTop, clientHeight));
  }

  paint() {
    const { app, nodes, links, nodeOf } = this;
    const tally = new Int32Array(nodes.length * STATES);
    for (const task of this.picture?.tasks ?? []) tally[nodeOf[task] * STATES + app.run.states[task]]++;
    const { task = -1, edge, finding = -1 } = app.selection;
    const chosen = [task, ...(app.scene.verdicts.findings[finding]?.tasks ?? [])].map((each) => nodeOf[each]);
    for (const [number, node] of nodes.entries()) {
      this.paintNode(node, [...tally.subarray(number * STATES, (number + 1) * STATES)]);
      mark(node, "data-now", number === nodeOf[app.event.task]);
      mark(node, "aria-current", chosen.includes(number));
    }
    for (const link of links) {
      const { style, ends = "", pair } = link.dataset;
      mark(link, "data-dim", style !== "missing" && nodes[Number(ends.split(",")[1])].dataset.state === "0");
      const current = pair === String(edge) || (finding >= 0 && link.dataset.finding === String(finding));
      mark(link, "aria-current", current);
    }
    this.follow();
  }

  follow() {
    const number = this.nodeOf[this.app.subject] ?? -1;
    if (number >= 0 && number !== this.followed) scrollWithin(this.element, this.nodes[number]);
    this.followed = number;
  }

  refit() {
    this.resize();
    this.followed = -1;
    this.follow();
  }

  /** @param {SVGElement} node @param {number[]} counts of its tasks, in each state */
  paintNode(node, counts) {
    const sum = (/** @type {number[]} */ part) => part.reduce((total, count) => total + count, 0);
    const [total, done] = [sum(counts), sum(counts.slice(State.COMPLETED))];
    const underWay = counts[State.RUNNING] > 0 || (done > 0 && done < total);
    const state = underWay ? State.RUNNING : counts[State.READY] ? State.READY : counts.findIndex(Boolean);
    const [glyph, subtitle] = /** @type {NodeListOf<SVGElement>} */ (
      node.querySelectorAll(".snb-glyph, .snb-subtitle")
    );
    subtitle.dataset.text ??= subtitle.textContent ?? "";
    const words = total > 1 && underWay ? `${Math.floor((100 * done) / total)}% done` : subtitle.dataset.text;
    if (node.dataset.state === String(state) && subtitle.textContent === words) return;
    [node.dataset.state, glyph.textContent, subtitle.textContent] = [String(state), STATE_GLYPHS[state], words];
    node.setAttribute("aria-label", `${node.firstChild?.textContent}, ${this.app.run.stateName(state)}`);
  }
}
