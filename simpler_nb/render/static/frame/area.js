/** One area of the debugger: its tabs, and the selected pane with its tools. Only the selected pane is painted. */
import { covering, iconButton } from "./controls.js";
import { el, fill } from "./dom.js";

/** @import {App} from "../state/app.js" */
/** @import {Pane} from "./controls.js" */

/** @param {App} app @param {string} name @param {Record<string, (app: App) => Pane>} makers @returns {Pane} */
export function area(app, name, makers) {
  const titles = Object.keys(makers);
  /** @type {Map<string, Pane>} each is made when it first comes forward */
  const panes = new Map();
  const [tabs, tools, corner] = [el("div.snb-tabs", { role: "tablist" }), el("div.snb-tools"), el("div.snb-corner")];
  const cover = el("div.snb-cover", { hidden: "" });
  const content = el("div.snb-content", { role: "tabpanel" }, cover);
  const element = el("div.snb-area", { "data-area": name }, el("div.snb-bar", {}, tabs, tools, corner), content);

  /** @param {string} title @param {boolean} inFront */
  function tab(title, inFront) {
    const companion = title === "Timing" ? { main: "Timeline" } : undefined;
    const onclick = () => app.arrange({ tabs: { ...app.arranged.tabs, ...companion, [name]: title } });
    return el("button", { type: "button", role: "tab", "aria-selected": inFront, "data-key": title, onclick }, title);
  }

  /** @param {string} title */
  function paneFor(title) {
    const known = panes.get(title);
    if (known) return known;
    const made = makers[title](app);
    panes.set(title, made);
    cover.before(made.element);
    tools.append(made.tools ?? "");
    return made;
  }

  function paint() {
    const { maximised, tabs: chosen } = app.arranged;
    const title = titles.includes(chosen[name]) ? chosen[name] : titles[0];
    element.hidden = maximised !== "" && maximised !== name;
    if (element.hidden) return;
    fill(
      tabs,
      titles.map((each) => tab(each, each === title)),
    );
    const toggle = () => app.arrange({ maximised: maximised ? "" : name });
    const label = maximised ? "Show all the panes (Escape)" : `Show only ${title}`;
    fill(corner, iconButton(maximised ? "shrink" : "grow", label, toggle));
    content.setAttribute("aria-label", title);
    const front = paneFor(title);
    for (const pane of panes.values()) {
      for (const part of [pane.element, pane.tools]) if (part) part.hidden = pane !== front;
    }
    covering(cover, front.paint);
  }

  function close() {
    for (const pane of panes.values()) pane.close?.();
  }

  return { element, paint, close };
}
