"""Makes IPython show our notices as cards, and our errors without our own stack frames."""

import dis
import sys
import warnings
from types import TracebackType
from typing import Any

from simpler_nb.render import markup
from simpler_nb.support.notices import Notice, is_ours


def attach() -> None:
    """Do nothing outside IPython. An exception handler that the user has set is left in place."""
    ipython = sys.modules.get("IPython")
    if ipython is None or (shell := ipython.get_ipython()) is None:
        return
    if not shell.custom_exceptions:
        shell.set_custom_exc((ValueError, TypeError, LookupError, OSError, RuntimeError), _show_error)
    show_other = warnings.showwarning

    def show_warning(message: Warning | str, *where: Any, **options: Any) -> None:
        if isinstance(message, Notice):
            card = markup.card("Note", [str(message)], tone="warning")
            shell.display_pub.publish({"text/plain": str(message), "text/html": card})
        else:
            show_other(message, *where, **options)

    warnings.showwarning = show_warning


def _show_error(shell: Any, kind: type[Exception], error: Exception, trace: TracebackType, **options: Any) -> None:
    """An error that we raised on purpose is about the user's code. Any other is our bug, and keeps every frame."""
    entries = [trace]
    while entries[-1].tb_next:
        entries.append(entries[-1].tb_next)
    last = entries[-1]
    if is_ours(last.tb_frame) and last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]:
        shown = None
        for entry in reversed(entries):
            if not is_ours(entry.tb_frame):
                shown = TracebackType(shown, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
        trace, error.__suppress_context__ = shown or trace, True
    shell.showtraceback((kind, error.with_traceback(trace), trace), tb_offset=options.get("tb_offset"))
