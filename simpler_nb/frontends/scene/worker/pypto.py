"""A PyPTO build folder, made into the scene test that it amounts to."""

from __future__ import annotations

import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from . import Unusable

_SETTINGS = ("aicpu_thread_num", "runtime_env")


def import_file(path: Path, name: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise Unusable(f"{path.name} is not a Python file: name a scene test or a PyPTO build folder.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def as_scene_test(folder: Path) -> Any:
    from simpler_setup import SceneTestCase

    if not (folder / "golden.py").exists():
        raise Unusable(f"{folder.name} has no golden.py: add one, whose generate_inputs(params) gives the arguments.")
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    config = import_file(folder / "kernel_config.py", "kernel_config")
    golden = import_file(folder / "golden.py", "golden")
    for module, name in ((config, "ORCHESTRATION"), (config, "KERNELS"), (golden, "generate_inputs")):
        if not hasattr(module, name):
            raise Unusable(f"{module.__name__}.py has no {name}: build the program again with PyPTO.")
    settings = getattr(config, "RUNTIME_CONFIG", {})
    orchestration = _resolved({"function_name": "aicpu_orchestration_entry", **config.ORCHESTRATION}, folder)
    cases = getattr(golden, "ALL_CASES", None) or {"default": {}}
    shared = {"platforms": [], "config": {key: settings[key] for key in _SETTINGS if key in settings}}
    members = {
        "_st_level": 2,
        "_st_runtime": settings.get("runtime", "tensormap_and_ringbuffer"),
        "CALLABLE": {"orchestration": orchestration, "incores": [_resolved(each, folder) for each in config.KERNELS]},
        "CASES": [
            {"name": name, "params": {"name": name, **cases[name]}, **shared}
            for name in sorted(cases, key=lambda name: name != getattr(golden, "DEFAULT_CASE", None))
        ],
        "RTOL": getattr(golden, "RTOL", SceneTestCase.RTOL),
        "ATOL": getattr(golden, "ATOL", SceneTestCase.ATOL),
        "SKIP_GOLDEN": not hasattr(golden, "compute_golden"),
        "OUTPUTS": getattr(golden, "__outputs__", None),
        "generate_args": lambda _, params: _arguments(golden, orchestration, params),
        "compute_golden": lambda _, args, params: _compute_golden(golden, args, params),
    }
    return type(folder.name, (SceneTestCase,), members)


def _resolved(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    from simpler.task_interface import ArgDirection

    resolved = {**entry, "source": str(folder / entry["source"])}
    resolved["extra_include_dirs"] = [
        str(each if "$" in str(each) else folder / each) for each in entry.get("extra_include_dirs") or ()
    ]
    signature = resolved.pop("signature", None)
    if signature:
        resolved["signature"] = [getattr(ArgDirection, str(each).rpartition(".")[2].upper()) for each in signature]
    return resolved


def _arguments(golden: ModuleType, orchestration: dict[str, Any], params: dict[str, Any]) -> Any:
    """A build with no signature gets one here, once the names of its tensors are known."""
    import torch
    from simpler.task_interface import ArgDirection
    from simpler_setup import Scalar, TaskArgsBuilder, TensorArg

    pairs = dict(golden.generate_inputs(params))
    tensors = {name: torch.as_tensor(value) for name, value in pairs.items() if getattr(value, "shape", None)}
    tensors.update({name: value for name, value in pairs.items() if isinstance(value, torch.Tensor)})
    outputs = getattr(golden, "__outputs__", ())
    if unknown := [name for name in outputs if name not in tensors]:
        raise Unusable(f"__outputs__ names {unknown[0]!r}, which generate_inputs does not give: correct golden.py.")
    declared = [each for each in orchestration.get("signature", ()) if each != ArgDirection.SCALAR]
    names = [name for name in pairs if name in tensors]
    orchestration["signature"] = declared or [ArgDirection.INOUT if n in outputs else ArgDirection.IN for n in names]
    scalars = [Scalar(name, value) for name, value in pairs.items() if name not in tensors]
    return TaskArgsBuilder(*(TensorArg(name, tensors[name]) for name in names), *scalars)


def _compute_golden(golden: ModuleType, args: Any, params: dict[str, Any]) -> None:
    """It may write an output in place, or put a new tensor under its name."""
    import torch

    values = {spec.name: getattr(spec.value, "value", spec.value) for spec in args.specs}
    golden.compute_golden(values, params)
    for name in args.tensor_names():
        if values[name] is not getattr(args, name):
            getattr(args, name).copy_(torch.as_tensor(values[name]).reshape(getattr(args, name).shape))
