"""Precompiles the headers that generated kernels begin with, which halves the time to compile each kernel."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from simpler_nb.backends.build_cache import BuildCache, Compilation, Product

Progress = Callable[[Sequence[Compilation], str], Iterable[Compilation]]
_START = re.compile(r"(?:(?:#.*|//.*)?\n)*?#include <pto/pto-inst.hpp>\n")  # with nothing but directives before it
_HEADER = "start.hpp"
_WORTH_IT = 4  # kernels. A header takes about as long to precompile as it saves on these


def with_precompiled_headers(
    cache: BuildCache, jobs: Sequence[Compilation], is_first_build: bool, progress: Progress
) -> tuple[dict[Compilation, Compilation], list[Product]]:
    """Return a faster command for each of these kernels that is not compiled yet, and the headers that those use.

    The very first build has much else to compile, so there a header is made only if it pays off at once.
    """
    headers = {job: header for job in jobs if not cache.find(job) and (header := _header_for(cache, job))}
    users = Counter(headers.values())
    built = {header: product for header in users if (product := cache.find(header))}
    missing = [each for each in users if each not in built and (users[each] >= _WORTH_IT or not is_first_build)]
    with closing(cache.compile_all(missing)) as finished:
        built.update(pair for _, pair in zip(progress(missing, "Compiling headers"), finished, strict=True))
    flags = {header: _flag_for(cache, header, product.path) for header, product in built.items() if product.path}
    faster = {
        job: replace(job, arguments=(flags[each], *job.arguments)) for job, each in headers.items() if each in flags
    }
    return faster, [built[header] for header in flags]


def _header_for(cache: BuildCache, kernel: Compilation) -> Compilation | None:
    """Return the command that precompiles the start of a kernel, with the headers that its flags force in."""
    if not (start := _START.match(Path(kernel.source).read_text(errors="replace"))):
        return None
    forced = [f"#include <{flag.removeprefix('-include')}>" for flag in kernel.arguments if flag.startswith("-include")]
    directives = [line for line in start[0].splitlines() if line.startswith("#")]
    source = cache.folder_of({_HEADER: "\n".join([*forced, *directives, ""])}) / _HEADER
    flags = tuple(flag for flag in kernel.arguments if not flag.startswith(("-include", "-Wl,", "-shared")))
    return Compilation((*kernel.compiler, "-xc++-header"), flags, str(source))


def _flag_for(cache: BuildCache, header: Compilation, product: Path) -> str:
    """Return the flag that includes a header. The compiler looks beside the header for its precompiled form."""
    folder = cache.folder_of({_HEADER: f"{Path(header.source).read_text()}// {product.name}\n"})
    with suppress(FileExistsError):
        (folder / f"{_HEADER}.gch").symlink_to(product)
    return f"-include{folder / _HEADER}"
