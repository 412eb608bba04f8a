/**
 * Runs in the output of a saved notebook, right after its still picture, and puts a debugger that steps in its place.
 * JupyterLab runs it only in a trusted notebook.
 */
{
  const host = /** @type {HTMLElement} */ (document.currentScript?.parentElement);
  const { code = "", state = "", step = "" } = host.dataset;
  const packed = new Blob([Uint8Array.from(atob(code), (letter) => letter.charCodeAt(0))]);
  new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).json().then(async ([script, style]) => {
    const url = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
    const { default: renderSaved } = await import(url);
    URL.revokeObjectURL(url);
    host.replaceChildren(Object.assign(document.createElement("style"), { textContent: style }));
    await renderSaved(host, state, step ? Number(step) : undefined);
  });
}
