"""The rows of simpler_nb.json, which holds what upstream's files cannot. Each version must open in every later release.

The rows are defined separately from the model's records, so that renaming a field there cannot change the format.
Tasks, buffers, scopes, kernels and source lines refer to each other by their position in a list.
"""

from typing import Literal

from msgspec import Struct

from simpler_nb.backends.native.interface import StopKind
from simpler_nb.formats.upstream.deps import Count, Lengths
from simpler_nb.model.geometry.overlap import Overlap
from simpler_nb.model.instructions import Branches, Excerpt, GarbageEffect, TileUse, UnitFlag
from simpler_nb.model.kernel import Core
from simpler_nb.model.program import EdgeSource, TaskKind
from simpler_nb.model.signals import SignalKind, TouchUse
from simpler_nb.targets.target import Target

NAME, FORMAT = "simpler_nb.json", "simpler_nb run"
VERSIONS = 1, 2  # version 2 adds several chips and signals. A run without either is still written as version 1
ByteRanges = list[int] | None  # bytes of a buffer: a start, its end, the next start and so on; None for the whole view


class ViewRow(Struct, array_like=True, omit_defaults=True):
    """A saved view of a buffer."""

    buffer: Count
    offset: Count
    shape: Lengths
    strides: Lengths
    dtype: str = ""  # where it is not the buffer's


class Header(Struct):
    """The two fields that identify each of our own JSON files."""

    format: str
    version: int


class BufferRow(Struct, omit_defaults=True):
    """A saved buffer. `initial_left_out` says that its initial values were too large to save."""

    shape: Lengths
    dtype: str
    nbytes: int
    owner: int
    name: str | None = None
    initial: bytes | None = None
    initial_left_out: bool = False
    input_only: bool = False
    window: tuple[Count, Count, Count, Count, bool] | None = (
        None  # domain, chip, rank, start, whether it is the context
    )


class GraphPartRow(Struct, omit_defaults=True):
    """A saved task's part in a recorded graph: either the graph itself or a task inside it."""

    is_node: bool
    nodes: Count = 0
    recorded: int = -1
    frozen: tuple[tuple[Count, str], ...] = ()  # a scalar's position, and the value that it should have had
    diverges: bool = False


class SavedTask(Struct, omit_defaults=True):
    """A saved task, with its arguments and its incoming edges."""

    id: str
    name: str
    kind: TaskKind
    kernels: tuple[int | None, int | None, int | None]
    args: list[tuple[str, ViewRow, bool]]  # tag, view, manual_dep
    edges: list[tuple[int, int, EdgeSource, bool, Overlap | None, ViewRow | None]]  # pred, arg, source, retain, ...
    retained: tuple[int, ...]
    scope: int
    source: int | None
    blocks: int = 1
    sync_start: bool = False
    predicate: tuple[ViewRow, str, int] | None = None
    aliases: tuple[Count, ...] = ()  # for each argument, if any has one
    tagged_at: tuple[int, ...] = ()
    early: bool = False
    fatal: tuple[int, str] | None = None
    # For each argument that is an Alias: its start, bytes, version, and whether it is owned.
    remade: tuple[tuple[Count, Count, Count, bool] | None, ...] = ()
    replayed: GraphPartRow | None = None


class HostRow(Struct):
    """A saved read or write of one element by the orchestration."""

    writes: bool
    view: ViewRow
    value: bytes
    waits: tuple[int, ...]
    source: int | None


class UsageRow(Struct, array_like=True):
    """The bytes of one argument that a C++ kernel read and wrote."""

    read: ByteRanges
    written: ByteRanges
    added: ByteRanges
    scalar: ByteRanges
    beyond: list[int]
    sources: tuple[int | None, int | None, int | None]  # of the first read, write and read beyond the view
    cached: list[int] = []
    cached_source: int | None = None


class RaceRow(Struct, array_like=True):
    """A saved race between two blocks of one task."""

    task: Count
    arg: Count
    how: Literal["write", "same", "reads", "line", "adds"]
    blocks: tuple[int, int]
    spans: list[int]
    sources: tuple[int | None, int | None]


class StopRow(Struct):
    """The saved reason why a C++ kernel was stopped."""

    task: Count
    kind: StopKind
    message: str
    does: str
    printed: str
    source: int | None
    arg: int
    access: tuple[int, Lengths, tuple[int, ...]] | None  # offset, shape, strides


class StepRow(Struct, array_like=True):
    """One saved instruction, flag or barrier of a C++ kernel."""

    kind: Literal["work", "set", "wait", "barrier"]
    name: str
    pipe: str
    source: int | None
    channel: tuple[str, str, int] | None
    tiles: tuple[TileUse, ...]
    follows: tuple[tuple[Count, bool, bool], ...]  # an earlier step, whether it wrote, and whether this one does
    tensor: str
    stores: bool
    implied: bool
    numbers: tuple[Count, ...] = ()
    adds: bool = False
    unit_flag: UnitFlag = ""
    shares_line: Count | None = None


class InstructionTraceRow(Struct):
    """A saved sequence of instructions, and the number of kernel calls that executed it."""

    kernel: str
    chip: Literal["a2a3", "a5"]
    steps: list[Count]  # among those of all patterns
    whole: bool
    unknown: tuple[str, ...]
    excerpts: tuple[Excerpt, ...]
    calls: Count
    placed_at: list[tuple[int, int | None]] | None = (
        None  # tiles and sources; None from a release without these details
    )
    branches: Branches = Branches()


class Pipes(Struct):
    """The instructions and flags that the calls of C++ kernels executed."""

    steps: list[StepRow]
    patterns: list[InstructionTraceRow]
    tasks: list[tuple[Count, list[Count]]]  # a task, and the patterns of its calls
    dropped: list[str]
    garbage: dict[str, GarbageEffect] = {}


class SignalRow(Struct, array_like=True):
    """One saved use of a signal or a FIFO."""

    kind: SignalKind
    cells: tuple[tuple[Count, Count], ...]  # a buffer, and a byte of it
    value: int
    comparison: str
    source: int | None
    seen: tuple[int, ...]
    position: int
    tick: int


class TouchRow(Struct, array_like=True):
    """The saved bytes that one instruction of a pausing task touched."""

    buffer: Count
    edges: list[int]
    use: TouchUse
    by_pointer: bool
    source: int | None
    position: int
    tick: int


class CallRow(Struct, array_like=True):
    """The saved log of one kernel call."""

    key: tuple[Count, Count, Count]  # task, block, slot
    signals: list[SignalRow]
    touches: list[TouchRow]
    pattern: Count | None


class SignalsRow(Struct, omit_defaults=True):
    """The saved logs of the calls that wait for each other."""

    calls: list[CallRow]
    alone: list[CallRow]
    spinning: list[Count] = []
    unwritten: list[Count] = []
    standstill: tuple[int, list[tuple[tuple[Count, Count, Count], SignalRow]], bool] | None = None  # as in Standstill


class DispatchRow(Struct):
    """One saved run of an orchestration on a chip. `ops` and `tasks` each have a first position and an end."""

    name: str
    chip: Count
    ops: tuple[Count, Count]
    tasks: tuple[Count, Count]
    waits: tuple[Count, ...]
    has_end: bool
    source: int | None


class Recorded(Struct):
    """What real kernels were seen to do in submission order."""

    usages: list[UsageRow]
    tasks: list[tuple[Count, list[Count]]]  # a task, and the usage of each argument
    harmful_reads: list[tuple[Count, Count]]  # task, argument
    races: list[RaceRow]
    signalling: list[Count]
    stop: StopRow | None
    at_once: list[tuple[Count, Count]] = []
    pipes: Pipes | None = None
    signals: SignalsRow | None = None


class Saved(Header, omit_defaults=True):
    """The whole contents of simpler_nb.json."""

    runtime: str
    sources: list[tuple[str, int, str]]  # place, line, text
    kernels: list[tuple[Core, str, int, tuple[str, ...] | None, float]]  # core, name, func_id, signature, cost
    buffers: list[BufferRow]
    scopes: list[tuple[int, bool, int | None]]  # parent, manual, source
    tasks: list[SavedTask]
    host_accesses: list[HostRow]
    ops: list[tuple[Literal["task", "begin", "end", "host"], int, int | None]]  # kind, position, source of an end
    lanes: tuple[str, ...]
    texts: list[tuple[str, int | None]]
    events: list[tuple[int, int, int, int, float]]  # code, task, lane, detail, time
    rings: list[tuple[int, int, int]]  # slots, heap bytes, dep pool
    addresses: list[int]
    links: list[int]
    failure: tuple[int, str, int | None] | None  # task, message, code
    notes: tuple[str, ...]
    recorded: Recorded | None = None
    listings: list[tuple[str, list[Count]]] = []
    generated: list[tuple[Count, list[Count]]] = []  # a source, and its further frames, which come before it
    chip: str = "a2a3"
    target: Target | None = None  # absent for commit 6ebaf77
    dispatches: list[DispatchRow] = []
