/** Opens a debugger that `export.py` packed into text: deflated JSON on its first line, and then its arrays. */
import { render } from "./frame/mount.js";
import { standInModel } from "./state/stand_in.js";

/** Show the debugger, and return its model. @param {HTMLElement} host @param {string} text @param {number} [position] */
export async function renderSaved(host, text, position) {
  const binary = atob(text);
  const packed = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) packed[at] = binary.charCodeAt(at);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let offset = bytes.indexOf("\n".charCodeAt(0)) + 1;
  /** @type {[Wire.SavedDebugger, number[]]} */
  const [saved, lengths] = JSON.parse(new TextDecoder().decode(bytes.subarray(0, offset)));
  const buffers = lengths.map((length) => {
    offset += length;
    return bytes.subarray(offset - length, offset);
  });
  const model = standInModel({ ...saved, position: position ?? saved.position }, buffers);
  render({ model, el: host });
  return model;
}

export default renderSaved;
