"""Compile a source to a shared library, once: entries of the cache appear by atomic rename."""

import ctypes
import hashlib
import os
import platform
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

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
    flags, header = list(NVCC_FLAGS if target == "cuda" else CPU_FLAGS), ""
    if target == "cuda-emulated":
        flags, header = [*flags, "-pthread", f"-I{EMULATOR_HEADER.parent}"], EMULATOR_HEADER.read_text()
    identity = (source, header, compiler, flags, _version(compiler, os.environ.get("PATH")), platform.machine())
    folder = user_cache_path("simpler_nb") / "kernels"
    library = folder / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}.so"
    if not library.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            text = Path(scratch, "kernel.cu" if target == "cuda" else "kernel.cpp")
            text.write_text(source, encoding="utf-8")
            _run([*compiler, *flags, str(text), "-o", str(output := text.with_suffix(".so"))])
            if not output.exists():
                raise BuildError(f"`{shlex.join(compiler)}` succeeded but wrote no library. Is it a C++ compiler?")
            output.replace(library)
    return library


@cache
def _version(compiler: tuple[str, ...], _search_path: str | None) -> str:
    return _run([*compiler, "--version"])


def _run(command: list[str]) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except OSError as error:
        remedy = (
            'Install the CUDA toolkit, or use target="cuda-emulated", which needs only a C++ compiler.'
            if command[0] == "nvcc"
            else "Install a C++17 compiler such as g++ or clang++, or name one in the CXX environment variable."
        )
        raise BuildError(f"Cannot run the compiler: `{shlex.join(command)}`: {error.strerror}. {remedy}") from None
    if done.returncode:
        raise BuildError(f"`{shlex.join(command)}` failed with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout
