"""What the front end says of the notebook with each request: its code cells in order, if it has our extension."""

import ast
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

_CHANGES = frozenset({"tensor", "submit", "alloc", "dummy", "scope", "begin_scope", "end_scope", "read", "write"})
_LONGEST_QUOTE = 48


class CellOrder:
    """`sources` are by cell id, from top to bottom."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self.sources = sources
        self.positions = {cell: position for position, cell in enumerate(sources)}

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> "CellOrder | None":
        cells = metadata.get("simplerNbCells")
        return cls({str(cell): str(source) for cell, source in cells}) if isinstance(cells, list) else None

    def continues(self, other: "CellOrder") -> bool:
        """Two notebooks can share a kernel, and a cell is not deleted because it is in the other one."""
        return not self.sources.keys().isdisjoint(other.sources)


def quoted(source: str) -> str:
    """A cell's first line."""
    line = next((line.strip() for line in source.splitlines() if line.strip()), "")
    return f"`{line if len(line) <= _LONGEST_QUOTE else f'{line[: _LONGEST_QUOTE - 1]}…'}`"


def same_code(one: str, other: str) -> bool:
    """Comments and spacing do not count."""
    if one == other:
        return True
    trees = _parsed(one), _parsed(other)
    return trees[0] is not None and trees[1] is not None and ast.dump(trees[0]) == ast.dump(trees[1])


def rebinds(source: str, names: set[str]) -> bool:
    return any(isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store) and n.id in names for n in _executed(source))


def would_change(source: str, names: set[str], variables: Mapping[str, object]) -> bool:
    """Whether a cell that has not run calls for a change to the graph of these names, itself or through a function."""
    for call in (node for node in _executed(source) if isinstance(node, ast.Call)):
        match call.func:
            case ast.Attribute(ast.Name(name), method) if name in names and method in _CHANGES:
                return True
            case ast.Name(name) if getattr(function := variables.get(name), "__globals__", None) is variables:
                used = set(getattr(getattr(function, "__code__", None), "co_names", ()))
                given = {argument.id for argument in call.args if isinstance(argument, ast.Name)}
                if used & _CHANGES and names & (used | given):
                    return True
    return False


def _executed(source: str) -> Iterator[ast.AST]:
    """The nodes outside the bodies of functions."""
    nodes: list[ast.AST] = [tree] if (tree := _parsed(source)) else []
    for node in nodes:
        yield node
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            nodes += ast.iter_child_nodes(node)


@lru_cache(maxsize=512)
def _parsed(source: str) -> ast.Module | None:
    try:
        return ast.parse(re.sub(r"^\s*(%%.*|%\w+ ?)", "", source, flags=re.MULTILINE))
    except (SyntaxError, ValueError, RecursionError):
        return None
