"""Checks that the flags and barriers of a call order all its hazards, and that every flag has a partner.

Flags and barriers become the edges of a graph. A hazard is ordered if a path leads from its earlier step to its later
step. The module `clocks` places flags by a different method, so this check is independent of it.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from simpler_nb.analysis.sync.hazards import Hazard
from simpler_nb.analysis.sync.overtaking import needs_barrier
from simpler_nb.model.instructions import Channel, InstructionTrace, Step, StepKind
from simpler_nb.model.program import SourceLine
from simpler_nb.model.reachability import without_path
from simpler_nb.targets.chips import ISSUER

END = Step("work", "the kernel's end", ISSUER, None)


class Edit(Struct, frozen=True):
    """A change to one source line of a kernel, which takes effect each time that the line runs.

    "instead" with no `new` steps deletes the `old` step.
    """

    where: Literal["before", "after", "instead"]
    line: SourceLine
    new: tuple[Step, ...]
    old: Step | None = None


class UnmatchedFlag(Struct, frozen=True):
    """A set or a wait that has no partner. Its position is -1 if an edit added it."""

    position: int
    problem: Literal["no set", "repeated", "left over"]


def flag(kind: StepKind, channel: Channel) -> Step:
    """Make a `set_flag` or `wait_flag` step."""
    return Step(kind, f"{kind}_flag", channel[1] if kind == "wait" else channel[0], None, channel)


def step_at(call_trace: InstructionTrace, position: int) -> Step:
    """Return the step at a position. The position after the last step is the kernel's end."""
    return call_trace.steps[position] if position < len(call_trace.steps) else END


class Ordering:
    """The order that a call's flags and barriers give, either as written or after some `edits`.

    `set_of` maps each matched wait to its set. If there are no edits, these are positions in the call's trace.
    """

    def __init__(
        self, call_trace: InstructionTrace, hazards: Sequence[Hazard] = (), edits: Sequence[Edit] = ()
    ) -> None:
        self._call_trace = call_trace
        positions, self._steps = zip(*_edited((*call_trace.steps, END), edits), strict=True)
        index = {position: at for at, position in enumerate(positions)}
        self._hazards = {(index[hazard.producer], index[hazard.consumer]): hazard for hazard in hazards}
        self.set_of: dict[int, int] = {}
        pending: dict[Channel | None, int] = {}
        unmatched: dict[int, UnmatchedFlag] = {}
        for at, step in enumerate(self._steps):
            if step.kind == "wait" and step.channel in pending:
                self.set_of[at] = pending.pop(step.channel)
            elif step.kind == "wait":
                unmatched[at] = UnmatchedFlag(positions[at], "no set")
            elif step.kind == "set" and pending.setdefault(step.channel, at) != at:
                unmatched[at] = UnmatchedFlag(positions[at], "repeated")
        if call_trace.whole:
            unmatched |= {at: UnmatchedFlag(positions[at], "left over") for at in pending.values()}
        self.unmatched = [unmatched[at] for at in sorted(unmatched)]

    def graph(self, overlapping: Container[int], deleted: Container[int] = ()) -> list[list[int]]:
        """List the earlier steps that each step directly follows. The steps in `overlapping` can be overtaken.

        On each pipe, the step in `gate` holds back all later steps. The steps in `running` must end before the next set
        or barrier.
        """
        gate: dict[str, int] = {}
        running: dict[str, list[int]] = defaultdict(list)
        graph: list[list[int]] = []
        for at, step in enumerate(self._steps):
            if at in deleted:
                graph.append([])
                continue
            follows = [gate[pipe] for pipe in {step.pipe, ISSUER} if pipe in gate]
            if step.pipe == "ALL":
                follows += [*gate.values(), *(earlier for pipe in list(running) for earlier in running.pop(pipe))]
            elif step.kind in ("set", "barrier"):
                follows += running.pop(step.pipe, [])
            elif at in self.set_of:
                follows.append(self.set_of[at])
            if step.kind == "set" or at in overlapping:
                running[step.pipe].append(at)
            else:
                gate[ISSUER if step.pipe == "ALL" else step.pipe] = at
            graph.append(follows)
        return graph

    def unordered(self, deleted: Container[int] = ()) -> list[Hazard]:
        """Return the hazards that no flag or barrier orders, sorted by their later step.

        This assumes that every instruction can overlap later ones on its pipe. Only a scalar load cannot, because the
        code that follows needs its value.
        """
        overlapping = {
            at
            for at, step in enumerate(self._steps)
            if step.kind == "work" and (step.pipe != ISSUER or step.stores or any(t.role != "read" for t in step.tiles))
        }
        links = without_path(self.graph(overlapping, deleted), self._hazards)
        return [self._hazards[link] for link in sorted(links, key=lambda link: (link[1], -link[0]))]

    def exposed(self) -> list[Hazard]:
        """Return the unordered hazards that can do harm.

        A pipe that runs one instruction at a time needs no barrier.
        """
        return [
            hazard
            for hazard in self.unordered()
            if common_pipe(self._call_trace, hazard) is None or needs_barrier(self._call_trace, hazard)
        ]


def common_pipe(call_trace: InstructionTrace, hazard: Hazard) -> str | None:
    """Return the pipe that runs both instructions of a hazard, or None if they are on two."""
    pipe = call_trace.steps[hazard.producer].pipe
    return pipe if pipe == step_at(call_trace, hazard.consumer).pipe else None


def _edited(steps: Sequence[Step], edits: Sequence[Edit]) -> Iterator[tuple[int, Step]]:
    if not edits:
        yield from enumerate(steps)
        return
    for run in _runs_of_lines(steps):
        here = [edit for edit in edits if edit.line == steps[run[0]].source]
        yield from ((-1, new) for edit in here if edit.where == "before" for new in edit.new)
        for position in run:
            step = steps[position]
            swap = next((e for e in here if e.old and not step.implied and e.old.kind == step.kind), None)
            yield from ((position, each) for each in (swap.new if swap else (step,)))
        yield from ((-1, new) for edit in here if edit.where == "after" for new in edit.new)


def _runs_of_lines(steps: Sequence[Step]) -> Iterator[range]:
    """Yield the steps of each execution of a source line.

    A new execution begins when one of the line's steps repeats.
    """
    start, seen = 0, set[tuple[str, ...]]()
    for position, step in enumerate(steps):
        if step.source != steps[start].source or (step.name, step.kind, step.pipe, step.tensor) in seen:
            yield range(start, position)
            start, seen = position, set()
        seen.add((step.name, step.kind, step.pipe, step.tensor))
    yield range(start, len(steps))
