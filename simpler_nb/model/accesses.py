"""Accesses: the one record of what kernels really read and wrote, however that was learned."""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct, field

from simpler_nb.model.dtypes import Mask
from simpler_nb.model.errors import KernelFailure
from simpler_nb.model.geometry.spans import NO_SPANS, Spans
from simpler_nb.model.geometry.view import View
from simpler_nb.model.instructions import InstructionTraces
from simpler_nb.model.program import Program, SourceLine, Tag, TaskRecord, Use
from simpler_nb.model.signals import Signals

HowKnown = Literal["recorded", "watched", "probed", "dumped"]
"""How an access is known.

recorded  A real kernel was instrumented, so every byte that it read or wrote is known.
watched   A numpy kernel was given a proxy, which noted each part that the kernel asked for.
probed    A numpy kernel was run again on disturbed data. That shows what it writes, but not what it reads.
dumped    The dump shows that an argument changed while the task ran, or that a NoDep argument held wrong values.
"""

Part = tuple[View, bool]  # a part of an argument, and whether it may have been written


class CodeAddress(Struct, frozen=True, gc=False):
    """A place in a compiled kernel. Finding its source line is slow, so that is done only on request."""

    def source_line(self) -> SourceLine | None:
        """Look up the source line of this place."""
        raise NotImplementedError


Where = CodeAddress | SourceLine | None


def line_of(where: Where) -> SourceLine | None:
    """Return the source line of a place, looking it up if only its address is known."""
    return where.source_line() if isinstance(where, CodeAddress) else where


def within(part: Spans | None, view: View) -> Spans:
    """The bytes that a field of an ArgumentAccess stands for."""
    return Spans.of(view) if part is None else part


class ArgumentAccess(Struct, frozen=True, gc=False):
    """What a task, or one call of it, did to one argument. Each set is bytes of the buffer; None is the whole view."""

    evidence: HowKnown
    read: Spans | None  # read as they were before the call
    written: Spans | None  # includes `added` and `scalar`
    added: Spans | None = NO_SPANS  # added to atomically, and touched in no other way
    scalar: Spans | None = NO_SPANS  # written through a raw pointer
    beyond: Spans = NO_SPANS  # read outside every view of the task
    read_at: Where = None
    write_at: Where = None
    beyond_at: Where = None
    lent: Spans = NO_SPANS  # handed to a numpy kernel as a writable slice, so perhaps read or written
    cached: Spans = NO_SPANS  # written through a raw pointer, and still in the data cache when the kernel returned
    cached_at: Where = None

    def parts(self, view: View) -> list[Part]:
        """The bytes that were touched, as views."""
        if self.written is None:
            parts = [(view, True)]
        else:
            changed = self.written | self.lent
            read = [view] if self.read is None else (self.read - changed).as_views(view)
            parts = [(part, False) for part in read] + [(part, True) for part in changed.as_views(view)]
        return parts + [(part, False) for part in self.beyond.as_views(view)]


class BlockRace(Struct, frozen=True):
    """Two calls of one task that get in each other's way. `how` is one of:

    write  Both write the same bytes.
    same   Both write the same bytes, and leave the same values in either order.
    reads  The first reads what the second writes.
    order  Reversing the calls changes the results. Which calls are involved is not known.
    line   Both store to one cache line, the first through a pointer. That is a race on the device alone.
    adds   Both add floats to the same bytes atomically, so their order changes only the rounding.
    """

    task: int
    arg: int
    how: Literal["write", "same", "reads", "order", "line", "adds"]
    blocks: tuple[int, int] | None
    elements: Spans
    places: tuple[Where, Where] = (None, None)

    @property
    def shares_values(self) -> bool:
        """Whether one call can replace or see a value of the other, on the simulator too."""
        return self.how not in ("line", "adds")


class Accesses(Struct, frozen=True, eq=False, dict=True):
    """What is known of a Program's accesses in one run in submission order. The rest is taken from the tags.

    `arguments` has every argument of a recorded task. Of other tasks it has only the arguments that were written
    in part, and the Inputs that were written at all.
    """

    program: Program
    ran: Mapping[int, HowKnown] = {}  # the tasks whose kernels were observed
    arguments: Mapping[Use, ArgumentAccess] = {}
    poison_matters: Mapping[Use, float] = {}  # unwritten memory that a task's results depend on; a value that shows it
    block_races: tuple[BlockRace, ...] = ()
    blocks_unseen: frozenset[int] = frozenset()  # tasks in which a race between calls could have gone unnoticed
    signalling: frozenset[int] = frozenset()  # tasks whose calls share bytes, and wait for each other unrecorded
    at_once: Mapping[int, int] = {}  # how many blocks had to run together, for tasks whose blocks wait
    call_traces: InstructionTraces = field(default_factory=InstructionTraces)
    failure: KernelFailure | None = None  # the kernel failure that ended the run early
    signals: Signals = Signals()

    def is_recorded(self, task: int) -> bool:
        """Whether every access of this task was recorded, as it is for a C++ kernel."""
        return self.ran.get(task) == "recorded"

    @cached_property
    def recorded(self) -> dict[Use, ArgumentAccess]:
        """The arguments of real kernels."""
        return {use: access for use, access in self.arguments.items() if access.evidence == "recorded"}

    @cached_property
    def input_writes(self) -> set[Use]:
        """The Inputs that were written."""
        tasks = self.program.tasks
        return {use for use, access in self.arguments.items() if writes_input(tasks[use[0]], use[1], access)}

    @cached_property
    def touched(self) -> dict[Use, list[Part]]:
        """The parts that were touched, for the arguments where those are known and differ from what the tag says."""
        found = {}
        for (task, position), access in self.arguments.items():
            if access.evidence in ("recorded", "watched"):
                view = self.program.view_of(task, position)
                declared = (view, self.program.tasks[task].args[position].tag is not Tag.INPUT)
                if (parts := access.parts(view)) != [declared]:
                    found[task, position] = parts
        return found

    @cached_property
    def beyond(self) -> dict[Use, list[View]]:
        """What real kernels read outside their views."""
        view_of = self.program.view_of
        return {use: access.beyond.as_views(view_of(*use)) for use, access in self.arguments.items() if access.beyond}

    @cached_property
    def undeclared(self) -> dict[Use, bool]:
        """The accesses that Input and NoDep tags hide, each with whether it writes."""
        found = {use: each.written != NO_SPANS for use, each in self.arguments.items() if each.evidence == "dumped"}
        found |= dict.fromkeys(self.input_writes, True)
        for task in (self.program.tasks[index] for index in self.ran):
            for position, arg in enumerate(task.args):
                use = task.index, position
                if arg.tag is Tag.NO_DEP and self.touched.get(use) != []:
                    found[use] = use not in self.arguments or self.arguments[use].written != NO_SPANS
        return found

    def written(self, task: TaskRecord, position: int) -> Mask | None:
        """The elements that a task wrote through an argument, or None for all of them."""
        arg, use = task.args[position], (task.index, position)
        assert arg.view is not None
        if use in self.arguments and (arg.tag is not Tag.INPUT or use in self.input_writes):
            written = self.arguments[use].written
            return None if written is None else written.over(arg.view)
        writes_all = arg.tag.writes or (arg.tag is Tag.NO_DEP and task.index in self.ran)
        return None if writes_all else np.zeros(arg.view.shape, bool)


def writes_input(task: TaskRecord, position: int, access: ArgumentAccess) -> bool:
    """Whether this argument is an Input, and was written where no other argument of the task allows it."""
    tag, view = task.args[position].tag, task.args[position].view
    if tag is not Tag.INPUT or view is None:
        return False
    if access.evidence != "recorded":
        return True
    if access.written == NO_SPANS:
        return False
    allowed = (arg.view for arg in task.args if arg.tag is not Tag.INPUT and arg.view)
    return bool(within(access.written, view) - Spans.union(Spans.of(v) for v in allowed if v.buffer == view.buffer))
