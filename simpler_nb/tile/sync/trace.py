"""A tile kernel as an instruction trace, so that it gets the same check as a recorded C++ kernel."""

from collections.abc import Sequence

from simpler_nb.machine.chips import BLOCK
from simpler_nb.machine.patterns import Pattern, Step
from simpler_nb.tile.language.ir import Op, Routine
from simpler_nb.tile.language.targets import pipe_of
from simpler_nb.tile.sync.hazards import Instance


def trace_of(routine: Routine, instances: Sequence[Instance], target: str) -> Pattern:
    """Return a trace with a step at the position of each instance. The kernel's end is the position after the last."""
    steps = {op.id: _step(op, routine, target) for op in {each.op.id: each.op for each in instances}.values()}
    own = tuple(steps[each.op.id] for each in instances if each.op.kind != "end")
    return Pattern(routine.name, target, own, language="tile")


def _step(op: Op, routine: Routine, target: str) -> Step:
    if op.kind in ("set_flag", "wait_flag"):
        source, destination = op.pipes
        channel = source, destination, op.event
        if op.kind == "set_flag":
            return Step("set", op.kind, source, op.source, channel, implied=op.inserted)
        return Step("wait", op.kind, destination, op.source, channel, implied=op.inserted)
    if op.kind in ("pipe_barrier", "barrier"):
        return Step("barrier", op.kind, op.pipes[0] if op.pipes else BLOCK, op.source, implied=op.inserted)
    pipe, written = BLOCK if target == "cuda" else pipe_of(op, routine), op.out or op.tensor
    return Step("work", op.kind, pipe, op.source, tensor=routine.names[written] if written else "", stores=True)
