/** The entry point for anywidget. */
import { render } from "./mount.js";

export default { render };
