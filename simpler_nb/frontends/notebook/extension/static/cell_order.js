/** Sends the notebook's code cells, in order, with each request to run one. cell_order.py reads them. */

const QUIET_MILLISECONDS = 600;

/** @param {Lab.Panel} panel @param {() => boolean} isOurs */
export function tellCellOrder(panel, isOurs) {
  const { model } = panel.context;
  const kernel = () => panel.sessionContext.session?.kernel;
  const code = () => [...model.cells].filter((cell) => cell.type === "code");
  /** @type {WeakSet<Lab.Kernel>} */
  const wrapped = new WeakSet();
  let [told, timer] = ["", 0];

  function snapshot() {
    const cells = code().map((cell) => [cell.id, cell.sharedModel.getSource()]);
    return { cells, text: JSON.stringify(cells) };
  }

  /** JupyterLab has no hook for a request's metadata, so the connection's own method is wrapped. */
  function wrap() {
    const connection = kernel();
    if (!connection || wrapped.has(connection)) return;
    wrapped.add(connection);
    const send = connection.requestExecute.bind(connection);
    connection.requestExecute = (content, dispose, metadata) => {
      if (!(metadata?.cellId && isOurs()) && !metadata?.simplerNbCells) return send(content, dispose, metadata);
      const { cells, text } = snapshot();
      told = text;
      return send(content, dispose, { ...metadata, simplerNbCells: cells });
    };
  }

  /** Report an edit to the Jupyter kernel, so that a live view can react before any cell is run. */
  function tellOfEdit() {
    const isLive = (/** @type {Lab.CellModel} */ { outputs }) =>
      Array.from({ length: outputs?.length ?? 0 }, (_, at) => outputs?.get(at).data["text/plain"]).includes(
        "<LiveGraph>",
      );
    if (panel.isDisposed || !code().some(isLive) || snapshot().text === told) return;
    // JupyterLite's kernel counts every request that has code, which would put the cells' numbers out of step.
    const content = { code: "", silent: true, store_history: false, stop_on_error: false };
    kernel()?.requestExecute(content, true, { simplerNbCells: true });
  }

  wrap();
  panel.sessionContext.kernelChanged.connect(wrap);
  model.contentChanged.connect(() => {
    clearTimeout(timer);
    timer = window.setTimeout(tellOfEdit, QUIET_MILLISECONDS);
  });
}
