"""Compiles a scene with upstream's own commands, and the tracer and the runner against the user's headers."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.backends.build_cache import BuildCache, Compilation, Product
from simpler_nb.backends.native.kernels import RealKernel
from simpler_nb.backends.native.lines import LineTable
from simpler_nb.backends.sources import Sources
from simpler_nb.frontends.scene.branches import KernelText
from simpler_nb.frontends.scene.description import Description, KernelSource
from simpler_nb.frontends.scene.generated import origins_of
from simpler_nb.frontends.scene.headers import Headers
from simpler_nb.frontends.scene.precompiled import Progress as Progress
from simpler_nb.frontends.scene.precompiled import with_precompiled_headers
from simpler_nb.frontends.scene.worker import unsupported_version
from simpler_nb.model.errors import SceneError
from simpler_nb.model.instructions import Branches
from simpler_nb.model.kernel import Kernel
from simpler_nb.targets.target import Target

SHIMS = Path(__file__).with_name("shims")
_CPP = (".cpp", ".cc", ".cce", ".h", ".hpp", ".inc")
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
_OUR_HEADER = re.compile(r"[^:]*/snb_instrument\.hpp:\d+:\d+: error: .*(?:is not a member of|has no member named)")
_PTO_NAME = re.compile(r"error: .*'(pto|Tile|GlobalTensor|T[A-Z_]{3,})'")
_HARDWARE_NAMES = re.compile(
    r"__(builtin_cce|cce|simt|simd)\w*|AscendC|kernel_operator\.h|get_sys_cnt|(ld|st)_dev|get_(icc|imm|arch_ver)"
    r"|(get|rls)_buf|(set|wait)_cross_core|mem_bar|Event"
    r"|ffts_cross_core_sync|wait_flag_dev|(set|wait)_intra_block|copy_(gm|ubuf|cbuf|matrix_cc)_to_\w+|set_atomic_\w+"
)
_CORES = {"a2a3": 220, "a5": 310}  # the versions by which the device's compiler knows them
HEADERS = ("pto/common/pto_instr.hpp", "pto/comm/pto_comm_inst.hpp")
_INSTRUCTION = re.compile(r"^PTO_INST\b[^;{}()]*?\b(\w+)\s*\(([^;{}]*?)\)\s*\{", re.MULTILINE)
_PRODUCT = re.compile(
    r"^( +)((?:MAP_INSTR_IMPL\w*\(\s*)?T(?:MATMUL|GEMV)\w*\b(?:,|(?<=_IMPL))[^;{}#\\]*;)$", re.MULTILINE
)
_HOST_TENSOR = re.compile(r"<[^<>;]*\bChipTensor\s*(?:const\s*)?\*|\([\w\s]*\bChipTensor\s*\*\s*\)")
_PARAMETER = re.compile(r"(?<=[\s&*])(?<!\.\.\.\s)(\w+)\s*(?:=[^,]*)?(?:,|$)")


class Toolchain:
    """Makes the compile commands for one scene."""

    def __init__(self, description: Description, headers: Headers, cache: BuildCache) -> None:
        self._description, self._checkout, self._headers = description, description.checkout, headers
        self._command = self._checkout.orchestration
        self._host = _find_compiler(self._command.compiler, "orchestrations")
        include = SHIMS / "include"
        shims = {str(file.relative_to(include)): file.read_text() for file in sorted(include.rglob("*.hpp"))}
        self._probed = cache.folder_of(shims | instrumented_headers(Path(self._checkout.isa)))
        definitions = [flag for flag in self._command.flags if flag.startswith("-D")]
        self._host_includes = (*definitions, *_include_flags(self._command.includes))

    def tracer(self) -> Compilation:
        """Return the command for the tracer, which also holds the helpers that upstream links into an orchestration."""
        helpers = [source for source in self._command.sources if Path(source).parent.name == "aicpu"]
        flags = [f"-include{source}" for source in helpers]
        flags.append(f"-DSNB_CURRENT_CONTEXT={self._headers.context_accessor}")
        return Compilation(self._host, ("-O0", *_PROGRAM, *flags, *self._host_includes), str(SHIMS / "tracer.cpp"))

    def runner(self) -> Compilation:
        """Return the command for the runner."""
        return Compilation(self._host, ("-O1", *_PROGRAM, *self._host_includes), str(SHIMS / "runner.cpp"))

    def orchestration(self) -> Compilation:
        """Return the command for the orchestration. Without optimisation it compiles fastest, and keeps its lines."""
        flags = (*self._command.flags, "-O0", "-g0", *_LINES, "-w", "-pthread", *self._host_includes)
        flags += tuple(_include_flags(self._description.orchestration_includes))
        return Compilation(self._host, flags, _existing(self._description.orchestration))

    def kernel(self, kernel: KernelSource) -> Compilation:
        """Return the command for a kernel, with the options that let the runner watch its accesses."""
        if not (command := self._checkout.kernels.get(kernel.core)):
            raise SceneError(f'The core_type of kernel {kernel.name} is {kernel.core!r}. Make it "aic" or "aiv".')
        includes = _include_flags([str(self._probed), *command.includes, *kernel.includes])
        flags = (*command.flags, *_LINES, *_EXACT_LINES, "-w", *_WATCHED, *includes)
        return Compilation(_find_compiler(command.compiler, "kernels"), flags, _existing(kernel.source))

    def text_of(self, kernel: KernelSource) -> KernelText:
        """Read a kernel's source and the user's headers, to find its branches."""
        job = self.kernel(kernel)
        macros = [flag for flag in job.arguments if flag.startswith("-D")]
        on_device = [*macros, "-U__CPU_SIM", "-D__CCE_AICORE__=1", *self._core_macros(kernel)]
        return KernelText(job.compiler, job.source, kernel.includes, self._checkout.folders, (macros, on_device))

    def for_device(self, kernel: KernelSource, text: KernelText) -> Compilation:
        """Return the command that compiles a kernel's branches for the device, against our stand-ins."""
        job, needs = self.kernel(kernel), {"PTO": text.uses_pto, "EVENTS": text.uses_events}
        flags = [f"-DSNB_USES_{name}" for name, is_needed in needs.items() if is_needed]
        version = f"-DSNB_CORE_VERSION={_CORES.get(self._checkout.chip, 0)}"
        return replace(
            job, arguments=(*job.arguments, *flags, *self._core_macros(kernel), version, "-includesnb_device.hpp")
        )

    def _core_macros(self, kernel: KernelSource) -> list[str]:
        name = f"__DAV_C{_CORES.get(self._checkout.chip, 0)}"
        return [f"-D{name}__", f"-D{name}_{'VEC' if kernel.core == 'aiv' else 'CUBE'}__"]

    def needs_hardware(self, output: str) -> bool:
        """Whether a kernel failed to compile only because it uses something that needs the device's compiler."""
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
    """Return the line of a compiler's output that has the first error."""
    match = _ERROR.search(output)
    return match[0] if match else output.strip().partition("\n")[0] or "the compiler gave no message"


def first_message(output: str) -> str:
    """Return the compiler's first error with the code that it quotes, and the user's line that led to it."""
    before, error, after = output.partition(first_error(output))
    led_from = re.findall(r"^.*required from here$", before, re.MULTILINE)[-1:]
    quoted = re.match(r"(\n +\d* *\|.*)*", after)
    return "\n".join([*led_from, error + (quoted[0] if quoted else "")]) if error else first_error(output)


def _find_compiler(name: str, builds: str) -> tuple[str, ...]:
    if not (found := shutil.which(name)):
        raise SceneError(f"{name} is not on PATH, and simpler compiles {builds} for the CPU with it. Install it.")
    return (found,)


def _existing(source: str) -> str:
    if not Path(source).is_file():
        raise SceneError(f"The scene names the source {source}, which does not exist. Correct that path.")
    return source


def _include_flags(folders: list[str]) -> list[str]:
    return [f"-I{folder}" for folder in dict.fromkeys(folders)]


def instrumented_headers(isa: Path) -> dict[str, str]:
    """Return copies of pto-isa's instruction headers that report to the runner, by their include path."""
    originals = {name: isa / "include" / name for name in HEADERS}
    return {
        name: f"#include <snb_instrument.hpp>\n#line 1 {json.dumps(str(path), ensure_ascii=False)}\n{text}"
        for name, path in originals.items()
        if path.exists() and (text := with_probes(path.read_text()))
    }


def with_probes(header: str) -> str:
    """Return a header in which each instruction first reports its operands. No line changes its number."""

    def probed(match: re.Match[str]) -> str:
        names = _PARAMETER.findall(re.sub(r"<[^<>]*>", "", match[2]).strip())
        waits = "".join(f"SNB_WAIT_FOR({name}) " for name in re.findall(r"Events\s*&*\s*\.\.\.\s*(\w+)", match[2]))
        return f"{match[0]} {waits}SNB_PROBE({', '.join([json.dumps(match[1]), json.dumps(' '.join(names)), *names])})"

    return _INSTRUCTION.sub(probed, _PRODUCT.sub(r"\1snb::unwatched([&]() SNB_FLAT { \2 });", header))


class Build(Struct, frozen=True):
    """The compiled parts of a scene. A kernel's Product has no path if the kernel compiles only for the device."""

    tracer: Path
    orchestration: Path
    runner: Path
    kernels: list[tuple[KernelSource, Product]]
    sources: list[Sources]
    branches: dict[int, Branches]  # by func_id


def build(description: Description, headers: Headers, progress: Progress) -> Build:
    """Compile whatever is not in the cache yet. Raises SceneError with the compiler's message."""
    cache = BuildCache()
    toolchain = Toolchain(description, headers, cache)
    tracer, runner, orchestration = toolchain.tracer(), toolchain.runner(), toolchain.orchestration()
    sources = [(source, toolchain.kernel(source)) for source in description.kernels]
    texts = {job: toolchain.text_of(source) for source, job in sources}
    for_device = {
        job: toolchain.for_device(source, texts[job]) for source, job in sources if _has_device_code(texts[job])
    }
    built = _built_for_device(cache, for_device, progress)
    is_for_device = set(built)
    generated = [job for _, job in sources if job.source in description.generated and job not in built]
    faster, precompiled = with_precompiled_headers(
        cache, generated, bool(generated) and not cache.find(tracer), progress
    )
    largest_first = sorted(
        (faster.get(job, job) for _, job in sources), key=lambda job: -Path(job.source).stat().st_size
    )
    jobs = dict.fromkeys((tracer, orchestration, *largest_first, runner))
    built |= {job: product for job in jobs if job not in built and (product := cache.find(job))}
    missing = [job for job in jobs if job not in built]
    with closing(cache.compile_all(missing)) as finished:
        for _, (job, product) in zip(progress(missing, "Compiling"), finished, strict=True):
            built[job] = product
            if not product.path and (job in (tracer, runner) or _OUR_HEADER.match(first_error(product.output))):
                detail = first_error(product.output).rpartition("error: ")[2].partition("; did you mean")[0]
                raise SceneError(unsupported_version(f"our code does not compile against it: {detail}"))
            if not product.path and (job == orchestration or not toolchain.needs_hardware(product.output)):
                raise SceneError(f"{Path(job.source).name} does not compile:\n{first_message(product.output)}")

    paths = [Path(str(built[job].path)) for job in (tracer, orchestration, runner)]
    kernels = [(source, built[faster.get(job, job)]) for source, job in sources]
    branches = {
        source.func_id: texts[job].branches(job in is_for_device, product.path)
        for (source, job), (_, product) in zip(sources, kernels, strict=True)
        if product.path
    }
    read = [product.sources for product in (*built.values(), *precompiled)]
    return Build(paths[0], paths[1], paths[2], kernels, read, branches)


def _has_device_code(text: KernelText) -> bool:
    """Whether a kernel is worth compiling as the device's compiler sees it."""
    return text.suits_stand_ins and (text.has_branches or text.needs_stand_ins)


def _built_for_device(
    cache: BuildCache, jobs: dict[Compilation, Compilation], progress: Progress
) -> dict[Compilation, Product]:
    """Compile the device's branch of some kernels. Return those that compile, by their command for the simulator.

    The simulator's branch is compiled only after this has failed. So if that is in the cache, this is not tried again.
    """
    built = {job: product for job in jobs.values() if (product := cache.find(job))}
    missing = [own for job, own in jobs.items() if own not in built and not cache.find(job)]
    if missing:
        with closing(cache.compile_all(missing)) as finished:
            built.update(pair for _, pair in zip(progress(missing, "Compiling for the device"), finished, strict=True))
    return {job: built[own] for job, own in jobs.items() if own in built and built[own].path}


def make_kernels(built: Build, description: Description, target: Target, notes: list[str]) -> dict[int, Kernel]:
    """Return the scene's kernels by their func_id. A kernel that compiles only for the device has no function."""
    kernels = {}
    for source, product in built.kernels:
        code = None
        if product.path:
            origins, branches = origins_of(description, source.source), built.branches[source.func_id]
            lines = LineTable(str(product.path), source.source, description.checkout.folders, origins, branches)
            code = RealKernel(source.name, str(product.path), str(built.runner), lines, target, product.sources)
        else:
            notes.append(
                f"Kernel {source.name} compiles only for the device. A graph that uses it is checked by its declared "
                f"views, and gives no values. The CPU's compiler says: {first_error(product.output)}"
            )
        kernels[source.func_id] = Kernel(source.core, code, source.name, source.func_id, source.signature)
    if target.spellings.tensor_namespace:
        notes += _casts_to_host_tensor(built, description, f"{target.spellings.tensor_namespace}Tensor")
    return kernels


def _casts_to_host_tensor(built: Build, description: Description, right_type: str) -> Iterator[str]:
    """Report each of the user's kernel files that casts to ChipTensor, in a version where that is the wrong type."""
    files = {Path(file) for _, product in built.kernels for file in product.sources.digests if file.endswith(_CPP)}
    for file in sorted(file for file in files if not any(map(file.is_relative_to, description.checkout.folders))):
        text = file.read_text(errors="replace")
        lines = text.splitlines() if "ChipTensor" in text else []
        casts = (number for number, line in enumerate(lines, 1) if _HOST_TENSOR.search(line.partition("//")[0]))
        if number := next(casts, None):
            yield (
                f"{file}:{number} casts an argument to ChipTensor. In this version of simpler, that is the host's "
                f"smaller tensor type, so the kernel reads the wrong fields. Use {right_type} instead."
            )
