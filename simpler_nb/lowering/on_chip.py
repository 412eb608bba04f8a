"""A tile kernel as a real kernel for a chip. It is built and run as a scene of one task, with the user's upstream."""

import tempfile
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from simpler_nb.api.cpp import has_upstream, target_for
from simpler_nb.api.scene import Scene, scene
from simpler_nb.building.builder import Builder
from simpler_nb.codegen.pto.kernel import pto_source
from simpler_nb.codegen.scene.files import outputs_of, scene_files
from simpler_nb.codegen.scene.folder import write_files
from simpler_nb.frontends.tile.language.arguments import check_values, copy_values, group_sizes
from simpler_nb.frontends.tile.language.interpreter import interpret
from simpler_nb.frontends.tile.language.ir import Routine, TileError
from simpler_nb.frontends.tile.language.tracing import Tracer
from simpler_nb.lowering.results import GeneratedSource, Verification
from simpler_nb.model.dtypes import Array
from simpler_nb.model.dump import AFTER, Unknown
from simpler_nb.model.errors import SceneError
from simpler_nb.model.geometry.view import View
from simpler_nb.model.kernel import slots_of
from simpler_nb.model.program import PLAIN_LAUNCH, Arg, Program, Tag, kind_of
from simpler_nb.simulator.machine import Machine
from simpler_nb.targets.target import DEFAULT_TARGET, RING_RUNTIME
from simpler_nb.tile.tile_kernel import TracedCallable


class _Written:
    """The real kernel for one routine, and how far it has been tested."""

    def __init__(self, routine: Routine, chip: str) -> None:
        self.code, self.target, self.level = pto_source(routine, chip, DEFAULT_TARGET.spellings), chip, "generated"
        self.opened: Scene | None = None

    @cached_property
    def folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="simpler-nb-kernel-")


class ChipKernel(TracedCallable):
    """A tile kernel in PTO instructions. `compile_incore` makes it. Only `source` works without upstream."""

    def __init__(self, tracer: Tracer, chip: str) -> None:
        super().__init__(tracer)
        self._chip, self._by_routine = chip, dict[Routine, _Written]()

    def __call__(self, *args: Any) -> None:
        """Run the real kernel on numpy arrays, with the CPU simulator's version of each instruction."""
        written = self._written(args)
        check_values(self._tracer.routine(args), args)
        (kernel,) = (written.opened or self._open(args)).kernels.values()
        kernel(*args)

    def source(self, *args: Any) -> GeneratedSource:
        """Return the real kernel's C++ for these arguments."""
        return GeneratedSource._of(self._written(args))

    def build(self, *args: Any) -> GeneratedSource:
        """Compile the real kernel for upstream's simulator, without running it."""
        self._open(args)
        return self.source(*args)

    def verify(self, *args: Any) -> Verification:
        """Run the real kernel on upstream's simulator, and compare what it writes with the interpreter's results."""
        routine, written = self._tracer.routine(args), self._written(args)
        expected = copy_values(routine.signature, args)
        check_values(routine, expected)
        interpret(routine, expected)
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            execution = self._open(args).capture(Path(folder, "run"))._execution
            stored = {routine.names[tensor]: tensor.position for tensor in routine.tensors if tensor in routine.stored}
            values = {}
            for name, position in stored.items():
                if isinstance(value := execution.dump.array(0, position, AFTER), Unknown):
                    reason = execution.failure.message if execution.failure else f"`{name}` is unknown: {value.reason}."
                    raise SceneError(f"The simulator gave no result for `{self.name}`. {reason}")
                values[name] = np.array(value).reshape(expected[position].shape)
        return Verification(written, [values], {name: expected[at] for name, at in stored.items()}, [routine])

    def __repr__(self) -> str:
        return f"<CompiledKernel {self._tracer.name} for {self._chip}>"

    def _written(self, args: Sequence[Any]) -> _Written:
        if (routine := self._tracer.routine(args)) not in self._by_routine:
            self._by_routine[routine] = _Written(routine, self._chip)
        return self._by_routine[routine]

    def _open(self, args: Sequence[Any]) -> Scene:
        """Write and compile a scene whose one task runs the kernel on these arguments."""
        written = self._written(args)
        if not has_upstream():
            raise SceneError(
                f"Running a kernel for {self._chip} needs simpler and its simulator. Set SIMPLER_PYTHON to a "
                "Python that has them. `source(...)` works without."
            )
        program, folder = self._one_task(args), Path(written.folder.name)
        unchanged = {
            buffer.index: np.asarray(buffer.initial) for buffer in outputs_of(program)
        }  # verify compares instead
        files = scene_files(program, target_for(program, self._chip), "kernel", Machine(f"{self._chip}sim"), unchanged)
        write_files(folder, files.contents)
        written.opened = scene(folder / files.test)
        written.level = "compiled" if written.level == "generated" else written.level
        return written.opened

    def _one_task(self, args: Sequence[Any]) -> Program:
        """Arguments that overlap become views of one tensor."""
        routine, builder = self._tracer.routine(args), Builder(RING_RUNTIME, DEFAULT_TARGET)
        if [tensor.position for tensor in routine.tensors] != list(range(len(routine.tensors))):
            raise TileError(f"`{self.name}` takes a number before an array, but a real kernel's tensors come first.")
        sizes, buffers, tensors = group_sizes(routine.signature), dict[int, int](), []
        memories: dict[int, Array] = {
            each.group: np.zeros(-(-sizes[each.group] // each.dtype.itemsize), each.dtype) for each in routine.tensors
        }
        for tensor in routine.tensors:
            if (memory := memories[tensor.group]).dtype != tensor.dtype:
                raise TileError(
                    f"`{routine.names[tensor]}` overlaps an argument of another type, which a scene cannot have."
                )
            shape, strides = (each[2 - max(tensor.rank, 1) :] for each in (tensor.shape, tensor.strides))
            view = View(
                buffers.setdefault(tensor.group, len(buffers)),
                tensor.offset // memory.itemsize,
                shape,
                tuple(max(stride, 1) for stride in strides),
                tensor.dtype,
            )
            view.on(memory)[...] = args[tensor.position]
            tensors.append(Arg(Tag.INOUT if tensor in routine.stored else Tag.INPUT, view))
        for memory in memories.values():
            builder.add_external(memory.shape, memory.dtype, None, memory)
        scalars = tuple(np.float32(each) if isinstance(each, float) else each for each in args[len(tensors) :])
        kernels = slots_of(self.kernel_for(args[: len(tensors)], scalars))
        builder.submit(self.name, kind_of(kernels), kernels, list(tensors), scalars, PLAIN_LAUNCH, None)
        return builder.program
