"""Stands in for upstream's compilers while a script runs, so that nothing is compiled twice.

The script gets a *placeholder* in place of each binary. It holds only the number of a source file. When the script
dispatches a program, the placeholders inside that program say which sources it was made from.
"""

from __future__ import annotations

import ctypes
import functools
import inspect
import os
import re
import struct
import sys
from pathlib import Path
from typing import Any

from . import Unusable

_MARK = re.compile(rb"simpler_nb source (\d+);")
_sources: list[dict[str, Any]] = []


def install() -> Any:
    """Make upstream's compilers give placeholders. Return a KernelCompiler class that still behaves as before."""
    from simpler_setup import KernelCompiler, SceneTestCase

    original = {name: getattr(KernelCompiler, name) for name in ("__init__", "compile_incore", "compile_orchestration")}

    def start(self: Any, platform: str = "a2a3", *more: Any, **options: Any) -> None:
        original["__init__"](self, platform.removesuffix("sim") + "sim", *more, **options)  # which needs no CANN

    def compile_source(method: str, *args: Any, **options: Any) -> bytes:
        call = inspect.signature(original[method]).bind(*args, **options)
        call.apply_defaults()
        given = call.arguments
        entry = {"source": given["source_path"], "extra_include_dirs": given.get("extra_include_dirs")}
        return _placeholder({**entry, "core_type": given.get("core_type")})

    KernelCompiler.__init__ = start
    KernelCompiler.compile_incore = lambda *args, **options: compile_source("compile_incore", *args, **options)
    KernelCompiler.compile_orchestration = lambda *args, **more: compile_source("compile_orchestration", *args, **more)
    # Scene tests keep their binaries in a cache on disk, where a placeholder must never end up.
    vars(sys.modules[SceneTestCase.__module__])["_compile_chip_callable_from_spec"] = _assemble_scene_test
    return type("RealKernelCompiler", (KernelCompiler,), original)


def assemble(orchestration: dict[str, Any], kernels: list[dict[str, Any]]) -> Any:
    """Make upstream's ChipCallable from placeholders. The entries are as in a scene test's CALLABLE."""
    from simpler.task_interface import ChipCallable, CoreCallable

    children = [
        (kernel["func_id"], CoreCallable.build(signature=kernel.get("signature", []), binary=_placeholder(kernel)))
        for kernel in kernels
    ]
    return ChipCallable.build(
        signature=orchestration.get("signature", []),
        func_name=orchestration["function_name"],
        binary=_placeholder(orchestration),
        children=children,
        config_name=orchestration.get("config_name", ""),
    )


def entries_of(program: Any) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the orchestration and the kernels of a ChipCallable, as a scene test's CALLABLE would list them."""
    names = {"function_name": program.func_name, "config_name": program.config_name}
    kernels = [
        {**_entry_of(program.child(position)), "func_id": program.child_func_id(position)}
        for position in range(program.child_count)
    ]
    return {**_entry_of(program), **names}, kernels


def _assemble_scene_test(spec: dict[str, Any], *_: Any, **__: Any) -> Any:
    return assemble(spec["orchestration"], spec["incores"])


def _entry_of(binary: Any) -> dict[str, Any]:
    """Return the entry for the first placeholder in a ChipCallable or a CoreCallable, which is its own."""
    if not (mark := _MARK.search(ctypes.string_at(binary.buffer_ptr(), binary.buffer_size()))):
        raise Unusable(
            "The script dispatches a binary that it did not compile in this run, so its source is not known. "
            "Let the script compile it again, for example by deleting the script's own cache."
        )
    return {**_sources[int(mark[1])], "signature": [binary.sig(position) for position in range(binary.sig_count)]}


def _placeholder(entry: dict[str, Any]) -> bytes:
    """Remember a source, and return its placeholder."""
    source = Path(entry["source"]).absolute()
    if not source.is_file():
        raise FileNotFoundError(f"Source file not found: {source}")
    folders = [str(Path(os.path.expandvars(each)).absolute()) for each in entry.get("extra_include_dirs") or ()]
    entry = {**entry, "source": str(source), "extra_include_dirs": folders}
    _sources.append(entry)
    return _object_file(b"simpler_nb source %d;" % _sources.index(entry))


@functools.cache
def _object_file(code: bytes) -> bytes:
    """Wrap bytes as the .text section of an ELF file. A script for the device takes that section out of a kernel."""
    names, header_size, section = b"\0.text\0.shstrtab\0", 64, struct.Struct("<IIQQQQIIQQ")
    table = header_size + len(code) + len(names)
    header = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 1, 0, 1, 0, 0, table, 0, header_size, 0, 0, 64, 3, 2)
    text = section.pack(1, 1, 6, 0, header_size, len(code), 0, 0, 1, 0)
    strings = section.pack(7, 3, 0, 0, header_size + len(code), len(names), 0, 0, 1, 0)
    return header + code + names + bytes(section.size) + text + strings
