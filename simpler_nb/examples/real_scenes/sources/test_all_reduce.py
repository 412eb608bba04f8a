"""The scene of lesson 20: an all-reduce on three chips."""

import torch
from simpler.task_interface import ArgDirection, CommBufferSpec, DataType, TaskArgs, TensorArgType
from simpler_setup import SceneTestCase, TaskArgsBuilder, TensorArg, scene_test
from simpler_setup.scene_test import _rehosted_ref

SIGNATURE = [ArgDirection.IN, ArgDirection.OUT, ArgDirection.INOUT, ArgDirection.INOUT]
ROWS, COLUMNS = 8, 16


def host(orch, callables, given, config):
    chips = list(range(len(given.tensor_names()) // 2))
    shape = (len(chips) - 1) * ROWS, COLUMNS
    size = shape[0] * shape[1]
    buffers = [CommBufferSpec("slots", "float32", size, 4 * size), CommBufferSpec("bell", "int32", 1, 4)]
    with orch.allocate_domain(name="ring", workers=chips, window_size=4 * size + 4, buffers=buffers) as ring:
        each = [TaskArgs() for _ in chips]
        for chip, args in enumerate(each):
            args.add_tensor(_rehosted_ref(given, f"x{chip}"), TensorArgType.INPUT)
            args.add_tensor(_rehosted_ref(given, f"sum{chip}"), TensorArgType.OUTPUT_EXISTING)
            args.add_tensor(ring[chip].buffers["slots"].tensor(shape, DataType.FLOAT32), TensorArgType.INOUT)
            args.add_tensor(ring[chip].buffers["bell"].tensor((1,), DataType.INT32), TensorArgType.INOUT)
            args.add_scalar(ring[chip].device_ctx)
        orch.submit_next_level_group(callables.all_reduce, each, config, workers=chips)


@scene_test(level=3, runtime="tensormap_and_ringbuffer")
class TestAllReduce(SceneTestCase):
    CALLABLE = {
        "orchestration": host,
        "callables": [
            {
                "name": "all_reduce",
                "orchestration": {
                    "source": "on_each_chip.cpp",
                    "function_name": "aicpu_orchestration_entry",
                    "signature": SIGNATURE,
                },
                "incores": [
                    {
                        "func_id": 0,
                        "name": "ALL_REDUCE",
                        "source": "all_reduce.cpp",
                        "core_type": "aiv",
                        "signature": SIGNATURE,
                    }
                ],
            }
        ],
    }
    CASES = [
        {"name": "AllReduce", "platforms": ["a2a3sim"], "config": {"device_count": 3}, "params": {"chips": 3}},
        {
            "name": "Sixteen",
            "platforms": ["a2a3sim"],
            "config": {"device_count": 16},
            "params": {"chips": 16},
            "manual": True,
        },
    ]

    def generate_args(self, params):
        xs = [TensorArg(f"x{chip}", torch.randint(10, (ROWS, COLUMNS)).float()) for chip in range(params["chips"])]
        sums = [TensorArg(f"sum{chip}", torch.zeros(ROWS, COLUMNS)) for chip in range(params["chips"])]
        return TaskArgsBuilder(*xs, *sums)

    def compute_golden(self, args, params):
        total = sum(getattr(args, f"x{chip}") for chip in range(params["chips"]))
        for chip in range(params["chips"]):
            getattr(args, f"sum{chip}")[:] = total
