"""Imports a scene test, or makes one from a PyPTO build folder, and picks one case and one platform."""

from __future__ import annotations

import importlib.util
import os
import random
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from . import Unusable
from .checkout import tensor_argument

_PACKAGE = "scene_under_test"
_PLATFORMS = ("a2a3sim", "a5sim", "a2a3", "a5")
_SETTINGS = ("aicpu_thread_num", "block_dim", "runtime_env")


class Choice(NamedTuple):
    """A test, with the case and the platform that were chosen."""

    test: Any  # an instance of upstream's SceneTestCase
    case: dict[str, Any]
    platform: str


def choose(path: Path, selector: str | None, platform: str | None, params: dict[str, Any]) -> Choice:
    """Pick a case. `selector` is written as for upstream's --case. Without it, the first simulator case is taken."""
    classes = [as_scene_test(path)] if path.is_dir() else _classes_in(path)
    cases = [(owner, case) for owner in classes for case in owner.CASES]
    class_name, _, name = (selector or "").rpartition("::")
    chosen = [
        (owner, case) for owner, case in cases if class_name in ("", owner.__name__) and name in ("", case["name"])
    ]
    if not chosen:
        names = [f"{owner.__name__}::{case['name']}" if len(classes) > 1 else case["name"] for owner, case in cases]
        raise Unusable(f"{path.name} has no case {selector!r}. Choose from {', '.join(names) or 'none'}.")
    chosen = [(owner, case) for owner, case in chosen if owner._st_level == 2]
    if not chosen:
        raise Unusable(
            f"{path.name} is a multi-chip scene, and simpler_nb models one chip. Run it yourself, and open the "
            "output folder of one rank."
        )
    wanted = {platform} if platform else {each for each in _PLATFORMS if each.endswith("sim")}
    owner, case = min(chosen, key=lambda pair: (wanted.isdisjoint(pair[1]["platforms"]), bool(pair[1].get("manual"))))
    listed = [each for each in _PLATFORMS if each in case["platforms"]]
    if platform and listed and platform.removesuffix("sim") not in [each.removesuffix("sim") for each in listed]:
        raise Unusable(
            f"Case {case['name']} is not written for {platform}. Choose a platform from {', '.join(listed)}."
        )
    case = {**case, "params": {**case.get("params", {}), **params}}
    return Choice(owner(), case, platform or (listed or _PLATFORMS)[0])


def seed_everything(seed: int) -> None:
    """Seed the random numbers of Python, torch and numpy."""
    import torch

    random.seed(seed)
    torch.manual_seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % (1 << 32))


def _classes_in(path: Path) -> list[Any]:
    """Import a test file, and return its scene tests. Its relative imports and those from its own folder both work."""
    from simpler_setup import SceneTestCase

    package = ModuleType(_PACKAGE)
    package.__path__ = [str(path.parent.parent)]
    inner = ModuleType(f"{_PACKAGE}.folder")
    inner.__path__ = [str(path.parent)]
    sys.modules.update({package.__name__: package, inner.__name__: inner})
    sys.path.insert(0, str(path.parent))
    module = import_file(path, f"{inner.__name__}.{path.stem.replace('.', '_')}")
    classes = [
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, SceneTestCase) and hasattr(value, "_st_level")
    ]
    if not classes:
        raise Unusable(f"{path.name} has no class under @scene_test. Name a scene test or a PyPTO build folder.")
    return [each for each in classes if each.__module__ == module.__name__] or classes


def import_file(path: Path, name: str) -> ModuleType:
    """Import a Python file under this module name."""
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise Unusable(f"{path.name} is not a Python file. Name a scene test or a PyPTO build folder.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def as_scene_test(folder: Path) -> Any:
    """Make a scene test class from a PyPTO build folder."""
    from simpler_setup import SceneTestCase

    if not (folder / "golden.py").exists():
        raise Unusable(f"{folder.name} has no golden.py. Add one, with a generate_inputs(params) for the arguments.")
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    config = import_file(folder / "kernel_config.py", "kernel_config")
    golden = import_file(folder / "golden.py", "golden")
    for module, name in ((config, "ORCHESTRATION"), (config, "KERNELS"), (golden, "generate_inputs")):
        if not hasattr(module, name):
            raise Unusable(f"{module.__name__}.py has no {name}. Build the program again with PyPTO.")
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


def _compute_golden(golden: ModuleType, args: Any, params: dict[str, Any]) -> None:
    """Call golden.py's compute_golden, which may write an output in place or replace it with a new tensor."""
    import torch

    values = {spec.name: getattr(spec.value, "value", spec.value) for spec in args.specs}
    golden.compute_golden(values, params)
    for name in args.tensor_names():
        if values[name] is not getattr(args, name):
            getattr(args, name).copy_(torch.as_tensor(values[name]).reshape(getattr(args, name).shape))
