"""Compiles tile kernels to C++ and CUDA, and turns a graph into a plan of copies, kernel launches and waits."""

from simpler_nb.codegen.native import BuildError
from simpler_nb.lowering.compiled import CompiledKernel, compile_incore
from simpler_nb.lowering.plan import Plan, offload

__all__ = ["BuildError", "CompiledKernel", "Plan", "compile_incore", "offload"]
