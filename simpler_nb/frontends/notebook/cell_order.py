"""The notebook's code cells in order, as our JupyterLab extension sends them, and simple questions about their code."""

import ast
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

_CHANGES = frozenset({"tensor", "submit", "alloc", "dummy", "scope", "begin_scope", "end_scope", "read", "write"})
_LONGEST_QUOTE = 48


class CellOrder:
    """The notebook's code cells at one moment. `sources` maps each cell id to its code, from top to bottom."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self.sources = sources
        self.positions = {cell: position for position, cell in enumerate(sources)}

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> "CellOrder | None":
        """Read the cells from the metadata of an execute request. Return None if the extension did not send them."""
        cells = metadata.get("simplerNbCells")
        return cls({str(cell): str(source) for cell, source in cells}) if isinstance(cells, list) else None

    def continues(self, other: "CellOrder") -> bool:
        """Return whether both describe the same notebook, which is the case if they have a cell in common.

        Two notebooks can share one Jupyter kernel, and a cell of the other notebook must not count as deleted.
        """
        return not self.sources.keys().isdisjoint(other.sources)


def quoted(source: str) -> str:
    """Return the first non-empty line of a cell, shortened and in backticks."""
    line = next((line.strip() for line in source.splitlines() if line.strip()), "")
    return f"`{line if len(line) <= _LONGEST_QUOTE else f'{line[: _LONGEST_QUOTE - 1]}…'}`"


def same_code(one: str, other: str) -> bool:
    """Return whether two cells have the same code, ignoring comments and spacing."""
    if one == other:
        return True
    trees = parsed(one), parsed(other)
    return trees[0] is not None and trees[1] is not None and ast.dump(trees[0]) == ast.dump(trees[1])


def rebinds(source: str, names: set[str]) -> bool:
    """Return whether the cell assigns to any of these variables, outside function bodies."""
    return any(isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store) and n.id in names for n in _executed(source))


def would_change(source: str, names: set[str], variables: Mapping[str, object]) -> bool:
    """Guess from its code whether a cell would change the graph that one of the variables in `names` holds.

    The cell may call the graph's methods itself, or through a function that the notebook defines.
    """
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
    """Yield the syntax nodes of a cell, except those inside function bodies."""
    nodes: list[ast.AST] = [tree] if (tree := parsed(source)) else []
    for node in nodes:
        yield node
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            nodes += ast.iter_child_nodes(node)


@lru_cache(maxsize=512)
def parsed(source: str) -> ast.Module | None:
    """Parse a cell, leaving out IPython's magics. Return None if the rest is not Python."""
    try:
        return ast.parse(re.sub(r"^\s*(%%.*|%\w+ ?)", "", source, flags=re.MULTILINE))
    except (SyntaxError, ValueError, RecursionError):
        return None
