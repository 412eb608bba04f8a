/** The entry point for anywidget. */
import { el } from "./frame/dom.js";
import { render } from "./frame/mount.js";

/** @param {{model: import("./state/channel.js").Model, el: HTMLElement}} context */
function renderWidget({ model, el: host }) {
  const words = model.get("_folded_under");
  if (!words) return render({ model, el: host });
  const fold = host.appendChild(el("details.snb-fold", {}, el("summary", {}, words)));
  /** @type {(() => void) | undefined} */
  let takeDown;
  fold.addEventListener("toggle", () => {
    takeDown ??= render({ model, el: fold });
  });
  return () => takeDown?.();
}

export default { render: renderWidget };
