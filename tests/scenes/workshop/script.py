"""A plain Worker script for the workshop's programs. Only upstream's Python runs it: `script.py PLATFORM STEP...`.

A step is the name of a program, which is dispatched and compared, or else Python to execute.
"""

import re
import sys
from pathlib import Path

import torch
from simpler.task_interface import ArgDirection, CallConfig, ChipCallable, CoreCallable, DataType, TaskArgs
from simpler.worker import Worker
from simpler_setup import KernelCompiler
from simpler_setup.elf_parser import extract_text_section

HERE, RUNTIME = Path(__file__).parent, "tensormap_and_ringbuffer"
PROGRAMS = re.findall(r"^static void (\w+)\(Given &", (HERE / "orchestration.cpp").read_text(), re.M)


def build(platform):
    compiler = KernelCompiler(platform)
    kernel = compiler.compile_incore(str(HERE / "add.cpp"), core_type="aiv")
    kernel = kernel if platform.endswith("sim") else extract_text_section(kernel)
    return ChipCallable.build(
        signature=[ArgDirection.IN, ArgDirection.IN, ArgDirection.INOUT],
        func_name="aicpu_orchestration_entry",
        binary=compiler.compile_orchestration(RUNTIME, str(HERE / "orchestration.cpp")),
        children=[(0, CoreCallable.build(signature=[ArgDirection.IN, ArgDirection.OUT], binary=kernel))],
    )


def dispatch(program, a):
    """Run a program on tensors in device memory, and return a copy of its output."""
    args, out = TaskArgs(), torch.zeros(4, 16)
    for tensor, dtype in ((a, DataType.FLOAT32), (torch.arange(16).int(), DataType.INT32), (out, DataType.FLOAT32)):
        memory = worker.malloc(tensor.numel() * 4)
        worker.copy_to(memory, tensor)
        args.add_tensor(memory.tensor(shapes=tuple(tensor.shape), dtype=dtype))
    args.add_scalar(PROGRAMS.index(program))
    args.add_scalar(0)
    worker.run(handle, args, CallConfig())
    worker.copy_from(out, memory)
    return out


worker = Worker(level=2, platform=sys.argv[1], runtime=RUNTIME, device_id=0)
handle = worker.register(build(sys.argv[1]))
worker.init()
a = torch.randn(4, 16)
for step in sys.argv[2:]:
    if step in PROGRAMS:
        assert torch.allclose(dispatch(step, a), a + 3, rtol=1e-3, atol=1e-4)  # the comparison
    else:
        exec(step)  # the step
worker.close()
