"""Deletes each wait, notification and drain of a collective. A *drain* is the last barrier before a TNOTIFY."""

import re
from pathlib import Path

from simpler_nb.backends.backend import Backend
from simpler_nb.model.signals import SENDS, Touch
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
        is_spare = what == "drain" and _is_spare(logs, source)
        assert not (found and is_spare), f"a false error for {source}"
        harmless = "whoever needs the data also waits for a later notification" if is_spare else ""
        yield Trial(Path(source.path).name, f"the {what} at line {source.line}", found, harmless)


def _notifications(log):
    return [signal.position for signal in log.signals if signal.kind in SENDS]


def _drains(log):
    steps = log.call_trace.steps
    barriers = [at for at, step in enumerate(steps) if step.pipe == "ALL" and not step.implied]
    for notify in _notifications(log):
        yield from [steps[at].source for at in barriers if at < notify][-1:]


def _is_spare(logs, drain):
    """Whether each access that only this drain ends is needed only by calls that also wait for a later notification.

    That is enough, because a TNOTIFY drains the pipes after it has sent its signal.
    """
    known = _vector_clocks(logs)
    for log in logs:
        steps = log.call_trace.steps
        barriers = [at for at, step in enumerate(steps) if step.pipe == "ALL" and step.source != drain]
        for notify in (signal for signal in log.signals if signal.kind in SENDS):
            since = max((at for at in barriers if at < notify.position), default=-1)
            for own in (touch for touch in log.touches if since < touch.position < notify.position):
                later = (each for other in logs if other is not log for each in other.touches if each.tick > own.tick)
                if any(_clash(own, each) and known[each.tick].get(log.key, 0) <= notify.tick for each in later):
                    return False
    return True


def _clash(one, other):
    shares = one.buffer == other.buffer and bool(one.spans & other.spans)
    return shares and (one.use != other.use or one.use == "write")


def _vector_clocks(logs):
    """For each access, the latest notification of each call that it comes after. Each signal has only one sender."""
    clocks, sent, known = {log.key: {} for log in logs}, {}, {}
    events = [(each.tick, log.key, each) for log in logs for each in (*log.signals, *log.touches)]
    for tick, call, event in sorted(events, key=lambda each: each[0]):
        if isinstance(event, Touch):
            known[tick] = clocks[call]
        elif event.kind in SENDS:
            sender, sends = sent.setdefault(event.cells[0], (call, []))
            assert sender == call and (event.kind, event.value) == ("add", 1)
            sends.append(clocks[call] | {call: tick})
        else:
            theirs = sent[event.cells[0]][1][event.value - 1]
            clocks[call] = clocks[call] | {key: at for key, at in theirs.items() if at > clocks[call].get(key, 0)}
    return known
