"""Three chips in a ring, with one case for each way of getting it right or wrong."""

import re
from pathlib import Path

import torch
from simpler.task_interface import ArgDirection, CommBufferSpec, DataType, TaskArgs, TensorArgType
from simpler_setup import SceneTestCase, TaskArgsBuilder, TensorArg, scene_test
from simpler_setup.scene_test import _rehosted_ref

VARIANTS = re.findall(
    r"\w+", re.search(r"Variant \{(.*?)\}", Path(__file__).with_name("variants.hpp").read_text(), re.S)[1]
)
SIGNATURE = [ArgDirection.IN, *[ArgDirection.INOUT] * 3]
CHIPS = [0, 1, 2]
chosen = {}


def host(orch, callables, given, config):
    buffers = [CommBufferSpec("slots", "float32", 32, 128), CommBufferSpec("bells", "int32", 2, 8)]
    with orch.allocate_domain(name="ring", workers=CHIPS, window_size=4096, buffers=buffers) as ring:
        for turn in range(2 if chosen["variant"] == "Twice" else 1):
            for chip in CHIPS:
                args = TaskArgs()
                args.add_tensor(_rehosted_ref(given, f"x{chip}"), TensorArgType.INPUT)
                args.add_tensor(_rehosted_ref(given, f"y{chip}"), TensorArgType.INOUT)
                args.add_tensor(ring[chip].buffers["slots"].tensor((2, 16), DataType.FLOAT32), TensorArgType.INOUT)
                args.add_tensor(ring[chip].buffers["bells"].tensor((2,), DataType.INT32), TensorArgType.INOUT)
                for scalar in (ring[chip].device_ctx, VARIANTS.index(chosen["variant"]), turn):
                    args.add_scalar(scalar)
                orch.submit_next_level(callables.ring, args, config, worker=chip)  # [dispatch]


@scene_test(level=3, runtime="tensormap_and_ringbuffer")
class TestRing(SceneTestCase):
    CALLABLE = {
        "orchestration": host,
        "callables": [
            {
                "name": "ring",
                "orchestration": {
                    "source": "chip.cpp",
                    "function_name": "aicpu_orchestration_entry",
                    "signature": SIGNATURE,
                },
                "incores": [
                    {"func_id": number, "name": name, "source": "pass.cpp", "core_type": "aiv"}
                    for number, name in enumerate(("FIRST", "SECOND"))
                ],
            }
        ],
    }
    CASES = [
        {"name": name, "platforms": ["a2a3sim"], "config": {"device_count": 3}, "params": {"variant": name}}
        for name in VARIANTS
    ]

    def generate_args(self, params):
        chosen.update(params)
        xs = [TensorArg(f"x{chip}", torch.arange(32.0).reshape(2, 16) + chip + 1) for chip in CHIPS]
        return TaskArgsBuilder(*xs, *(TensorArg(f"y{chip}", torch.zeros(2, 16)) for chip in CHIPS))

    def compute_golden(self, args, params):
        for chip in CHIPS:
            getattr(args, f"y{chip}")[:] = getattr(args, f"x{(chip - 1) % 3}")
