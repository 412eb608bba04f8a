"""Kernels with slips that only the device shows. Only upstream's Python imports it."""

import ctypes

import torch
from simpler.task_interface import ArgDirection
from simpler_setup import Scalar, SceneTestCase, TaskArgsBuilder, scene_test

try:
    from simpler_setup import TensorArg
except ImportError:  # its name before August 2026
    from simpler_setup import Tensor as TensorArg

KERNELS = ("vector", "cube", "lanes", "branches", "hardware")


@scene_test(level=2, runtime="tensormap_and_ringbuffer")
class Device(SceneTestCase):
    RTOL = ATOL = 1e-5
    CALLABLE = {  # noqa: RUF012
        "orchestration": {
            "source": "orchestration.cpp",
            "function_name": "aicpu_orchestration_entry",
            "signature": [ArgDirection.IN, ArgDirection.INOUT],
        },
        "incores": [
            {"func_id": func_id, "name": name.upper(), "source": f"{name}.cpp"}
            | {"core_type": "aic" if name == "cube" else "aiv"}
            for func_id, name in enumerate(KERNELS)
        ],
    }
    CASES = ({"name": "Only", "platforms": ["a2a3sim", "a2a3"], "params": {"slip": 0, "wrong": 0, "x": None}},)

    def generate_args(self, params):
        x = torch.tensor(params["x"]) if params["x"] else torch.arange(256.0) / 2
        numbers = (Scalar(name, ctypes.c_int64(params[name])) for name in ("slip", "wrong"))
        return TaskArgsBuilder(TensorArg("x", x.reshape(16, 16)), TensorArg("y", torch.zeros(16, 16)), *numbers)

    def compute_golden(self, args, params):
        """Only the test of atomic adds uses this: it sums four bands, in the order of the blocks."""
        for band in args.x.reshape(4, 4, 16):
            args.y[:4] += band
