"""Makes a scene test from a PyPTO build folder, with the best inputs that the folder offers."""

from __future__ import annotations

import ctypes
import json
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from . import Unusable
from .checkout import import_file, tensor_argument

_SETTINGS = ("aicpu_thread_num", "block_dim", "runtime_env")
_TORCH_TYPES = {
    "fp32": "float32",
    "fp16": "float16",
    "bf16": "bfloat16",
    "fp8e4m3fn": "float8_e4m3fn",
    "index": "int64",
}
_SCALAR_TYPES = {"fp32": ctypes.c_float, "bool": ctypes.c_bool, "int32": ctypes.c_int32, "uint32": ctypes.c_uint32}


def read_config(folder: Path) -> tuple[dict[str, Any], list[dict[str, Any]], dict[str, Any]]:
    """Return the orchestration, the kernels and the runtime's settings that a folder's kernel_config.py lists."""
    config = import_file(folder / "kernel_config.py", "kernel_config")
    for name in ("ORCHESTRATION", "KERNELS"):
        if not hasattr(config, name):
            raise Unusable(f"kernel_config.py has no {name}. Build the program again with PyPTO.")
    orchestration = _resolved({"function_name": "aicpu_orchestration_entry", **config.ORCHESTRATION}, folder)
    settings = {"runtime": "tensormap_and_ringbuffer", **getattr(config, "RUNTIME_CONFIG", {})}
    return orchestration, [_resolved(each, folder) for each in config.KERNELS], settings


def as_scene_test(folder: Path, params: dict[str, Any]) -> Any:
    """Make a scene test class. Its inputs come from golden.py, or else from data/in, or else they are made up."""
    from simpler_setup import SceneTestCase

    os.chdir(folder)
    sys.path.insert(0, str(folder))
    orchestration, kernels, settings = read_config(folder)
    golden: Any = (
        import_file(folder / "golden.py", "golden") if (folder / "golden.py").exists() else _Saved(folder, params)
    )
    if not hasattr(golden, "generate_inputs"):
        raise Unusable("golden.py has no generate_inputs. Build the program again with PyPTO.")
    cases = getattr(golden, "ALL_CASES", None) or {"default": {}}
    platforms = [golden.platform] if isinstance(golden, _Saved) and golden.platform else []
    shared = {"platforms": platforms, "config": {key: settings[key] for key in _SETTINGS if key in settings}}
    saved = {file.stem: file for file in sorted(folder.glob("data/out/*.pt"))}
    members = {
        "_st_level": 2,
        "_st_runtime": settings["runtime"],
        "CALLABLE": {"orchestration": orchestration, "incores": kernels},
        "CASES": [
            {"name": name, "params": {"name": name, **cases[name]}, **shared}
            for name in sorted(cases, key=lambda name: name != getattr(golden, "DEFAULT_CASE", None))
        ],
        "RTOL": getattr(golden, "RTOL", None),
        "ATOL": getattr(golden, "ATOL", None),
        "SKIP_GOLDEN": not (saved or hasattr(golden, "compute_golden")),
        "OUTPUTS": getattr(golden, "__outputs__", None) or list(saved),
        "MADE_UP": getattr(golden, "made_up", []),
        "generate_args": lambda _, params: _arguments(golden, orchestration, params),
        "compute_golden": lambda _, args, params: _compute_golden(golden, saved, args, params),
    }
    if not isinstance(golden, _Saved):
        members |= {name: getattr(golden, name, getattr(SceneTestCase, name)) for name in ("RTOL", "ATOL")}
        members["NAN_ACCEPTS_ANY"] = True  # as in PyPTO's own test harness
    return type(folder.name, (SceneTestCase,), members)


class _Saved:
    """Takes the place of golden.py. `made_up` names the inputs that neither data/in nor `params` has."""

    def __init__(self, folder: Path, params: dict[str, Any]) -> None:
        file = folder / "compiled_meta.json"
        try:
            metadata = json.loads(file.read_text())
            self._parameters = [
                (each["name"].partition("__ssa")[0], each["direction"], each["shape"], each["dtype"])
                for each in metadata["params"]
            ]
        except (OSError, ValueError, KeyError, TypeError):
            raise Unusable(
                f"{folder.name} has no golden.py and no readable {file.name}, so its arguments are not known. Name "
                "the script that built it instead."
            ) from None
        self.platform = metadata.get("platform")
        self._files = {file.stem: file for file in folder.glob("data/in/*.pt")}
        inputs = (name for name, direction, _, _ in self._parameters if direction != "Out")
        self.made_up = [name for name in inputs if name not in self._files and name not in params]

    def generate_inputs(self, params: dict[str, Any]) -> list[tuple[str, Any]]:
        return [(each[0], self._value_of(*each, params)) for each in self._parameters]

    def _value_of(self, name: str, direction: str, shape: list[int] | None, dtype: str, params: dict[str, Any]) -> Any:
        """Load one argument, or make it up. Made-up integers are 0 or 1, since they may be indices or lengths."""
        import torch

        value = params.get(name, _load(self._files[name]) if name in self._files else None)
        if shape is None:
            return _SCALAR_TYPES.get(dtype, ctypes.c_int64)(1 if value is None else torch.as_tensor(value).item())
        kind = getattr(torch, _TORCH_TYPES.get(dtype, dtype), None)
        if kind is None:
            raise Unusable(f"torch has no type for `{name}`, which is {dtype}. Name the script that built it instead.")
        if value is not None:
            return torch.as_tensor(value, dtype=kind).contiguous()
        if min(shape, default=0) < 0:
            raise Unusable(
                f"The shape of `{name}` is set only when the program is called, so no input can be made up for it. "
                "Name the script that calls the program instead."
            )
        if direction == "Out":
            return torch.zeros(shape, dtype=kind)
        return (torch.randn(shape) if kind.is_floating_point else torch.randint(2, shape)).to(kind)


def _load(file: Path) -> Any:
    import torch

    return torch.load(file, weights_only=True)


def _resolved(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return an entry of kernel_config.py with absolute paths, and with its signature in upstream's type."""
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
    """Make the test's arguments from golden.py. If the orchestration has no signature, give it one."""
    import torch
    from simpler.task_interface import ArgDirection
    from simpler_setup import Scalar, TaskArgsBuilder

    pairs = dict(golden.generate_inputs(params))
    tensors = {name: torch.as_tensor(value) for name, value in pairs.items() if getattr(value, "shape", None)}
    tensors.update({name: value for name, value in pairs.items() if isinstance(value, torch.Tensor)})
    outputs = getattr(golden, "__outputs__", ())
    if unknown := [name for name in outputs if name not in tensors]:
        raise Unusable(f"__outputs__ names {unknown[0]!r}, which generate_inputs does not give. Correct golden.py.")
    declared = [each for each in orchestration.get("signature", ()) if each != ArgDirection.SCALAR]
    names = [name for name in pairs if name in tensors]
    orchestration["signature"] = declared or [ArgDirection.INOUT if n in outputs else ArgDirection.IN for n in names]
    scalars = [Scalar(name, value) for name, value in pairs.items() if name not in tensors]
    return TaskArgsBuilder(*(tensor_argument(name, tensors[name]) for name in names), *scalars)


def _compute_golden(golden: ModuleType, saved: dict[str, Path], args: Any, params: dict[str, Any]) -> None:
    """Take the outputs that are `saved` in data/out, as PyPTO does. Without any, call golden.py's compute_golden.

    That function may write an output in place, or replace it with a new tensor.
    """
    import torch

    values = {spec.name: getattr(spec.value, "value", spec.value) for spec in args.specs}
    if saved:
        values.update({name: _load(file) for name, file in saved.items()})
    else:
        golden.compute_golden(values, params)
    for name in args.tensor_names():
        if values[name] is not getattr(args, name):
            getattr(args, name).copy_(torch.as_tensor(values[name]).reshape(getattr(args, name).shape))
