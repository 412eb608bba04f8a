"""Finds the lines of a kernel that only the simulator compiles, and those that only the device compiles.

The kernel's directives are given to the real preprocessor twice, with the macros of each side. Everything else is
replaced by markers first, so this takes milliseconds.
"""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from simpler_nb.model.instructions import Branches, LineRange

_SIDE_MACRO = re.compile(r"__CPU_SIM|PTO_CPUSTUB_HPP|__CCE_AICORE__|__DAV_C\d|ENTIRE_DATA_CACHE\s+0")
_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_CONDITIONAL = re.compile(r"\s*#\s*(if|ifdef|ifndef|elif|elifdef|elifndef|else|endif)\b")
_DEFINITION = re.compile(r"\s*#\s*(?:define|undef)\s+(\w+)")
_INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')
_CALL_OF_DCCI = re.compile(r"^(?!\s*#\s*define\s+dcci\b).*\bdcci\s*\(", re.MULTILINE)
_CACHE_NAMES = ("dcci", "dsb", "SINGLE_CACHE_LINE", "ENTIRE_DATA_CACHE", "CACHELINE_OUT")
# Lines that differ between the two sides in most kernels, PyPTO's among them, and that touch no memory.
_ROUTINE = re.compile(
    r"\s*(#\s*(define|undef)\s+(__aicore__|__gm__|PYPTO_\w+|get_subblockid)\b.*|#\s*(pragma|error).*"
    r'|#\s*include\s*[<"](intrinsic\.h|pto/pto-inst\.hpp|\w+)[>"]|set_atomic_none\(\);|(__builtin_)?trap\(\);'
    r"|.*\bpypto_runtime_subblock_id\b.*)?\s*"
)
_MAY_ORDER = re.compile(r"(?i:flag|barrier|event|sync)|\b(get|rls)_buf|\bdcci|\bdsb|\bT[A-Z]{2,}\w*\s*[(<]|#\s*include")


class _Stretch(Struct, frozen=True):
    """Consecutive lines of one file, with no conditional directive among them. `lines` has those that hold code."""

    path: Path
    lines: dict[int, str]


class KernelText:
    """A kernel's source with the user's own headers. `macros` are the compiler's -D flags on each side."""

    def __init__(
        self,
        compiler: Sequence[str],
        source: str,
        includes: Sequence[str],
        upstream: Sequence[Path],
        macros: tuple[Sequence[str], Sequence[str]],
    ) -> None:
        self._includes, self._upstream = includes, tuple(f"{folder}{os.sep}" for folder in upstream)
        self._stretches: list[_Stretch] = []
        skeleton = "\n".join(self._outline(Path(source), set()))
        self.code = "\n".join(line for each in self._stretches for line in each.lines.values())
        on_simulator = on_device = frozenset[int]()
        if _SIDE_MACRO.search(skeleton):
            known = [f"-D{name}={name}" for name in _CACHE_NAMES]
            stub = ["-DPTO_CPUSTUB_HPP", *known[:2]] if self.uses_pto else []
            on_simulator = _compiled(tuple(compiler), (*macros[0], *stub), skeleton)
            on_device = _compiled(tuple(compiler), (*macros[1], *known), skeleton)
        self._simulator_only = [self._stretches[at] for at in sorted(on_simulator - on_device)]
        self._device_only = [self._stretches[at] for at in sorted(on_device - on_simulator)]
        shared = (each for at, each in enumerate(self._stretches) if at not in on_simulator ^ on_device)
        self._shared_code = "\n".join(line for each in shared for line in each.lines.values())

    @property
    def uses_pto(self) -> bool:
        """Whether the kernel includes pto-isa."""
        return re.search(r'#\s*include\s*[<"]pto/', self.code) is not None

    @property
    def uses_events(self) -> bool:
        """Whether the kernel uses pto-isa's Event, which exists only on the device."""
        return re.search(r"\bEvent\s*<", self.code) is not None

    @property
    def needs_stand_ins(self) -> bool:
        """Whether the code for both sides uses something that the simulator lacks, and that we have a stand-in for."""
        used = set(re.findall(r"\b(get_buf|rls_buf|set_atomic_none)\s*\(|\b(Event)\s*<", self._shared_code))
        names = (call or kind for call, kind in used)
        return any(not re.search(rf"\b(define|void|struct|class)\s+{name}\b", self.code) for name in names)

    @property
    def has_branches(self) -> bool:
        """Whether the two sides differ in anything that a check could see."""
        return any(_own_lines(each) for each in (*self._simulator_only, *self._device_only))

    @property
    def suits_stand_ins(self) -> bool:
        """Whether the device's branch would work if it compiled. A variable for each core would be shared here."""
        return not any("block_local" in line for each in self._device_only for line in each.lines.values())

    def branches(self, is_for_device: bool, library: Path) -> Branches:
        """Describe the branches of the kernel, given the side that `library` was compiled for."""
        device_lines = (line for each in self._device_only for line in _own_lines(each).values())
        return Branches(
            tuple(_ranges(self._simulator_only)),
            tuple(_ranges(self._device_only)),
            is_for_device,
            device_may_order=any(map(_MAY_ORDER.search, device_lines)),
            needs_device=is_for_device and self.needs_stand_ins,
            hides_dcci=bool(_CALL_OF_DCCI.search(self.code)) and b"snb_dcci" not in library.read_bytes(),
        )

    def _outline(self, path: Path, seen: set[Path]) -> Iterator[str]:
        """Yield a file's conditionals and definitions, with a marker for each stretch of other lines."""
        seen.add(path)
        stretch = None
        for number, line in _logical_lines(path):
            included = _INCLUDE.match(line)
            header = self._own_header(path, included[1]) if included else None
            if header or _CONDITIONAL.match(line):
                stretch = None
                if header is None:
                    yield re.sub(r"__has_include\s*\([^)]*\)", "1", line)
                elif header not in seen:
                    yield from self._outline(header, seen)
                continue
            if stretch is None:
                yield f"@{len(self._stretches)}"
                self._stretches.append(stretch := _Stretch(path, {}))
            stretch.lines[number] = line
            if _DEFINITION.match(line):
                yield line

    def _own_header(self, includer: Path, name: str) -> Path | None:
        candidates = (Path(os.path.normpath(Path(folder, name))) for folder in (str(includer.parent), *self._includes))
        header = next((each for each in candidates if each.is_file()), None)
        return None if header is None or str(header).startswith(self._upstream) else header


def _logical_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line that holds code, with its number. Comments are removed, and continued lines are joined."""
    text = _COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), path.read_text(errors="replace"))
    start, pending = 0, ""
    for number, line in enumerate(text.split("\n"), 1):
        start, pending = start if pending else number, pending + line
        if pending.endswith("\\"):
            pending = f"{pending[:-1]} "
            continue
        if pending.strip():
            yield start, pending
        pending = ""


@cache
def _compiled(compiler: tuple[str, ...], macros: tuple[str, ...], skeleton: str) -> frozenset[int]:
    """Return the stretches that are compiled with these macros. The compiler reports any error later."""
    command = [*compiler, "-E", "-P", "-w", "-nostdinc", "-xc++", *macros, "-"]
    output = subprocess.run(command, input=skeleton.encode(), capture_output=True, check=False).stdout
    return frozenset(map(int, re.findall(rb"^@(\d+)", output, re.MULTILINE)))


def _own_lines(stretch: _Stretch) -> dict[int, str]:
    return {number: line for number, line in stretch.lines.items() if not _ROUTINE.fullmatch(line)}


def _ranges(stretches: Sequence[_Stretch]) -> Iterator[LineRange]:
    """Yield the lines that are worth naming. A stand-in for dcci, or a macro that only picks a branch, is not."""
    for stretch in stretches:
        numbers = [number for number, line in _own_lines(stretch).items() if not _is_only_a_switch(line)]
        if numbers:
            yield LineRange(stretch.path.name, numbers[0], numbers[-1])


def _is_only_a_switch(line: str) -> bool:
    definition = _DEFINITION.match(line)
    return definition is not None and (definition[1] in _CACHE_NAMES or line[definition.end() :].strip() in "01")
