/** What check and compare found. Choosing an entry selects it everywhere. */
import { button, el, fill, paneHead, prose, small } from "./dom.js";
import { State } from "./state.js";

const STATUS_TONES = { match: "good", mismatch: "error", unknown: "warning" };

/** @param {import("./app.js").App} app @returns {import("./app.js").Pane} */
export function findingsPane(app) {
  const { findings, report, comparison, live, leftOut } = app.scene;
  const badge = (tone, text) => el("span.snb-badge", { "data-tone": tone }, text);
  const list = el("div");
  /** @type {number | undefined | null} */
  let opened = null;

  /** @param {any} finding @param {number} number */
  function entry(finding, number) {
    const isOpen = number === opened;
    const toggle = () => (isOpen ? app.select({}) : app.selectFinding(number));
    const props = { type: "button", "aria-expanded": isOpen, "data-key": `finding ${number}`, onclick: toggle };
    const title = el(
      "button.snb-finding-title",
      props,
      prose(finding.headline),
      finding.extent && small(` · ${finding.extent}`),
    );
    const witness = live && finding.hasWitness && button("Open the witness", () => app.replaceRun(["witness", number]));
    const body = el("div.snb-finding-body");
    body.innerHTML = isOpen ? finding.html : "";
    return el(
      "div.snb-finding",
      {},
      el("div.snb-finding-head", {}, badge(finding.severity, finding.severity), title, witness),
      isOpen && body,
    );
  }

  function verdict() {
    const { status, headline, lines, first } = comparison;
    const show = () =>
      app.update({
        position: Math.min(app.run.stepOf(first.task, State.COMPLETED), app.scene.steps),
        selection: first,
      });
    const text = el(
      "div.snb-spacer",
      {},
      prose(headline),
      lines.map((line) => el("p.snb-small", {}, prose(line))),
    );
    return el(
      "div.snb-finding.snb-finding-head",
      { "data-role": "comparison" },
      badge(STATUS_TONES[status], status),
      text,
      first && button("Show it", show),
    );
  }

  const limits = el(
    "details.snb-small",
    {},
    el("summary", {}, "What the check assumed, and what it could not see"),
    report.limits.map((line) => el("p", {}, prose(line))),
  );
  const element = el(
    "div.snb-pane.snb-findings",
    {},
    paneHead("Findings", small(report.headline)),
    list,
    comparison && verdict(),
    limits,
    leftOut && el("p.snb-small", { "data-role": "left-out" }, leftOut),
  );

  function paint() {
    if (opened === app.selection.finding) return;
    opened = app.selection.finding;
    fill(list, findings.map(entry));
  }

  const urgent = findings.some(({ severity }) => severity === "error") || app.showsMismatch;
  return { element, paint, urgent };
}
