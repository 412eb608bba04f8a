"""How messages travel to the browser: as plain data, with each array as its type and its bytes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import to_builtins


def packed(message: object, store: Callable[[bytes], object] = bytes) -> Any:
    """Each array becomes {"dtype": ..., "data": store(its bytes)}."""

    def encode(value: object) -> object:
        if isinstance(value, np.ndarray):
            return {"dtype": value.dtype.str[1:], "data": store(value.tobytes())}
        if isinstance(value, np.generic):
            return value.item()
        raise TypeError(f"A message cannot hold a {type(value).__name__}.")

    return to_builtins(message, enc_hook=encode, builtin_types=(bytes,))


class Buffers:
    """Gives each array's bytes a number, and keeps equal ones once."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}

    def __call__(self, data: bytes) -> int:
        return self._numbers.setdefault(data, len(self._numbers))

    @property
    def all(self) -> list[bytes]:
        return list(self._numbers)
