/** The entry point for an exported page, which may hold several debuggers. */
import { renderSaved } from "./saved.js";

for (const host of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-snb-state]"))) {
  const text = host.dataset.snbState ?? "";
  host.removeAttribute("data-snb-state");
  await renderSaved(host, text);
}
