"""Deletes each wait, notification and drain of a collective. A *drain* is the last barrier before a TNOTIFY."""

import re
from pathlib import Path

from simpler_nb.backends.backend import Backend
from simpler_nb.model.signals import SENDS
from tests.deletions.proof import orderings
from tests.deletions.trial import Trial, edited, errors

_CALL = re.compile(r"(?:\w+::)*(?:TWAIT|TNOTIFY|pipe_barrier)\s*\([^;]*\);")


def trials(open_scene):
    graph = open_scene().graph
    assert not errors(graph.check())
    logs = Backend(graph._catalog.program).observe().signals.calls
    uses = {
        signal.source: "notification" if signal.kind in SENDS else "wait" for log in logs for signal in log.signals
    } | dict.fromkeys((drain for log in logs for drain in _drains(log)), "drain")
    for source, what in sorted(uses.items(), key=lambda use: use[0].line):
        lines = Path(source.path).read_text().split("\n")
        rest, count = _CALL.subn(lambda call: ";" + "\n" * call[0].count("\n"), "\n".join(lines[source.line - 1 :]), 1)
        assert count and _CALL.search("\n".join(lines[source.line - 1 : source.line + 2])), source
        with edited({Path(source.path): "\n".join([*lines[: source.line - 1], rest])}):
            found = bool(errors(open_scene().graph.check()))
        is_spare = what == "drain" and all(_is_drained_anyway(log, source) for log in logs)
        harmless = "every store has ended before each notification anyway" if is_spare else ""
        yield Trial(Path(source.path).name, f"the {what} at line {source.line}", found, harmless)


def _notifications(log):
    return [signal.position for signal in log.signals if signal.kind in SENDS]


def _drains(log):
    steps = log.call_trace.steps
    barriers = [at for at, step in enumerate(steps) if step.pipe == "ALL" and not step.implied]
    for notify in _notifications(log):
        yield from [steps[at].source for at in barriers if at < notify][-1:]


def _is_drained_anyway(log, source):
    """Each notification is treated as the end of the kernel, by which all stores must have ended."""
    steps = log.call_trace.steps
    deleted = {at for at, step in enumerate(steps) if step.source == source}
    return all(None not in orderings(steps[:notify], deleted).values() for notify in _notifications(log))
