/** The graph: Python's picture, with each node's state painted on it. It opens folded parts and finds tasks. */
import { button, clamp, el, fill, grouped, iconButton, paneHead, small } from "./dom.js";
import { STATE_GLYPHS, State } from "./state.js";

const TALLEST = 536; // just within the pane's greatest height
const SMALLEST_FIT = 0.8; // labels stay readable; a larger picture scrolls

/** @param {import("./app.js").App} app @returns {import("./app.js").Pane} */
export function graphPane(app) {
  /** @type {any[]} */
  let request = ["graph"];
  /** @type {any} */
  let shown = null;
  let zoom = 0; // 0 fits the pane
  let revealed = "";
  let followed = -1;
  const canvas = el("div.snb-canvas", { tabindex: 0, role: "group", "aria-label": "Task graph" });
  const crumbs = el("div.snb-row");
  const legend = el("div.snb-row.snb-legend");
  const found = el("span.snb-small", { role: "status" });
  const search = el("input", { type: "search", placeholder: "Find name or id", "aria-label": "Find a task" });
  const near = button("Neighbours", () => open(["near", app.selection.task]), { title: "Of the selected task" });

  /** @param {any[]} next */
  function open(next) {
    request = next;
    app.paint();
  }

  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    const matches = app.run.search(search.value);
    const position = (matches.indexOf(app.selection.task ?? -1) + 1) % matches.length;
    found.textContent = matches.length ? `${position + 1} of ${grouped(matches.length)}` : "no match";
    if (matches.length) app.select({ task: matches[position] });
  });

  /** @param {Event} event */
  function activate(event) {
    const target = /** @type {any} */ (event.target).closest("[role=button]");
    if (!target) return;
    const { task, path, pair, finding, node } = target.dataset;
    const [pred, succ] = pair?.split(",").map(Number) ?? [];
    if (path) open(["graph", ...JSON.parse(path)]);
    else if (pair && finding !== "-1") app.selectFinding(Number(finding));
    else if (pair) app.select({ task: succ, edge: [pred, succ] });
    else app.select({ task: task ? Number(task) : busiestOf(Number(node)) });
  }
  canvas.addEventListener("click", activate);
  canvas.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    activate(event);
  });

  /** Of the tasks that a node stands for, the first that has not completed. @param {number} node */
  function busiestOf(node) {
    const members = app.run.where((task) => shown.nodeOf[task] === node);
    return members.find((task) => app.run.states[task] < State.COMPLETED) ?? members[0];
  }

  function resize() {
    const svg = canvas.querySelector("svg");
    if (!svg) return 1;
    const { width, height } = svg.viewBox.baseVal;
    const room = Math.min((canvas.offsetWidth - 2) / width, TALLEST / height);
    const scale = zoom || clamp(room, SMALLEST_FIT, 1);
    svg.setAttribute("width", width * scale);
    svg.setAttribute("height", height * scale);
    return scale;
  }

  /** @param {number} factor */
  function zoomBy(factor) {
    zoom = clamp(resize() * factor, 0.2, 3);
    resize();
  }

  /** @param {any} answer */
  function show(answer) {
    const hadFocus = canvas.contains(document.activeElement);
    [shown, zoom, followed] = [answer, 0, -1];
    canvas.innerHTML = answer.svg;
    shown.nodes = [...canvas.querySelectorAll(".snb-node")];
    shown.links = [...canvas.querySelectorAll(".snb-link")];
    for (const item of canvas.querySelectorAll(".snb-node, .snb-link, text[data-path]")) {
      item.setAttribute("role", "button");
      item.setAttribute("tabindex", item.matches(".snb-link") && shown.links.length > 24 ? -1 : 0);
    }
    const reached = (state) => state > 0 && (app.scene.orchestrated || state <= State.COMPLETED);
    const key = (glyph, state) =>
      reached(state) && el("span", { "data-state": state }, el("b", {}, glyph), ` ${app.run.stateName(state)}`);
    const shapes = el("span", { "aria-hidden": true });
    shapes.innerHTML = answer.legend;
    fill(legend, STATE_GLYPHS.map(key), shapes);
    paintCrumbs("");
    resize();
    canvas.scrollTo((canvas.scrollWidth - canvas.clientWidth) / 2, 0);
    if (hadFocus) canvas.focus({ preventScroll: true });
  }

  /** @param {string} remark */
  function paintCrumbs(remark) {
    const trail = request[0] === "near" || shown.crumbs.length > 1 ? shown.crumbs : [];
    const pager = ({ path, page, pages }) => {
      const turn = (by) => () => open(["graph", ...path.slice(0, -1), (page + by + pages) % pages]);
      return [
        iconButton("back", "Previous part", turn(-1)),
        small(`${page + 1} of ${pages}`),
        iconButton("step", "Next part", turn(1)),
      ];
    };
    const crumb = (item, depth) => [
      depth > 0 && small("›"),
      button(item.title, () => open(["graph", ...item.path])),
      ...(item.pages > 1 ? pager(item) : []),
    ];
    const hint = !trail.length && shown.opens.length > 0 && "Stacked nodes hold many tasks: click one to open it.";
    fill(
      crumbs,
      trail.map(crumb),
      request[0] === "near" && small("› neighbours"),
      (remark || hint) && small(remark || hint),
    );
  }

  /** A newly selected task that has no node of its own is shown among its neighbours. */
  function reveal() {
    const { task, finding, edge } = app.selection;
    const tasks =
      finding === undefined ? (edge ?? (task === undefined ? [] : [task])) : (app.scene.findings[finding]?.tasks ?? []);
    if (String(tasks) === revealed) return;
    revealed = String(tasks);
    const hidden = tasks.some((each) => shown.nodes[shown.nodeOf[each]]?.dataset.task === undefined);
    if (hidden && !app.channel.get(["near", ...tasks])?.error) request = ["near", ...tasks];
  }

  function paintStates() {
    const { nodes, links, nodeOf } = shown;
    const tally = new Int32Array(nodes.length * 7);
    for (let task = 0; task < nodeOf.length; task++)
      if (nodeOf[task] >= 0) tally[nodeOf[task] * 7 + app.run.states[task]]++;
    const { task, edge, finding } = app.selection;
    const chosen = [task, ...(app.scene.findings[finding ?? -1]?.tasks ?? [])].map((each) => nodeOf[each ?? -1]);
    nodes.forEach((node, number) => {
      const counts = [...tally.subarray(number * 7, number * 7 + 7)];
      const sum = (part) => part.reduce((total, count) => total + count, 0);
      const [total, done] = [sum(counts), sum(counts.slice(State.COMPLETED))];
      const underWay = counts[State.RUNNING] > 0 || (done > 0 && done < total);
      const state = underWay
        ? State.RUNNING
        : counts[State.READY]
          ? State.READY
          : counts.findIndex((count) => count > 0);
      node.dataset.state = state;
      node.dataset.now = number === nodeOf[app.event.task];
      node.setAttribute("aria-current", chosen.includes(number));
      node.setAttribute("aria-label", `${node.firstChild.textContent}, ${app.run.stateName(state)}`);
      node.querySelector(".snb-glyph").textContent = STATE_GLYPHS[state];
      const subtitle = node.querySelector(".snb-subtitle");
      subtitle.dataset.text ??= subtitle.textContent;
      subtitle.textContent =
        total > 1 && underWay ? `${Math.floor((100 * done) / total)}% done` : subtitle.dataset.text;
    });
    for (const link of links) {
      link.dataset.dim =
        link.dataset.style !== "missing" && nodes[link.dataset.ends.split(",")[1]].dataset.state === "0";
      link.setAttribute("aria-current", link.dataset.pair === String(edge) || link.dataset.finding === String(finding));
    }
  }

  function follow() {
    const number = shown.nodeOf[app.subject] ?? -1;
    if (number < 0 || number === followed) return;
    followed = number;
    const [node, frame] = [shown.nodes[number].getBoundingClientRect(), canvas.getBoundingClientRect()];
    if (node.left < frame.left || node.right > frame.right)
      canvas.scrollLeft += node.left + node.width / 2 - frame.left - frame.width / 2;
    if (node.top < frame.top || node.bottom > frame.bottom)
      canvas.scrollTop += node.top + node.height / 2 - frame.top - frame.height / 2;
  }

  function paint() {
    if (shown) reveal();
    const answer = app.channel.get(request);
    const first = !shown;
    if (answer?.svg && answer !== shown) show(answer);
    else if (shown && !answer?.svg) paintCrumbs(answer?.error ?? "Waiting for the kernel …");
    near.disabled = app.selection.task === undefined;
    if (!shown) return;
    if (first) return paint();
    paintStates();
    follow();
  }

  const observer = new ResizeObserver(() =>
    requestAnimationFrame(() => {
      followed = -1;
      resize();
      if (shown) follow();
    }),
  );
  observer.observe(canvas);
  near.hidden = !app.scene.live;
  const zoomers = [
    iconButton("minus", "Zoom the graph out", () => zoomBy(0.8)),
    iconButton("plus", "Zoom the graph in", () => zoomBy(1.25)),
  ];
  const head = paneHead("Graph", search, found, el("span.snb-spacer"), near, zoomers);
  return {
    element: el("div.snb-pane.snb-graph", {}, head, crumbs, canvas, legend),
    paint,
    close: () => observer.disconnect(),
  };
}
