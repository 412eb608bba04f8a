"""A generated source as something that Python can call."""

import ctypes
from collections.abc import Sequence
from threading import RLock
from typing import Any

import numpy as np

from simpler_nb.codegen.build import load_library
from simpler_nb.codegen.code import Code
from simpler_nb.frontends.tile.language.ir import GlobalTensor, Signature

TARGETS = {"cpu": "ran on CPU", "cuda": "ran on GPU", "cuda-emulated": "emulated"}  # with the level of a match
_EMULATOR_IN_USE = RLock()  # its state is global, and ctypes lets other threads run


class EmulatedFault(RuntimeError):
    """The generated program misused the emulated device."""


class Native:
    """The source is built when it is first needed. `level` is the most that has been established about it."""

    def __init__(self, code: Code, entry: str, target: str, level: str) -> None:
        self.code, self.entry, self.target, self.level = code, entry, target, level
        self.orders = (False, True) if target == "cuda-emulated" else (False,)  # the values of `descending` to try
        self._library: ctypes.CDLL | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Another process loads the library for itself."""
        return vars(self) | {"_library": None}

    def build(self) -> ctypes.CDLL:
        if self._library is None:
            self._library = load_library(str(self.code), self.target)
            if self.target != "cuda-emulated":
                self.level = "compiled"
        return self._library

    def matched(self) -> None:
        """It has run, and given the interpreter's results."""
        self.level = TARGETS[self.target]

    def __call__(self, *arguments: Any, descending: bool = False) -> None:
        """`descending` is the order in which the emulator takes threads and blocks."""
        library = self.build()
        function = getattr(library, self.entry)
        function.restype = None if self.target == "cpu" else ctypes.c_char_p
        if self.target == "cuda-emulated":
            with _EMULATOR_IN_USE:
                library.emulator_reset(descending)
                failure = function(*arguments)
                library.emulator_reset(False)
        else:
            failure = function(*arguments)
        if failure and self.target == "cuda-emulated":
            raise EmulatedFault(f"The emulated device reports {failure.decode(errors='replace')}")
        if failure:
            hint = ' Without a GPU, use target="cuda-emulated".' if b"cudaStreamCreate" in failure else ""
            raise RuntimeError(f"CUDA reports: {failure.decode(errors='replace')}.{hint}")


def c_arguments(signature: Signature, values: Sequence[Any]) -> list[Any]:
    return [
        ctypes.c_void_p(value.ctypes.data)
        if isinstance(parameter, GlobalTensor)
        else np.ctypeslib.as_ctypes_type(parameter.dtype)(parameter.dtype.type(value).item())
        for parameter, value in zip(signature, values, strict=True)
    ]
