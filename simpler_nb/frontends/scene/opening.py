"""Opens a scene: asks the worker about it, compiles it, measures the checkout, and traces the orchestration."""

import os
import sys
import tempfile
from collections.abc import Generator, Mapping
from contextlib import closing
from math import prod
from pathlib import Path
from typing import IO

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.timing.sizing import with_ample_rings
from simpler_nb.backends.sources import Sources
from simpler_nb.building.builder import Builder
from simpler_nb.frontends.scene.description import Arguments, Description, HostScene, Judgement, Selection, TensorPlace
from simpler_nb.frontends.scene.experiments import FULL_RINGS
from simpler_nb.frontends.scene.generated import with_stable_paths
from simpler_nb.frontends.scene.headers import Headers
from simpler_nb.frontends.scene.interpreter import Answer, WorkerDied, ask
from simpler_nb.frontends.scene.probe import measured_target
from simpler_nb.frontends.scene.ring_sizes import ring_sizes
from simpler_nb.frontends.scene.toolchain import Build, Progress, build, make_kernels
from simpler_nb.frontends.scene.transcript import trace
from simpler_nb.model.accesses import Accesses
from simpler_nb.model.dtypes import Array, as_dtype, bits
from simpler_nb.model.dump import DIRECTION_OF_TAG
from simpler_nb.model.errors import SceneError
from simpler_nb.model.geometry.view import as_shape
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import Program, Tag, runtime_of
from simpler_nb.simulator.machine import Machine
from simpler_nb.support.collector import collector_paused
from simpler_nb.support.text import listing
from simpler_nb.targets.target import Target


class ScriptResult(Struct, frozen=True):
    """How one dispatch went in the script that made it.

    The script was given `outputs`, which is empty if the run stopped early. `judgement` is None if the script was not
    seen to compare them. `times` counts the equal dispatches. `remark` says whose mistake a failure is, if known.
    """

    outputs: dict[str, Array]
    judgement: Judgement | None
    times: int
    remark: str
    accesses: Accesses | None  # of the run that gave the outputs

    @property
    def went_wrong(self) -> bool:
        return not self.outputs or (self.judgement is not None and not self.judgement.passed)


class Opened(Struct, frozen=True):
    """A scene that has been compiled and traced. The builder's first buffers are the test's tensors."""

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
    script: ScriptResult | None = None
    problem: str = ""  # an error of the script that no dispatch accounts for


def find_scene(path: Path) -> Path | None:
    """Return the test file or the PyPTO build folder that a path refers to, or None. No code is run."""
    if path.is_file():
        in_build = path.name in ("kernel_config.py", "golden.py") and (path.parent / "kernel_config.py").exists()
        return path.parent if in_build else path if path.suffix == ".py" else None
    return path if (path / "kernel_config.py").is_file() or (path / "next_levels").is_dir() else None


@collector_paused()
def open_scene(selection: Selection, progress: Progress) -> Opened | None:
    """Compile and trace a scene. This runs the user's code, in other processes.

    Return None for a scene on several chips, which `scripts.run_script` opens.
    """
    require_linux()
    with tempfile.TemporaryFile() as values, closing(_ask(selection, "describe", path_of(values))) as answers:
        description = next(answers)
        if isinstance(description, HostScene):
            list(answers)
            return None
        assert isinstance(description, Description)
        as_imported, description = Sources.of(description.files), with_stable_paths(description)
        headers = Headers(description.checkout)
        built = build(description, headers, progress)  # meanwhile, the worker computes the golden values
        (arguments,) = answers
        assert isinstance(arguments, Arguments)
        sources = [as_imported, Sources.of([*arguments.files, *description.generated.values()])]
        opened = assemble(selection, description, headers, built, arguments, values)
    return replace(opened, sources=Sources.joined([opened.sources, *sources]))


def require_linux() -> None:
    """Raise SceneError on any other system."""
    if sys.platform != "linux":
        raise SceneError("Scenes open only on Linux. Run the test yourself, and open its output folder.")


def assemble(
    selection: Selection,
    description: Description,
    headers: Headers,
    built: Build,
    arguments: Arguments,
    values: IO[bytes],
) -> Opened:
    """Trace a compiled orchestration on its arguments, which the worker has written to `values`."""
    target = measured_target(selection.python, description.checkout, headers)
    builder, golden, computes = Builder(description.checkout.runtime, target), {}, False
    builder.is_generated = bool(description.generated)
    add_tensors(builder, arguments, values)
    for tensor in arguments.tensors:
        if tensor.golden is not None:
            golden[tensor.name] = read_tensor(values, tensor.golden, tensor)
            computes |= not np.array_equal(bits(golden[tensor.name]), bits(read_tensor(values, tensor.initial, tensor)))
    notes = [doubt.reason for doubt in target.doubts if doubt.rules]
    machine, kernels = machine_for(description, target, notes), make_kernels(built, description, target, notes)
    transcript = trace(built, description, kernels, builder, arguments.scalars, machine.clusters)
    if any(FULL_RINGS in doubt.rules for doubt in target.doubts):
        machine = with_ample_rings(builder.program, machine)
    notes += transcript.notes
    if description.made_up:
        names = listing([f"`{name}`" for name in description.made_up])
        notes.append(f"The folder has no values for {names}, so they were made up, with seed {selection.seed}.")
    parts = builder, machine, list(kernels.values()), golden, computes, notes, transcript.asks_for_cores
    return Opened(selection, description, *parts, Sources.joined(built.sources))


def add_tensors(builder: Builder, arguments: Arguments, values: IO[bytes]) -> None:
    """Give a builder the test's tensors. What an output holds is not copied to the device."""
    zeroes_outputs = runtime_of(builder.program).zeroes_outputs
    for tensor in arguments.tensors:
        initial = read_tensor(values, tensor.initial, tensor)
        given: Array | None = initial
        if tensor.direction == "out":
            given = np.zeros_like(initial) if zeroes_outputs else None
        shape, dtype = as_shape(tensor.shape), as_dtype(tensor.dtype)
        builder.add_external(shape, dtype, tensor.name, given, tensor.direction == "in", tensor.window)


def machine_for(description: Description, target: Target, notes: list[str]) -> Machine:
    """Return the machine that the case would run on."""
    sizes = ring_sizes(description.ring_sizes, {**os.environ, **description.environment}, target, notes)
    window = sizes["task_window"][0]
    if target.runtimes[description.checkout.runtime].heap_grows and window.bit_count() > 1:
        # Since host_build_graph has no ring, it takes any size. A Machine takes only a power of 2.
        sizes["task_window"] = [max(1 << window.bit_length(), 4)] * len(sizes["task_window"])
        notes.append(f"The model has room for {sizes['task_window'][0]:,} tasks, where the case allows {window:,}.")
    return Machine(description.platform, description.clusters, **sizes)


def _ask(
    selection: Selection, verb: str, place: Path, log: Path | None = None, **options: object
) -> Generator[Answer, None, None]:
    return ask(selection.python, verb, place, selection, log, **options)


def judge(selection: Selection, outputs: Mapping[str, Array]) -> Judgement:
    """Return what the test's own comparison says about these outputs."""
    with tempfile.TemporaryFile() as values:
        values.writelines(output.tobytes() for output in outputs.values())
        values.flush()
        (judgement,) = _ask(selection, "judge", path_of(values), names=list(outputs))
    assert isinstance(judgement, Judgement)
    return judgement


def run_upstream(selection: Selection, program: Program, folder: Path, log: Path, device: int) -> Judgement:
    """Run the scene on upstream's real runtime, which writes its files into the folder."""
    try:
        (judgement,) = _ask(selection, "capture", folder, log, signatures=_missing_signatures(program), device=device)
    except WorkerDied as death:
        return Judgement(passed=False, reason=str(death), finished=False)
    assert isinstance(judgement, Judgement)
    return judgement


def _missing_signatures(program: Program) -> dict[int, list[str]]:
    """Make a signature from the tags for each kernel that has none. Upstream dumps nothing without one."""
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


def path_of(file: IO[bytes]) -> Path:
    """Return a path by which the worker can open a temporary file that has no name, and so is never left behind."""
    return Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")


def read_tensor(file: IO[bytes], offset: int, tensor: TensorPlace) -> Array:
    dtype = as_dtype(tensor.dtype)
    data = np.fromfile(path_of(file), np.uint8, prod(tensor.shape) * dtype.itemsize, offset=offset)
    return data.view(dtype).reshape(tensor.shape)
