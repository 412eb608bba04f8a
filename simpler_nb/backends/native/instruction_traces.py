"""Turns the runner's record of a kernel call into an instruction trace, with source lines and the names of tiles."""

from collections.abc import Sequence
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.backends.native import instructions
from simpler_nb.backends.native.instructions import Form
from simpler_nb.backends.native.lines import LineTable
from simpler_nb.backends.native.scalar_parts import Flags, InstructionParts, library_scratch_bytes, parts_of
from simpler_nb.model.instructions import (
    LIBRARY_SCRATCH,
    OWN_FLAG,
    Channel,
    Excerpt,
    InstructionTrace,
    Step,
    StepKind,
    TileLayout,
    TileUse,
)
from simpler_nb.model.program import SourceLine
from simpler_nb.targets.chips import CHIPS, ISSUER

MEMORIES = ("GM", "UB", "L1", "L0A", "L0B", "L0C", "BT", "FB", "L0A scales", "L0B scales", "?", "FIFO", "GM FIFO", "")
_PIPES = dict(enumerate(("S", "V", "MTE1", "MTE2", "MTE3", "M", "ALL", "FIX")))  # as the simulator numbers them
_SYNCS: dict[str, StepKind] = {"set_flag": "set", "wait_flag": "wait", "pipe_barrier": "barrier"}
_INSIDE = -1  # the event id of a flag within an instruction
Positions = dict[tuple[int, bool], int]  # by the number of a recorded instruction, and whether it writes
_CONTEXT = 6  # lines around an excerpt


class TileAddress(Struct, frozen=True, array_like=True, gc=False):
    """The place of one operand in a core's memory: `rows` runs of `width` bytes, which are `pitch` apart.

    `layout` has the fields of a TileLayout, or none. For an offset of a TEXTRACT or a TINSERT, `start` is its value.
    """

    memory: int
    tile: int
    start: int
    nbytes: int
    rows: int
    width: int
    pitch: int
    layout: tuple[int, ...]


class RecordedInstruction(Struct, frozen=True, array_like=True, gc=False):
    """One instruction as the runner recorded it.

    For a TPOP, `answers` is the position of an earlier TPUSH that must have finished once the TPOP has its data.
    """

    form: int
    site: int
    numbers: tuple[int, int, int]
    places: tuple[int, ...]  # among those of the recording
    follows: tuple[tuple[int, bool, bool], ...]
    stores: bool
    answers: int
    shares_line: int  # as in Step, or -1


class Recording(Struct, frozen=True, array_like=True):
    """The instructions of one kernel call. `whole` is false if the runner stopped recording before the end."""

    whole: bool
    steps: list[RecordedInstruction]
    forms: list[Form]
    places: list[TileAddress]
    placed_at: list[int]  # for each tile, the site that gave it its address, or 0


def trace_of(recording: Recording, chip: str, lines: LineTable) -> InstructionTrace:
    """Convert the runner's recording into the trace that the pipe checker reads."""
    return translated(recording, chip, lines)[0]


def translated(recording: Recording, chip: str, lines: LineTable) -> tuple[InstructionTrace, Positions]:
    """Return that trace, and the position in it of each recorded instruction's read and write."""
    lines.learn([*(step.site for step in recording.steps), *recording.placed_at])
    translator = _Translator(recording, chip, lines)
    for number, step in enumerate(recording.steps):
        translator.add(number, step)
    sources = {frame for step in translator.steps if step.source for frame in step.source.frames}
    excerpts = tuple(_excerpt(path, sources, lines) for path in sorted({source.path for source in sources}))
    placed_at = {tile: line for tile, site in enumerate(recording.placed_at, 1) if (line := translator.source(site))}
    steps, unknown = tuple(translator.steps), tuple(translator.unknown)
    call_trace = InstructionTrace(
        lines.file_name, chip, steps, recording.whole, unknown, excerpts, placed_at=placed_at, branches=lines.branches
    )
    return call_trace, translator.positions


class _Translator:
    """Builds the steps of a trace, and adds the flags and barriers that some instructions contain."""

    def __init__(self, recording: Recording, chip: str, lines: LineTable) -> None:
        self.steps: list[Step] = []
        self.unknown: dict[str, None] = {}
        self._chip, self._lines = chip, lines
        self._forms = {form.number: form for form in recording.forms}
        self._answered = {step.answers for step in recording.steps}
        self._pushes: dict[int, str] = {}  # the pipes of those whose answer is still to come
        self.positions: Positions = {}
        self.source = cache(lambda site: lines.of([site]))
        self._work, self._places = cache(self._describe), recording.places
        self._last_takers = {  # the last get_buf of each buffer
            step.numbers[1]: number
            for number, step in enumerate(recording.steps)
            if self._forms[step.form].name == "get_buf"
        }
        self._released: dict[int, list[Channel]] = {}  # for each buffer, the rls_buf calls since its last get_buf

    def add(self, number: int, recorded: RecordedInstruction) -> None:
        """Add the steps of one recorded instruction."""
        form, source = self._forms[recorded.form], self.source(recorded.site)
        if form.name in instructions.WITHOUT_EFFECT:
            return
        if form.name in _SYNCS:
            self._add_sync(form.name, recorded.numbers, source)
        elif form.name == "dsb":
            self.steps.append(Step("barrier", form.name, ISSUER, source))
        elif form.name in ("get_buf", "rls_buf"):
            self._add_buffer_sync(number, form.name, recorded.numbers, source)
        elif form.name == "TSYNC" and (pipe := instructions.barrier_of(form)):
            self.steps.append(Step("barrier", form.name, pipe, source))
        elif form.name != "TSYNC" or "Op::" in form.signature:  # or else it only waits for events, which are recorded
            self._add_instruction(number, recorded, *self._work(recorded.form, recorded.site, recorded.places))

    def _add_instruction(
        self, number: int, recorded: RecordedInstruction, work: Step, parts: InstructionParts | None, early: Step | None
    ) -> None:
        if not work.pipe:
            self._add_unknown(work.name, work.source)
        elif work.name in instructions.THROUGH_A_TILE:
            self._add_transfer(number, recorded, work)
        elif parts:
            self._imply_flags(work, parts.before)
            self.steps += [early] if early else []
            self._imply_flags(work, parts.between)
            self._add_work(number, recorded, work, (False, True))
            self._imply_flags(work, parts.after)
        else:
            if pushed_on := self._pushes.pop(recorded.answers, None):
                waiting = ISSUER if self._chip == "a2a3" else work.pipe
                self._imply("wait", work, waiting, (pushed_on, "the other core", recorded.answers))
            if work.unit_flag:  # the hardware holds back a product and its taker for each other
                self._imply_flags(work, (("FIX", "M"),) if work.pipe == "M" else (("M", work.pipe),), _INSIDE)
            self._add_work(number, recorded, work, (False, True))
            if number in self._answered:
                self._pushes[number] = work.pipe
                self._imply("set", work, work.pipe, (work.pipe, "the other core", number))
            if work.name in instructions.ENDS_WITH_A_DRAIN:
                self._imply("barrier", work, "ALL")

    def _add_buffer_sync(
        self, number: int, name: str, numbers: tuple[int, int, int], source: SourceLine | None
    ) -> None:
        """Add a get_buf, which waits for the earlier rls_buf calls of its buffer, or one of those."""
        pipe, buffer, mode = _PIPES.get(numbers[0], "ALL"), *numbers[1:]
        if mode or pipe == "ALL":
            self._add_unknown(f"{name} in mode {mode}" if mode else f"{name} on no single pipe", source)
        elif name == "get_buf":
            self.steps += [
                Step("wait", name, pipe, source, its, implied=True) for its in self._released.pop(buffer, ())
            ]
        elif number < self._last_takers.get(buffer, -1):
            self._released.setdefault(buffer, []).append(channel := (pipe, "the next get_buf", number))
            self.steps.append(Step("set", name, pipe, source, channel, implied=True))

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
            (self.positions[earlier, wrote], wrote, writes)
            for earlier, wrote, writes in recorded.follows
            if writes in accesses and (earlier, wrote) in self.positions
        )
        stores = recorded.stores and True in accesses
        self.positions.update({(number, writes): len(self.steps) for writes in accesses})
        shares_line = self.positions.get((recorded.shares_line, True))
        if follows or stores or shares_line is not None:
            work = replace(work, follows=follows, stores=stores, shares_line=shares_line)
        self.steps.append(
            replace(work, numbers=recorded.numbers[:2]) if recorded.numbers[0] or work.name == "argument read" else work
        )

    def _imply(self, kind: StepKind, by: Step, pipe: str, channel: Channel | None = None) -> None:
        """Add a flag or barrier that is part of the instruction `by`, and that the user did not write."""
        self.steps.append(Step(kind, by.name, pipe, by.source, channel, implied=True))

    def _imply_flags(self, by: Step, flags: Flags, event: int = OWN_FLAG) -> None:
        for source, destination in flags:
            self._imply("set", by, source, (source, destination, event))
            self._imply("wait", by, destination, (source, destination, event))

    def _describe(
        self, form_number: int, site: int, numbers: tuple[int, ...]
    ) -> tuple[Step, InstructionParts | None, Step | None]:
        """Make the step for one instruction. The step's pipe is empty if we do not know the instruction.

        If the instruction has several parts, also return those, and the step for its early part.
        """
        form, source, places = self._forms[form_number], self.source(site), [self._places[at] for at in numbers]
        memories, parameters = [MEMORIES[place.memory] for place in places], form.parameters.split()
        through = form.name in instructions.THROUGH_A_TILE and "?" not in memories
        pipe = "MTE2" if through else instructions.pipe_of(form, memories, self._chip)
        written = self._lines.operands_at(source, form.name) if source else []
        tiles: list[tuple[str, TileUse]] = []
        tensor, offsets = "", []
        for position, (place, memory) in enumerate(zip(places, memories, strict=True)):
            name = "".join(written[position : position + 1]).removeprefix("&")
            parameter = "".join(parameters[position : position + 1])
            if memory == "GM":
                tensor = tensor or name
            elif parameter in ("indexRow", "indexCol"):
                offsets.append(max(place.start, 0))
            elif place.rows > 0 and place.width > 0:
                role, layout = (
                    instructions.role_of(form, parameter),
                    TileLayout(*place.layout) if place.layout else None,
                )
                extent = place.start, place.nbytes, place.rows, place.width, place.pitch, layout
                tiles.append(
                    (parameter, TileUse(role, name or f"{memory}[{place.start:#x}]", memory, place.tile, *extent))
                )
        layouts = {parameter: tile.layout for parameter, tile in tiles if tile.layout}
        if nbytes := library_scratch_bytes(form, layouts, self._chip):
            run = CHIPS[self._chip].reserved_from or 0, nbytes, 1, nbytes, nbytes
            tiles.append(("", TileUse("scratch", f"{form.name}'s own scratch", "UB", LIBRARY_SCRATCH, *run)))
        if "aMatrix" in layouts and "bMatrix" in layouts:
            offsets = [layouts["aMatrix"].valid[0], layouts["bMatrix"].valid[1]]
        work = Step("work", form.name, pipe or "", source, tiles=tuple(tile for _, tile in tiles), tensor=tensor)
        unit_flag = form.unit_flag if pipe in ("M", "FIX") else ""
        work = replace(work, numbers=tuple(offsets), adds=form.adds, unit_flag=unit_flag)
        if pipe != "V" or (parts := parts_of(form, layouts, self._chip)) is None:
            return work, None, None
        first = tuple(tile for parameter, tile in tiles if parameter in parts.early)
        rest = tuple(tile for parameter, tile in tiles if parameter not in parts.early)
        early = replace(work, pipe=parts.early_pipe, tiles=first, implied=True) if first else None
        return replace(work, pipe=parts.pipe, tiles=rest), parts, early


def _excerpt(path: str, sources: set[SourceLine], lines: LineTable) -> Excerpt:
    here = [source for source in sources if source.path == path]
    first, last = max(min(each.line for each in here) - _CONTEXT, 1), max(each.line for each in here) + _CONTEXT
    return Excerpt(here[0].place, first, tuple(line.rstrip() for line in lines.text_of(path)[first - 1 : last]))
