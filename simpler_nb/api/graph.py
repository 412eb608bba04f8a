"""Graph: the orchestration, built one call at a time."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from simpler_nb.analysis.check.checker import check
from simpler_nb.analysis.evidence import not_checked
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.api import arguments, launching
from simpler_nb.api.arguments import After, Tensors
from simpler_nb.api.exploration import Exploration, explore
from simpler_nb.api.recorded_graphs import forwarding, submit_graph
from simpler_nb.api.results.report import Report
from simpler_nb.api.run import Run, public_error, report_of
from simpler_nb.api.subject import Subject
from simpler_nb.api.task import Catalog, Task, TaskName
from simpler_nb.api.tensor import New, Tensor, as_element
from simpler_nb.backends.backend import Backend, backend_for
from simpler_nb.backends.native.interface import native_code
from simpler_nb.backends.sources import Sources
from simpler_nb.building.builder import Builder
from simpler_nb.frontends.notebook.cells import Cell
from simpler_nb.frontends.notebook.history import CellHistory
from simpler_nb.frontends.notebook.source import SourceLines
from simpler_nb.model.accesses import Accesses
from simpler_nb.model.dtypes import as_dtype
from simpler_nb.model.errors import KernelFailure, RuntimeFault, SceneError
from simpler_nb.model.geometry.view import as_index, as_shape
from simpler_nb.model.kernel import NO_KERNELS, Slots
from simpler_nb.model.program import PLAIN_LAUNCH, Launch, SourceLine, TaskKind, kernel_name_of, kind_of
from simpler_nb.simulator.execution import Settings, schedule
from simpler_nb.simulator.machine import Machine, Profile
from simpler_nb.simulator.runtimes import DEFAULT_RUNTIME, runtimes
from simpler_nb.support.collector import collector_paused
from simpler_nb.support.lazy import Prefix
from simpler_nb.support.notices import notify
from simpler_nb.support.text import count
from simpler_nb.targets.target import DEFAULT_TARGET
from simpler_nb.targets.versions import VERSIONS

if TYPE_CHECKING:
    from simpler_nb.api.cpp import CppSource
    from simpler_nb.render.cards.live import LiveGraph
    from simpler_nb.render.debugger.widget import Debugger

Result = TypeVar("Result")
_MOST_COPIED = 1000  # tasks, for `tasks`


class Graph(Subject):
    """A task graph that you build one call at a time.

    Submitting a task records it and infers its edges. Nothing runs until you call `run()`. In JupyterLab, the graph
    holds what the cells would build from top to bottom. If it is out of date, it says which cell to run again.

    `upstream` chooses the version of simpler to follow: "6ebaf77", "latest" or "auto-war". See docs/versions.md.
    """

    def __init__(self, runtime: str = DEFAULT_RUNTIME, *, upstream: str = DEFAULT_TARGET.version) -> None:
        if upstream not in VERSIONS:
            raise ValueError(f"Unknown version of upstream {upstream!r}. Choose from {', '.join(VERSIONS)}.")
        if runtime not in runtimes():
            raise ValueError(f"Unknown runtime {runtime!r}. Choose from {', '.join(runtimes())}.")
        self._cell_history: CellHistory[Task] = CellHistory(Builder(runtime, VERSIONS[upstream]), self)
        self._sources = SourceLines()
        self._latest_catalog: Catalog | None = None
        self._machine: Machine | None = None  # a scene's own, which stands in where none is given
        self._notes: Sequence[str] = ()
        self._built_from = Sources()  # a scene's files
        self._asks_for_cores = False  # so that it would submit other tasks on another machine
        self._observed: Accesses | None = None  # from the run that gave a script its outputs

    @classmethod
    def _of(cls, builder: Builder, machine: Machine, notes: Sequence[str]) -> "Graph":
        """Take over what another front end has built."""
        graph = cls()
        graph._cell_history = CellHistory(builder, graph)
        cell_history = graph._cell_history
        cell_history.handles.extend([Task(record, builder.buffers, cell_history, None) for record in builder.tasks])
        graph._machine, graph._notes = machine, notes
        return graph

    @property
    def tasks(self) -> Sequence[Task]:
        """The tasks that the graph has now, in submission order."""
        builder, handles = self._cell_history.builder, self._cell_history.handles
        if builder.node_count or self._built_from.digests:
            return self._catalog.outer_tasks
        return tuple(handles) if len(handles) <= _MOST_COPIED else Prefix(handles)

    def tensor(
        self,
        data: ArrayLike | Tensor,
        name: str | None = None,
        direction: Literal["in", "out", "inout"] = "inout",
        version: int = 0,
    ) -> Tensor:
        """Make an external tensor that holds a copy of `data`.

        With direction="out", only the shape and the type of `data` are used. If `data` is a tensor of this graph, the
        result is a second tensor over the same memory, as from upstream's make_tensor_external. The runtime knows such
        a tensor only by its address and `version`.
        """
        cell = self._cell_history.change()
        if isinstance(data, Tensor):
            return Tensor(
                data._buffer,
                data._view,
                self._cell_history,
                cell,
                arguments.new_handle_over(self._cell_history, data, version),
            )
        if version:
            raise ValueError(
                "`version` applies only to a tensor that is made from another one, as in g.tensor(t, version=1)."
            )
        if direction not in ("in", "out", "inout"):
            raise ValueError(f'direction must be "in", "out" or "inout"; got {direction!r}.')
        array = np.asarray(data)
        shape, dtype = as_shape(array.shape), as_dtype(array.dtype)
        initial = None if direction == "out" else np.array(array, dtype, order="C")
        label = None if name is None else str(name)
        buffer = self._cell_history.builder.add_external(shape, dtype, label, initial, input_only=direction == "in")
        return Tensor(buffer, buffer.whole, self._cell_history, cell)

    def submit(
        self,
        kernel: object,
        *args: object,
        after: After = (),
        after_wait: After = (),
        blocks: int = 1,
        sync_start: bool = False,
        name: str | None = None,
        when: tuple[Tensor, Any, str, int] | None = None,
        dump: bool | Iterable[int] = False,
        early: bool = False,
    ) -> Task:
        """Add a task: a kernel or Mix, tagged tensors, then scalars.

        `after` waits for tasks and retains them, and `after_wait` only waits. `when=(tensor, index, ">", 0)` skips the
        task unless that holds when it becomes ready. `dump` marks arguments for dump levels 1 and 3. With `early`,
        its consumers may be put on their cores while it runs.
        """
        cell_history = self._cell_history
        cell = cell_history.change()
        tensors, scalars = arguments.split_arguments(cell_history, args)
        kernels = arguments.kernels_of(kernel, tensors, scalars)
        label, kind = kernel_name_of(kernels), "mix" if kernels == NO_KERNELS else kind_of(kernels)
        launch = PLAIN_LAUNCH
        if after or after_wait or blocks != 1 or when or dump is not False or early:
            launch = arguments.launch_of(
                cell_history, len(args), after, after_wait, blocks, sync_start, when, dump, early
            )
        if graph := cell_history.builder.graph:
            scalars, launch = forwarding(graph, scalars, launch)
        return self._add(label if name is None else name, kind, kernels, tensors, scalars, launch, cell)

    def submit_graph(self, body: Callable[..., object], *args: object) -> Task:
        """Submit all the tasks of `body(*tensors, *scalars)` as one task, whose edges come from `args`.

        This needs the host_build_graph runtime. The first call is recorded, and later calls repeat the recording. So a
        scalar can vary only if the body passes it on unchanged.
        """
        try:
            return submit_graph(self._cell_history, body, args, self._caller())
        except RuntimeFault as error:
            raise public_error(error, self._cell_history.handles) from None

    def alloc(self, *new: New, name: str = "alloc") -> Task:
        """Allocate tensors without running anything. It is a real task: it takes an id, a slot and heap."""
        cell = self._cell_history.change()
        tensors, scalars = arguments.split_arguments(self._cell_history, new)
        return self._add(name, "alloc", NO_KERNELS, tensors, scalars, PLAIN_LAUNCH, cell)

    def dummy(self, *args: object, after: After = (), after_wait: After = (), name: str = "dummy") -> Task:
        """Add a task that has edges but no kernel. Use it to make many tasks wait for many others."""
        cell = self._cell_history.change()
        tensors, scalars = arguments.split_arguments(self._cell_history, args)
        launch = arguments.launch_of(self._cell_history, len(args), after, after_wait)
        return self._add(name, "dummy", NO_KERNELS, tensors, scalars, launch, cell)

    def scope(self, manual: bool = False) -> AbstractContextManager[None]:
        """Open a scope for a `with` block. Tensors that are allocated inside may be freed once the block has ended.

        In a manual scope, tags make no edges, and only `after=` does.
        """
        return self._scope(manual, self._caller())

    def begin_scope(self, manual: bool = False) -> None:
        """Open a scope that `end_scope()` closes, perhaps in a later cell."""
        self._cell_history.change()
        self._whole(self._cell_history.builder.begin_scope, bool(manual), self._caller())

    def end_scope(self) -> None:
        """Close the scope that `begin_scope()` opened."""
        self._cell_history.change()
        self._whole(self._cell_history.builder.end_scope, self._caller())

    def read(self, tensor: Tensor, index: int | Iterable[int]) -> Any:
        """Wait for the tensor's writers, and return one element as submission order gives it."""
        return self._access(False, tensor, index, None, self._caller())

    def write(self, tensor: Tensor, index: int | Iterable[int], value: float) -> None:
        """Wait for the tensor's writers and for the tasks that retain them, then set one element."""
        self._access(True, tensor, index, value, self._caller())

    @collector_paused()
    def check(self, values: bool = True, acknowledge: Iterable[str] = ()) -> Report[Run]:
        """Find races, lifetime errors and false edges. With values=False, no kernel is run.

        A scene's graph is also scheduled on its own machine, so a ring that is too small is found.
        """
        self._cell_history.warn_if_stale()
        catalog, stopped = self._catalog, None
        backend = self._backend()
        if self._machine and (dry := schedule(catalog.program, Settings(self._machine))).failure:
            stopped = Run(catalog, dry, None)._execution
        test = partial(catalog.test, backend) if catalog.test and backend and values else None
        facts = Facts(catalog.program, backend if values else None, stopped, self._machine, test, catalog.made_up)
        record = check(facts, acknowledge)
        record = replace(record, surveyed=[*not_checked(*self._notes), *record.surveyed])
        return report_of(catalog, record, backend)

    def run(
        self,
        machine: Machine | None = None,
        seed: int | None = None,
        profile: Profile = Profile.ALL,
        dump_level: int = 2,
        order: Iterable[TaskName] = (),
    ) -> Run:
        """Execute the graph as it stands. A `seed` picks another legal schedule; `order` lists tasks to run first."""
        run = self._start(machine, seed, order, profile, dump_level)
        if run.error:
            raise run.error.with_traceback(None)
        return run

    def debug(
        self,
        machine: Machine | None = None,
        seed: int | None = None,
        order: Iterable[TaskName] = (),
        golden: Any = None,
        *,
        rtol: float | None = None,
        atol: float | None = None,
    ) -> "Debugger":
        """Run, and open the debugger on what matters. A fault is shown instead of raised."""
        return self._start(machine, seed, order).debug(golden, rtol=rtol, atol=atol)

    def explore(self, n: int = 20, executor: Executor | None = None, machine: Machine | None = None) -> Exploration:
        """Run the schedules of seeds 0 to n - 1, here or on an executor, and group them by result."""
        self._cell_history.warn_if_stale()
        self._refuse_edited_kernels()
        return explore(self._catalog, n, executor, machine or self._machine or Machine())

    @collector_paused()
    def to_cpp(self) -> "CppSource":
        """Return the orchestration as upstream's C++. Its `notes` say what could not be carried over."""
        from simpler_nb.api.cpp import to_cpp

        self._cell_history.warn_if_stale()
        return to_cpp(self._catalog.program)

    @collector_paused()
    def to_scene(self, folder: str | PathLike[str], golden: Any = None, *, machine: Machine | None = None) -> Path:
        """Write the graph as a scene test that runs under upstream alone, and return the test's path.

        `golden` maps outputs to their expected values. Any other output is expected to hold what the tasks give in
        submission order. `machine` gives the chip and the ring sizes. A file that you have edited is never overwritten.
        """
        from simpler_nb.api.cpp import to_scene

        self._cell_history.warn_if_stale()
        machine = machine or self._machine or Machine()
        return to_scene(self._catalog, self._backend(), Path(folder).expanduser(), golden, machine)

    def live(self) -> "LiveGraph":
        """Return a picture of the graph that updates as later cells change the graph."""
        from simpler_nb.render.cards.live import LiveGraph

        view = LiveGraph(self._catalog.program, self._cell_history.stale_note_in_cell())
        self._cell_history.followers.append(view.follow)
        return view

    def __repr__(self) -> str:
        return (
            f"<{'. '.join(filter(None, [self._headline, self._edits() or self._cell_history.stale_note_in_cell()]))}>"
        )

    def _repr_html_(self) -> str:
        from simpler_nb.render.cards.graph_card import graph_card

        cell_history, stale_note = self._cell_history, self._edits() or self._cell_history.stale_note_in_cell()
        return graph_card(
            cell_history.builder.program, self._headline, (), cell_history.tasks_of_running_cell(), stale_note
        )

    @property
    def _headline(self) -> str:
        return f"Graph: {self._contents}"

    @property
    def _contents(self) -> str:
        program = self._cell_history.builder.program
        tasks, edges = count(len(program.outer_tasks), "task"), count(len(program.outer_edges), "edge")
        return f"{tasks}, {edges}, {program.runtime}"

    @property
    def _own_machine(self) -> Machine:
        return self._machine or Machine()

    @property
    def _catalog(self) -> Catalog:
        if edits := self._edits():
            raise SceneError(edits)
        program = self._cell_history.builder.program
        if self._latest_catalog is None or self._latest_catalog.program is not program:
            self._latest_catalog = Catalog(program, self._cell_history.handles)
        return self._latest_catalog

    def _backend(self) -> Backend | None:
        """Make a new Backend each time, since a kernel may use variables that have changed."""
        self._refuse_edited_kernels()
        if backend := backend_for(self._cell_history.builder.program, self._cell_history.history):
            backend.adopt(self._observed)
        return backend

    def _edits(self) -> str:
        """Say which file of the graph's scene has changed, if one has."""
        if self._built_from.digests and (changed := self._built_from.changes()):
            return f"{changed[0]} has changed since this graph was built. Take a new one from `scene.graph`."
        return ""

    def _refuse_edited_kernels(self) -> None:
        """Look at the real kernels that were submitted here. `_edits` covers those that came with a scene."""
        for kernel in self._cell_history.builder.program.func_ids:
            code = native_code(kernel)
            if (
                code
                and not code.sources.digests.items() <= self._built_from.digests.items()
                and (changed := code.sources.changes())
            ):
                raise SceneError(
                    f"{changed[0]} has changed since kernel `{kernel.name}` was compiled. "
                    "Take the kernel from `scene.kernels` again, and submit its tasks again."
                )

    @collector_paused()
    def _start(
        self,
        machine: Machine | None,
        seed: int | None,
        order: Iterable[TaskName] = (),
        profile: Profile = Profile.ALL,
        dump_level: int = 2,
    ) -> Run:
        self._cell_history.warn_if_stale()
        catalog, backend = self._catalog, self._backend()
        return launching.start(catalog, backend, self._machine_for(machine), seed, profile, dump_level, order)

    def _machine_for(self, given: Machine | None) -> Machine | None:
        own = self._machine
        if self._asks_for_cores and own and isinstance(given, Machine) and given.clusters != own.clusters:
            notify(
                f"The orchestration asked for the number of cores and was told {own.clusters} clusters, so on "
                f"{given.clusters} it might submit other tasks. Open the scene with that platform=."
            )
        return given or own

    def _caller(self) -> SourceLine:
        return self._sources.of(sys._getframe(2))

    def _add(
        self,
        name: str,
        kind: TaskKind,
        kernels: Slots,
        tensors: Tensors,
        scalars: tuple[Any, ...],
        launch: Launch,
        cell: Cell | None,
    ) -> Task:
        cell_history, source = self._cell_history, self._sources.of(sys._getframe(2))

        def submit() -> Task:
            record = cell_history.builder.submit(str(name), kind, kernels, tensors, scalars, launch, source)
            cell_history.handles.append(Task(record, cell_history.builder.buffers, cell_history, cell))
            return cell_history.handles[-1]

        return self._whole(submit)

    def _whole(self, operation: Callable[..., Result], *args: object) -> Result:
        """Do an operation wholly or not at all, even if the stop button interrupts it."""
        cell_history = self._cell_history
        before, tasks = cell_history.builder.mark, len(cell_history.handles)
        try:
            return operation(*args)
        except (RuntimeFault, KernelFailure) as error:
            raise public_error(error, cell_history.handles) from error.__cause__
        except BaseException as error:
            if not isinstance(error, ValueError | TypeError):  # those are raised before anything changes
                cell_history.restore(cell_history.builder.program, before, cell_history.handles[:tasks])
            raise

    @contextmanager
    def _scope(self, manual: bool, source: SourceLine) -> Iterator[None]:
        self._cell_history.change()
        self._whole(self._cell_history.builder.begin_scope, bool(manual), source)
        try:
            yield
        finally:
            self._whole(self._cell_history.builder.end_scope, source)

    def _access(self, writes: bool, tensor: Tensor, index: int | Iterable[int], value: Any, source: SourceLine) -> Any:
        cell_history = self._cell_history
        cell_history.change()
        view = arguments.view_of(cell_history, tensor)
        element = view.element(as_index(view, index))
        waits = self._whole(cell_history.builder.host_waits, view, writes, tensor._new_handle)
        if writes:
            value = as_element(value, view.dtype, "The value")[()]
        else:
            value = self._whole(cell_history.live.read, element).copy()[0]
        cell_history.builder.add_host_access(writes, element, value, waits, source, view)
        return value
