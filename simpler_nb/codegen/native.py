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

TARGETS = {"cpu": "ran on CPU", "cuda": "ran on GPU", "cuda-emulated": "emulated"}  # with the level of a match
_EMULATOR_IN_USE = RLock()  # its state is global, and ctypes lets other threads run
EMULATOR_HEADER = Path(__file__).with_name("emulator") / "cuda_runtime.h"
CPU_FLAGS = ("-std=c++17", "-O2", "-fPIC", "-shared", "-ffp-contract=off", "-fwrapv")
NVCC_FLAGS = ("-std=c++17", "-O2", "-shared", "--fmad=false", "-Xcompiler", "-fPIC")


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


class BuildError(RuntimeError):
    """A compiler failed. The message holds the command and its output."""


class NoCompiler(BuildError):
    """The compiler is not installed."""


def load_library(source: str, target: str) -> ctypes.CDLL:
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
        raise BuildError(f"`{shlex.join([*compiler, *job.arguments, job.source])}` made no library:\n{product.output}")
    return product.path
