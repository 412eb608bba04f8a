"""From the path of a scene to its Program: ask the worker, compile, and trace."""

import os
import sys
import tempfile
from collections.abc import Mapping
from contextlib import closing
from math import prod
from pathlib import Path
from typing import IO

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.backends.sources import Sources
from simpler_nb.building.builder import Builder
from simpler_nb.frontends.scene.description import Arguments, Description, Judgement, Selection, TensorPlace
from simpler_nb.frontends.scene.interpreter import WorkerDied, ask
from simpler_nb.frontends.scene.toolchain import Progress, build
from simpler_nb.frontends.scene.transcript import trace
from simpler_nb.frontends.scene.worker import unknown_version
from simpler_nb.model.dtypes import Array, as_dtype, bits
from simpler_nb.model.dump import DIRECTION_OF_TAG
from simpler_nb.model.errors import SceneError
from simpler_nb.model.geometry.view import as_shape
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import Program, Tag
from simpler_nb.simulator.machine import Machine
from simpler_nb.support.collector import collector_paused
from simpler_nb.targets.target import DEFAULT_TARGET


class Opened(Struct, frozen=True):
    """The test's tensors are the builder's first buffers."""

    selection: Selection
    description: Description
    builder: Builder
    machine: Machine
    kernels: list[Kernel]
    golden: dict[str, Array]
    computes_golden: bool  # whether compute_golden changed anything
    notes: list[str]
    asks_for_cores: bool
    sources: Sources


def find_scene(path: Path) -> Path | None:
    """The test file or the PyPTO build folder that a path stands for, if it stands for one. No code is run."""
    if path.is_file():
        in_build = path.name in ("kernel_config.py", "golden.py") and (path.parent / "kernel_config.py").exists()
        return path.parent if in_build else path if path.suffix == ".py" else None
    return path if (path / "kernel_config.py").is_file() or (path / "next_levels").is_dir() else None


@collector_paused()
def open_scene(selection: Selection, progress: Progress) -> Opened:
    if sys.platform != "linux":
        raise SceneError("Scenes open only on Linux: run the test yourself, and open its output folder.")
    with tempfile.TemporaryFile() as values, closing(ask("describe", selection, _path_of(values))) as answers:
        description = next(answers)
        assert isinstance(description, Description)
        as_imported = Sources.of(description.files)
        target = replace(DEFAULT_TARGET, chip=description.platform.removesuffix("sim"))
        if description.runtime not in target.runtimes:
            raise SceneError(unknown_version(f"it has the runtime {description.runtime}"))
        built = build(description, progress)  # meanwhile, the worker computes the golden values
        (arguments,) = answers
        assert isinstance(arguments, Arguments)
        sources = Sources.joined([*built.sources, as_imported, Sources.of(arguments.files)])
        builder, golden, computes = Builder(description.runtime, target), {}, False
        for tensor in arguments.tensors:
            initial = _read(values, tensor.initial, tensor)
            shape, dtype = as_shape(tensor.shape), as_dtype(tensor.dtype)
            given = None if tensor.direction == "out" else initial
            builder.add_external(shape, dtype, tensor.name, given, input_only=tensor.direction == "in")
            if tensor.golden is not None:
                golden[tensor.name] = _read(values, tensor.golden, tensor)
                computes |= not np.array_equal(bits(golden[tensor.name]), bits(initial))
    rings = description.rings
    machine = Machine(description.platform, None, rings["task_window"], rings["heap_bytes"], rings["dep_pool"])
    transcript = trace(built, description, builder, arguments.scalars, machine.clusters)
    notes = [*built.notes, *transcript.notes]
    if (commit := description.checkout.commit) and not commit.startswith(target.version):
        notes.append(f"The model follows simpler at commit {target.version}, and this checkout is at {commit[:7]}.")
    kernels = list(built.kernels.values())
    return Opened(
        selection, description, builder, machine, kernels, golden, computes, notes, transcript.asks_for_cores, sources
    )


def judge(selection: Selection, outputs: Mapping[str, Array]) -> Judgement:
    """What the test's own compare_outputs says of these values."""
    with tempfile.TemporaryFile() as values:
        values.writelines(output.tobytes() for output in outputs.values())
        values.flush()
        (judgement,) = ask("judge", selection, _path_of(values), names=list(outputs))
    assert isinstance(judgement, Judgement)
    return judgement


def run_upstream(selection: Selection, program: Program, folder: Path, log: Path) -> Judgement:
    """On the real runtime, which writes its files into the folder."""
    try:
        (judgement,) = ask("capture", selection, folder, log, signatures=_missing_signatures(program))
    except WorkerDied as death:
        return Judgement(passed=False, reason=str(death), finished=False)
    assert isinstance(judgement, Judgement)
    return judgement


def _missing_signatures(program: Program) -> dict[int, list[str]]:
    """Upstream dumps nothing of a kernel that has none. Here it is what all of the kernel's tasks agree on."""
    tags: dict[int, set[tuple[Tag, ...]]] = {}
    for task in program.tasks:
        for kernel in task.kernels:
            if kernel and kernel.signature is None and kernel.func_id is not None:
                tags.setdefault(kernel.func_id, set()).add(tuple(arg.tag for arg in task.args))
    directions = {
        func_id: [{DIRECTION_OF_TAG[tag] for tag in column} for column in zip(*rows, strict=False)]
        for func_id, rows in tags.items()
    }
    return {func_id: [min(each) if len(each) == 1 else "inout" for each in own] for func_id, own in directions.items()}


def _path_of(file: IO[bytes]) -> Path:
    """Return the path by which the worker opens a file that has no name, and so is gone however we are ended."""
    return Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")


def _read(file: IO[bytes], offset: int, tensor: TensorPlace) -> Array:
    dtype = as_dtype(tensor.dtype)
    data = np.fromfile(_path_of(file), np.uint8, prod(tensor.shape) * dtype.itemsize, offset=offset)
    return data.view(dtype).reshape(tensor.shape)
