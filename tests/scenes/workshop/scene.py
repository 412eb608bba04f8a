"""A scene test with one small program for each thing that the tests try. Only upstream's Python imports it."""

import ctypes
import re
from pathlib import Path

import torch
from simpler.task_interface import ArgDirection
from simpler_setup import Scalar, SceneTestCase, TaskArgsBuilder, scene_test

try:
    from simpler_setup import TensorArg
except ImportError:  # its name before August 2026
    from simpler_setup import Tensor as TensorArg

PROGRAMS = re.findall(r"^static void (\w+)\(Given &", Path(__file__).with_name("orchestration.cpp").read_text(), re.M)
KERNELS = ("add", "misbehave", "relay", "scale", "pipes")


@scene_test(level=2, runtime="tensormap_and_ringbuffer")
class Workshop(SceneTestCase):
    RTOL, ATOL = 1e-3, 1e-4
    CALLABLE = {  # noqa: RUF012
        "orchestration": {
            "source": "orchestration.cpp",
            "function_name": "aicpu_orchestration_entry",
            "signature": [ArgDirection.IN, ArgDirection.IN, ArgDirection.INOUT],
        },
        "incores": [
            {"func_id": func_id, "name": name.upper(), "source": f"{name}.cpp", "core_type": "aiv"}
            | {"signature": [ArgDirection.IN, ArgDirection.OUT if name in ("add", "scale") else ArgDirection.INOUT]}
            for func_id, name in enumerate(KERNELS)
        ],
    }
    CASES = [  # noqa: RUF012
        {"name": name, "platforms": ["a2a3sim", "a2a3"], "params": {"program": number, "n": 0}}
        for number, name in enumerate(PROGRAMS)
    ]

    def generate_args(self, params):
        return TaskArgsBuilder(
            TensorArg("a", torch.randn(4, 16)),
            TensorArg("counts", torch.arange(16, dtype=torch.int32)),
            TensorArg("out", torch.zeros(4, 16)),
            Scalar("program", ctypes.c_int64(params["program"])),
            Scalar("n", ctypes.c_int64(params["n"])),
        )

    def compute_golden(self, args, params):
        args.out[:] = args.a + 3
