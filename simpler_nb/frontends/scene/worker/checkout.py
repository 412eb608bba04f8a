"""Finds out from upstream's own Python code how it compiles and runs a scene. Nothing here depends on one version."""

from __future__ import annotations

import importlib.util
import inspect
import os
import site
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from . import Unusable, unsupported_version

# The value for each recorder, under every name that its option has had.
ALL_RECORDERS = {
    **dict.fromkeys(("enable_chip_swimlane", "enable_l2_swimlane"), 4),
    **dict.fromkeys(("enable_dump_args", "enable_pmu"), 2),
    **dict.fromkeys(("enable_dep_gen", "enable_scope_stats"), True),
}


class _CompilerCalled(BaseException):
    """Stops upstream's compiler helper at the moment when it would start the compiler."""


def tensor_argument(name: str, value: Any) -> Any:
    """Make one of a test's tensor arguments. The class was called Tensor until August 2026."""
    import simpler_setup

    return (getattr(simpler_setup, "TensorArg", None) or simpler_setup.Tensor)(name, value)


def find_isa(may_fetch: bool) -> Path:
    """Return the folder of pto-isa. Upstream's own function is avoided, since it replaces a copy that has edits."""
    from simpler_setup import pto_isa

    folder = Path(pto_isa.get_pto_isa_clone_path())
    return Path(pto_isa.ensure_pto_isa_root()) if may_fetch and not (folder / "include").is_dir() else folder


def describe_checkout(chip: str, runtime: str, isa: Path, compiler_class: Any = None) -> dict[str, Any]:
    """Describe the checkout, with the commands that it compiles with for this chip's simulator and this runtime."""
    from simpler_setup import KernelCompiler

    try:
        compiler = (compiler_class or KernelCompiler)(f"{chip}sim")
        root, includes = Path(compiler.project_root), compiler.get_orchestration_include_dirs(runtime)
        orchestration = _command(compiler, compiler.compile_orchestration, runtime_name=runtime)
        options = {"pto_isa_root": str(isa), "extra_include_dirs": includes}
        kernels = {
            core: _command(compiler, compiler.compile_incore, core_type=core, **options) for core in ("aic", "aiv")
        }
    except (AttributeError, TypeError) as error:
        raise Unusable(unsupported_version(str(error))) from None
    return {
        "type": "checkout",
        "root": str(root),
        "commit": _commit_of(root),
        "isa": str(isa),
        "isa_commit": _commit_of(isa),
        "chip": chip,
        "runtime": runtime,
        "orchestration": orchestration,
        "kernels": kernels,
    }


def describe_sources(orchestration: dict[str, Any], kernels: list[dict[str, Any]]) -> dict[str, Any]:
    """Describe a program's C++ sources. The arguments are the entries of a scene test's CALLABLE."""
    return {
        "orchestration": str(orchestration["source"]),
        "entry": orchestration["function_name"],
        "config_entry": orchestration.get("config_name") or "aicpu_orchestration_config",
        "orchestration_includes": [os.path.expandvars(each) for each in orchestration.get("extra_include_dirs") or ()],
        "kernels": [_describe_kernel(kernel) for kernel in kernels],
    }


def _describe_kernel(kernel: dict[str, Any]) -> dict[str, Any]:
    signature = kernel.get("signature")
    return {
        "func_id": kernel["func_id"],
        "name": str(kernel.get("name") or Path(kernel["source"]).stem),
        "source": os.path.normpath(kernel["source"]),
        "core": kernel["core_type"],
        "signature": [each.name.lower() for each in signature] if signature else None,
        "includes": [os.path.expandvars(each) for each in kernel.get("extra_include_dirs") or ()],
    }


def import_file(path: Path, name: str) -> ModuleType:
    """Import a Python file under this module name."""
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise Unusable(f"{path.name} is not a Python file. Name a scene test or a PyPTO build folder.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def is_library(file: str) -> bool:
    """Whether a file belongs to Python, an installed package, upstream, PyPTO's runners or this worker."""
    runners = ("simpler", "simpler_setup", "pypto", "golden.runner", "harness", "torch", "numpy", "_pytest", "pluggy")
    files = [getattr(sys.modules.get(name), "__file__", None) for name in runners] + [__file__, os.__file__]
    roots = [*(str(Path(each).parent) for each in files if each), *site.getsitepackages()]
    return file.startswith("<") or any(map(Path(file).is_relative_to, roots))


def users_frame(frames: Iterable[traceback.FrameSummary]) -> traceback.FrameSummary | None:
    """Return the innermost frame that is in the user's own code."""
    return next((frame for frame in reversed(list(frames)) if not is_library(frame.filename)), None)


def _command(compiler: Any, compile_source: Callable[..., bytes], **options: Any) -> dict[str, Any]:
    """Let upstream start to compile an empty file, and return the command that it would have run."""

    def intercept(command: list[str], *_: Any, **__: Any) -> None:
        raise _CompilerCalled(*map(str, command))

    compiler._run_subprocess = intercept
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "simpler_nb_placeholder.cpp")
        source.touch()
        try:
            compile_source(source_path=str(source), build_dir=folder, **options)
        except _CompilerCalled as call:
            program, *words = call.args
        else:
            raise Unusable(unsupported_version("its KernelCompiler does not call _run_subprocess"))
    root, flags, includes, sources = Path(compiler.project_root), [], [], []
    for word in words:  # upstream runs the compiler in its root folder, so paths may be relative to that
        if word == "-o" or Path(word).name.startswith(source.name):
            continue
        if word.startswith("-I"):
            includes.append(str(root / word[2:]))
        elif word.endswith((".cpp", ".c")):
            sources.append(str(root / word))
        else:
            flags.append(word)
    return {"compiler": program, "flags": flags, "includes": includes, "sources": sources}


def _commit_of(folder: Path) -> str:
    """Return the commit that a git checkout is at, or an empty text if the folder is not one."""
    if not (folder / ".git").exists():
        return ""
    try:
        return subprocess.run(["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""


def cluster_count(case: dict[str, Any]) -> int | None:
    """Return the case's number of clusters, in the versions that let a case choose it. There, 0 means all 24."""
    from simpler.task_interface import CallConfig

    if not hasattr(CallConfig(), "block_dim"):
        return None
    return int(case.get("config", {}).get("block_dim") or 24)


def run_case(
    test: Any, compiled: Any, case: dict[str, Any], platform: str, device: int, folder: Path, recorders: dict[str, Any]
) -> None:
    """Run one case as upstream's own test runner does, without comparing the outputs. A fault raises RuntimeError."""
    from simpler_setup import SceneTestCase

    run = SceneTestCase._run_and_validate_l2
    options = {name: value for name, value in recorders.items() if name in inspect.signature(run).parameters}
    worker = test._create_worker(platform, device)
    try:
        run(test, worker, compiled, case, skip_golden=True, output_prefix=str(folder), **options)
    finally:
        worker.close()
