"""The Program: a frozen record of one orchestration, whether it was built here or read from a capture.

Tasks, buffers and scopes refer to each other by their positions in the Program's tuples.
"""

import operator
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Mapping
from enum import Enum
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.model.dtypes import Array, DType
from simpler_nb.model.geometry.overlap import Overlap
from simpler_nb.model.geometry.view import EXTERNAL, Buffer, Shape, View
from simpler_nb.model.ids import id_label, id_on_a_ring, ring_of
from simpler_nb.model.kernel import Kernel, Slots
from simpler_nb.model.known import Known
from simpler_nb.targets.target import DEFAULT_TARGET, RuntimeTraits, Target

TaskKind = Literal["aic", "aiv", "mix", "dummy", "alloc"]
EdgeSource = Literal["explicit", "creator", "tensormap"]
Use = tuple[int, int]  # a task, and the position of one of its arguments
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    ">=": operator.ge,
    "<=": operator.le,
}


class Tag(Enum):
    """How a task uses an argument: our spelling, upstream's, the C++ method, and the access that it declares."""

    INPUT = "Input", "INPUT", "add_input", True, False
    NEW = "New", "OUTPUT", "add_output", False, True
    INOUT = "InOut", "INOUT", "add_inout", True, True
    OUTPUT = "Output", "OUTPUT_EXISTING", "add_output", False, True
    NO_DEP = "NoDep", "NO_DEP", "add_no_dep", False, False

    def __init__(self, spelling: str, upstream: str, cpp_method: str, reads: bool, writes: bool) -> None:
        self.spelling, self.upstream, self.cpp_method = spelling, upstream, cpp_method
        self.reads, self.writes = reads, writes
        self.registers = writes and spelling != "New"  # it writes a tensor that exists already

    __hash__ = object.__hash__  # Enum's own is written in Python, and tags are keys for every argument

    def __str__(self) -> str:
        return self.spelling


class SourceLine(Struct, frozen=True, gc=False):
    """A source location: the line that the user wrote, and the lines of any code that was generated from it.

    `place` is a file name, or a notebook cell such as "cell [3]". `path` is where the whole text can be read, on the
    machine that built the Program: a file, or a name in linecache.
    """

    place: str
    line: int
    text: str = ""
    path: str = ""
    generated: tuple["SourceLine", ...] = ()  # each was generated from the one before it

    def __str__(self) -> str:
        return (
            f"{self.place}, line {self.line}"
            if self.place.startswith("cell") and "." not in self.place
            else f"{self.place}:{self.line}"
        )

    def link(self) -> str:
        """Return `path:line` in a form that a terminal or an editor can open from the current folder."""
        return str(replace(self, place=self.file))

    @property
    def frames(self) -> tuple["SourceLine", ...]:
        """The single lines of this location, starting with the user's own."""
        return replace(self, generated=()), *self.generated

    @property
    def file(self) -> str:
        """The file's path, relative to the current folder if it lies in there; or else the `place`."""
        path, here = Path(self.path), Path.cwd()
        if path.name != self.place or not path.is_absolute():
            return self.place
        return str(path.relative_to(here) if path.is_relative_to(here) else path)

    @property
    def is_cpp(self) -> bool:
        return self.place.endswith((".cpp", ".cc", ".cxx", ".h", ".hpp", ".inc"))


class Origins(Struct, frozen=True):
    """Where the lines of the generated file at `path` come from, as far as that is certain.

    Both tables go by line number. `names` has the user's name for each variable of the generated code.
    """

    path: str
    lines: Mapping[int, SourceLine]
    names: Mapping[int, Mapping[str, str]] = {}

    def traced_back(self, line: SourceLine) -> SourceLine:
        """Return the user's own line with this generated one as its next frame, or else the generated one alone."""
        line = replace(line, path=self.path)
        return replace(self.lines[line.line], generated=(line,)) if line.line in self.lines else line


class Alias(Struct, frozen=True, gc=False):
    """Describes a tensor that was made anew over memory that is already in use, as the runtime sees it.

    The tensor begins at byte `start` of the real buffer, and that is also its alias number. Unless it is `owned`, the
    runtime does not know which task created the buffer.
    """

    start: int
    nbytes: int
    version: int
    owned: bool


class Arg(Struct, frozen=True, gc=False):
    """A tensor argument. Only a capture can leave `view` unknown.

    Tensors that were made separately over one buffer have different `alias` numbers, and get no edges to each other.
    """

    tag: Tag
    view: View | None
    manual_dep: bool = False
    alias: int = 0
    new_handle: Alias | None = None


class EdgeRecord(Struct, frozen=True, gc=False):
    """An edge, as in one row of deps.json. `producer_view` is the TensorMap entry that caused it, if one did."""

    pred: int
    succ: int
    arg: int
    source: EdgeSource
    retain: bool
    overlap: Overlap | None = None
    producer_view: View | None = None


class Predicate(Struct, frozen=True, gc=False):
    """The condition for a task to run: the one element of `view` must compare to `target` as `operator` says."""

    view: View
    operator: str
    target: int


class Allocation(Struct, frozen=True, gc=False):
    """A tensor for the runtime to allocate."""

    shape: Shape
    dtype: DType
    name: str | None = None
    fill: Array | None = None
    manual_dep: bool = False


class Launch(Struct, frozen=True, gc=False):
    """The options of a submit. `after` pairs each explicit dependency with whether it is retained."""

    after: tuple[tuple[int, bool], ...] = ()
    blocks: int = 1
    sync_start: bool = False
    predicate: Predicate | None = None
    dump_marks: tuple[int, ...] = ()
    early: bool = False
    forwarded: tuple[int, ...] = ()  # in a recorded graph: the scalars that are the graph's own, passed on unchanged


PLAIN_LAUNCH = Launch()


class Fatal(Struct, frozen=True, gc=False):
    """The reason that an orchestration ends early. `code` is 0 where upstream has no code, as after a crash."""

    code: int
    explanation: str


class GraphPart(Struct, frozen=True, gc=False):
    """A task's part in a recorded graph.

    The runtime sees the whole graph as one task. The tasks inside, its nodes, come just before that task in the
    Program. `frozen` lists each scalar that kept its recorded value, with its position and the value that the body gave
    this time.
    """

    is_node: bool
    nodes: int = 0  # of the graph's own task
    key: Hashable = None  # the same for all replays of one recording
    recorded: int = -1  # its counterpart in the recording, if this is a later replay
    frozen: tuple[tuple[int, Any], ...] = ()
    diverges: bool = False  # the body submitted other tasks this time


class Place(Struct, frozen=True, gc=False):
    """Where a task runs: on a chip, and there on a kind of core or on one named lane (a pipe or a stream).

    A task without a kernel has neither.
    """

    chip: int = 0  # the rank, in a program for several chips
    core: TaskKind | None = None
    lane: int = -1  # position in Program.lanes


class TaskRecord(Struct, frozen=True, eq=False):
    """A submitted task, with its arguments and its edges. `index` is its position in the Program."""

    index: int
    id: int
    name: str
    kind: TaskKind
    kernels: Slots
    args: tuple[Arg, ...]
    scalars: tuple[Any, ...]
    edges: tuple[EdgeRecord, ...]
    producers: tuple[int, ...]  # the distinct tasks that it waits for
    retained: tuple[int, ...]  # those of them that it keeps allocated
    outputs: tuple[int, ...]  # the buffers that it allocates
    scope: int
    manual: bool
    source: SourceLine | None = None
    blocks: int = 1
    sync_start: bool = False
    predicate: Predicate | None = None
    dump_marks: tuple[int, ...] = ()
    inferred: bool = False
    early: bool = False  # its consumers may be staged on a core, and dumped, before it has finished
    tagged_at: tuple[SourceLine, ...] = ()  # in C++, the line that adds each argument, where that is known
    fatal: Fatal | None = None  # it stands for the call at which the orchestration ends, and is never submitted
    replayed: GraphPart | None = None
    chip: int = 0
    lane: int = -1

    @property
    def place(self) -> Place:
        return Place(self.chip, self.kind if self.runs_kernel and self.lane < 0 else None, self.lane)

    @property
    def ring(self) -> int:
        return 0 if self.replayed else ring_of(self.id)

    @property
    def is_node(self) -> bool:
        return self.replayed is not None and self.replayed.is_node

    @property
    def nodes(self) -> range:
        """The positions of the tasks inside this one, if it is a recorded graph."""
        return range(self.index - (self.replayed.nodes if self.replayed else 0), self.index)

    @property
    def label(self) -> str:
        name = id_label(self.id)
        on_chip = name.removeprefix(f"c{self.chip}")
        return f"`{self.name}` {on_chip}{f' on chip {self.chip}' if on_chip != name else ''}"

    @property
    def kernel_name(self) -> str:
        return kernel_name_of(self.kernels) or self.kind

    @property
    def runs_kernel(self) -> bool:
        return self.kind != "dummy" and self.kind != "alloc"

    @property
    def calls(self) -> int:
        return self.blocks * (3 - self.kernels.count(None))

    @property
    def cost(self) -> float:
        """How many modelled ticks one block takes."""
        return max((kernel.cost for kernel in self.kernels if kernel), default=0.0)


class Scope(Struct, frozen=True, gc=False, eq=False):
    """A scope. In `Program.ops` it stands for the scope's beginning. Scope 0 is the top level, and is not in `ops`."""

    index: int
    parent: int
    depth: int
    manual: bool
    source: SourceLine | None = None
    inferred: bool = False

    @property
    def label(self) -> str:
        if not self.depth:
            return "the top-level scope"
        where = f" opened at {self.source}" if self.source else ""
        return f"the {'manual ' if self.manual else ''}scope{where} (depth {self.depth})"


ROOT_SCOPE = Scope(0, -1, 0, False)


class ScopeEnd(Struct, frozen=True, gc=False, eq=False):
    """The operation that ends a scope."""

    scope: int
    source: SourceLine | None = None


class HostAccess(Struct, frozen=True, gc=False, eq=False):
    """A read or a write of one element by the orchestrator, which first waits for the tasks in `waits`."""

    writes: bool
    view: View
    value: Any  # what it writes, or what it read while the graph was being built
    waits: tuple[int, ...]
    tasks_before: int
    source: SourceLine | None = None
    tensor: View | None = None  # the tensor that the element was asked of, whose writers it waits for

    @property
    def label(self) -> str:
        return f"g.{'write' if self.writes else 'read'}" + (f" at {self.source}" if self.source else "")


Op = TaskRecord | Scope | ScopeEnd | HostAccess


class Dispatch(Struct, frozen=True, gc=False):
    """One run of an orchestration on one chip, in a program for several chips. `source` is the host's line.

    It starts when the tasks in `waits` have completed. Each of those is the `end` of an earlier dispatch: a dummy task
    that completes after all of that dispatch's tasks. An end follows its dispatch's `ops` and `tasks`.
    """

    name: str
    chip: int
    ops: range
    tasks: range
    waits: tuple[int, ...] = ()
    end: int | None = None  # if a later dispatch waits for this one
    source: SourceLine | None = None


class Program(Struct, frozen=True, eq=False, dict=True):
    """Everything that one orchestration does.

    `ops` is in program order, and every edge points forwards in `tasks`. `runtime` names one of the target's runtimes.
    If the tasks are a kernel's instructions or a plan's steps, `lanes` names the pipes or streams that they run on.
    A program for several chips holds the orchestrations of all its `dispatches`, one after another.
    """

    runtime: str
    ops: tuple[Op, ...]
    tasks: tuple[TaskRecord, ...]
    buffers: tuple[Buffer, ...]
    scopes: tuple[Scope, ...] = (ROOT_SCOPE,)
    lanes: tuple[str, ...] = ()
    known: Known = Known()
    target: Target = DEFAULT_TARGET
    dispatches: tuple[Dispatch, ...] = ()

    @cached_property
    def chips(self) -> tuple[int, ...]:
        """The chips that have a dispatch, in ascending order. A program for one chip has none."""
        return tuple(sorted({dispatch.chip for dispatch in self.dispatches}))

    def dispatch_of(self, task: int) -> int:
        """Return the position of the dispatch that a task belongs to."""
        return max(bisect_right(self.dispatches, task, key=lambda dispatch: dispatch.tasks.start) - 1, 0)

    @cached_property
    def edges(self) -> tuple[EdgeRecord, ...]:
        return tuple(edge for task in self.tasks for edge in task.edges)

    @cached_property
    def has_nodes(self) -> bool:
        return any(task.replayed for task in self.tasks)

    @cached_property
    def outer_tasks(self) -> tuple[TaskRecord, ...]:
        """The submitted tasks. A recorded graph counts as one task, and the tasks inside it are left out."""
        return tuple(task for task in self.tasks if not task.is_node) if self.has_nodes else self.tasks

    @cached_property
    def outer_edges(self) -> tuple[EdgeRecord, ...]:
        """The edges between the `outer_tasks`."""
        if not self.has_nodes:
            return self.edges
        return tuple(edge for task in self.outer_tasks for edge in task.edges if not self.tasks[edge.pred].is_node)

    @cached_property
    def consumers(self) -> tuple[tuple[int, ...], ...]:
        """The tasks that wait for each task, in submission order."""
        consumers: list[list[int]] = [[] for _ in self.tasks]
        for task in self.tasks:
            for producer in task.producers:
                consumers[producer].append(task.index)
        return tuple(map(tuple, consumers))

    @cached_property
    def uses(self) -> Mapping[int, tuple[Use, ...]]:
        """The kernel arguments that use each buffer, in submission order."""
        uses: dict[int, list[Use]] = {}
        for task in self.tasks:
            if task.runs_kernel:
                for position, arg in enumerate(task.args):
                    if arg.view is not None:
                        uses.setdefault(arg.view.buffer, []).append((task.index, position))
        return MappingProxyType({buffer: tuple(found) for buffer, found in uses.items()})

    @cached_property
    def index_of_id(self) -> Mapping[int, int]:
        by_label = {id_on_a_ring(task.id): task.index for task in self.tasks if task.replayed}
        return MappingProxyType(by_label | {task.id: task.index for task in self.tasks})

    @cached_property
    def host_accesses(self) -> Mapping[int, HostAccess]:
        """The orchestrator's reads and writes, by their positions in `ops`."""
        return MappingProxyType({position: op for position, op in enumerate(self.ops) if type(op) is HostAccess})

    @cached_property
    def func_ids(self) -> Mapping[Kernel, int]:
        """The id of each kernel. A kernel that has none gets the lowest free id, in order of first use."""
        used = dict.fromkeys(task.kernels for task in self.tasks)
        kernels = dict.fromkeys(kernel for slots in used for kernel in slots if kernel)
        taken = {kernel.func_id for kernel in kernels}
        free = (func_id for func_id in range(2 * len(kernels)) if func_id not in taken)
        return MappingProxyType(
            {kernel: next(free) if kernel.func_id is None else kernel.func_id for kernel in kernels}
        )

    def view_of(self, task: int, arg: int) -> View:
        """The view of an argument that is known to have one."""
        view = self.tasks[task].args[arg].view
        assert view is not None
        return view

    def buffer_name(self, index: int) -> str:
        """Return the user's name for a buffer, or else make one from its number or its creator."""
        buffer = self.buffers[index]
        if buffer.name is not None:
            return buffer.name
        if buffer.owner == EXTERNAL:
            return f"ext{index}"
        owner = self.tasks[buffer.owner]
        slot = owner.outputs.index(index) if len(owner.outputs) > 1 else ""
        return f"{id_label(owner.id)}.out{slot}"


def runtime_of(program: Program) -> RuntimeTraits:
    """Return what the Program's target says of its runtime."""
    return program.target.runtimes.get(program.runtime) or RuntimeTraits()


def renumbered(task: TaskRecord, position: Callable[[int], int]) -> TaskRecord:
    """Copy a task for a Program whose tasks have other positions. Edges from a negative position are dropped."""

    def kept(tasks: Iterable[int]) -> tuple[int, ...]:
        return tuple(at for at in map(position, tasks) if at >= 0)

    index = position(task.index)
    edges = tuple(
        replace(edge, pred=position(edge.pred), succ=index) for edge in task.edges if position(edge.pred) >= 0
    )
    return replace(task, index=index, edges=edges, producers=kept(task.producers), retained=kept(task.retained))


def kernel_name_of(slots: Slots) -> str:
    """Join the names of a task's kernels with "+"."""
    return "+".join({kernel.name: None for kernel in slots if kernel})


def kind_of(slots: Slots) -> TaskKind:
    """Return the kind of a task that has these kernels."""
    aic, aiv0, aiv1 = slots
    active = (aic is not None) + (aiv0 is not None) + (aiv1 is not None)
    if active == 1:
        return "aiv" if aic is None else "aic"
    return "mix" if active else "dummy"
