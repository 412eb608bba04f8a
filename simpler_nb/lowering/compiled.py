"""`compile_incore`, which translates a tile kernel to C++ or CUDA and builds it with the system's compiler."""

from typing import Any, Literal

from simpler_nb.codegen.cpu import cpu_source
from simpler_nb.codegen.emitter import Options
from simpler_nb.codegen.host_code import cuda_source
from simpler_nb.codegen.native import TARGETS, Native, c_arguments
from simpler_nb.frontends.tile.language.arguments import check_values, copy_values
from simpler_nb.frontends.tile.language.interpreter import interpret
from simpler_nb.frontends.tile.language.ir import Routine
from simpler_nb.frontends.tile.language.tracing import Tracer, tracer_of
from simpler_nb.lowering.on_chip import ChipKernel
from simpler_nb.lowering.results import GeneratedSource, Verification
from simpler_nb.targets.chips import CHIPS
from simpler_nb.tile.tile_kernel import TileKernel, TracedCallable


class CompiledKernel(TracedCallable):
    """A tile kernel that runs as generated code. `compile_incore` makes it.

    Each combination of argument types and shapes gets its own source, which is built at its first call.
    """

    def __init__(self, tracer: Tracer, target: str, options: Options) -> None:
        super().__init__(tracer)
        self._target, self._options = target, options
        self._natives: dict[Routine, Native] = {}

    def __call__(self, *args: Any) -> None:
        """Run the generated code on numpy arrays. It never falls back to the interpreter."""
        routine = self._tracer.routine(args)
        check_values(routine, args)
        self._native(routine)(*c_arguments(routine.signature, args))

    def source(self, *args: Any) -> GeneratedSource:
        """Return the generated code for these arguments. This needs no compiler."""
        return GeneratedSource._of(self._native(self._tracer.routine(args)))

    def build(self, *args: Any) -> GeneratedSource:
        """Compile the code for these arguments without running it. The "cuda" target needs nvcc for this, but no
        GPU.
        """
        native = self._native(self._tracer.routine(args))
        native.build()
        return GeneratedSource._of(native)

    def verify(self, *args: Any) -> Verification:
        """Run the generated code and the interpreter on copies of the arguments, and compare what they write."""
        routine = self._tracer.routine(args)
        native = self._native(routine)
        written = {routine.names[tensor]: tensor.position for tensor in routine.tensors if tensor in routine.stored}
        expected = copy_values(routine.signature, args)
        check_values(routine, expected)
        attempts = []
        for descending in native.orders:
            copies = copy_values(routine.signature, args)
            native(*c_arguments(routine.signature, copies), descending=descending)
            attempts.append({name: copies[position] for name, position in written.items()})
        interpret(routine, expected)
        return Verification(native, attempts, {name: expected[at] for name, at in written.items()}, [routine])

    def __repr__(self) -> str:
        return f"<CompiledKernel {self._tracer.name} for {self._target}>"

    def _native(self, routine: Routine) -> Native:
        if routine not in self._natives:
            generate, level = (cpu_source, "generated") if self._target == "cpu" else (cuda_source, "checked")
            self._natives[routine] = Native(*generate(routine, self._options), self._target, level)
        return self._natives[routine]


def compile_incore(
    kernel: TileKernel,
    target: Literal["cpu", "cuda", "cuda-emulated", "a2a3", "a5"] = "cpu",
    *,
    index: Literal["int32", "int64"] = "int64",
    restrict: bool = True,
) -> CompiledKernel | ChipKernel:
    """Return a version of a tile kernel that runs as generated code. You can call it, or submit it as a task.

    "a2a3" and "a5" give a real kernel for that chip, in PTO instructions. The two options are for the other targets.
    `index` is the type of loop variables and offsets. "int32" is refused if an index could overflow. With `restrict`,
    each pointer is marked `__restrict__`, unless it overlaps another argument and one of the two is written.
    """
    if (tracer := tracer_of(kernel)) is None:
        raise TypeError(f"compile_incore takes a function decorated with @tl.kernel; got {kernel!r}.")
    if target not in TARGETS:
        raise ValueError(f"target must be one of {', '.join(map(repr, TARGETS))}; got {target!r}.")
    if index not in ("int32", "int64"):
        raise ValueError(f'index must be "int32" or "int64"; got {index!r}.')
    if not isinstance(restrict, bool):
        raise TypeError(
            f"restrict must be True or False; got {restrict!r}. It cannot be forced on arguments that overlap."
        )
    if target in CHIPS:
        if (index, restrict) != ("int64", True):
            raise ValueError(f"index and restrict do not apply to a kernel for {target}.")
        return ChipKernel(tracer, target)
    return CompiledKernel(tracer, target, Options(index, restrict))
