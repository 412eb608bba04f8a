"""Prepares the C++ that PyPTO has generated. Each build has a new folder, which a test may soon delete."""

from pathlib import Path

from msgspec.structs import replace

from simpler_nb.backends.build_cache import BuildCache
from simpler_nb.formats.pypto.captures import is_generated
from simpler_nb.formats.pypto.kernels import kernel_origins
from simpler_nb.formats.pypto.orchestration import orchestration_origins
from simpler_nb.frontends.scene.description import Description
from simpler_nb.model.program import Origins
from simpler_nb.support.text import as_text


def with_stable_paths(description: Description) -> Description:
    """Replace each generated source with a copy whose path depends only on its text.

    A kernel that has not changed since an earlier build is then found in the build cache.
    """
    if not is_generated(Path(description.orchestration)):
        return description
    cache, folder, originals = BuildCache(), Path(description.orchestration).parents[1], {}

    def copied(source: str) -> str:
        file = Path(source)
        if not (file.is_file() and file.is_relative_to(folder)):  # such as a kernel that was written by hand
            return source
        copy = str(cache.folder_of({file.name: as_text(file.read_bytes())}) / file.name)
        originals[copy] = source
        return copy

    kernels = [replace(kernel, source=copied(kernel.source)) for kernel in description.kernels]
    return replace(description, orchestration=copied(description.orchestration), kernels=kernels, generated=originals)


def origins_of(description: Description, source: str) -> Origins | None:
    """Return the Python lines and names for one of a scene's sources, or None if it was not generated."""
    if (original := description.generated.get(source)) is None:
        return None
    return (orchestration_origins if source == description.orchestration else kernel_origins)(Path(original))
