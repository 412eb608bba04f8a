"""Compiles generated code through the build cache, and makes it something that Python can call."""

import ctypes
import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np

from simpler_nb.backends.build_cache import BuildCache, Compilation
from simpler_nb.codegen.code import Code
from simpler_nb.frontends.tile.language.ir import GlobalTensor, Signature
from simpler_nb.targets.chips import CHIPS

TARGETS = {
    "cpu": "ran on CPU",
    "cuda": "ran on GPU",
    "cuda-emulated": "emulated",
    **dict.fromkeys(CHIPS, "ran on simulator"),
}  # the level that a successful verify reaches
_EMULATOR_IN_USE = RLock()  # its state is global, and ctypes lets other threads run
EMULATOR_HEADER = Path(__file__).with_name("emulator") / "cuda_runtime.h"
CPU_FLAGS = ("-std=c++17", "-O2", "-fPIC", "-shared", "-ffp-contract=off", "-fwrapv")
NVCC_FLAGS = ("-std=c++17", "-O2", "-shared", "--fmad=false", "-Xcompiler", "-fPIC")


class EmulatedFault(RuntimeError):
    """Raised when the generated program misuses the emulated CUDA device."""


class Native:
    """Generated code that Python can call. It is compiled on first use. `level` says how far it has been tested."""

    def __init__(self, code: Code, entry: str, target: str, level: str) -> None:
        self.code, self.entry, self.target, self.level = code, entry, target, level
        self.orders = (False, True) if target == "cuda-emulated" else (False,)  # the values of `descending` to try
        self._library: ctypes.CDLL | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave the loaded library out when pickling, because another process must load it for itself."""
        return vars(self) | {"_library": None}

    def build(self) -> ctypes.CDLL:
        """Compile and load the code, unless that has been done, and return the library."""
        if self._library is None:
            self._library = load_library(str(self.code), self.target)
            if self.target != "cuda-emulated":
                self.level = "compiled"
        return self._library

    def __call__(self, *arguments: Any, descending: bool = False) -> None:
        """Call the entry point. With `descending`, the emulator runs threads and blocks from last to first."""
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
    """Convert a kernel's arguments to ctypes values: a pointer for each array, and a C number for each scalar."""
    return [
        ctypes.c_void_p(value.ctypes.data)
        if isinstance(parameter, GlobalTensor)
        else np.ctypeslib.as_ctypes_type(parameter.dtype)(parameter.dtype.type(value).item())
        for parameter, value in zip(signature, values, strict=True)
    ]


class BuildError(RuntimeError):
    """A compiler failed. The message holds the command and its output."""


class NoCompiler(BuildError):
    """The compiler is not installed."""


def load_library(source: str, target: str) -> ctypes.CDLL:
    """Compile the source and load it. If the cached library is damaged, compile it again."""
    library = build(source, target)
    try:
        return ctypes.CDLL(str(library))
    except OSError:  # a damaged entry
        library.unlink(missing_ok=True)
    try:
        return ctypes.CDLL(str(build(source, target)))
    except OSError as error:
        raise BuildError(f"The compiler's output cannot be loaded: {error}") from None


def build(source: str, target: str) -> Path:
    """Compile the source to a shared library, or find it in the cache, and return its path. Raise BuildError on
    failure.
    """
    compiler = ("nvcc",) if target == "cuda" else tuple(shlex.split(os.environ.get("CXX", ""))) or ("c++",)
    if not shutil.which(compiler[0]):
        advice = (
            'Install the CUDA toolkit, or use target="cuda-emulated", which needs only a C++ compiler.'
            if target == "cuda"
            else "Install a C++17 compiler such as g++ or clang++, or name one in the CXX environment variable."
        )
        raise NoCompiler(f"Cannot find the compiler `{compiler[0]}`. {advice}")
    flags, name = (NVCC_FLAGS, "kernel.cu") if target == "cuda" else (CPU_FLAGS, "kernel.cpp")
    emulator = ("-pthread", f"-I{EMULATOR_HEADER.parent}") if target == "cuda-emulated" else ()
    cache = BuildCache()
    job = Compilation(compiler, (*flags, *emulator), str(cache.folder_of({name: source}) / name), target != "cuda")
    product = cache.find(job) or cache.compile(job)
    if product.path is None:
        raise BuildError(
            f"`{shlex.join([*compiler, *job.arguments, job.source])}` failed to build a library:\n{product.output}"
        )
    return product.path
