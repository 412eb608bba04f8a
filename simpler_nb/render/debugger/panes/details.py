"""What the debugger says of one task or one edge."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from simpler_nb.analysis.ordering.why import why
from simpler_nb.analysis.stepping_in import can_step_into
from simpler_nb.backends.backend import Backend
from simpler_nb.model.dtypes import dtype_label
from simpler_nb.model.dump import Unknown
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.labels import format_view
from simpler_nb.model.message import Location
from simpler_nb.model.program import Program, TaskRecord, Use
from simpler_nb.model.reachability import Link
from simpler_nb.model.signals import Signal, format_signal
from simpler_nb.render.cards.footprint import footprint_image
from simpler_nb.render.messages import ArgumentDetail, EdgeDetail, TaskDetail, TaskPage
from simpler_nb.simulator.execution import Execution

TASKS_PER_PAGE = 64


class Views:
    """Tells views apart by their first use, which is the same in every run of a Program."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._first: dict[int, dict[View, Use]] = {}  # by buffer

    def first_use(self, view: View) -> Use | None:
        """Return the first argument that has this view, or None."""
        if view.buffer not in self._first:
            uses = reversed(self._program.uses.get(view.buffer, ()))
            self._first[view.buffer] = {self._program.view_of(*use): use for use in uses}
        return self._first[view.buffer].get(view)

    def key(self, task: int, arg: int) -> Use:
        """Return the first argument that has the same view as this one."""
        return self.first_use(self._program.view_of(task, arg)) or (task, arg)

    def write_label(self, view: View, name: str) -> str:
        """Name a breakpoint on writes to a view. If several tensors share its name, say which one is meant."""
        program, buffer = self._program, self._program.buffers[view.buffer]
        if buffer.name is None or self._namesakes[buffer.name] == 1:
            return f"write to {name}"
        origin = f"external tensor {buffer.index}" if buffer.owner == EXTERNAL else program.tasks[buffer.owner].label
        return f"write to {name} ({'' if buffer.owner == EXTERNAL else 'from '}{origin.replace('`', '')})"

    @cached_property
    def _namesakes(self) -> Counter[str | None]:
        return Counter(buffer.name for buffer in self._program.buffers)


class TaskDetails:
    """Answers the requests of the Task pane."""

    def __init__(
        self,
        execution: Execution,
        backend: Backend | None,
        views: Views,
        kernels: list[Kernel],
        signals: Mapping[Link, tuple[Signal, Signal]],
    ) -> None:
        self._signals = signals
        self._program, self._dump, self._views = execution.program, execution.dump, views
        self._execution, self._backend = execution, backend
        self._kernel_numbers = {kernel: number for number, kernel in enumerate(kernels)}
        self._formatted: dict[View, tuple[str, str]] = {}
        self.pages = -(-len(self._program.tasks) // TASKS_PER_PAGE)

    def page(self, number: int) -> TaskPage:
        """Describe one page of tasks."""
        tasks = self._program.tasks[number * TASKS_PER_PAGE : (number + 1) * TASKS_PER_PAGE]
        return TaskPage([self._task(task) for task in tasks])

    def edge(self, pred: int, succ: int) -> EdgeDetail:
        """Explain an edge, with a picture of the two views."""
        program, first, last = self._program, self._program.tasks[pred], self._program.tasks[succ]
        if pred not in last.producers and (pair := self._signals.get((pred, succ))):
            sides = zip((first, last), pair, strict=True)
            lines = [
                f"{task.label} {format_signal(program, its, pair[0].cells[0])} ({its.source})." for task, its in sides
            ]
            return EdgeDetail(
                [f"{last.label} needs a signal from {first.label}.", *lines], footprint_image(program, [])
            )
        rows = [edge for edge in last.edges if edge.pred == pred and 0 <= edge.arg < len(last.args)]
        sites = []
        if rows and (view := last.args[rows[0].arg].view):
            written = rows[0].producer_view or program.buffers[view.buffer].whole
            sites = [Location(first.label, None, "", written), Location(last.label, None, "", view)]
        return EdgeDetail(why(program, pred, succ)[1], footprint_image(program, sites, ordered=True))

    def _task(self, task: TaskRecord) -> TaskDetail:
        program = self._program
        facts = [
            program.lanes[task.place.lane] if program.lanes else task.kind.upper() if task.runs_kernel else task.kind
        ]
        facts += [f"kernel {task.kernel_name}"] if task.runs_kernel and task.kernel_name != task.name else []
        facts += [f"{task.blocks:,} blocks"] if task.blocks > 1 else []
        if task.manual:
            facts.append("manual scope")
        if task.inferred:
            facts.append("inferred from the edges")
        return TaskDetail(
            facts,
            kernels=list(dict.fromkeys(self._kernel_numbers[kernel] for kernel in task.kernels if kernel)),
            inside="nodes" if task.nodes else "pipes" if can_step_into(self._execution, self._backend, task) else "",
            edges=[(edge.pred, edge.arg, edge.source) for edge in task.edges],
            consumers=list(program.consumers[task.index]),
            scalars=["?" if isinstance(value, Unknown) else str(value) for value in self._scalars(task)],
            args=[self._argument(task, position) for position in range(len(task.args))],
        )

    def _scalars(self, task: TaskRecord) -> list[object]:
        """A dump repeats them for each block."""
        if task.scalars or self._program.known.kernels:
            return list(task.scalars)
        records = {r.arg: r for r in self._dump.of_task(task.index) if not r.shape}
        return [records[position].load() for position in sorted(records)]

    def _argument(self, task: TaskRecord, position: int) -> ArgumentDetail:
        tag, view = task.args[position].tag, task.args[position].view
        if view is None:
            return ArgumentDetail(tag.spelling, tag.writes, f"argument {position}", "", None, "")
        if view not in self._formatted:
            self._formatted[view] = format_view(self._program, view), f"{dtype_label(view.dtype)}{list(view.shape)}"
        name, layout = self._formatted[view]
        key = self._views.key(task.index, position)
        return ArgumentDetail(tag.spelling, tag.writes, name, layout, key, self._views.write_label(view, name))
