/** The small controls that panes are made of: text, buttons, task chips and expandable lists. */
import { Missing } from "../state/channel.js";
import { grouped } from "../state/numbers.js";
import { STATE_GLYPHS } from "../state/run.js";
import { el } from "./dom.js";

/** @import {App, Chosen} from "../state/app.js" */
/** @import {Child, Props} from "./dom.js" */
/** @typedef {{element: HTMLElement, tools?: HTMLElement, paint: () => void, close?: () => void}} Pane */

const OPENED_AT_ONCE = 300;
const ICONS = {
  first: "M2 2h2v10H2zM12 2v10L5 7z",
  back: "M9.5 1.5 11 3 7 7l4 4-1.5 1.5L4 7z",
  play: "M3 1.5v11L12.5 7z",
  pause: "M3 2h3v10H3zM8 2h3v10H8z",
  step: "M4.5 1.5 3 3l4 4-4 4 1.5 1.5L10 7z",
  last: "M10 2h2v10h-2zM2 2v10l7-5z",
  plus: "M6.2 2h1.6v4.2H12v1.6H7.8V12H6.2V7.8H2V6.2h4.2z",
  minus: "M2 6.2h10v1.6H2z",
  close: "M3.6 2.5 7 5.9l3.4-3.4 1.1 1.1L8.1 7l3.4 3.4-1.1 1.1L7 8.1l-3.4 3.4-1.1-1.1L5.9 7 2.5 3.6z",
  grow: "M2 2h4v1.4H3.4V6H2zM8 2h4v4h-1.4V3.4H8zM12 8v4H8v-1.4h2.6V8zM6 12H2V8h1.4v2.6H6z",
  shrink: "M6 6H2V4.6h2.6V2H6zM8 6V2h1.4v2.6H12V6zM8 8h4v1.4H9.4V12H8zM6 8v4H4.6V9.4H2V8z",
  save: "M6.2 1.5h1.6v5l1.9-1.9 1.1 1.1L7 9.5 3.2 5.7l1.1-1.1 1.9 1.9zM2 11h10v1.5H2z",
  window: "M8 1.5h4.5V6h-1.4V3.9L8.5 6.5l-1-1 2.6-2.6H8zM6 12.5H1.5V8h1.4v2.1l2.6-2.6 1 1-2.6 2.6H6z",
};

/** @param {string} text in which `backticks` mark code @returns {Child[]} */
export function prose(text) {
  return text.split(/`([^`\n]+)`/).map((part, position) => (position % 2 ? el("code", {}, part) : part));
}

/** Render a message. An indented line is shown as source code. @param {string} text */
export function paragraphs(text) {
  return text.split("\n").map((line) => (/^ {4}/.test(line) ? el("pre", {}, line.trim()) : el("p", {}, prose(line))));
}

/** @param {string} text */
export function small(text) {
  return el("span.snb-small", {}, prose(text));
}

/** @param {string} title @param {...Child} rest */
export function heading(title, ...rest) {
  return el("div.snb-row.snb-heading", {}, el("b", {}, title), rest);
}

/** @param {Wire.Badge["tone"]} tone @param {string} text */
export function badge(tone, text) {
  return el("span.snb-badge", { "data-tone": tone }, text);
}

/** @param {string} label @param {() => void} action @param {Props} [props] */
export function button(label, action, props = {}) {
  return el("button", { type: "button", "data-key": label, onclick: action, ...props }, label);
}

/** @param {keyof typeof ICONS} icon @param {string} label @param {() => void} action @param {Props} [props] */
export function iconButton(icon, label, action, props = {}) {
  const style = `--icon: path("${ICONS[icon]}")`;
  return el("button.snb-icon", { type: "button", title: label, "aria-label": label, style, onclick: action, ...props });
}

/** The value of `disabled`. @param {unknown} enabled */
export function unless(enabled) {
  return enabled ? null : "";
}

/** Make an input field for a whole number. @param {Props} props @param {(number: number) => void} action */
export function numberField(props, action) {
  const onchange = (/** @type {{target: HTMLInputElement}} */ { target }) => {
    if (target.value === "") target.value = String(props.value);
    if (target.value === "") return;
    target.valueAsNumber = Math.max(Number(props.min), Math.min(Math.trunc(target.valueAsNumber), Number(props.max)));
    action(target.valueAsNumber);
  };
  // JupyterLab keeps Enter from ending the edit.
  const onkeydown = (/** @type {KeyboardEvent & {target: HTMLInputElement}} */ event) =>
    event.key === "Enter" ? onchange(event) : undefined;
  const style = `width: ${String(props.max).length + 5}ch`;
  return el("input", { type: "number", onchange, onkeydown, style, ...props });
}

/** Shows a task with its state, and selects it. @param {App} app @param {number} task @param {Chosen} [selection] */
export function chip(app, task, selection = { task }) {
  const state = app.run.states[task];
  const props = {
    type: "button",
    title: `${app.run.title(task)}: ${app.run.stateName(state)}`,
    "data-key": `task ${task}`,
    "data-state": state,
    "aria-current": task === app.selection.task,
    onclick: () => app.select(selection),
  };
  return el("button.snb-chip", props, `${STATE_GLYPHS[state]} ${app.run.title(task)}`.trim());
}

/**
 * Show the first few items, and a button such as "+ 21" that shows the rest.
 * @template Item
 * @param {App} app @param {string} name under which it stays open @param {Item[]} items @param {number} few
 * @param {(item: Item) => Child} draw
 */
export function openable(app, name, items, few, draw) {
  const { lengths } = app.arranged;
  const length = lengths.get(name) ?? few;
  const resize = (/** @type {number} */ to) => () => app.arrange({ lengths: lengths.set(name, to) });
  const rest = grouped(items.length - length);
  return [
    items.slice(0, length).map(draw),
    items.length > length &&
      button(`+ ${rest}`, resize(length + OPENED_AT_ONCE), { "data-key": `more ${name}`, title: `Show ${rest} more` }),
    length > few && items.length > few && button("fewer", resize(few), { "data-key": `fewer ${name}` }),
  ];
}

/** @param {App} app @param {string} text @param {Parameters<App["toggleBreakpoint"]>} point */
export function breakpointButton(app, text, ...point) {
  const pressed = Boolean(app.breakpointOn(point[0], point[1]));
  return button(text, () => app.toggleBreakpoint(...point), { "aria-pressed": pressed, title: `Break on ${point[2]}` });
}

/**
 * Make a button and the menu that it opens. Escape, or a click anywhere else, closes the menu.
 * @param {App} app @param {string} name @param {(toggle: () => void, props: Props) => HTMLElement} opener
 * @param {() => Child} entries
 */
export function dropdown(app, name, opener, entries) {
  const isOpen = app.arranged.menu === name;
  const toggle = () => app.arrange({ menu: isOpen ? "" : name });
  const props = { "aria-expanded": isOpen, "data-key": name };
  return el("span.snb-dropdown", {}, opener(toggle, props), isOpen && el("div.snb-menu", {}, entries()));
}

/**
 * Paint a pane, or let `cover` say why its data is missing. While data loads, the old content stays for a moment.
 * @param {HTMLElement} cover @param {() => void} paint
 */
export function covering(cover, paint) {
  try {
    paint();
    cover.hidden = true;
  } catch (missing) {
    if (!(missing instanceof Missing)) throw missing;
    Object.assign(cover, { hidden: false, textContent: missing.reason });
    cover.dataset.coming = String(missing.coming);
  }
}
