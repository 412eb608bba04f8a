/** What a live site adds to JupyterLab: a command that resets a lesson, and notebooks that run when they open. */

/** @type {{baseUrl?: string, simplerNbLive?: boolean}} */
const settings = JSON.parse(document.getElementById("jupyter-config-data")?.textContent ?? "{}");
export const isLiveSite = Boolean(settings.simplerNbLive);

/** A visitor's edits are kept in the browser, and hide the site's own copy of the lesson.
 * @param {Lab.Panel} panel */
async function resetLesson({ context, sessionContext }) {
  const path = context.path.split("/").map(encodeURIComponent).join("/");
  const response = await fetch(`${settings.baseUrl}files/${path}`, { cache: "no-cache" });
  const original = response.ok ? await response.json().catch(() => null) : null;
  if (!original) return window.alert("This notebook is not one of the site's lessons, so it cannot be reset.");
  if (!window.confirm("Reset this lesson? Your changes to it will be lost.")) return;
  await sessionContext.restartKernel();
  context.model.fromJSON(original);
  await context.save();
}

/** @param {Lab.Application} application */
export function addResetCommand({ commands, shell }) {
  commands.addCommand("simpler-nb:reset-lesson", {
    label: "Reset lesson",
    caption: "Discard your changes, and start this lesson again",
    execute: () => shell.currentWidget && resetLesson(shell.currentWidget),
  });
}

/** Run a notebook whose metadata asks for that, but only while its code is the site's own.
 * @param {Lab.Application} application @param {Lab.Panel} panel */
export async function runOnOpening({ commands, shell }, panel) {
  const { context, sessionContext } = panel;
  await context.ready;
  if (!context.model.getMetadata("simpler_nb")?.run_on_opening) return;
  const response = await fetch(`${settings.baseUrl}files/${encodeURIComponent(context.path)}`);
  /** @type {{cells: {source: string | string[]}[]}} */
  const original = response.ok ? await response.json() : { cells: [] };
  const sources = [...context.model.cells].map((cell) => cell.sharedModel.getSource());
  if (JSON.stringify(sources) !== JSON.stringify(original.cells.map(({ source }) => [source].flat().join("")))) return;
  await sessionContext.ready;
  if (shell.currentWidget === panel) await commands.execute("notebook:run-all-cells");
}
