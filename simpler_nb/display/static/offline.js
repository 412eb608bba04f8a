/** The entry point for an exported page: each debugger gets a stand-in for the widget's model. */
import { fromBase64 } from "./channel.js";
import { render } from "./mount.js";

/** @param {Record<string, any>} state */
function standInModel(state) {
  const events = new EventTarget();
  return {
    get: (name) => state[name],
    set(name, value) {
      state[name] = value;
      events.dispatchEvent(new Event(`change:${name}`));
    },
    on: (name, listener) => events.addEventListener(name, listener),
    off: (name, listener) => events.removeEventListener(name, listener),
    save_changes() {},
  };
}

for (const host of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-snb-state]"))) {
  const packed = new Blob([fromBase64(host.dataset.snbState ?? "")]).stream();
  const state = await new Response(packed.pipeThrough(new DecompressionStream("deflate"))).json();
  host.removeAttribute("data-snb-state");
  render({ model: standInModel({ _breakpoints: [], ...state }), el: host });
}
