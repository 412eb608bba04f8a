/** The Findings pane: the fault, the comparison and the check's findings. Choosing one shows its evidence. */
import { badge, button, openable, paragraphs, prose, small } from "../frame/controls.js";
import { el, fill, scrollToTop } from "../frame/dom.js";
import { grouped } from "../state/numbers.js";

/** @param {import("../state/app.js").App} app @returns {import("../frame/controls.js").Pane} */
export function findingsPane(app) {
  const { fault, headline, findings, moreFindings, comparison, limits, notes } = app.scene.verdicts;
  const element = el("div.snb-page-of.snb-findings", { tabindex: 0, role: "group", "aria-label": "Findings" });
  let painted = "";
  /** @type {Wire.Evidence | null} */
  let followed = null;

  /** @param {Wire.FindingEntry} finding @param {number} number */
  function entry({ severity, headline: words, extent, html, evidence, hasWitness, inside }, number) {
    const isOpen = number === app.selection.finding;
    const onclick = () => (isOpen ? app.select({ ...app.selection, finding: undefined }) : app.show(evidence));
    const props = { type: "button", "aria-expanded": isOpen, "data-key": `finding ${number}`, onclick };
    return el(
      "div.snb-entry.snb-finding",
      {},
      el("button.snb-link-like", props, badge(severity, severity), " ", prose(words), extent && small(` · ${extent}`)),
      hasWitness && button("Open the witness", () => app.open("witness", app.step, number)),
      inside >= 0 && button("Step into its pipes", () => app.open("inside", app.step, inside)),
      isOpen && el("div.snb-finding-body", { html }),
    );
  }

  /** @param {Wire.ComparisonEntry} entry */
  function compared({ tone, status, headline: words, lines, mismatches, more, inside, sites, plot }) {
    const showSource = () => {
      app.arranged.tabs.main = "Source";
      app.show(mismatches[0][1]);
    };
    const link = (/** @type {[string, Wire.Evidence]} */ [text, evidence]) =>
      el("button.snb-link-like.snb-mismatch", { type: "button", onclick: () => app.show(evidence) }, prose(text));
    return el(
      "div.snb-entry",
      { "data-role": "comparison" },
      el("p", {}, badge(tone, status), " ", prose(words)),
      lines.map((line) => el("p.snb-small", {}, prose(line))),
      plot && el("div.snb-error-plot", { html: plot }),
      (sites.length > 0 || inside >= 0) &&
        el(
          "div.snb-row",
          {},
          sites.length > 0 && button("Show the kernel's source", showSource),
          inside >= 0 && button("Step into its pipes", () => app.open("inside", app.step, inside)),
        ),
      openable(app, "mismatches", mismatches, 3, link),
      more > 0 && small(` ${grouped(more)} later mismatches are not listed.`),
    );
  }

  /** @param {string} summary @param {string[]} lines */
  function folded(summary, lines) {
    return lines.length > 0 && el("details.snb-entry.snb-small", {}, el("summary", {}, summary), lines.map(paragraphs));
  }

  function paintEntries() {
    const key = `${app.selection.finding} ${app.arranged.lengths.get("mismatches")}`;
    if (key === painted) return;
    painted = key;
    const verdict = comparison && compared(comparison);
    const leads = comparison?.tone === "error";
    fill(
      element,
      fault && el("div.snb-entry", { "data-role": "fault" }, badge("error", "fault"), paragraphs(fault)),
      leads && verdict,
      el("p.snb-entry", { "data-role": "headline" }, el("b", {}, headline)),
      findings.map(entry),
      moreFindings > 0 && el("p.snb-small", {}, prose(`${grouped(moreFindings)} more are in \`check().groups\`.`)),
      !leads && verdict,
      notes.map((note) => el("p.snb-entry.snb-small", {}, prose(note))),
      folded("What the check assumed, and what it could not see", limits),
      app.delivery.leftOut && el("p.snb-entry.snb-small", { "data-role": "left-out" }, app.delivery.leftOut),
    );
  }

  /** Scroll to the item that a verdict or a finding has just pointed at. */
  function follow() {
    const { evidence } = app.arranged;
    if (!evidence || evidence === followed) return;
    followed = evidence;
    const selector = evidence.moment
      ? "[data-role=comparison]"
      : evidence.finding < 0
        ? ".snb-entry"
        : "[aria-expanded=true]";
    const entry = element.querySelector(selector);
    const below = entry ? entry.getBoundingClientRect().top - element.getBoundingClientRect().top : 0;
    const listed = evidence.moment && element.contains(document.activeElement); // the user chose an item in the list
    if (entry && !listed && (below < 0 || below > element.clientHeight / 3)) scrollToTop(element, entry, 4);
  }

  function paint() {
    paintEntries();
    follow();
  }

  return { element, paint };
}
