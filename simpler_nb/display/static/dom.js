/** Small helpers for building elements. Text always goes in as text. */

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * `props` are attributes, except for `on…` handlers; one that is null or undefined is left out.
 * @param {string} spec a tag with classes, such as "div.snb-row"
 * @param {Record<string, any>} [props]
 * @param {...(Child | Child[])} children
 * @returns {any}
 */
export function el(spec, props = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(props)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

/** @param {(Child | Child[])[]} children @returns {(Node | string)[]} */
function present(children) {
  return /** @type {any} */ (children.flat(2).filter(Boolean));
}

/**
 * Replace the children. Focus stays on the control with the same `data-key`, or else inside the debugger.
 * @param {HTMLElement} parent @param {...(Child | Child[])} children
 */
export function fill(parent, ...children) {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const hadFocus = focused !== parent && parent.contains(focused);
  parent.replaceChildren(...present(children));
  if (!hadFocus) return;
  const twin = parent.querySelector(`[data-key="${CSS.escape(focused.dataset.key ?? "")}"]:not(:disabled)`);
  /** @type {HTMLElement} */ (twin ?? parent.closest(".snb-debugger"))?.focus({ preventScroll: true });
}

/** @param {string} text in which `backticks` mark code @returns {Child[]} */
export function prose(text) {
  return text.split(/`([^`\n]+)`/).map((part, position) => (position % 2 ? el("code", {}, part) : part));
}

/** @param {string} label @param {() => void} action @param {Record<string, any>} [props] */
export function button(label, action, props = {}) {
  return el("button", { type: "button", "data-key": label, onclick: action, ...props }, label);
}

const ICONS = {
  first: "M2 2h2v10H2zM12 2v10L5 7z",
  back: "M9.5 1.5 11 3 7 7l4 4-1.5 1.5L4 7z",
  play: "M3 1.5v11L12.5 7z",
  pause: "M3 2h3v10H3zM8 2h3v10H8z",
  step: "M4.5 1.5 3 3l4 4-4 4 1.5 1.5L10 7z",
  last: "M10 2h2v10h-2zM2 2v10l7-5z",
  plus: "M6.2 2h1.6v4.2H12v1.6H7.8V12H6.2V7.8H2V6.2h4.2z",
  minus: "M2 6.2h10v1.6H2z",
};

/** @param {HTMLElement} control @param {keyof ICONS} icon @param {string} label */
export function setIcon(control, icon, label) {
  control.innerHTML = `<svg viewBox="0 0 14 14" aria-hidden="true"><path d="${ICONS[icon]}"/></svg>`;
  control.title = label;
  control.setAttribute("aria-label", label);
}

/** @param {keyof ICONS} icon @param {string} label @param {() => void} action */
export function iconButton(icon, label, action) {
  const control = el("button.snb-icon", { type: "button", "data-key": label, onclick: action });
  setIcon(control, icon, label);
  return control;
}

/** @param {string} title @param {...(Child | Child[])} rest */
export function paneHead(title, ...rest) {
  return el("div.snb-row", {}, el("span.snb-pane-title", {}, title), ...rest);
}

/** @param {string} text */
export function small(text) {
  return el("span.snb-small", {}, prose(text));
}

/** @param {{place: string, text: string} | null} source */
export function sourceLine(source) {
  return source?.text ? el("pre", {}, source.text) : null;
}

/** @param {number} number */
export function grouped(number) {
  return number.toLocaleString("en-US");
}

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/**
 * A canvas's context, cleared and scaled to CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height
 */
export function prepareCanvas(canvas, width, height) {
  const ratio = window.devicePixelRatio || 1;
  canvas.width = Math.max(1, width * ratio);
  canvas.height = Math.max(1, height * ratio);
  canvas.style.height = `${height}px`;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(ratio, ratio);
  return context;
}

/** The theme's colours as a canvas needs them. @param {HTMLElement} root @returns {Record<string, string>} */
export function themeColours(root) {
  const probe = root.appendChild(el("span", { hidden: "" }));
  const names = ["paper", "panel", "line", "stroke", "ink", "muted", "accent", "accent-fill", "error", "select"];
  const colours = names.map((name) => {
    probe.style.color = `var(--snb-${name})`;
    return [name, getComputedStyle(probe).color];
  });
  probe.remove();
  return Object.fromEntries(colours);
}
