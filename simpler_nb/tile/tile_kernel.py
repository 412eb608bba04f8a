"""The `@tl.kernel` decorator, and the object that it returns."""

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
    """The base class of tile kernels and their compiled forms. It lets both be submitted as tasks."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._task_kernels: dict[Core, Kernel] = {}
        self.name = self.__name__ = tracer.name
        self.__doc__ = tracer.function.__doc__

    @abstractmethod
    def __call__(self, *args: Any) -> Any: ...

    def kernel_for(self, arrays: Sequence[Array], scalars: Sequence[Any]) -> Kernel:
        """Return the Kernel to submit for these arguments: on a cube core if it uses `mma`, else on a vector core."""
        core: Core = "aic" if self._tracer.routine([*arrays, *scalars]).accumulators else "aiv"
        if core not in self._task_kernels:
            self._task_kernels[core] = Kernel(core, self, self._tracer.name)
        return self._task_kernels[core]

    def inside(self, task: TaskRecord, arrays: Sequence[Array], chip: str) -> Inner:
        """Return the operations of one task's call as a program on pipes, for the debugger to step into."""
        args = [*arrays, *task.scalars]
        program = TileProgram._traced(routine := self._tracer.routine(args), args)
        how = "with its own flags"
        if not any(op.pipes for op in routine.ops):
            how = "which has no flags. `trace(...).sync()` would insert them"
        return program._pipes(chip, [f"Inside {task.label}, {how}."])


class TileKernel(TracedCallable):
    """A kernel in the tile language, made by `@tl.kernel`. You can call it, trace it, or submit it as a task."""

    def __call__(self, *args: Any) -> Any:
        """Interpret the kernel on numpy arrays. When another tile kernel calls it, it is inlined into that kernel."""
        if ACTIVE.get():
            return self._tracer.function(*args)
        routine = self._tracer.routine(args)
        check_values(routine, args)
        return interpret(routine, args)

    def trace(self, *args: Any) -> TileProgram:
        """Return the kernel's operations for these arguments as a TileProgram. The arguments are copied, not
        changed.
        """
        return TileProgram._traced(self._tracer.routine(args), args)

    def __repr__(self) -> str:
        return f"<TileKernel {self._tracer.name}>"


def kernel(function: Callable[..., Any]) -> TileKernel:
    """Turn a function into a tile kernel. The function takes arrays, then scalars, and writes with `tl.store`."""
    tracker.attach()
    return TileKernel(Tracer(function))
