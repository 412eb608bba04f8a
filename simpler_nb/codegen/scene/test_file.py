"""Writes a scene's test, in the form of upstream's own tests. It needs only upstream, torch and numpy."""

from collections.abc import Mapping, Sequence
from keyword import iskeyword

from msgspec import Struct

from simpler_nb.codegen.scene.orchestration import ENTRY
from simpler_nb.model.dtypes import DType, dtype_label
from simpler_nb.simulator.machine import Machine

DATA_FILE, ORCHESTRATION_FILE = "data.npz", "orchestration.cpp"
_RING_SETTINGS = {"task_window": "ring_task_window", "heap_bytes": "ring_heap", "dep_pool": "ring_dep_pool"}
_HEAD = '''"""A scene test. Run it with `pytest --platform {platform}`, under the Python that has simpler."""

from pathlib import Path

import numpy as np
import torch
from simpler.task_interface import ArgDirection
from simpler_setup import SceneTestCase, TaskArgsBuilder, scene_test

try:
    from simpler_setup import TensorArg
except ImportError:  # its name before August 2026
    from simpler_setup import Tensor as TensorArg

IN, OUT, INOUT = ArgDirection.IN, ArgDirection.OUT, ArgDirection.INOUT


def saved(name, dtype):
    """Read one array. It is stored as integers of the same size, because numpy lacks some of torch's types."""
    with np.load(Path(__file__).with_name("{data}")) as arrays:
        return torch.from_numpy(arrays[name]).view(dtype)


'''
CONFTEST = '''"""Gives pytest the options and fixtures of simpler's own tests, wherever this folder lies."""

import importlib.util
from pathlib import Path

import simpler_setup


def pytest_addoption(pluginmanager):
    path = Path(simpler_setup.__file__).parents[1] / "conftest.py"
    if path.exists() and not any(hasattr(plugin, "st_platform") for plugin in pluginmanager.get_plugins()):
        spec = importlib.util.spec_from_file_location("simpler_conftest", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        pluginmanager.register(module)
'''


class TestTensor(Struct, frozen=True):
    """One of the test's tensors. `direction` is "in", "out" or "inout"."""

    name: str
    dtype: DType
    direction: str


class TestKernel(Struct, frozen=True):
    """One of the test's kernels. `source` is its file, and `directions` has one entry for each tensor argument."""

    name: str
    source: str
    core: str
    directions: Sequence[str]


def test_source(
    case: str,
    runtime: str,
    machine: Machine,
    tensors: Sequence[TestTensor],
    kernels: Sequence[TestKernel],
    tolerance: float,
) -> str:
    """Return the test's Python. `case` and the tensors' names must be identifiers. Other text is quoted."""
    chip = machine.platform.removesuffix("sim")
    settings = _ring_settings(machine)
    config = f', "config": {{"runtime_env": {settings!r}}}' if settings else ""
    lines = [
        f'@scene_test(level=2, runtime="{runtime}")',
        f"class Test{case}(SceneTestCase):",
        f"    RTOL = ATOL = {tolerance!r}",
        "    CALLABLE = {",
        '        "orchestration": {',
        f'            "source": "{ORCHESTRATION_FILE}",',
        f'            "function_name": "{ENTRY}",',
        f'            "signature": {_signature([tensor.direction for tensor in tensors])},',
        "        },",
        '        "incores": [',
        *(
            f'            {{"func_id": {func_id}, "name": {_quoted(kernel.name)}, "source": {_quoted(kernel.source)}, '
            f'"core_type": "{kernel.core}", "signature": {_signature(kernel.directions)}}},'
            for func_id, kernel in enumerate(kernels)
        ),
        "        ],",
        "    }",
        f'    CASES = [{{"name": "{case}", "platforms": ["{chip}sim", "{chip}"], "params": {{}}{config}}}]',
        "",
        "    def generate_args(self, params):",
        "        return TaskArgsBuilder(",
        *(
            f'            TensorArg("{each.name}", saved("in__{each.name}", {_torch_type(each.dtype)})),'
            for each in tensors
        ),
        "        )",
        "",
        "    def compute_golden(self, args, params):",
        *(
            [
                f'        getattr(args, "{each.name}")[...] = saved("out__{each.name}", {_torch_type(each.dtype)})'
                if iskeyword(each.name)
                else f'        args.{each.name}[...] = saved("out__{each.name}", {_torch_type(each.dtype)})'
                for each in tensors
                if each.direction != "in"
            ]
            or ["        pass"]
        ),
        "",
        "",
        'if __name__ == "__main__":',
        "    SceneTestCase.run_module(__name__)",
    ]
    return _HEAD.format(platform=f"{chip}sim", data=DATA_FILE) + "\n".join(lines) + "\n"


def _ring_settings(machine: Machine) -> Mapping[str, object]:
    """Return the ring sizes that differ from upstream's defaults."""
    default = Machine(machine.platform)
    sizes = {
        theirs: getattr(machine, ours)
        for ours, theirs in _RING_SETTINGS.items()
        if getattr(machine, ours) != getattr(default, ours)
    }
    return {name: values[0] if len(set(values)) == 1 else list(values) for name, values in sizes.items()}


def _signature(directions: Sequence[str]) -> str:
    return f"[{', '.join(direction.upper() for direction in directions)}]"


def _quoted(text: str) -> str:
    return f'"{text}"' if text.isascii() and text.isprintable() and not set(text) & set('"\\') else ascii(text)


def _torch_type(dtype: DType) -> str:
    return f"torch.{'float4_e2m1fn_x2' if dtype.names else dtype_label(dtype)}"
