"""Two scene tests for the runtime's rarer features. Only upstream's Python imports it."""

import torch
from simpler.task_interface import ArgDirection
from simpler_setup import SceneTestCase, TaskArgsBuilder, scene_test

try:
    from simpler_setup import TensorArg
except ImportError:  # its name before August 2026
    from simpler_setup import Tensor as TensorArg


def callable_of(source):
    signature = [ArgDirection.IN, ArgDirection.INOUT, ArgDirection.INOUT]
    add = {"func_id": 0, "name": "ADD", "source": "../workshop/add.cpp", "core_type": "aiv"}
    return {
        "orchestration": {"source": source, "function_name": "aicpu_orchestration_entry", "signature": signature},
        "incores": [add | {"signature": [ArgDirection.IN, ArgDirection.OUT]}],
    }


def tensors():
    zeros = (TensorArg(name, torch.zeros(4, 16)) for name in ("middle", "out"))
    return TaskArgsBuilder(TensorArg("a", torch.randn(4, 16)), *zeros)


@scene_test(level=2, runtime="tensormap_and_ringbuffer")
class Rings(SceneTestCase):
    CALLABLE = callable_of("rings.cpp")
    CASES = ({"name": "rings", "platforms": ["a2a3sim"], "params": {}},)

    def generate_args(self, params):
        return tensors()

    def compute_golden(self, args, params):
        args.middle[:] = args.a + 10
        args.out[:2], args.out[2:] = args.a[:2] + 1, 1


@scene_test(level=2, runtime="host_build_graph")
class Replay(SceneTestCase):
    CALLABLE = callable_of("replay.cpp")
    CASES = ({"name": "replay", "platforms": ["a2a3sim"], "params": {}},)

    def generate_args(self, params):
        return tensors()

    def compute_golden(self, args, params):
        args.middle[:] = args.a + 101
        args.out[:] = args.middle + 202
