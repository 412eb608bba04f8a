"""Compiles generated code to a shared library, through the build cache."""

import ctypes
import os
import shlex
import shutil
from pathlib import Path

from simpler_nb.backends.build_cache import BuildCache, Compilation

EMULATOR_HEADER = Path(__file__).with_name("emulator") / "cuda_runtime.h"
CPU_FLAGS = ("-std=c++17", "-O2", "-fPIC", "-shared", "-ffp-contract=off", "-fwrapv")
NVCC_FLAGS = ("-std=c++17", "-O2", "-shared", "--fmad=false", "-Xcompiler", "-fPIC")


class BuildError(RuntimeError):
    """There is no compiler, or it failed. The message holds the command and its output."""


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
        raise BuildError(f"Cannot find the compiler `{compiler[0]}`. {advice}")
    flags, name = (NVCC_FLAGS, "kernel.cu") if target == "cuda" else (CPU_FLAGS, "kernel.cpp")
    emulator = ("-pthread", f"-I{EMULATOR_HEADER.parent}") if target == "cuda-emulated" else ()
    cache = BuildCache()
    job = Compilation(compiler, (*flags, *emulator), str(cache.folder_of({name: source}) / name), target != "cuda")
    product = cache.find(job) or cache.compile(job)
    if product.path is None:
        raise BuildError(f"`{shlex.join([*compiler, *job.arguments, job.source])}` made no library:\n{product.output}")
    return product.path
