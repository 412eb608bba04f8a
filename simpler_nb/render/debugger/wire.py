"""How messages travel to the browser: as plain data, with each array as its type and its bytes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import to_builtins

_SHORTEST_NARROWED = 64


def packed(message: object, store: Callable[[bytes], object] = bytes) -> Any:
    """Turn a message into plain data. Each array becomes its type and `store(its bytes)`.

    A long array of integers that lie close together is sent as their distances from `base`, in a smaller type.
    """

    def encode(value: object) -> object:
        if isinstance(value, np.ndarray):
            if value.dtype.kind in "iu" and value.itemsize <= 4 and value.size >= _SHORTEST_NARROWED:
                base = int(value.min())
                if (narrow := np.min_scalar_type(int(value.max()) - base)).itemsize < value.itemsize:
                    data = store((value - base).astype(narrow).tobytes())
                    return {"dtype": value.dtype.str[1:], "data": data, "narrow": narrow.str[1:], "base": base}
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
