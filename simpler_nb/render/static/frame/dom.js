/** Builds elements, and updates existing ones in place, so that focus, scrolling and a click in progress survive. */

/** @typedef {Node | string | null | undefined | false | Child[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Props */

/** @type {WeakMap<Node, Props>} */
const propsOf = new WeakMap();

/**
 * Make an element. Text is never parsed as HTML. `props` are attributes, except `on…` handlers, `value`, and `html`
 * (which takes markup that Python has escaped). A prop that is null or undefined is left out.
 * @param {string} spec a tag with classes, such as "div.snb-row"
 * @param {Props} [props] @param {...Child} children
 */
export function el(spec, props = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.append(...nodesOf(children));
  applyProps(element, { class: classes.join(" ") || null, ...props });
  return element;
}

/** @param {HTMLElement} element @param {Props} props */
function applyProps(element, props) {
  const old = propsOf.get(element) ?? {};
  propsOf.set(element, props);
  for (const name of Object.keys({ ...old, ...props })) {
    const value = props[name] ?? null;
    if (value === (old[name] ?? null)) continue;
    if (name === "html") element.innerHTML = String(value ?? "");
    else if (name === "value" || name.startsWith("on")) Object.assign(element, { [name]: value });
    else if (value === null) element.removeAttribute(name);
    else element.setAttribute(name, String(value));
  }
}

/** @param {Child[]} children @returns {Node[]} */
function nodesOf(children) {
  return children.flatMap((child) =>
    Array.isArray(child) ? nodesOf(child) : !child ? [] : [typeof child === "string" ? new Text(child) : child],
  );
}

/**
 * Update `parent` to match these newly built children. An old element is reused if its tag and `data-key` are the
 * same, so a handler must reach its element through the event.
 * @param {HTMLElement} parent @param {...Child} children
 */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  const hadFocus = parent.contains(focused);
  patch(parent, nodesOf(children));
  if (!hadFocus || (focused?.isConnected && !focused.matches(":disabled"))) return;
  const key = CSS.escape(focused?.getAttribute("data-key") ?? "");
  const heir = parent.querySelector(`[data-key="${key}"]:not(:disabled)`) ?? parent.closest(".snb-debugger");
  /** @type {HTMLElement | null} */ (heir)?.focus({ preventScroll: true });
}

/** @param {Node} parent @param {Node[]} nodes */
function patch(parent, nodes) {
  const olds = [...parent.childNodes];
  nodes.forEach((node, position) => {
    const [old, props] = [olds[position], propsOf.get(node)];
    if (!old) parent.appendChild(node);
    else if (old.nodeName !== node.nodeName || propsOf.get(old)?.["data-key"] !== props?.["data-key"]) {
      old.replaceWith(node);
    } else if (!props) {
      if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
    } else {
      const wasHtml = propsOf.get(old)?.html !== undefined;
      if (props.html === undefined && !wasHtml) patch(old, [...node.childNodes]);
      applyProps(/** @type {HTMLElement} */ (old), props);
      if (props.html === undefined && wasHtml) patch(old, [...node.childNodes]);
    }
  });
  for (const old of olds.slice(nodes.length)) old.remove();
}

/** Set an attribute only if its value changes, so that the browser need not restyle.
 * @param {Element} element @param {string} name @param {string | boolean} value */
export function mark(element, name, value) {
  if (element.getAttribute(name) !== String(value)) element.setAttribute(name, String(value));
}

/** Scroll only `holder`, never the page, until `item` is in view. @param {Element} holder @param {Element} item */
export function scrollWithin(holder, item, margin = 0) {
  const [inner, outer] = [item.getBoundingClientRect(), holder.getBoundingClientRect()];
  if (inner.left < outer.left || inner.right > outer.left + holder.clientWidth) {
    holder.scrollLeft += inner.left - outer.left - Math.max(holder.clientWidth - inner.width, 0) / 2;
  }
  if (inner.top < outer.top + margin || inner.bottom > outer.top + holder.clientHeight - margin) {
    holder.scrollTop += inner.top - outer.top - Math.max(holder.clientHeight - inner.height, 0) / 2;
  }
}

/** Scroll only `holder` until `item` is at its top. @param {Element} holder @param {Element} item */
export function scrollToTop(holder, item, margin = 0) {
  holder.scrollTop += item.getBoundingClientRect().top - holder.getBoundingClientRect().top - margin;
}
