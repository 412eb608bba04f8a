/**
 * Writes a debugger's moment as the end of a URL, such as `#step=9&task=2`, and goes back to such a moment.
 * On a page with several debuggers, `debugger` says which one is meant, counting from 1.
 */

/** @import {Model} from "./channel.js" */

const ONE_NUMBER = ["task", "arg", "finding", "lane"];
const OPENED = ["witness", "inside"];

/** @param {Model} model @param {number | null} number of the debugger, if the page has several */
export function addressOf(model, number) {
  const entries = [
    ...(number === null ? [] : [["debugger", number]]),
    ...new Map(model.get("opened")),
    ["step", model.get("position")],
    ...Object.entries(model.get("selection")),
  ];
  return `#${entries.map((entry) => entry.join("=")).join("&")}`;
}

/** Read the entries of an address. One that is not a list of whole numbers is left out. @param {string} hash */
export function parseAddress(hash) {
  const entries = [...new URLSearchParams(hash.slice(1))].filter(([, text]) => /^\d{1,9}(,\d{1,9})*$/.test(text));
  return new Map(entries.map(([name, text]) => [name, text.split(",").map(Number)]));
}

/** Bring a debugger to the moment that an address names. @param {Model} model @param {Map<string, number[]>} address */
export function goToAddress(model, address) {
  const open = (/** @type {unknown[]} */ ...request) => model.send({ id: "address", request });
  while (model.get("opened").length) open("back");
  for (const name of OPENED) if (address.has(name)) open(name, model.get("position"), address.get(name)?.[0]);
  const [step] = address.get("step") ?? [];
  if (step === undefined) return;
  /** @type {Record<string, number | number[]>} */
  const selection = {};
  for (const [name, numbers] of address) {
    if (ONE_NUMBER.includes(name)) selection[name] = numbers[0];
    if (name === "element" || (name === "edge" && numbers.length === 2)) selection[name] = numbers;
  }
  model.set("position", step);
  model.set("selection", selection);
}
