"""Makes each kind of slip that only the device shows, once in each kernel of a scene that has a line for it."""

import random
import re
from pathlib import Path
from typing import NamedTuple

from simpler_nb.backends.backend import Backend
from tests.deletions.trial import Trial, edited


class Slip(NamedTuple):
    """An edit of one line that ran, and the rule that should report it."""

    rule: str
    old: str
    new: str


SLIPS = {
    "a `dcci` dropped": Slip("no_writeback", r"\bdcci\(.*\);", ";"),
    "an accumulator not zeroed": Slip("garbage", r"\bTMATMUL\((\w+),", r"TMATMUL_ACC(\1, \1,"),
    "a load left out": Slip("garbage", r"\bTLOAD\(.*\);", ";"),
    "an address shifted by 16 bytes": Slip(
        "unaligned_tile", r"\bTASSIGN\((\w+), ([^;]*)\);", r"TASSIGN(\1, (\2) + 16);"
    ),
    "an event id of 8": Slip("event_id", r"(\bset_flag\(.*)EVENT_ID\d", r"\1(event_t)8"),
    "a unit flag left set": Slip("unit_flag", r"\bTMATMUL\(", "TMATMUL<pto::AccPhase::Final>("),
    "a store made twice": Slip("pipe_barrier", r"\bTSTORE\(.*\);", r"{ \g<0> \g<0> }"),
    "a pointer store before a tile store": Slip(
        "mixed_stores", r"\bTSTORE\((\w+),.*\);", r"{ *(volatile char *)\1.data() = 0; \g<0> }"
    ),
    "an argument that was not given": Slip(
        "missing_argument", r"^(?!\s*(?:\*|//))(.*)\bargs\[(\d+)\]", r"\1args[\2 + 24]"
    ),
    "a push made twice": Slip("unpopped_push", r"\bTPUSH\b.*\);", r"{ \g<0> \g<0> }"),
}


def trials(open_scene):
    """A trial's `file` is the name of its slip, so that the results can be counted by slip."""
    graph, chooser = open_scene().graph, random.Random(0)
    before = {group.key for group in graph.check().groups}
    for path, ran in _lines_that_ran(graph).items():
        lines = path.read_text().split("\n")
        for name, slip in SLIPS.items():
            numbers = range(1, len(lines) + 1) if slip.rule == "missing_argument" else sorted(ran)
            if not (fitting := [number for number in numbers if re.search(slip.old, lines[number - 1])]):
                continue
            number = chooser.choice(fitting)
            changed = [*lines[: number - 1], re.sub(slip.old, slip.new, lines[number - 1], count=1), *lines[number:]]
            with edited({path: "\n".join(changed)}):
                groups = [group for group in open_scene().graph.check().groups if group.key not in before]
            kinds = sorted({group.findings[0].kind for group in groups if group.severity != "note"})
            where = f"{name}, {path.name}:{number}, which gives {', '.join(kinds) or 'nothing'}"
            yield Trial(name, where, slip.rule in kinds, "")


def _lines_that_ran(graph):
    by_path = {}
    for call_trace in Backend(graph._catalog.program).observe().call_traces.calls:
        for source in filter(None, [*(step.source for step in call_trace.steps), *call_trace.placed_at.values()]):
            by_path.setdefault(Path(source.path), set()).add(source.line)
    return by_path
