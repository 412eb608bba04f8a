"""The examples of the rules about C++ kernels. All of them go into one scene, so that it is compiled once."""

import re
import shutil
import warnings

import pytest

import simpler_nb as snb
from simpler_nb.analysis.rules.registry import RULES
from tests.scenes.lines import WORKSHOP

KINDS = [kind for kind, rule in RULES.items() if rule.example.language == "cpp"]
ORCHESTRATION = """#include "api.hpp"
enum { KERNEL };
extern "C" void aicpu_orchestration_entry(const ChipTaskArgs &given) {
    const auto &y = given.tensor(0).ref();
    int64_t example = given.scalar(0);
    CoreTaskArgs args;
    switch (example) { %s }
}
"""
KERNEL = """#include <cstdint>
#include <pto/pto-inst.hpp>
#include <pto/comm/pto_comm_inst.hpp>
#include "intrinsic.h"
#include "tensor_type.hpp"
using namespace pto;
extern "C" void kernel_entry(int64_t *args) {
    auto *tensor = reinterpret_cast<TaskTensor *>(args[0]);
    float *values = tensor->data_as<float>() + tensor->start_offset;
    switch (args[1]) { %s }
}
"""
TEST = """import ctypes
import torch
from simpler.task_interface import ArgDirection
from simpler_setup import Scalar, SceneTestCase, TaskArgsBuilder, scene_test
import simpler_setup
TensorArg = getattr(simpler_setup, "TensorArg", None) or simpler_setup.Tensor

@scene_test(level=2, runtime="tensormap_and_ringbuffer")
class TestExamples(SceneTestCase):
    CALLABLE = {
        "orchestration": {
            "source": "orchestration.cpp",
            "function_name": "aicpu_orchestration_entry",
            "signature": [ArgDirection.INOUT],
        },
        "incores": [{"func_id": 0, "source": "kernel.cpp", "core_type": "aiv", "signature": [ArgDirection.INOUT]}],
    }
    CASES = [{"name": "Only", "platforms": ["a2a3sim"], "params": {"example": 0}}]

    def generate_args(self, params):
        return TaskArgsBuilder(TensorArg("y", torch.zeros(4, 16)), Scalar("example", ctypes.c_int64(params["example"])))

    def compute_golden(self, args, params):
        pass
"""


@pytest.fixture(scope="module")
def kinds_of_example(upstream, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for header in WORKSHOP.glob("*.hpp"):
        shutil.copy(header, folder)
    programs = [code for kind in KINDS for code in (RULES[kind].example.wrong, RULES[kind].example.corrected)]
    halves = [re.split(r"(?=// In the kernel)", code) for code in programs]
    for name, frame, half in (("orchestration.cpp", ORCHESTRATION, 0), ("kernel.cpp", KERNEL, 1)):
        cases = "".join(f"case {number}: {{\n{code[half]}\n}} break;\n" for number, code in enumerate(halves))
        (folder / name).write_text(frame % cases.replace("rt_submit", "args.add_scalar(example); rt_submit"))
    (folder / "test_examples.py").write_text(TEST)

    def kinds(number):
        with warnings.catch_warnings(action="ignore"):
            report = snb.scene(folder / "test_examples.py", params={"example": number}).graph.check()
        return {finding.kind for finding in report.findings} - {"wrong_output"}  # the test computes no golden values

    return kinds


@pytest.mark.parametrize("kind", KINDS)
def test_a_cpp_example(kind, kinds_of_example):
    assert kind in kinds_of_example(2 * KINDS.index(kind))
    assert not kinds_of_example(2 * KINDS.index(kind) + 1)
