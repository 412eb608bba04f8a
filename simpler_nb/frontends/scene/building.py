"""Compiles whatever a scene lacks, and makes its kernels."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from simpler_nb.backends.build_cache import BuildCache, Compilation
from simpler_nb.backends.native.kernels import RealKernel
from simpler_nb.backends.native.lines import Lines
from simpler_nb.backends.sources import Sources
from simpler_nb.frontends.scene.description import Description
from simpler_nb.frontends.scene.toolchain import Toolchain, first_error, first_message
from simpler_nb.frontends.scene.worker import unknown_version
from simpler_nb.model.errors import SceneError
from simpler_nb.model.kernel import Kernel

Progress = Callable[[Sequence[Compilation], str], Iterable[Compilation]]


class Build(Struct, frozen=True):
    """`kernels` is by func_id. One that only builds for hardware has no function, and a note."""

    tracer: Path
    orchestration: Path
    kernels: dict[int, Kernel]
    notes: list[str]
    sources: list[Sources]


def build(description: Description, progress: Progress) -> Build:
    cache = BuildCache()
    toolchain = Toolchain(description, cache)
    tracer, runner, orchestration = toolchain.tracer(), toolchain.runner(), toolchain.orchestration()
    sources = [(source, toolchain.kernel(source)) for source in description.kernels]
    largest_first = sorted((job for _, job in sources), key=lambda job: -Path(job.source).stat().st_size)
    jobs = dict.fromkeys((tracer, orchestration, *largest_first, runner))
    built = {job: product for job in jobs if (product := cache.find(job))}
    missing = [job for job in jobs if job not in built]
    with closing(cache.compile_all(missing)) as finished:
        for _, (job, product) in zip(progress(missing, "Compiling"), finished, strict=True):
            built[job] = product
            if not product.path and job in (tracer, runner):
                raise SceneError(unknown_version(first_error(product.output).rpartition("error: ")[2]))
            if not product.path and (job == orchestration or not toolchain.needs_hardware(product.output)):
                raise SceneError(f"{Path(job.source).name} does not compile:\n{first_message(product.output)}")

    kernels, notes, chip = {}, [], description.platform.removesuffix("sim")
    for source, job in sources:
        code = None
        if library := built[job].path:
            lines = Lines(str(library), source.source, description.checkout.folders)
            code = RealKernel(source.name, str(library), str(built[runner].path), lines, chip, built[job].sources)
        else:
            notes.append(
                f"Kernel {source.name} only builds for hardware, so a graph that uses it is checked by its declared "
                f"views, and gives no values. The CPU's compiler says: {first_error(built[job].output)}"
            )
        kernels[source.func_id] = Kernel(source.core, code, source.name, source.func_id, source.signature)
    inputs = [product.sources for product in built.values()]
    return Build(Path(str(built[tracer].path)), Path(str(built[orchestration].path)), kernels, notes, inputs)
