/** One argument of the current task as dumped, golden and difference: now, or as it was dumped before or after. */
import { button, clamp, el, fill, iconButton, paneHead, prose, small } from "./dom.js";
import { heatGrid, numberGrid, SPECIAL_COLOURS } from "./grids.js";
import { breakpointButton } from "./inspector.js";
import { Flag, fullNumber, NUMBERS, Plane, shortNumber } from "./plane.js";

const STAGE_NAMES = { now: "At this step", before_dispatch: "Before", after_completion: "After" };
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** @param {import("./app.js").App} app @returns {import("./app.js").Pane} */
export function tensorPane(app) {
  const [head, tools, readout] = [
    el("div"),
    el("div.snb-row"),
    el("div.snb-row.snb-readout", { "data-role": "element" }),
  ];
  const label = "Values. Arrow keys choose an element.";
  const panels = el("div.snb-panels", { tabindex: 0, role: "group", "aria-label": label, onkeydown: moveChoice });
  const element = el("div.snb-pane.snb-tensors", {}, head, panels, tools, readout);
  let [stage, arg, tensorKey, paintedKey] = ["now", 0, "", ""];
  /** @type {{axes: number[], at: number[]} | null} null is Python's choice */
  let cut = null;
  /** @type {import("./plane.js").Window | null} */
  let crop = null;
  /** @type {Plane | null} */
  let plane = null;

  /** @param {number[]} index */
  const choose = (index) => app.select({ task: app.subject, arg, element: index });

  /** Zooming asks Python only if what it sent was reduced. @param {any[]} moment */
  function fetchPlane(moment) {
    const whole = app.channel.get(["tensor", ...moment, ...(cut ? [cut] : [])]);
    if (!crop || !whole?.rows) return whole;
    return app.channel.get(["tensor", ...moment, { axes: whole.axes, at: whole.at, window: crop }]);
  }

  /** @param {number} factor */
  function zoomBy(factor) {
    if (!plane) return;
    const [top, bottom, left, right] = plane.window;
    const { element: chosen } = app.selection;
    const centre = chosen && plane.locate(chosen) ? plane.placeOf(chosen) : [(top + bottom) / 2, (left + right) / 2];
    const size = [bottom - top, right - left].map((length) => Math.max(Math.ceil(length * factor), NUMBERS.columns));
    crop = size.every((length, axis) => length >= plane?.data.size[axis]) ? null : plane.windowAround(centre, size);
    app.paint();
  }

  /** Show an element among numbers. @param {number[]} index */
  function goTo(index) {
    if (!plane) return;
    const { axes, at } = plane.data;
    if (at.some((fixed, axis) => !axes.includes(axis) && index[axis] !== fixed)) cut = { axes, at: index };
    if (!plane.asNumbers || !plane.locate(index))
      crop = plane.windowAround(plane.placeOf(index), [NUMBERS.columns, NUMBERS.columns]);
    choose(index);
    app.paint();
  }

  /** @param {KeyboardEvent} event */
  function moveChoice(event) {
    if (!plane || !(event.key in ARROWS)) return;
    event.preventDefault();
    const [from, [down, across]] = [plane.locate(app.selection.element), ARROWS[event.key]];
    const [row, column] = from ? [from[0] + down, from[1] + across] : [0, 0];
    const index = plane.indexOf(plane.cell(clamp(row, 0, plane.height - 1), clamp(column, 0, plane.width - 1)));
    if (index.every((at, axis) => at < plane?.data.shape[axis])) choose(index);
  }

  /** @param {number | null} hovered a cell, or null for the selected element */
  function paintReadout(hovered) {
    const place = plane?.locate(app.selection.element);
    const cell = hovered ?? (plane && place ? plane.cell(place[0], place[1]) : null);
    if (!plane || cell === null) return fill(readout, plane && small("Click an element to see who last wrote it."));
    const [got, want, writer] = [plane.value("got", cell), plane.value("want", cell), plane.writer(cell)];
    const values = `[${plane.indexOf(cell).join(", ")}] dumped ${fullNumber(got)}${want === null ? "" : `, golden ${fullNumber(want)}`}`;
    const origin =
      got === null
        ? `(${plane.data.gaps.replace("them", "it")})`
        : writer < 0
          ? "· no task has written it"
          : "· last written by";
    fill(readout, el("span", {}, values), small(origin), writer >= 0 && app.chip(writer));
  }

  /** Which axes are the rows and the columns, and where the others stand. @param {any} data */
  function axisPickers({ shape, axes, at }) {
    const change = (next) => {
      [cut, crop] = [{ axes, at, ...next }, null];
      app.paint();
    };
    const picker = (title, which) => {
      const options = shape.map((_, axis) =>
        el("option", { value: axis, selected: axis === axes[which] ? "" : null }, `axis ${axis}`),
      );
      const pick = (axis) =>
        change({ axes: axes.map((old, n) => (n === which ? axis : old === axis ? axes[which] : old)) });
      const select = el("select", { "data-key": title, onchange: () => pick(Number(select.value)) }, options);
      return el("label.snb-small", {}, `${title} `, select);
    };
    const position = (length, axis) => {
      const move = () => change({ at: at.with(axis, clamp(Math.trunc(input.valueAsNumber) || 0, 0, length - 1)) });
      const input = el("input", {
        type: "number",
        min: 0,
        max: length - 1,
        value: at[axis],
        "data-key": `axis ${axis}`,
        onchange: move,
      });
      return !axes.includes(axis) && el("label.snb-small", {}, `axis ${axis} at `, input);
    };
    return [picker("rows", 0), picker("columns", 1), ...shape.map(position)];
  }

  /** @param {Plane} shown */
  function colourKey(shown) {
    const swatch = (background, width) =>
      el("span.snb-scale", { style: `background: ${background}; width: ${width}px` });
    const [low, high] = shown.range(["got", "want"]).map(shortNumber);
    const ramp = `linear-gradient(90deg, ${app.scene.colourStops.map((stop) => `rgb(${stop})`)})`;
    const has = (test) =>
      [shown.data.got, shown.data.want ?? []].some((values) =>
        values.some((value, cell) => !(shown.data.flags[cell] & Flag.NO_VALUE) && test(value)),
      );
    const present = { NaN: has(Number.isNaN), "∞": has((value) => Math.abs(Number(value)) === Infinity) };
    const specials = Object.entries(SPECIAL_COLOURS).map(
      ([name, colour]) => present[name] && [swatch(`rgb(${colour})`, 9), small(name)],
    );
    return [small(low), swatch(ramp, 70), small(high), ...specials.flat()];
  }

  /** @param {Plane} shown */
  function paintPlane(shown) {
    const { data } = shown;
    const pointer = {
      chosen: shown.locate(app.selection.element),
      choose: (cell) => choose(shown.indexOf(cell)),
      hover: paintReadout,
    };
    const width = Math.max((panels.clientWidth - 24) / 3, 60);
    panels.style.setProperty("--characters", shown.asNumbers ? shown.charactersPerRow() : 0);
    const figure = (side, title) => {
      const excuse = data.want
        ? side === "difference" && data.pending && "not written yet"
        : side !== "got" && "no golden value";
      const absent = excuse && el("div.snb-absent.snb-small", {}, excuse);
      const grid =
        absent || (shown.asNumbers ? numberGrid(shown, side, pointer) : heatGrid(app, shown, side, pointer, width));
      return el("figure", { "data-side": side }, el("figcaption", {}, title), grid);
    };
    const golden = data.golden && data.golden !== "golden" ? `Golden (${data.golden})` : "Golden";
    fill(panels, figure("got", "Dumped"), figure("want", golden), figure("difference", "Difference"));
    const [top, bottom, left, right] = shown.window;
    const zoomable = data.size[0] > NUMBERS.rows || data.size[1] > NUMBERS.columns;
    const hatched = data.flags.some((flags) => flags & Flag.NO_VALUE) && `Hatched: ${data.gaps}.`;
    fill(
      tools,
      el(
        "p.snb-spacer",
        { "data-role": "summary", style: "flex-basis: 100%" },
        [data.summary && `${data.summary}.`, hatched].filter(Boolean).join(" "),
      ),
      data.first && [
        button("First mismatch", () => goTo(data.first)),
        button("Worst mismatch", () => goTo(data.worst)),
      ],
      zoomable && [
        iconButton("minus", "Zoom the tensor out", () => zoomBy(4)),
        iconButton("plus", "Zoom the tensor in", () => zoomBy(0.25)),
      ],
      zoomable &&
        small(`rows ${top}:${bottom}, columns ${left}:${right}${data.wrap ? ` (${data.wrap} elements to a row)` : ""}`),
      data.shape.length > 2 && axisPickers(data),
      el("span.snb-spacer"),
      !shown.asNumbers && colourKey(shown),
    );
  }

  /** @param {number} task @param {any[]} args */
  function paintHead(task, args) {
    const tab = (each, position) =>
      button(`${each.tag} ${each.name}`, () => app.select({ task, arg: position }), {
        "aria-pressed": position === arg,
        "data-key": `arg ${position}`,
      });
    const stageButton = (name) => {
      const pick = () => {
        stage = name;
        app.paint();
      };
      return button(STAGE_NAMES[name], pick, { "aria-pressed": name === stage });
    };
    const { name, layout, stages, changes } = args[arg];
    const steps = changes.filter(([step, moment]) => step > 0 && moment[2] !== "before_dispatch").map(([step]) => step);
    const breaker =
      steps.length > 0 &&
      breakpointButton(app, "Break on write", `write to ${name}`, () => ({ argument: [task, arg], steps }));
    const second = el(
      "div.snb-row",
      {},
      ["now", ...stages].map(stageButton),
      small(layout),
      el("span.snb-spacer"),
      breaker,
    );
    fill(head, paneHead("Tensors", args.map(tab)), second);
  }

  /** @param {string} text */
  function paintMessage(text) {
    [plane, paintedKey, panels.hidden] = [null, "", true];
    fill(tools, el("p.snb-small", {}, prose(text)));
    fill(readout);
  }

  function paint() {
    const task = app.subject;
    const args = task < 0 ? null : app.channel.get(["task", task])?.args;
    if (!args?.length) {
      fill(head, paneHead("Tensors"));
      return paintMessage(
        args ? "This task has no tensor arguments." : "The values of a task's arguments appear here.",
      );
    }
    const { edge, arg: chosen } = app.selection;
    const ofEdge = edge?.[1] === task ? app.channel.get(["edge", ...edge])?.arg : null;
    arg = [chosen, ofEdge, args.findLastIndex((each) => each.writes), 0].find((position) => args[position]);
    if (tensorKey !== `${args[arg].name} ${args[arg].layout}`) [cut, crop] = [null, null];
    tensorKey = `${args[arg].name} ${args[arg].layout}`;
    if (!args[arg].stages.includes(stage)) stage = "now";
    paintHead(task, args);
    const moment =
      stage === "now" ? args[arg].changes.findLast(([step]) => step <= app.step)?.[1] : [task, arg, stage, 0];
    const data = moment ? fetchPlane(moment) : { unknown: "The files tie no buffer to this argument." };
    if (!data?.flags) {
      if (data?.error && (crop || cut)) [crop, cut] = [null, null];
      return paintMessage(data?.unknown ?? data?.error ?? "Waiting for the kernel …");
    }
    panels.hidden = false;
    const key = JSON.stringify([moment, cut, crop, app.selection.element, panels.clientWidth, app.colours.ink]);
    plane = new Plane(data, crop);
    if (key !== paintedKey) paintPlane(plane);
    paintedKey = key;
    paintReadout(null);
  }

  return { element, paint, urgent: app.showsMismatch && !app.scene.pinned };
}
