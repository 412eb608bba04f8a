"""Compiles whatever a scene lacks, and makes its kernels."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from simpler_nb.program.kernel import Kernel
from simpler_nb.scenes.cache import BuildCache, Compilation, Rejected
from simpler_nb.scenes.description import Description
from simpler_nb.scenes.errors import SceneError
from simpler_nb.scenes.kernels import RealKernel
from simpler_nb.scenes.lines import Lines
from simpler_nb.scenes.toolchain import Toolchain, first_error, first_message
from simpler_nb.scenes.worker import unknown_version

Progress = Callable[[Sequence[Compilation], str], Iterator[Compilation]]


class Build(Struct, frozen=True):
    """`kernels` is by func_id. One that only builds for hardware has no function, and a note."""

    tracer: Path
    orchestration: Path
    kernels: dict[int, Kernel]
    notes: list[str]


def build(description: Description, progress: Progress) -> Build:
    cache = BuildCache()
    toolchain = Toolchain(description, cache)
    tracer, runner, orchestration = toolchain.tracer(), toolchain.runner(), toolchain.orchestration()
    sources = [(source, toolchain.kernel(source)) for source in description.kernels]
    largest_first = sorted((job for _, job in sources), key=lambda job: -Path(job.source).stat().st_size)
    built = {job: cache.find(job) for job in (tracer, orchestration, *largest_first, runner)}
    refusals: dict[Compilation, str] = {}
    if missing := [job for job, product in built.items() if product is None]:
        finished = cache.compile(missing)
        try:
            for _ in progress(missing, "Compiling"):
                job, result = next(finished)
                if not isinstance(result, Rejected):
                    built[job] = result
                elif job in (tracer, runner):
                    raise SceneError(unknown_version(first_error(result.output).rpartition("error: ")[2]))
                elif job != orchestration and toolchain.needs_hardware(result.output):
                    refusals[job] = first_error(result.output)
                else:
                    raise SceneError(f"{Path(job.source).name} does not compile:\n{first_message(result.output)}")
        finally:
            finished.close()
        cache.prune()

    kernels, notes = {}, []
    for source, job in sources:
        code = None
        if library := built[job]:
            lines = Lines(str(library), source.source, description.checkout)
            code = RealKernel(
                source.name, str(library), str(built[runner]), lines, description.platform.removesuffix("sim")
            )
        else:
            notes.append(
                f"Kernel {source.name} only builds for hardware, so a graph that uses it is checked by its declared "
                f"views, and gives no values. The CPU's compiler says: {refusals[job]}"
            )
        kernels[source.func_id] = Kernel(source.core, code, source.name, source.func_id, source.signature)
    return Build(Path(str(built[tracer])), Path(str(built[orchestration])), kernels, notes)
