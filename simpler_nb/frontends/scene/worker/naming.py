"""Finds the names that a script has for its tensors, by looking at the variables of the functions that are running."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterable, Iterator
from typing import Any

from .checkout import is_library

_LONGEST_LIST = 256


def locals_on_stack(name: str) -> Iterable[Any]:
    """Yield the values that a variable has in the running functions, from the innermost one."""
    return (frame.f_locals[name] for frame, _ in traceback.walk_stack(sys._getframe()) if name in frame.f_locals)


def names_on_stack() -> dict[int, str]:
    """Return a name for the memory of each tensor and buffer in the user's variables, by its address.

    A scene test's own names come first, and then those of the outermost function.
    """
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe()) if not is_library(frame.f_code.co_filename)]
    variables = [pair for frame in frames for pair in frame.f_locals.items()]
    for args in locals_on_stack("test_args"):
        variables += [(name, getattr(args, name)) for name in getattr(args, "tensor_names", list)()]
    return {
        address: name for variable in variables for name, value in _parts(*variable) if (address := _address(value))
    }


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, (list, tuple)) and len(value) <= _LONGEST_LIST:
        yield from ((f"{name}_{position}", each) for position, each in enumerate(value))
    elif isinstance(value, dict) and len(value) <= _LONGEST_LIST:
        yield from ((key if isinstance(key, str) else f"{name}_{key}", each) for key, each in reversed(value.items()))
    else:
        yield name, value


def _address(value: Any) -> int:
    import torch

    if isinstance(value, torch.Tensor):
        return int(value.untyped_storage().data_ptr())
    return int(value.base) if type(value).__name__ == "Buffer" and hasattr(value, "base") else 0
