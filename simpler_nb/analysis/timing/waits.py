"""The time that kernel calls spend waiting for signals, and whose signals they wait for."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from simpler_nb.model import events
from simpler_nb.model.program import Program
from simpler_nb.model.trace import NONE, Trace

_RECENT = 8  # how many of a chip's latest waits are tried as the reason that it sent late


class TimedWait(Struct, frozen=True, gc=False):
    """One wait of a task on a lane, from `since` to `until`. The two are equal if the signal was there already.

    The task `sender` ended it from `sender_lane` at the time `sent`. Without such a task, `sender` is NONE.
    """

    task: int
    lane: int
    since: float
    until: float
    sender: int = NONE
    sender_lane: int = NONE
    sent: float = 0.0
    is_endless: bool = False


def waits_of(trace: Trace) -> list[TimedWait]:
    """List the waits of a run. A wait that never ends lasts until the run stops."""
    rows, waits, began = trace.events, list[TimedWait](), dict[tuple[int, int], list[float]]()
    for code, task, lane, detail, time in rows[
        np.isin(rows["code"], (events.WAIT, events.RECEIVE, events.GO_ON))
    ].tolist():
        if code == events.WAIT:
            began.setdefault((task, lane), []).append(time)
            continue
        since = began[task, lane].pop(0) if began.get((task, lane)) else time
        _, sender, sender_lane, _, sent = rows[detail - 1].item() if code == events.RECEIVE else (0, NONE, NONE, 0, 0.0)
        waits.append(TimedWait(task, lane, since, time, int(sender), int(sender_lane), float(sent)))
    end = trace.time_at(len(trace))
    return waits + [TimedWait(*place, since, end, is_endless=True) for place, times in began.items() for since in times]


def waited_for(program: Program, waits: Sequence[TimedWait]) -> list[tuple[int, float]]:
    """Return each chip with the time that other chips waited for it to send a signal, longest first.

    If the sender's chip was itself waiting for most of that time, the chip that it waited for is the one that counts.
    """
    totals = defaultdict[int, float](float)
    latest: dict[int, list[tuple[TimedWait, int]]] = {}  # each chip's waits so far, with the chip behind each
    for wait in sorted(waits, key=lambda wait: wait.until):
        if wait.sender == NONE or wait.sent <= wait.since:
            continue
        waiter, cause = program.tasks[wait.task].chip, program.tasks[wait.sender].chip
        if waiter == cause:
            continue
        for earlier, behind in latest.get(cause, [])[-_RECENT:]:
            if 2 * (min(earlier.until, wait.sent) - max(earlier.since, wait.since)) > wait.sent - wait.since:
                cause = behind
        latest.setdefault(waiter, []).append((wait, cause))
        if cause != waiter:
            totals[cause] += wait.sent - wait.since
    return sorted(totals.items(), key=lambda pair: -pair[1])
