/** The Graph pane: chooses the picture to show, and navigates from it to a layer, a task or a task's neighbours. */
import {
  button,
  chip,
  covering,
  dropdown,
  iconButton,
  numberField,
  openable,
  small,
  unless,
} from "../frame/controls.js";
import { el, fill } from "../frame/dom.js";
import { Missing } from "../state/channel.js";
import { inLayer, layerAt, layerName, layerOf, pathOf } from "../state/layers.js";
import { grouped } from "../state/numbers.js";
import { STATE_GLYPHS, State } from "../state/run.js";
import { PictureView } from "./picture.js";
import { saveDrawing } from "./saving.js";

const LISTED_AT_FIRST = 30;

/** @param {import("../state/app.js").App} app @returns {import("../frame/controls.js").Pane} */
export function graphPane(app) {
  const { run, scene, arranged } = app;
  const view = new PictureView(app, activate);
  const [trail, legend, list] = [el("div.snb-trail"), el("div.snb-legend"), el("div.snb-hits", { hidden: "" })];
  const [tools, cover] = [el("div.snb-row"), el("div.snb-cover", { hidden: "" })];
  const element = el("div.snb-graph", {}, trail, el("div.snb-stage", {}, list, view.element, cover), legend);
  /** @type {{query?: string, everywhere?: boolean, tasks?: number[]} | null} a search, or the tasks of one node */
  let listing = null;

  const open = (/** @type {Partial<typeof arranged.picture>} */ change) =>
    app.arrange({ picture: { ...arranged.picture, near: null, ...change } });

  /** @param {typeof listing} next */
  function setListing(next) {
    listing = next;
    arranged.lengths.delete("hits");
    app.paint();
  }

  function currentLayer() {
    const { near, path } = arranged.picture;
    return near ? layerOf(scene.layers, near[near.length - 1]) : layerAt(scene.layers, path);
  }

  /** @param {DOMStringMap} target */
  function activate({ task, path, pair, finding, node }) {
    const [pred, succ] = pair?.split(",").map(Number) ?? [];
    if (path) open({ path: JSON.parse(path) });
    else if (pair && finding !== "-1") app.show(scene.verdicts.findings[Number(finding)].evidence);
    else if (pair) app.select({ task: succ, edge: [pred, succ] }, "Task");
    else if (task) app.select({ task: Number(task) }, "Task");
    else setListing({ tasks: run.where((each) => view.nodeOf[each] === Number(node)) });
  }

  /** Show a newly selected task in its layer. Show a pair, or a task in no layer, among its neighbours. */
  function reveal() {
    const { task, finding = -1, edge } = app.selection;
    const tasks = scene.verdicts.findings[finding]?.tasks ?? edge ?? (task === undefined ? [] : [task]);
    if (String(tasks) === arranged.revealed) return;
    arranged.revealed = String(tasks);
    if (tasks.every((each) => view.hasOwnNode(each))) return;
    const [layer, here, { allocs, near }] = [layerOf(scene.layers, tasks[0]), currentLayer(), arranged.picture];
    const inPlace = tasks.length === 1 && layer && !near && (allocs || run.columns.kind[tasks[0]] !== 4);
    if (inPlace && here && inLayer(here, tasks[0]) && view.nodeOf[tasks[0]] >= 0) return;
    if (!inPlace && reachable(app.channel.ask("near", tasks, allocs))) {
      arranged.picture = { ...arranged.picture, near: tasks };
    } else {
      const path = layer && reachable(app.channel.ask("graph", pathOf(layer), allocs)) ? pathOf(layer) : [];
      arranged.picture = { allocs, near: null, path };
    }
  }

  /** @param {unknown} answer */
  function reachable(answer) {
    return !(answer instanceof Missing) || answer.coming;
  }

  /** @param {Wire.Pager} pager @param {number | null} round */
  function pagerControls(pager, round) {
    const go = (/** @type {number} */ to) => open({ path: pathOf({ pager, round: to }) });
    const { noun, rounds, perPage } = pager;
    const props = { min: 1, max: rounds, value: round === null ? "" : round + 1, "aria-label": `Go to ${noun}` };
    const [at, last] = [round ?? -perPage, Math.min((round ?? 0) + perPage, rounds)];
    return el(
      "span.snb-pager",
      {},
      small(noun),
      numberField({ ...props, placeholder: "1" }, (number) => go(number - 1)),
      small(`${round !== null && last > round + 1 ? `to ${last} ` : ""}of ${grouped(rounds)}`),
      iconButton("back", `Previous ${noun}`, () => go(at - perPage), { disabled: unless(at > 0) }),
      iconButton("step", `Next ${noun}`, () => go(at + perPage), { disabled: unless(at + perPage < rounds) }),
    );
  }

  function paintTrail() {
    const [{ near, path, allocs }, layer, { task }] = [arranged.picture, currentLayer(), app.selection];
    const pager = layer?.pager ?? scene.layers.toSorted((a, b) => b.length * b.rounds - a.length * a.rounds)[0];
    const crumbs = near || !view.picture ? [] : view.picture.crumbs;
    const crumb = (/** @type {Wire.Crumb} */ { title, path: to, pager: inner }) => [
      small("›"),
      inner ? pagerControls(inner, to[to.length - 1] * inner.perPage) : button(title, () => open({ path: to })),
    ];
    const deeper = layer && (near || path.length > pathOf(layer).length);
    trail.hidden = scene.showsAllocs && !near;
    fill(
      trail,
      button("All", () => open({ path: [] }), { title: "The whole graph", "aria-pressed": !near && !path.length }),
      pager && pagerControls(pager, layer?.round ?? null),
      deeper && button("↑", () => open({ path: pathOf(layer) }), { "aria-label": `Up to ${layerName(layer)}` }),
      crumbs.filter((each) => !layer || each.path.length > pathOf(layer).length).map(crumb),
      el("span.snb-spacer"),
      button("Neighbours", () => open({ near: near ? null : [task ?? 0] }), {
        title: "The selected task, among its producers and consumers",
        "aria-pressed": near !== null,
        disabled: unless(near || task !== undefined),
      }),
      (allocs || view.picture?.hidesAllocs) &&
        button("Allocs", () => open({ near, allocs: !allocs }), {
          title: "Show alloc tasks and their creator edges",
          "aria-pressed": allocs,
        }),
    );
  }

  function hits() {
    const { tasks, byId } = listing?.tasks ? { tasks: listing.tasks, byId: true } : run.search(listing?.query ?? "");
    const layer = byId || listing?.everywhere ? null : currentLayer();
    return { tasks: layer ? tasks.filter((task) => inLayer(layer, task)) : tasks, all: tasks.length, layer };
  }

  function paintList() {
    list.hidden = listing === null;
    if (!listing) return;
    const { tasks, all, layer } = hits();
    const entry = (/** @type {number} */ task) => {
      const own = !layer && layerOf(scene.layers, task);
      return el("div.snb-row", {}, chip(app, task), own && small(`${own.pager.noun} ${own.round + 1}`));
    };
    const number = `${tasks.length ? grouped(tasks.length) : "No"} task${tasks.length === 1 ? "" : "s"}`;
    fill(
      list,
      el(
        "div.snb-row",
        {},
        el("span.snb-spacer", { role: "status" }, layer ? `${number} in ${layerName(layer)}` : number),
        iconButton("close", "Close the list", () => setListing(null)),
      ),
      all > tasks.length && button(`All ${grouped(all)}`, () => setListing({ ...listing, everywhere: true })),
      openable(app, "hits", tasks, LISTED_AT_FIRST, entry),
    );
  }

  /** Enter goes to the next hit. @param {KeyboardEvent & {target: HTMLInputElement}} event */
  function onSearchKey({ key, target }) {
    if (key !== "Enter" || !target.value.trim()) return;
    if (listing?.query !== target.value) setListing({ query: target.value });
    const { tasks } = hits();
    if (tasks.length) app.select({ task: tasks[(tasks.indexOf(app.selection.task ?? -1) + 1) % tasks.length] }, "Task");
  }

  /** @param {Wire.Picture} picture */
  function paintLegend(picture) {
    const states = STATE_GLYPHS.map((glyph, state) => {
      const reached = state > 0 && (scene.orchestrated || state <= State.COMPLETED);
      return reached && el("span", { "data-state": state }, el("b", {}, glyph), ` ${run.stateName(state)}`);
    });
    const summary = el("summary", {}, states, el("u", {}, "more"));
    fill(legend, el("details", {}, summary, el("span", { html: picture.legend })));
  }

  function paintPicture() {
    const { near, path, allocs } = arranged.picture;
    const picture = near ? app.channel.need("near", near, allocs) : app.channel.need("graph", path, allocs);
    if (picture.svg === view.picture?.svg) return;
    view.show(picture);
    paintLegend(picture);
  }

  function paint() {
    if (!view.picture) {
      paintTrail();
      covering(cover, paintPicture);
    }
    reveal();
    covering(cover, paintPicture);
    paintTrail();
    paintList();
    paintTools();
    view.paint();
  }

  function paintTools() {
    const save = (/** @type {string} */ format) => {
      app.arrange({ menu: "" });
      saveDrawing(view.element, format, `graph-step-${app.step}`);
    };
    fill(
      tools,
      el("input", {
        type: "search",
        placeholder: "Find name or id",
        "aria-label": "Find a task",
        oninput: ({ target }) => setListing(target.value.trim() ? { query: target.value } : null),
        onkeydown: onSearchKey,
      }),
      iconButton("minus", "Zoom the graph out", () => view.zoomBy(0.8)),
      iconButton("plus", "Zoom the graph in", () => view.zoomBy(1.25)),
      dropdown(
        app,
        "save",
        (toggle, props) => iconButton("save", "Save the picture", toggle, props),
        () =>
          el(
            "div.snb-row",
            {},
            ["SVG", "PNG"].map((format) => button(`Save as ${format}`, () => save(format))),
          ),
      ),
    );
  }

  return { element, tools, paint, close: () => view.resized.disconnect() };
}
