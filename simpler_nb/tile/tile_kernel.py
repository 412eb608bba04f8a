"""A function in the tile language, which can be called, traced, or submitted as a task."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from simpler_nb.analysis.inner import Inner, Nesting
from simpler_nb.frontends.notebook.cells import tracker
from simpler_nb.frontends.tile.language.arguments import check_values
from simpler_nb.frontends.tile.language.interpreter import interpret
from simpler_nb.frontends.tile.language.recorder import ACTIVE
from simpler_nb.frontends.tile.language.tracing import Tracer
from simpler_nb.model.dtypes import Array
from simpler_nb.model.kernel import Core, Kernel
from simpler_nb.model.program import TaskRecord
from simpler_nb.tile.tile_program import TileProgram


class TracedCallable(Nesting):
    """What a tile kernel and its compiled forms share: one tracer, and a way to be a task's kernel."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._task_kernels: dict[Core, Kernel] = {}
        self.name = self.__name__ = tracer.name
        self.__doc__ = tracer.function.__doc__

    @abstractmethod
    def __call__(self, *args: Any) -> Any: ...

    def kernel_for(self, arrays: Sequence[Array], scalars: Sequence[Any]) -> Kernel:
        """A kernel that multiplies matrices runs on a cube core, and any other on a vector core."""
        core: Core = "aic" if self._tracer.routine([*arrays, *scalars]).accumulators else "aiv"
        if core not in self._task_kernels:
            self._task_kernels[core] = Kernel(core, self, self._tracer.name)
        return self._task_kernels[core]

    def inside(self, task: TaskRecord, arrays: Sequence[Array], chip: str) -> Inner:
        args = [*arrays, *task.scalars]
        program = TileProgram._traced(routine := self._tracer.routine(args), args)
        how = "with its own flags"
        if not any(op.pipes for op in routine.ops):
            how = "as it is written: with no flags. `trace(...).sync()` would place them"
        return program._pipes(chip, [f"Inside {task.label}, {how}."])


class TileKernel(TracedCallable):
    """Made by `@tl.kernel`."""

    def __call__(self, *args: Any) -> Any:
        """Interpret the kernel on numpy arrays. Called from another tile kernel, it becomes a part of that one."""
        if ACTIVE.get():
            return self._tracer.function(*args)
        routine = self._tracer.routine(args)
        check_values(routine, args)
        return interpret(routine, args)

    def trace(self, *args: Any) -> TileProgram:
        """The kernel's operations for these arguments. It keeps a copy of their values, and runs nothing."""
        return TileProgram._traced(self._tracer.routine(args), args)

    def __repr__(self) -> str:
        return f"<TileKernel {self._tracer.name}>"


def kernel(function: Callable[..., Any]) -> TileKernel:
    """Make a tile kernel of a function that takes arrays, then scalars, and writes its results with `tl.store`."""
    tracker.attach()
    return TileKernel(Tracer(function))
