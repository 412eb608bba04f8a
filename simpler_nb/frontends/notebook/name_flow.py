"""Records which variables a cell reads and which it sets, so that a later change to one of them can be noticed.

Values are compared by *fingerprint*: a number that stays the same when a cell runs again and gives an equal value.
"""

import ast
import dis
import zlib
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType

import numpy as np

from simpler_nb.frontends.notebook.cell_order import parsed

_PLAIN = (int, float, complex, str, bytes, range, slice, PurePath, np.generic, np.dtype)
_MOST_ITEMS = 200  # of one container
_DEEPEST = 4
_MOST_ELEMENTS = 1 << 22  # of a larger array, evenly spaced elements are looked at


@dataclass
class NameFlow:
    """The fingerprints of the variables that one run of a cell has read, and of those that it has set or changed."""

    read: dict[str, int] = field(default_factory=dict)
    written: dict[str, int] = field(default_factory=dict)

    def begin(self, source: str, variables: Mapping[str, object]) -> None:
        """Record the values that a cell is about to read, by itself or through the notebook's functions."""
        self.read = _fingerprints(_with_functions_globals(_names_in(source).read_first, variables), variables)

    def end(self, source: str, variables: Mapping[str, object], earlier: "NameFlow | None") -> None:
        """Record what a cell has set, or has changed in place in this run or in its `earlier` run."""
        names = _names_in(source)
        through_own_functions = _with_functions_globals(names.loaded, variables) - names.stored - self.read.keys()
        self.read |= _fingerprints(through_own_functions, variables)
        changed_before = earlier.written if earlier else {}
        for name, now in _fingerprints(names.stored | self.read.keys(), variables).items():
            if name in names.stored or name in changed_before or now != self.read[name]:
                self.written[name] = now


@dataclass
class _Names:
    """The global names in a cell's code. `read_first` are those that it loads before it stores them."""

    loaded: set[str] = field(default_factory=set)
    stored: set[str] = field(default_factory=set)
    read_first: set[str] = field(default_factory=set)


@lru_cache(maxsize=512)
def _names_in(source: str) -> _Names:
    names = _Names()
    try:
        code = compile(parsed(source) or "", "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    except SyntaxError:
        return names
    for name, is_stored in _uses(code, named_functions=False):
        (names.stored if is_stored else names.loaded).add(name)
        if name not in names.stored:
            names.read_first.add(name)
    return names


def _uses(code: CodeType, named_functions: bool) -> Iterator[tuple[str, bool]]:
    """Yield each use of a global name in the order of execution, and whether it is a store.

    Comprehensions and lambdas are always looked into, and functions made with `def` only if `named_functions` is set.
    """
    for instruction in dis.get_instructions(code):
        operand = instruction.argval
        if instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL", "STORE_NAME", "STORE_GLOBAL"):
            yield operand, instruction.opname.startswith("STORE")
        elif isinstance(operand, CodeType) and (named_functions or operand.co_name.startswith("<")):
            yield from _uses(operand, named_functions)


def _with_functions_globals(names: Iterable[str], variables: Mapping[str, object]) -> set[str]:
    """Add the globals that are used by those of these variables that hold the notebook's functions or classes."""
    found = list(names)
    for name in found:
        value = variables.get(name)
        owner = value if type(value) is type else type(value)
        methods = vars(owner).values() if owner.__module__ == "__main__" else ()
        for function in (value, *methods):
            if type(function) is FunctionType and function.__globals__ is variables:
                used = {name for name, _ in _uses(function.__code__, named_functions=True)}
                found += used.difference(found)
    return set(found)


def _fingerprints(names: Iterable[str], variables: Mapping[str, object]) -> dict[str, int]:
    return {name: hash(_essence(variables[name], _DEEPEST)) for name in names if name in variables}


def _essence(value: object, depth: int) -> Hashable:
    """Reduce a value to what equal values share. Of an object, only the public attributes count.

    No method of the user's own classes is called.
    """

    def of_each(items: Iterable[object]) -> Hashable:
        return tuple(_essence(item, depth - 1) for item in islice(items, _MOST_ITEMS)) if depth else ()

    kind = type(value)
    if issubclass(kind, _PLAIN) and kind.__module__ != "__main__":
        return value if kind in (str, bytes) else hex(value) if type(value) is int else repr(value)
    if type(value) is np.ndarray and not value.dtype.hasobject:
        elements = value if value.size <= _MOST_ELEMENTS else value.flat[:: value.size // _MOST_ELEMENTS * 64]
        return value.shape, str(value.dtype), zlib.crc32(elements.tobytes())
    if type(value) is CodeType:
        return value.co_code, value.co_names, tuple(_essence(constant, _DEEPEST) for constant in value.co_consts)
    if type(value) is FunctionType:
        return of_each([value.__code__, value.__defaults__, value.__kwdefaults__, vars(value).get("__wrapped__")])
    if issubclass(kind, dict) and isinstance(value, dict):
        return dict.__len__(value), of_each(dict.keys(value)), of_each(dict.values(value))
    if issubclass(kind, tuple) and isinstance(value, tuple):
        return tuple.__len__(value), of_each(tuple.__iter__(value))
    if kind in (list, set, frozenset) and isinstance(value, Collection):
        return len(value), of_each(value)
    if issubclass(kind, ModuleType) or not kind.__dictoffset__:
        return kind.__name__
    attributes = object.__getattribute__(value, "__dict__")
    return kind.__name__, of_each([held for name, held in list(attributes.items()) if not name.startswith("_")])
