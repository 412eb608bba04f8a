"""Turns the runner's record of a kernel call into an instruction trace, with source lines and the names of tiles."""

from collections.abc import Sequence
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.backends.native import instructions
from simpler_nb.backends.native.instructions import Form
from simpler_nb.backends.native.lines import LineTable
from simpler_nb.model.instructions import Channel, Excerpt, InstructionTrace, Step, StepKind, TileUse
from simpler_nb.model.program import SourceLine
from simpler_nb.targets.chips import ISSUER

MEMORIES = ("GM", "UB", "L1", "L0A", "L0B", "L0C", "BT", "FB", "L0A scales", "L0B scales", "?", "FIFO", "GM FIFO", "")
_PIPES = dict(enumerate(("S", "V", "MTE1", "MTE2", "MTE3", "M", "ALL", "FIX")))  # as the simulator numbers them
_SYNCS: dict[str, StepKind] = {"set_flag": "set", "wait_flag": "wait", "pipe_barrier": "barrier"}
_INSIDE = -1  # the event id of a flag within an instruction
_CONTEXT = 6  # lines around an excerpt


class TileAddress(Struct, frozen=True, array_like=True, gc=False):
    """The place of one operand in a core's memory: `rows` runs of `width` bytes, which are `pitch` apart."""

    memory: int
    tile: int
    start: int
    nbytes: int
    rows: int
    width: int
    pitch: int


class RecordedInstruction(Struct, frozen=True, array_like=True, gc=False):
    """One instruction as the runner recorded it.

    For a TPOP, `answers` is the position of an earlier TPUSH that must have finished once the TPOP has its data.
    """

    form: int
    site: int
    numbers: tuple[int, int, int]
    places: tuple[TileAddress, ...]
    follows: tuple[tuple[int, bool, bool], ...]
    stores: bool
    answers: int


class Recording(Struct, frozen=True, array_like=True):
    """The instructions of one kernel call. `whole` is false if the runner stopped recording before the end."""

    whole: bool
    steps: list[RecordedInstruction]
    forms: list[Form]


def trace_of(recording: Recording, chip: str, lines: LineTable) -> InstructionTrace:
    """Convert the runner's recording into the trace that the pipe checker reads."""
    lines.learn(step.site for step in recording.steps)
    translator = _Translator(recording, chip, lines)
    for number, step in enumerate(recording.steps):
        translator.add(number, step)
    sources = {frame for step in translator.steps if step.source for frame in step.source.frames}
    excerpts = tuple(_excerpt(path, sources, lines) for path in sorted({source.path for source in sources}))
    return InstructionTrace(
        lines.file_name, chip, tuple(translator.steps), recording.whole, tuple(translator.unknown), excerpts
    )


class _Translator:
    """Builds the steps of a trace, and adds the flags and barriers that some instructions contain."""

    def __init__(self, recording: Recording, chip: str, lines: LineTable) -> None:
        self.steps: list[Step] = []
        self.unknown: dict[str, None] = {}
        self._chip, self._lines = chip, lines
        self._forms = {form.number: form for form in recording.forms}
        self._answered = {step.answers for step in recording.steps}
        self._pushes: dict[int, str] = {}  # the pipes of those whose answer is still to come
        self._accesses: dict[tuple[int, bool], int] = {}  # the step that reads, or writes, for each recorded one
        self._source = cache(lambda site: lines.of([site]))
        self._work = cache(self._describe)

    def add(self, number: int, recorded: RecordedInstruction) -> None:
        """Add the steps of one recorded instruction."""
        form, source = self._forms[recorded.form], self._source(recorded.site)
        if form.name in instructions.WITHOUT_EFFECT:
            return
        if form.name in _SYNCS:
            self._add_sync(form.name, recorded.numbers, source)
        elif form.name == "TSYNC" and (pipe := instructions.barrier_of(form)):
            self.steps.append(Step("barrier", form.name, pipe, source))
        elif not (work := self._work(recorded.form, recorded.site, recorded.places)).pipe:
            self._add_unknown(f"{form.name} with a unit flag" if form.has_unit_flag else form.name, source)
        elif form.name in instructions.THROUGH_A_TILE:
            self._add_transfer(number, recorded, work)
        else:
            if pushed_on := self._pushes.pop(recorded.answers, None):
                waiting = ISSUER if self._chip == "a2a3" else work.pipe
                self._imply("wait", work, waiting, (pushed_on, "the other core", recorded.answers))
            if instructions.is_scalar_loop(form, self._chip):  # the vector pipe clears the destination first
                self._imply("set", work, "V", ("V", ISSUER, _INSIDE))
                self._imply("wait", work, ISSUER, ("V", ISSUER, _INSIDE))
            self._add_work(number, recorded, work, (False, True))
            if number in self._answered:
                self._pushes[number] = work.pipe
                self._imply("set", work, work.pipe, (work.pipe, "the other core", number))
            if form.name in instructions.ENDS_WITH_A_DRAIN:
                self._imply("barrier", work, "ALL")

    def _add_sync(self, name: str, numbers: tuple[int, int, int], source: SourceLine | None) -> None:
        kind, first, second = _SYNCS[name], _PIPES.get(numbers[0]), _PIPES.get(numbers[1])
        if kind == "barrier" and first:
            self.steps.append(Step(kind, name, first, source))
        elif first and second and "ALL" not in (first, second):
            self.steps.append(Step(kind, name, first if kind == "set" else second, source, (first, second, numbers[2])))
        else:
            self._add_unknown(f"{name} on no single pipe", source)

    def _add_unknown(self, name: str, source: SourceLine | None) -> None:
        self.unknown[name] = None
        self.steps.append(Step("barrier", name, "ALL", source, implied=True))

    def _add_transfer(self, number: int, recorded: RecordedInstruction, work: Step) -> None:
        """Add the steps of a TPUT or TGET, which loads into a tile and then stores from it."""
        for pipe, other, stores in (("MTE2", "MTE3", False), ("MTE3", "MTE2", True)):
            tiles = tuple(replace(tile, role="read" if stores else "write") for tile in work.tiles)
            self._add_work(number, recorded, replace(work, pipe=pipe, tiles=tiles), (stores,))
            self._imply("set", work, pipe, (pipe, other, _INSIDE))
            self._imply("wait", work, other, (pipe, other, _INSIDE))
            if not stores:
                self._imply("barrier", work, "ALL")

    def _add_work(self, number: int, recorded: RecordedInstruction, work: Step, accesses: Sequence[bool]) -> None:
        follows = tuple(
            (self._accesses[earlier, wrote], wrote, writes)
            for earlier, wrote, writes in recorded.follows
            if writes in accesses and (earlier, wrote) in self._accesses
        )
        stores = recorded.stores and True in accesses
        self._accesses.update({(number, writes): len(self.steps) for writes in accesses})
        self.steps.append(replace(work, follows=follows, stores=stores) if follows or stores else work)

    def _imply(self, kind: StepKind, by: Step, pipe: str, channel: Channel | None = None) -> None:
        """Add a flag or barrier that is part of the instruction `by`, and that the user did not write."""
        self.steps.append(Step(kind, by.name, pipe, by.source, channel, implied=True))

    def _describe(self, form_number: int, site: int, places: tuple[TileAddress, ...]) -> Step:
        """Make the step for one instruction. The step's pipe is empty if we do not know the instruction."""
        form, source = self._forms[form_number], self._source(site)
        memories, parameters = [MEMORIES[place.memory] for place in places], form.parameters.split()
        through = form.name in instructions.THROUGH_A_TILE and "?" not in memories
        pipe = "MTE2" if through else instructions.pipe_of(form, memories, self._chip)
        written = self._lines.operands_at(source, form.name) if source else []
        tiles, tensor = [], ""
        for position, (place, memory) in enumerate(zip(places, memories, strict=True)):
            name = "".join(written[position : position + 1])
            if memory == "GM":
                tensor = tensor or name
            elif place.rows > 0 and place.width > 0:
                role = instructions.role_of(form, "".join(parameters[position : position + 1]))
                extent = place.start, place.nbytes, place.rows, place.width, place.pitch
                tiles.append(TileUse(role, name or f"{memory}[{place.start:#x}]", memory, place.tile, *extent))
        return Step("work", form.name, pipe or "", source, tiles=tuple(tiles), tensor=tensor)


def _excerpt(path: str, sources: set[SourceLine], lines: LineTable) -> Excerpt:
    here = [source for source in sources if source.path == path]
    first, last = max(min(each.line for each in here) - _CONTEXT, 1), max(each.line for each in here) + _CONTEXT
    return Excerpt(here[0].place, first, tuple(line.rstrip() for line in lines.text_of(path)[first - 1 : last]))
