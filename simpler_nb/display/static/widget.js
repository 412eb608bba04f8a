/** The entry point for anywidget. */
import { render } from "./frame/mount.js";

export default { render };
