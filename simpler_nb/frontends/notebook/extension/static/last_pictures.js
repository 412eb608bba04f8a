/**
 * A widget lives in the kernel, so a saved one is an error on a new kernel. Saving puts each widget's last picture
 * beside it, as HTML, and opening shows that in place of a widget that the kernel does not have.
 */

const WIDGET = "application/vnd.jupyter.widget-view+json";
const SAVED_STATE = "application/vnd.jupyter.widget-state+json";
const NOTE = "<p><em>As it was when the notebook was saved. Run the cell to bring it back to life.</em></p>";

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
  const shown = contents.filter((part) => !part.querySelector(".snb-debugger")).map((part) => part.innerHTML);
  const line = Object.assign(document.createElement("pre"), { textContent: settings.join(", ") }).outerHTML;
  return shown.length || settings.length ? `${settings.length ? line : ""}${shown.join("")}${NOTE}` : html;
}

/** @param {Lab.Panel} panel @param {() => boolean} isOurs */
export function keepLastPictures(panel, isOurs) {
  const [{ context, sessionContext }, { model }] = [panel, panel.context];

  // Only what is written changes: to change the outputs themselves would draw every widget anew at each autosave.
  const toJSON = model.toJSON.bind(model);
  model.toJSON = () => {
    const notebook = toJSON();
    for (const [nth, cell] of isOurs() ? notebook.cells.entries() : []) {
      const nodes = panel.content.widgets[nth]?.outputArea?.widgets ?? [];
      cell.outputs &&= cell.outputs.map((output, at) => {
        if (!output.data?.[WIDGET] || !nodes[at]) return output;
        const html = lastPicture(nodes[at].node, [output.data["text/html"] ?? ""].flat().join(""));
        return html ? { ...output, data: { ...output.data, "text/html": html } } : output;
      });
    }
    return notebook;
  };

  async function replaceTheDead() {
    await context.ready;
    if (!isOurs()) return;
    const outputs = [...model.cells].flatMap(({ outputs: list }) =>
      list ? Array.from({ length: list.length }, (_, at) => list.get(at)).filter(({ data }) => data[WIDGET]) : [],
    );
    if (!outputs.length) return;
    await Promise.race([sessionContext.ready, new Promise((resolve) => setTimeout(resolve, 3000)).then(noKernel)]);
    const reply = await sessionContext.session?.kernel?.requestCommInfo({ target_name: "jupyter.widget" });
    const [alive, { dirty }] = [
      { ...reply?.content.comms, ...model.getMetadata("widgets")?.[SAVED_STATE]?.state },
      model,
    ];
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

  replaceTheDead();
}
