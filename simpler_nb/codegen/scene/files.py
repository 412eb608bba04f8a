"""Makes all the files of a scene: the orchestration, the kernels, the data and the test."""

import io
import zipfile
from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from simpler_nb.backends.native.interface import native_code
from simpler_nb.codegen.code import Identifiers
from simpler_nb.codegen.scene.kernels import SceneKernel, choose_kernels, kernel_source
from simpler_nb.codegen.scene.orchestration import Orchestration, write_orchestration
from simpler_nb.codegen.scene.test_file import (
    CONFTEST,
    DATA_FILE,
    ORCHESTRATION_FILE,
    TestKernel,
    TestTensor,
    test_source,
)
from simpler_nb.model.dtypes import Array, dtype_label
from simpler_nb.model.geometry.view import EXTERNAL, Buffer
from simpler_nb.model.program import HostAccess, Program, Tag
from simpler_nb.simulator.machine import Machine
from simpler_nb.targets.target import Target

# A chip adds in another order than numpy does, so these are looser than our defaults. The coarsest type is first.
_TOLERANCES = {"float8_e4m3fn": 0.125, "bfloat16": 2e-2, "float16": 2e-3, "float32": 1e-4}


class SceneFiles(Struct, frozen=True):
    """The contents of a scene's files by their names, the name of its test, and what did not carry over."""

    contents: dict[str, bytes]
    test: str
    remarks: list[str]


def orchestration_of(program: Program, target: Target) -> Orchestration:
    """Write only the orchestration."""
    kernels = choose_kernels(program)
    return write_orchestration(program, target, [kernel.name for kernel in kernels.all], kernels.func_ids)


def outputs_of(program: Program) -> list[Buffer]:
    """List the external tensors that the test must have golden values for: those that come back, and may be written."""
    written = {op.view.buffer for op in program.ops if isinstance(op, HostAccess) and op.writes}
    written |= {arg.view.buffer for task in program.tasks for arg in task.args if arg.view and arg.tag is not Tag.INPUT}
    externals = (buffer for buffer in program.buffers if buffer.owner == EXTERNAL and not buffer.input_only)
    return [buffer for buffer in externals if buffer.index in written or buffer.initial is None]


def scene_files(
    program: Program, target: Target, name: str, machine: Machine, golden: Mapping[int, Array]
) -> SceneFiles:
    """Make a scene's files. `golden` has the expected value of each of the `outputs_of` the Program, by its buffer."""
    kernels = choose_kernels(program)
    orchestration = write_orchestration(program, target, [kernel.name for kernel in kernels.all], kernels.func_ids)
    contents = {ORCHESTRATION_FILE: str(orchestration.code).encode(), "conftest.py": CONFTEST.encode()}
    listed = []
    for kernel in kernels.all:
        if source := kernel_source(kernel, target.chip, target.spellings):
            contents[_file_of(kernel)] = str(source).encode()
        listed.append(TestKernel(kernel.kernel.name, _file_of(kernel), kernel.kernel.core, kernel.directions))

    tensors, arrays = [], {}
    for tensor, buffer in orchestration.tensors.items():
        is_given = buffer.initial is not None
        arrays[f"in__{tensor}"] = np.zeros(buffer.shape, buffer.dtype) if buffer.initial is None else buffer.initial
        if buffer.index in golden:
            arrays[f"out__{tensor}"] = golden[buffer.index]
        tensors.append(
            TestTensor(tensor, buffer.dtype, "in" if buffer.index not in golden else "inout" if is_given else "out")
        )
    contents[DATA_FILE] = _npz(arrays)

    stem = Identifiers().claim(name.lower()).rstrip("_")
    case, types = stem.title().replace("_", ""), {dtype_label(buffer.dtype) for buffer in program.buffers}
    tolerance = next((limit for dtype, limit in _TOLERANCES.items() if dtype in types), 0.0)
    contents[test := f"test_{stem}.py"] = test_source(
        case, program.runtime, machine, tensors, listed, tolerance
    ).encode()
    return SceneFiles(contents, test, orchestration.remarks)


def _file_of(kernel: SceneKernel) -> str:
    real = native_code(kernel.kernel)
    return real.source_file if real else f"kernels/{kernel.name}.cpp"


def _npz(arrays: Mapping[str, Array]) -> bytes:
    """Pack arrays as integers. Equal arrays give equal bytes, which `np.savez` does not, as it records the time."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, np.ascontiguousarray(array).view(f"i{array.itemsize}"))
    return packed.getvalue()
