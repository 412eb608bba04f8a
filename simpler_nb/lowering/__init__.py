"""From tile kernels to C++ and CUDA, and from a graph to a plan of copies, streams and waits."""

from simpler_nb.codegen.native import BuildError
from simpler_nb.lowering.compiled import CompiledKernel, compile_incore
from simpler_nb.lowering.plan import Plan, offload

__all__ = ["BuildError", "CompiledKernel", "Plan", "compile_incore", "offload"]
