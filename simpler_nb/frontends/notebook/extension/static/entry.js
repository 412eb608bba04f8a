/** What JupyterLab loads. It has the shape of a webpack container, written by hand, so that nothing has to be built. */
{
  const folder = /** @type {HTMLScriptElement} */ (document.currentScript).src;
  const page = /** @type {{_JUPYTERLAB?: Record<string, object>}} */ (/** @type {unknown} */ (window));
  page._JUPYTERLAB ??= {};
  page._JUPYTERLAB["simpler-nb"] = {
    init() {},
    async get() {
      const { plugin } = await import(new URL("plugin.js", folder).href);
      return () => ({ __esModule: true, default: plugin });
    },
  };
}
