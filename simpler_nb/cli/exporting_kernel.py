"""Sets up the kernel that runs a lesson for export. It avoids nbconvert, which takes seconds to import."""

from typing import Any

from simpler_nb.frontends.notebook.cells import tracker

SET_UP = f"import {__name__}; {__name__}.embed_debuggers()"
_TENSOR_BYTES = 2 << 20


def embed_debuggers() -> None:
    """Display each debugger as its offline form."""
    from IPython.core.getipython import get_ipython

    from simpler_nb.render.debugger.export import embedded
    from simpler_nb.render.debugger.widget import Debugger

    def offline(debugger: Debugger) -> dict[str, str]:
        return {"text/html": embedded(debugger._session, _TENSOR_BYTES, (debugger.position, debugger.selection))}

    tracker.unsaid.clear()  # advice on running cells again is not for a page
    shell: Any = get_ipython()
    shell.display_formatter.mimebundle_formatter.for_type(Debugger, offline)
