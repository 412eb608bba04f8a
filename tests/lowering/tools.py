"""Which of nvcc and a GPU this machine has, and running a source that a test has edited."""

import shutil
import subprocess

import pytest

from simpler_nb.codegen.code import Code
from simpler_nb.codegen.native import Native

HAS_GPU = (
    bool(shutil.which("nvidia-smi")) and b"GPU" in subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout
)


needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
needs_gpu = pytest.mark.skipif(not (shutil.which("nvcc") and HAS_GPU), reason="there is no GPU")


def without_line(native, words, occurrence):
    """The same program with one of the lines that hold `words` deleted."""
    doomed = [at for at, (text, _) in enumerate(native.code.lines) if words in text][occurrence]
    code = Code()
    code.lines = native.code.lines[:doomed] + native.code.lines[doomed + 1 :]
    return Native(code, native.entry, native.target, "generated")
