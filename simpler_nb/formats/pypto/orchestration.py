"""Finds the Python line that submits each task of a generated orchestration.

The C++ names only each task's kernel. The kernel's own lines lead to a `with pl.at(...)` block, or to a function whose
calls are then looked for.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import TypeGuard

from msgspec import Struct

from simpler_nb.formats.pypto.kernels import operations_of
from simpler_nb.model.program import Origins, SourceLine
from simpler_nb.model.source_text import read_lines

_KERNEL = re.compile(r'"func_id":\s*(\d+),\s*"name":\s*"(\w+)"')
_SUBMIT = re.compile(r"\brt_submit_\w*task\(\s*(\w+)\s*,")
_MIXED = re.compile(r"\bMixedKernels\s+(\w+)\s*=?\s*\{([^}]*)\}")
_BLOCKS = ("at", "spmd", "incore", "cluster")  # the functions of pypto.language whose body becomes a kernel


class SubmitLine(Struct, frozen=True):
    """A line of the C++ that submits a task, with the `func_ids` of its kernels."""

    number: int
    func_ids: tuple[int, ...]


def kernel_names(folder: Path) -> dict[int, str]:
    """Return the kernels' names by their func_id."""
    return {
        int(number): name for number, name in _KERNEL.findall("\n".join(read_lines(str(folder / "kernel_config.py"))))
    }


def submit_lines(text: list[str]) -> Iterator[SubmitLine]:
    """Yield the lines of an orchestration that submit kernels."""
    mixed: dict[str, tuple[int, ...]] = {}
    for number, line in enumerate(text, 1):
        if match := _MIXED.search(line):
            mixed[match[1]] = tuple(int(word) for word in re.findall(r"\b\d+\b", match[2]))
        if (match := _SUBMIT.search(line)) and (ids := (int(match[1]),) if match[1].isdigit() else mixed.get(match[1])):
            yield SubmitLine(number, ids)


def orchestration_origins(source: Path) -> Origins:
    """Return what is certain about the orchestration in a build folder."""
    folder, submits = source.parents[1], defaultdict[tuple[int, ...], list[int]](list)
    for submit in submit_lines(read_lines(str(source))):
        submits[submit.func_ids].append(submit.number)
    names, lines = kernel_names(folder), dict[int, SourceLine]()
    for func_ids, numbers in submits.items():
        kernels = {names[func_id] for func_id in func_ids if func_id in names}
        operations = (each for name in kernels for each in operations_of(folder, name).get(name, {}).values())
        callers = _callers({line for each in operations for line in each if line})
        if len(callers) in (1, len(numbers)):
            lines.update(zip(numbers, callers * len(numbers), strict=False))
    return Origins(str(source), lines)


def _callers(body: set[SourceLine]) -> list[SourceLine]:
    """Return the Python lines that run a kernel with these lines, in order. Return none if that is not certain."""
    for path in sorted({line.path for line in body}):
        text = read_lines(path)
        numbers = [line.line for line in body if line.path == path]
        statements = _callers_in("\n".join(text), tuple(sorted(numbers)), len(numbers) == len(body))
        if statements:
            return [SourceLine(Path(path).name, at, text[at - 1].strip(), path) for at in statements]
    return []


def _callers_in(text: str, numbers: tuple[int, ...], is_whole: bool) -> list[int]:
    """The lines of a block's kernel may also lie in the functions that it inlines, which have no blocks themselves."""
    nodes = _nodes_of(text)
    blocks = [node for node in nodes if _is_block(node)]
    touched = [block for block in blocks if any(block.lineno <= at <= (block.end_lineno or 0) for at in numbers)]
    if touched:
        outermost = min(touched, key=lambda block: block.lineno)
        return [outermost.lineno] if all(each.lineno <= (outermost.end_lineno or 0) for each in touched) else []
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    around = [each for each in functions if each.lineno <= numbers[0] and numbers[-1] <= (each.end_lineno or 0)]
    if not around or not is_whole:
        return []
    kernel = max(around, key=lambda function: function.lineno)
    classes = (each for each in nodes if isinstance(each, ast.ClassDef) and kernel in each.body)
    scope = next(classes, None)
    callers = []
    for function in functions if scope is None else [each for each in scope.body if isinstance(each, ast.FunctionDef)]:
        if calls := sorted(node.lineno for node in ast.walk(function) if _calls(node, kernel.name)):
            callers.append(calls)
    return callers[0] if callers and all(each == callers[0] for each in callers) else []


@lru_cache(maxsize=16)
def _nodes_of(text: str) -> list[ast.stmt]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.stmt)]
    except (SyntaxError, ValueError):
        return []


def _is_block(node: ast.stmt) -> bool:
    """Whether this is `with pl.at(...)`, `for i in pl.spmd(...)` or their like."""
    heads = [item.context_expr for item in node.items] if isinstance(node, ast.With) else []
    heads += [node.iter] if isinstance(node, ast.For) else []
    return any(isinstance(head, ast.Call) and _last_name(head.func) in _BLOCKS for head in heads)


def _calls(node: ast.AST, name: str) -> TypeGuard[ast.Call]:
    """Whether this calls the function, directly or as in `pl.submit(function, ...)`."""
    if not isinstance(node, ast.Call):
        return False
    is_submit = _last_name(node.func).endswith("submit") and bool(node.args)
    is_own = not (isinstance(node.func, ast.Attribute) and _last_name(node.func.value) != "self")
    return _last_name(node.args[0]) == name if is_submit else is_own and _last_name(node.func) == name


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
