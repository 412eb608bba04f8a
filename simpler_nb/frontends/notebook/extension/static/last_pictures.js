/**
 * A widget's state is in the Jupyter kernel, so a saved widget shows an error on a new kernel. Saving therefore stores
 * each widget's last picture as HTML, and opening shows that picture for any widget that the kernel does not have.
 * When the kernel ends, its widgets become such pictures at once, so that no slider moves without its output.
 */

const WIDGET = "application/vnd.jupyter.widget-view+json";
const SAVED_STATE = "application/vnd.jupyter.widget-state+json";
const ENDINGS = ["restarting", "autorestarting", "terminating", "dead"];
const NOTE = "<p><em>This is a saved picture. Run the cell to make it interactive again.</em></p>";

/** Return a part of a widget as HTML, without the words that say it is live. @param {Element} part */
function savedHtml(part) {
  const copy = /** @type {Element} */ (part.cloneNode(true));
  for (const words of copy.querySelectorAll("[data-saved]")) words.replaceWith(words.getAttribute("data-saved") ?? "");
  return copy.innerHTML;
}

/** @param {HTMLElement} node a widget's output @param {string} html what the kernel sent in its place, if anything */
function lastPicture(node, html) {
  const frame = /** @type {HTMLElement | null} */ (node.querySelector(".snb-debugger"));
  if (frame && html) {
    return frame.dataset.depth === "0" ? html.replace(/data-step="\d*"/, `data-step="${frame.dataset.step}"`) : html;
  }
  const settings = [...node.querySelectorAll(".widget-inline-hbox")].flatMap((control) => {
    const [label, readout] = [".widget-label", ".widget-readout"].map(
      (part) => control.querySelector(part)?.textContent,
    );
    const value = readout ?? control.querySelector("select")?.value;
    return label && value ? [`${label} = ${value}`] : [];
  });
  const contents = [...node.querySelectorAll(".widget-html-content, .widget-output .jp-OutputArea-output")];
  const shown = contents.filter((part) => !part.querySelector(".snb-debugger")).map(savedHtml);
  const line = Object.assign(document.createElement("pre"), { textContent: settings.join(", ") }).outerHTML;
  return shown.length || settings.length ? `${settings.length ? line : ""}${shown.join("")}${NOTE}` : html;
}

/** @param {Lab.Panel} panel @param {() => boolean} isOurs */
export function keepLastPictures(panel, isOurs) {
  const { context, sessionContext } = panel;
  const { model } = context;

  // Change only the saved JSON. Changing the outputs themselves would redraw every widget at each autosave.
  const toJSON = model.toJSON.bind(model);
  model.toJSON = () => {
    const notebook = toJSON();
    if (!isOurs()) return notebook;
    for (const [nth, cell] of notebook.cells.entries()) {
      const nodes = panel.content.widgets[nth]?.outputArea?.widgets ?? [];
      cell.outputs &&= cell.outputs.map((output, at) => {
        if (!output.data?.[WIDGET] || !nodes[at]) return output;
        const html = lastPicture(nodes[at].node, [output.data["text/html"] ?? ""].flat().join(""));
        return html ? { ...output, data: { ...output.data, "text/html": html } } : output;
      });
    }
    return notebook;
  };

  async function replaceLostWidgets() {
    await context.ready;
    if (!isOurs()) return;
    const outputs = [...model.cells].flatMap(({ outputs: list }) =>
      list ? Array.from({ length: list.length }, (_, at) => list.get(at)).filter(({ data }) => data[WIDGET]) : [],
    );
    if (!outputs.length) return;
    await Promise.race([sessionContext.ready, new Promise((resolve) => setTimeout(resolve, 3000)).then(noKernel)]);
    const reply = await sessionContext.session?.kernel?.requestCommInfo({ target_name: "jupyter.widget" });
    const alive = { ...reply?.content.comms, ...model.getMetadata("widgets")?.[SAVED_STATE]?.state };
    const { dirty } = model;
    for (const output of outputs) {
      const { [WIDGET]: widget, ...rest } = output.data;
      if (!(widget.model_id in alive))
        output.setData({ data: { "text/html": NOTE, ...rest }, metadata: output.metadata });
    }
    model.dirty = dirty;
  }

  /** A notebook that is opened without a kernel never becomes ready. */
  function noKernel() {
    return sessionContext.hasNoKernel ? undefined : sessionContext.ready;
  }

  /** A debugger is left alone, because it still steps without a kernel. */
  function freezeWidgets() {
    if (panel.isDisposed || !isOurs()) return;
    for (const [nth, { outputs }] of [...model.cells].entries()) {
      for (const [at, { node }] of [...(panel.content.widgets[nth]?.outputArea?.widgets ?? [])].entries()) {
        const output = outputs?.get(at);
        const { [WIDGET]: widget, ...rest } = output?.data ?? {};
        const sent = [rest["text/html"] ?? ""].flat().join("");
        if (!output || !widget || (sent && node.querySelector(".snb-debugger"))) continue;
        output.setData({ data: { ...rest, "text/html": lastPicture(node, sent) || NOTE }, metadata: output.metadata });
      }
    }
  }

  replaceLostWidgets();
  sessionContext.statusChanged.connect((_, status) => ENDINGS.includes(status) && freezeWidgets());
  sessionContext.kernelChanged.connect((_, { oldValue }) => oldValue && freezeWidgets());
}
