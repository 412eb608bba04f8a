/** JupyterLite's kernel loads this file in place of Pyodide. It starts Pyodide, and Graphviz beside it. */

/** @param {object} options */
export async function loadPyodide(options) {
  const beside = (/** @type {string} */ name) => import(new URL(name, import.meta.url).href);
  const [pyodide, graphviz] = await Promise.all([
    beside("pyodide.mjs").then((module) => module.loadPyodide(options)),
    beside("viz.js").then((module) => module.instance()),
  ]);
  /** `render/graph/dot.py` calls this. It returns "" if the layout fails. @param {string} source in DOT */
  const simplerNbLayOut = (source) => graphviz.render(source, { format: "json0" }).output ?? "";
  Object.assign(globalThis, { simplerNbLayOut });
  return pyodide;
}
