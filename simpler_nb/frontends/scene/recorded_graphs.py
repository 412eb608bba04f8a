"""Follows rt_submit_graph, whose end nothing announces: the body is over when a call comes from outside it."""

from collections.abc import Sequence
from typing import Any

from simpler_nb.building.builder import Builder
from simpler_nb.model.program import Arg, SourceLine

_OWN_FRAMES = 2  # on the stack when a graph begins, which are not there when its body runs


class ReplayedGraphs:
    """The tracer numbers a graph before its nodes, and the builder after them. `tasks` gives the builder's for each."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.tasks: list[int] = []
        self._caller: tuple[int, ...] = ()
        self._number = -1
        self._names: dict[int, str] = {}

    def begin(
        self, stack: tuple[int, ...], key: int, args: Sequence[Arg], scalars: tuple[Any, ...], source: SourceLine | None
    ) -> bool:
        """False if upstream cannot replay it either. Its id is then the invalid one."""
        self.end()
        name = self._names.setdefault(key, f"graph {len(self._names) + 1}")
        self._caller, self._number = stack[_OWN_FRAMES:], len(self.tasks)
        self.tasks.append(-1)
        return self._builder.begin_graph(name, key, args, scalars, source)

    def note_call(self, stack: tuple[int, ...]) -> None:
        if stack[-len(self._caller) :] != self._caller:
            self.end()

    def end(self) -> None:
        if self._builder.graph:
            self.tasks[self._number] = self._builder.end_graph().index
