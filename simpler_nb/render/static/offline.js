/** The entry point for an exported page. It starts the page's debuggers and menus, and keeps its address current. */
import { renderSaved } from "./saved.js";
import { addressOf, goToAddress, parseAddress } from "./state/address.js";

const ADDRESS_DELAY = 150; // milliseconds; browsers limit how often a page may change its address

const hosts = [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-snb-state]"))];
/** @type {import("./state/channel.js").Model[]} */
const models = [];
let addressTimer = 0;

/** Return the menus of a choice, and one content for each combination of their options. @param {Element} choice */
function partsOf(choice) {
  const [head, ...contents] = /** @type {HTMLElement[]} */ ([...choice.children]);
  return { menus: [...head.querySelectorAll("select")], contents };
}

/** Show the content that a choice's menus ask for, and return it. @param {Element} choice */
function showChosen(choice) {
  const { menus, contents } = partsOf(choice);
  const chosen = menus.reduce((position, menu) => position * menu.length + menu.selectedIndex, 0);
  for (const [at, content] of contents.entries()) content.hidden = at !== chosen;
  return contents[chosen];
}

/** Set the menus around a debugger so that it is shown. @param {HTMLElement} host */
function uncover(host) {
  const choice = host.closest(".snb-choice");
  if (!choice) return;
  const { menus, contents } = partsOf(choice);
  let position = contents.findIndex((content) => content.contains(host));
  for (const menu of menus.toReversed()) {
    menu.selectedIndex = position % menu.length;
    position = Math.floor(position / menu.length);
  }
  showChosen(choice);
}

/** @param {number} index of the debugger that the user has just used */
function writeAddress(index) {
  clearTimeout(addressTimer);
  const write = () => history.replaceState(null, "", addressOf(models[index], hosts.length > 1 ? index + 1 : null));
  addressTimer = window.setTimeout(write, ADDRESS_DELAY);
}

/** @param {number} index of a debugger, which follows the address if that is about it */
function followAddress(index) {
  const address = parseAddress(location.hash);
  const shownFirst = hosts.findIndex((host) => !host.closest("[hidden]"));
  if (!address.size || index !== (address.get("debugger")?.[0] ?? shownFirst + 1) - 1) return;
  uncover(hosts[index]);
  goToAddress(models[index], address);
  if (hosts[index].closest(".snb-lesson")) requestAnimationFrame(() => hosts[index].scrollIntoView());
}

for (const choice of document.querySelectorAll(".snb-choice")) {
  choice.firstElementChild?.addEventListener("change", () => {
    const content = showChosen(choice);
    const index = hosts.findIndex((host) => content.contains(host));
    if (models[index]) writeAddress(index);
  });
}
for (const [index, host] of hosts.entries()) {
  const text = host.dataset.snbState ?? "";
  host.removeAttribute("data-snb-state");
  const model = await renderSaved(host, text);
  models.push(model);
  followAddress(index);
  for (const trait of ["position", "selection"]) model.on(`change:${trait}`, () => writeAddress(index));
  window.addEventListener("hashchange", () => followAddress(index));
}
