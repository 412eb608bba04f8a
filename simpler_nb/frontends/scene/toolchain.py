"""Compiles whatever a scene lacks, with upstream's flags and the user's headers, and makes its kernels."""

import json
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from simpler_nb.backends.build_cache import BuildCache, Compilation
from simpler_nb.backends.native.kernels import RealKernel
from simpler_nb.backends.native.lines import LineTable
from simpler_nb.backends.sources import Sources
from simpler_nb.frontends.scene.description import Description, KernelSource
from simpler_nb.frontends.scene.worker import unknown_version
from simpler_nb.model.errors import SceneError
from simpler_nb.model.kernel import Kernel

SHIMS = Path(__file__).with_name("shims")
_LINES = ("-g1", "-gdwarf-4")
_EXACT_LINES = ("-fno-crossjumping", "-fno-tree-tail-merge", "-fno-optimize-sibling-calls", "-fno-ipa-icf")
_PROGRAM = ("-std=c++17", "-w", "-pthread", "-ldl", f"-Wl,--dynamic-list={SHIMS / 'exports.list'}")
_WATCHED = (
    "-Wp,-fsanitize=thread",  # for the compiler alone: the runner stands in for the sanitizer's library
    "-fno-plt",
    "-includesnb_bytes.hpp",
    "-U_FORTIFY_SOURCE",  # which would define the same functions as that header
    "--param=tsan-instrument-func-entry-exit=0",
    "-Wl,-Bsymbolic,--wrap=memcpy,--wrap=memmove,--wrap=memset",
    "-Wl,--exclude-libs,ALL",  # static copies of libstdc++ would share half of their locale, and crash in std::cout
)
_ERROR = re.compile(r"^.*\b(?:error|undefined reference)\b.*$", re.MULTILINE)
_UNKNOWN_NAME = re.compile(
    r"'(\w+)'(?: was not declared| has not been declared| does not name| is not a member)|no member named '(\w+)'"
    r"|no arguments to '(\w+)'|fatal error: (\S+): No such file"
)
_PTO_NAME = re.compile(r"error: .*'(pto|Tile|GlobalTensor|T[A-Z_]{3,})'")
_HARDWARE_NAMES = re.compile(
    r"__(builtin_cce|cce|simt|simd)\w*|AscendC|kernel_operator\.h|get_sys_cnt|(ld|st)_dev|get_(icc|imm|arch_ver)"
    r"|ffts_cross_core_sync|wait_flag_dev|(set|wait)_intra_block|copy_(gm|ubuf|cbuf|matrix_cc)_to_\w+|set_atomic_\w+"
)
HEADERS = ("pto/common/pto_instr.hpp", "pto/comm/pto_comm_inst.hpp")
_INSTRUCTION = re.compile(r"^PTO_INST\b[^;{}()]*?\b(\w+)\s*\(([^;{}]*?)\)\s*\{", re.MULTILINE)
_PRODUCT = re.compile(
    r"^( +)((?:MAP_INSTR_IMPL\w*\(\s*)?T(?:MATMUL|GEMV)\w*\b(?:,|(?<=_IMPL))[^;{}#\\]*;)$", re.MULTILINE
)
_PARAMETER = re.compile(r"(?<=[\s&*])(?<!\.\.\.\s)(\w+)\s*(?:=[^,]*)?(?:,|$)")
Progress = Callable[[Sequence[Compilation], str], Iterable[Compilation]]


class Toolchain:
    def __init__(self, description: Description, cache: BuildCache) -> None:
        self._description, self._checkout = description, description.checkout
        self._host = _find_compiler(self._checkout.host_compiler, "orchestrations")
        self._device = _find_compiler(self._checkout.kernel_compiler, "kernels") if description.kernels else ()
        shims = {file.name: file.read_text() for file in sorted((SHIMS / "include").iterdir())}
        self._probed = cache.folder_of(shims | instrumented_headers(Path(self._checkout.isa)))
        self._host_includes = _include_flags(self._checkout.host_includes)

    def tracer(self) -> Compilation:
        helpers = [source for source in self._checkout.host_sources if Path(source).parent.name == "aicpu"]
        flags = [f"-include{source}" for source in helpers]
        flags += ["-DSNB_RECORDS_GRAPHS"] if self._description.runtime == "host_build_graph" else []
        return Compilation(self._host, ("-O0", *_PROGRAM, *flags, *self._host_includes), str(SHIMS / "tracer.cpp"))

    def runner(self) -> Compilation:
        return Compilation(self._host, ("-O1", *_PROGRAM, *self._host_includes), str(SHIMS / "runner.cpp"))

    def orchestration(self) -> Compilation:
        """Unoptimised, which compiles fastest and keeps every call on its own line."""
        flags = (*self._checkout.host_flags, "-O0", "-g0", *_LINES, "-w", "-pthread", *self._host_includes)
        return Compilation(self._host, flags, _existing(self._description.orchestration))

    def kernel(self, kernel: KernelSource) -> Compilation:
        if kernel.core not in self._checkout.kernel_flags:
            raise SceneError(f'The core_type of kernel {kernel.name} is {kernel.core!r}: make it "aic" or "aiv".')
        includes = _include_flags([str(self._probed), *self._checkout.kernel_includes, *kernel.includes])
        flags = (*self._checkout.kernel_flags[kernel.core], *_LINES, *_EXACT_LINES, "-w", *_WATCHED, *includes)
        return Compilation(self._device, flags, _existing(kernel.source))

    def needs_hardware(self, output: str) -> bool:
        """Whether a kernel's first error is about a name that only the device's compiler knows, and so no slip."""
        if "[aicore]" in first_message(output):  # an attribute, in a spelling that only that compiler takes
            return not self._description.platform.endswith("sim") and not _PTO_NAME.search(output)
        if not (match := _UNKNOWN_NAME.search(first_error(output))):
            return not self._description.for_simulator and "static assertion" in first_error(output)
        name = next(filter(None, match.groups()))
        if _HARDWARE_NAMES.fullmatch(name):
            return True
        use = re.compile(
            rf"[.>]{re.escape(name)}\b" if match[2] else rf"\b{re.escape(name)}\s*[(<]|\b{re.escape(name)}::"
        )

        def is_used_in(folder: str) -> bool:
            headers = Path(self._checkout.isa, "include", "pto", folder).rglob("*.h*")
            return any(use.search(header.read_text(errors="replace")) for header in headers)

        if "'std" in first_message(output) or is_used_in("common") or is_used_in("cpu"):  # so an include would do
            return False
        return is_used_in("npu")


def first_error(output: str) -> str:
    match = _ERROR.search(output)
    return match[0] if match else output.strip().partition("\n")[0] or "the compiler gave no message"


def first_message(output: str) -> str:
    """The first error with the lines that the compiler quotes, after the user's own line that led to it."""
    before, error, after = output.partition(first_error(output))
    led_from = re.findall(r"^.*required from here$", before, re.MULTILINE)[-1:]
    quoted = re.match(r"(\n +\d* *\|.*)*", after)
    return "\n".join([*led_from, error + (quoted[0] if quoted else "")]) if error else first_error(output)


def _find_compiler(name: str, builds: str) -> tuple[str, ...]:
    if not (found := shutil.which(name)):
        raise SceneError(f"{name} is not on PATH, and upstream compiles {builds} for the CPU with it: install it.")
    return (found,)


def _existing(source: str) -> str:
    if not Path(source).is_file():
        raise SceneError(f"The scene names the source {source}, which does not exist: correct that path.")
    return source


def _include_flags(folders: list[str]) -> list[str]:
    return [f"-I{folder}" for folder in dict.fromkeys(folders)]


def instrumented_headers(isa: Path) -> dict[str, str]:
    """By their path on the include path. Lines keep their numbers and their file."""
    originals = {name: isa / "include" / name for name in HEADERS}
    return {
        name: f"#include <snb_instrument.hpp>\n#line 1 {json.dumps(str(path), ensure_ascii=False)}\n{text}"
        for name, path in originals.items()
        if path.exists() and (text := with_probes(path.read_text()))
    }


def with_probes(header: str) -> str:
    def probed(match: re.Match[str]) -> str:
        names = _PARAMETER.findall(re.sub(r"<[^<>]*>", "", match[2]).strip())
        return f"{match[0]} SNB_PROBE({', '.join([json.dumps(match[1]), json.dumps(' '.join(names)), *names])})"

    return _INSTRUCTION.sub(probed, _PRODUCT.sub(r"\1snb::unwatched([&]() SNB_FLAT { \2 });", header))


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
            lines = LineTable(str(library), source.source, description.checkout.folders)
            code = RealKernel(source.name, str(library), str(built[runner].path), lines, chip, built[job].sources)
        else:
            notes.append(
                f"Kernel {source.name} only builds for hardware, so a graph that uses it is checked by its declared "
                f"views, and gives no values. The CPU's compiler says: {first_error(built[job].output)}"
            )
        kernels[source.func_id] = Kernel(source.core, code, source.name, source.func_id, source.signature)
    inputs = [product.sources for product in built.values()]
    return Build(Path(str(built[tracer].path)), Path(str(built[orchestration].path)), kernels, notes, inputs)
