"""Finds the Python line and the Python names for the instructions of a generated kernel.

PyPTO writes each kernel as a `.pto` file, whose operations carry their Python lines. ptoas turns that into C++, and
keeps the order of the operations. So the n-th `TADD` of a function is its n-th `pto.tadd`, if both have equally many.
"""

import re
from collections import defaultdict
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from simpler_nb.model.program import Origins, SourceLine
from simpler_nb.model.source_text import read_lines

_PTO_FUNCTION = re.compile(r"\s*func\.func\s+(?:\w+\s+)?@(\w+)")
_CPP_FUNCTION = re.compile(r"(?:static|extern)\b.*\bvoid\s+(\w+)\s*\(")
_OPERATION = re.compile(r'\s*(?:%[^=]*=\s*)?"?pto\.(?:comm\.)?([\w.]+)')
_LOCATION = re.compile(r'loc\("((?:[^"\\]|\\.)*)":(\d+):\d+')
_INSTRUCTION = re.compile(r"\s*(?:\w+::)*([TM][A-Z][A-Z0-9_]+)\s*[<(]")
_NAME_COMMENT = re.compile(r"\s*// pto: %(\w+)")
_DECLARATION = re.compile(r"\b(v\d+)\s*(?:=[^=]|;)")
_SUFFIX = re.compile(r"(?<=[^_])(?:_inline\d+|__[a-z]).*")
_FIFO_OPERATION = re.compile(r"(?<=^tpush)to\w+|(?<=^tpop)from\w+|(?<=^tfree)from\w+")
Operations = dict[str, list[SourceLine | None]]  # by name, in the order of the text


def kernel_origins(source: Path) -> Origins:
    """Return what is certain about a kernel in a build folder's `kernels`."""
    text, lines, names = read_lines(str(source)), {}, {}
    functions = operations_of(source.parents[2], source.stem)
    for function, numbers in _split(text, _CPP_FUNCTION).items():
        instructions = defaultdict[str, list[int]](list)
        for number in numbers:
            if match := _INSTRUCTION.match(text[number - 1]):
                instructions[_plain(match[1])].append(number)
        for name, own in instructions.items():
            if len(origins := functions.get(function, {}).get(name, [])) == len(own):
                lines.update({number: origin for number, origin in zip(own, origins, strict=True) if origin})
        variables = _variables([text[number - 1] for number in numbers])
        written = (line.text for each in functions.get(function, {}).values() for line in each if line)
        words = set(re.findall(r"\w+", " ".join(written)))  # a temporary has a name that the user never wrote
        own_names = {code: name for code, name in variables.items() if name in words}
        names.update(dict.fromkeys(numbers, own_names))
    return Origins(str(source), lines, names)


def operations_of(folder: Path, kernel: str) -> dict[str, Operations]:
    """Return the operations of each function in the `.pto` file that has this kernel."""
    for file in [folder / "ptoas" / f"{kernel}.pto", *sorted(folder.glob("ptoas/*.pto"))]:
        if file.is_file() and kernel in (functions := _read(file, file.stat().st_mtime_ns)):
            return functions
    return {}


def python_name(generated: str) -> str:
    """Remove what the compiler has added to a variable's name, as in `total__ssa_v0`."""
    return _SUFFIX.sub("", generated)


@lru_cache(maxsize=1024)
def _read(file: Path, built_at: int) -> dict[str, Operations]:
    text, functions = read_lines(str(file)), {}
    texts: dict[str, list[str]] = {}
    for function, numbers in _split(text, _PTO_FUNCTION).items():
        operations = functions[function] = defaultdict[str, list[SourceLine | None]](list)
        for line in (text[number - 1] for number in numbers):
            if match := _OPERATION.match(line):
                location = _LOCATION.search(line)
                origin = location and _python_line(location[1], int(location[2]), built_at, texts)
                operations[_FIFO_OPERATION.sub("", _plain(match[1]))].append(origin)
    return {function: dict(operations) for function, operations in functions.items()}


def _python_line(escaped: str, number: int, built_at: int, texts: dict[str, list[str]]) -> SourceLine | None:
    """Return a line of the user's Python, unless the file is gone or has been edited since the build."""
    raw = re.sub(
        rb"\\([0-9A-Fa-f]{2}|.)", lambda m: bytes.fromhex(m[1].decode()) if len(m[1]) > 1 else m[1], escaped.encode()
    )
    file = Path(raw.decode(errors="replace"))
    if escaped not in texts:
        is_as_built = file.suffix == ".py" and file.is_file() and file.stat().st_mtime_ns <= built_at
        texts[escaped] = read_lines(str(file)) if is_as_built else []
    if not 0 < number <= len(texts[escaped]):
        return None
    return SourceLine(file.name, number, texts[escaped][number - 1].strip(), str(file.absolute()))


def _split(text: list[str], start: re.Pattern[str]) -> dict[str, list[int]]:
    """Return the numbers of the lines of each function."""
    functions: dict[str, list[int]] = {}
    numbers: list[int] = []
    for number, line in enumerate(text, 1):
        if match := start.match(line):
            numbers = functions.setdefault(match[1], [])
        numbers.append(number)
    return functions


def _variables(lines: list[str]) -> dict[str, str]:
    """Return the Python name of each C++ variable whose declaration follows a comment such as `// pto: %rows`."""
    pairs = ((_NAME_COMMENT.match(first), _DECLARATION.search(second)) for first, second in pairwise(lines))
    return {
        code[1]: python_name(comment[1]) for comment, code in pairs if comment and code and not comment[1].isdigit()
    }


def _plain(name: str) -> str:
    return re.sub(r"[_.]", "", name).lower()
