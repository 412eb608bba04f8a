/** A lane for each core that is used, with the cursor. The bars are drawn once, and only what moves is drawn over them. */
import { clamp, el, iconButton, paneHead, prepareCanvas, small } from "./dom.js";
import { firstAbove, NEVER, State } from "./state.js";

const GUTTER = 62;
const AXIS = 16;

/** @param {import("./app.js").App} app @returns {import("./app.js").Pane} */
export function timelinePane(app) {
  const { run, scene } = app;
  const { spans, laneStarts } = run;
  const lanes = scene.lanes.map((_, lane) => lane).filter((lane) => laneStarts[lane + 1] > laneStarts[lane]);
  const rowHeight = clamp(Math.floor(220 / lanes.length), 4, 22);
  const height = lanes.length * rowHeight + AXIS;
  const whole = scene.duration || 1;
  const label = "Timeline. Up and down arrows choose a lane, and Enter selects its task.";
  const canvas = el("canvas", { tabindex: 0, role: "img", "aria-label": label });
  const bars = document.createElement("canvas");
  const clock = el("span.snb-small");
  let [from, length, drawnFor] = [0, whole, ""];

  const xOf = (time) => GUTTER + ((time - from) / length) * (canvas.clientWidth - GUTTER - 2);
  const yOf = (span) => lanes.indexOf(spans.lane[span]) * rowHeight;
  const timeText = (time) =>
    scene.measured && whole > 5000
      ? `${Number((time / 1000).toPrecision(5))} ms`
      : `${Number(time.toPrecision(4))}${scene.measured ? " µs" : ""}`;

  /** @param {number} span @returns {[number, number, number, number]} */
  function rectangle(span) {
    const left = Math.max(xOf(spans.from[span]), GUTTER);
    const gap = rowHeight > 8 ? 2 : 1;
    return [left, yOf(span) + gap / 2, Math.max(xOf(spans.to[span]) - left - 1, 1), rowHeight - gap];
  }

  const visible = (span) => spans.to[span] >= from && spans.from[span] <= from + length;

  /** @param {number} width */
  function drawBars(width) {
    const { colours } = app;
    const context = prepareCanvas(bars, width, height);
    context.font = `${clamp(rowHeight, 9, 11)}px system-ui, sans-serif`;
    context.textBaseline = "middle";
    lanes.forEach((lane, row) => {
      context.fillStyle = colours.panel;
      context.fillRect(GUTTER, row * rowHeight + 1, width - GUTTER, rowHeight - 2);
      context.fillStyle = colours.muted;
      if (row % Math.ceil(9 / rowHeight) === 0)
        context.fillText(scene.lanes[lane], 0, Math.max((row + 0.5) * rowHeight, 5), GUTTER - 4);
    });
    for (let span = 0; span < spans.task.length; span++) {
      if (!visible(span)) continue;
      const [x, y, w, h] = rectangle(span);
      context.fillStyle = w > 6 ? colours["accent-fill"] : colours.accent;
      context.fillRect(x, y, w, h);
      if (w <= 6) continue;
      context.strokeStyle = colours.accent;
      context.strokeRect(x + 0.5, y + 0.5, w - 1, h - 1);
      const names = [`${run.name(spans.task[span])} ${run.id(spans.task[span])}`, run.name(spans.task[span])];
      const name = h >= 12 && names.find((text) => context.measureText(text).width < w - 6);
      context.fillStyle = colours.ink;
      if (name) context.fillText(name, x + 4, y + h / 2 + 0.5);
    }
    context.strokeStyle = colours.stroke;
    for (const [pred, succ] of spans.arrows) drawArrow(context, pred, succ);
  }

  /** @param {CanvasRenderingContext2D} context @param {number} pred @param {number} succ */
  function drawArrow(context, pred, succ) {
    const [tail, head] = [spans.task.lastIndexOf(pred), spans.task.indexOf(succ)];
    if (tail < 0 || head < 0 || spans.to[tail] < from) return;
    const [x0, y0] = [xOf(spans.to[tail]) - 3, yOf(tail) + rowHeight / 2];
    const [x1, y1] = [xOf(spans.from[head]) + 2, yOf(head) + rowHeight / 2];
    const angle = Math.atan2(y1 - y0, x1 - x0);
    context.beginPath();
    context.moveTo(x0, y0);
    for (const turn of [-0.5, 0.5]) {
      context.lineTo(x1, y1);
      context.lineTo(x1 - 5 * Math.cos(angle + turn), y1 - 5 * Math.sin(angle + turn));
    }
    context.stroke();
  }

  /** @param {CanvasRenderingContext2D} context @param {number} width */
  function drawAxis(context, width) {
    const power = 10 ** Math.floor(Math.log10(length / 6));
    const tick = power * ([1, 2, 5].find((times) => length / (power * times) <= 8) ?? 10);
    context.font = "10px system-ui, sans-serif";
    context.fillStyle = app.colours.muted;
    for (let nth = Math.ceil(from / tick); nth * tick <= from + length; nth++) {
      const text = timeText(nth * tick);
      const half = context.measureText(text).width / 2;
      context.fillText(text, Math.min(xOf(nth * tick), width - half) - half, height - 3);
    }
  }

  function paint() {
    const [width, { colours }, { time }] = [canvas.clientWidth, app, app.event];
    clock.textContent = scene.measured ? `${timeText(time)}, measured` : `tick ${timeText(time)}, modelled`;
    if (!width) return;
    if (time < from || time > from + length) from = clamp(time - length / 2, 0, whole - length);
    const key = [width, from, length, colours.ink].join();
    if (key !== drawnFor) drawBars(width);
    drawnFor = key;
    const context = prepareCanvas(canvas, width, height);
    context.drawImage(bars, 0, 0, width, height);
    context.globalAlpha = 0.5; // what has not happened yet is faded
    context.fillStyle = colours.paper;
    context.fillRect(xOf(time), 0, width, height - AXIS);
    context.globalAlpha = 1;
    drawAxis(context, width);
    context.strokeStyle = colours.select;
    context.lineWidth = 2;
    const { task = -1, lane = -1, edge } = app.selection;
    for (let span = spans.task.indexOf(task); span >= 0; span = spans.task.indexOf(task, span + 1)) {
      if (visible(span)) context.strokeRect(...rectangle(span));
    }
    if (edge) drawArrow(context, edge[0], edge[1]);
    if (lanes.includes(lane)) context.strokeRect(1, lanes.indexOf(lane) * rowHeight + 1, GUTTER - 4, rowHeight - 2);
    context.fillStyle = colours.ink;
    context.fillRect(xOf(time) - 0.75, 0, 1.5, height - AXIS + 2);
  }

  /** The lane under the pointer, and the nearest span on it. @param {MouseEvent} event */
  function under(event) {
    const lane = lanes[Math.floor(event.offsetY / rowHeight)];
    if (lane === undefined) return null;
    const time = from + ((event.offsetX - GUTTER) / (canvas.clientWidth - GUTTER - 2)) * length;
    const next = firstAbove(spans.from, time, laneStarts[lane], laneStarts[lane + 1]);
    const distance = (span) =>
      spans.lane[span] === lane ? Math.max(spans.from[span] - time, time - spans.to[span]) : NEVER;
    return { lane, span: distance(next - 1) <= distance(next) ? next - 1 : next };
  }

  canvas.addEventListener("click", (event) => {
    const hit = under(event);
    if (hit) app.select({ lane: hit.lane, task: spans.task[hit.span] });
  });
  canvas.addEventListener(
    "dblclick",
    () => app.selection.task !== undefined && app.seek(run.stepOf(app.selection.task, State.RUNNING)),
  );
  canvas.addEventListener("mousemove", (event) => {
    const hit = under(event);
    const task = hit ? spans.task[hit.span] : -1;
    canvas.title = hit
      ? `${run.name(task)} ${run.id(task)}: ${timeText(spans.from[hit.span])} to ${timeText(spans.to[hit.span])}`
      : "";
  });
  canvas.addEventListener("keydown", (event) => {
    const move = { ArrowUp: -1, ArrowDown: 1, Enter: 0 }[event.key];
    if (move === undefined || !lanes.length) return;
    event.preventDefault();
    const lane = lanes[clamp(lanes.indexOf(app.selection.lane ?? -1) + move, 0, lanes.length - 1)];
    app.select({ lane, task: spans.task[Math.max(run.latestSpan(lane), laneStarts[lane])] });
  });

  /** @param {number} factor */
  function zoomBy(factor) {
    length = clamp(length * factor, whole / 1e6, whole);
    from = clamp(app.event.time - length / 2, 0, whole - length);
    paint();
  }

  const observer = new ResizeObserver(() => requestAnimationFrame(paint));
  observer.observe(canvas);
  const idle = scene.lanes.length - lanes.length;
  const zoomers = [
    iconButton("minus", "Zoom the timeline out", () => zoomBy(4)),
    iconButton("plus", "Zoom the timeline in", () => zoomBy(0.25)),
  ];
  const unused = idle > 0 && small(`${idle} unused ${scene.pinned ? "lane" : "core"}${idle > 1 ? "s" : ""} hidden`);
  const head = paneHead("Timeline", clock, el("span.snb-spacer"), unused, zoomers);
  return { element: el("div.snb-pane.snb-timeline", {}, head, canvas), paint, close: () => observer.disconnect() };
}
