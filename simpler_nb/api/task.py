"""Task and Edge handles, and finding a task by any of its names."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from simpler_nb.analysis.inner import Inner
from simpler_nb.analysis.values.verdict import Verdict
from simpler_nb.api.tensor import Tensor
from simpler_nb.backends.backend import Backend
from simpler_nb.backends.recorder import dumped_scalars
from simpler_nb.frontends.notebook.cells import Cell
from simpler_nb.frontends.notebook.history import Handle
from simpler_nb.model import program as records
from simpler_nb.model.dump import Dump, Unknown
from simpler_nb.model.geometry.overlap import Overlap
from simpler_nb.model.geometry.view import Buffer, View
from simpler_nb.model.ids import id_label, parse_id
from simpler_nb.model.program import EdgeSource, Program
from simpler_nb.support.text import count, listing


@dataclass(frozen=True, slots=True)
class Argument:
    """One argument of a task. Its `tag` is "Input", "InOut", "Output", "New", "NoDep" or "scalar".

    A scalar has a `value`, and the others have a `tensor`. Either is None if a capture did not record it.
    """

    tag: str
    tensor: Tensor | None = None
    value: Any = None

    def __repr__(self) -> str:
        return str(self.value) if self.tag == "scalar" else f"{self.tag}({self.tensor!r})"


class Task(Handle):
    """A submitted task.

    `id` is upstream's number for it: its ring in the upper 32 bits, and its position in that ring in the lower 32.
    `index` is its position in the graph's `tasks`. For a task inside a recorded graph, it is the position in there.
    """

    __slots__ = ("_buffers", "_dump", "_graph", "_nodes", "_record", "_skipped")

    def __init__(
        self,
        record: records.TaskRecord,
        buffers: Sequence[Buffer],
        graph: object,
        cell: Cell | None,
        dump: Dump | None = None,
    ) -> None:
        self._record, self._buffers, self._graph, self._cell, self._dump = record, buffers, graph, cell, dump
        self._nodes: tuple[Task, ...] = ()
        self._skipped = 0  # the records before it that are not in the same list

    @property
    def id(self) -> int:
        return self._record.id

    @property
    def index(self) -> int:
        return self._record.index - self._skipped

    @property
    def nodes(self) -> tuple["Task", ...]:
        """The tasks inside this one, if it is a recorded graph."""
        return self._nodes

    @property
    def name(self) -> str:
        return self._record.name

    @property
    def source(self) -> str | None:
        """The place where the task was submitted, and the text of that line."""
        source = self._record.source
        return f"{source}: {source.text}".removesuffix(": ") if source else None

    @property
    def inferred(self) -> bool:
        """Whether a capture has no record of this task, and we deduced it from the edges."""
        return self._record.inferred

    @property
    def args(self) -> tuple[Argument, ...]:
        """Tensors, then scalars. A capture has its scalars only if they were dumped."""
        scalars = dumped_scalars(self._dump, self._record) if self._dump else self._record.scalars
        tensors = [
            Argument(
                arg.tag.spelling,
                Tensor(self._buffers[arg.view.buffer], arg.view, self._graph, self._cell) if arg.view else None,
            )
            for arg in self._record.args
        ]
        return (*tensors, *(Argument("scalar", None, None if isinstance(v, Unknown) else v) for v in scalars))

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The tensors that it allocated with New."""
        return tuple(
            Tensor(self._buffers[arg.view.buffer], arg.view, self._graph, self._cell, None, arg.manual_dep)
            for arg in self._record.args
            if arg.tag is records.Tag.NEW and arg.view
        )

    @property
    def output(self) -> Tensor:
        """The one tensor that the task allocated with New."""
        outputs = self.outputs
        if len(outputs) != 1:
            hint = (
                "Use .outputs."
                if outputs
                else (
                    "Only New arguments are outputs of the task. "
                    "For an Output or InOut, use the tensor that you passed in."
                )
            )
            raise ValueError(f"{self._record.label} has {count(len(outputs), 'New output')}, not one. {hint}")
        return outputs[0]

    def _adopt(self, tasks: Sequence["Task"], earlier_nodes: int) -> None:
        nodes = self._record.nodes
        self._nodes, self._skipped = tuple(tasks[nodes.start : nodes.stop]), earlier_nodes
        for node in self._nodes:
            node._skipped = nodes.start

    def __repr__(self) -> str:
        return f"<Task {self.name} {id_label(self.id)}>"


TaskName = Task | str | int | tuple[int, int]


@dataclass(frozen=True, slots=True)
class Edge:
    """An edge, which makes `succ` wait for `pred`. `arg` is the argument of `succ` that caused it, or -1."""

    pred: Task
    succ: Task
    arg: int
    source: EdgeSource
    overlap: Overlap | None
    retain: bool

    @property
    def tensor(self) -> Tensor | None:
        """The view of `succ` that made it; None for an explicit edge."""
        return self.succ.args[self.arg].tensor if 0 <= self.arg < len(self.succ._record.args) else None

    def __repr__(self) -> str:
        pred, succ = (f"{task.name} {id_label(task.id)}" for task in (self.pred, self.succ))
        how = [self.source, self.overlap, f"arg {self.arg}" if self.arg >= 0 else None]
        return f"<Edge {pred} → {succ}: {', '.join(filter(None, how))}>"


def nest(tasks: Sequence[Task]) -> tuple[Task, ...]:
    """Give each recorded graph its inner tasks, and return the tasks that are not inside one."""
    outer = tuple(task for task in tasks if not task._record.is_node)
    for position, task in enumerate(outer):
        task._adopt(tasks, task._record.index - position)
    return outer


class Catalog:
    """A Program with its public handles, shared by everything that is made from it.

    `inner` is set if the Program runs on lanes. `test` runs a scene's Program, and compares as its own test does.
    `title` is for the page of a run.
    `made_up` names the scene's inputs that had no real values.
    """

    def __init__(
        self,
        program: Program,
        tasks: Sequence[Task] | None = None,
        inner: Inner | None = None,
        dump: Dump | None = None,
    ) -> None:
        self.program, self.inner, self._dump = program, inner, dump
        self.test: Callable[[Backend], Verdict] | None = None
        self.title = ""
        self.made_up: Sequence[str] = ()
        self._given = tuple(tasks or ())
        self._outer = nest(self.tasks) if program.has_nodes else ()

    @cached_property
    def tasks(self) -> tuple[Task, ...]:
        """A handle for every task, including those inside recorded graphs."""
        program = self.program
        return self._given or tuple([Task(each, program.buffers, None, None, self._dump) for each in program.tasks])

    @property
    def outer_tasks(self) -> tuple[Task, ...]:
        return self._outer or self.tasks

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        """A handle for every edge."""
        tasks = self.tasks
        return tuple(
            [Edge(tasks[e.pred], tasks[e.succ], e.arg, e.source, e.overlap, e.retain) for e in self.program.outer_edges]
        )

    def of(self, program: Program) -> "Catalog":
        """Return the Catalog for this Program, or for a Program inside one of its tasks."""
        return self if program is self.program else Catalog(program)

    def index(self, task: TaskName) -> int:
        """Return the position of a task that is given by its handle, its name or its id. A number is always an id."""
        program = self.program
        if isinstance(task, Task):
            if (index := task._record.index) < len(self.tasks) and program.tasks[index] is task._record:
                return index
            raise ValueError(
                f"{task!r} is not one of these tasks: it is from another graph, or from another run of its cell."
            )
        named = [record for record in program.tasks if record.name == task] if isinstance(task, str) else []
        if len(named) > 1:
            labels = listing([id_label(record.id) for record in named], most=6)
            raise ValueError(f"{count(len(named), 'task')} are called {task!r}: {labels}. Name one by its id.")
        if named:
            return named[0].index
        task_id = parse_id(task)
        if task_id is not None and task_id in program.index_of_id:
            return program.index_of_id[task_id]
        close = difflib.get_close_matches(str(task), {record.name for record in program.tasks}, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else 'Give a task, its name, or an id such as "r1t0".'
        raise ValueError(f"There is no task {task!r}. {hint}")

    def view(self, tensor: Tensor | str) -> View:
        """Return the view of a tensor that is given by its handle or its name."""
        buffers = self.program.buffers
        if isinstance(tensor, Tensor):
            if tensor._buffer.index < len(buffers) and buffers[tensor._buffer.index] is tensor._buffer:
                return tensor._view
            raise ValueError(
                f"{tensor!r} is not part of this run: it is from another graph, or was made after the run."
            )
        if not isinstance(tensor, str):
            raise TypeError(f"Expected a tensor or its name, not {type(tensor).__name__}.")
        named = self.buffers_by_name.get(tensor, [])
        if len(named) == 1:
            return named[0].whole
        if named:
            raise ValueError(
                f"{count(len(named), 'tensor')} are called {tensor!r}. Use the tensor itself, or (task, arg)."
            )
        names = [repr(buffer.name) for buffer in buffers if buffer.name is not None]
        raise ValueError(f"No tensor is called {tensor!r}. The names are: {listing(names, most=8) or 'none'}.")

    @cached_property
    def buffers_by_name(self) -> dict[str, list[Buffer]]:
        """The buffers that have each name."""
        named: dict[str, list[Buffer]] = {}
        for buffer in self.program.buffers:
            named.setdefault(self.program.buffer_name(buffer.index), []).append(buffer)
        return named
