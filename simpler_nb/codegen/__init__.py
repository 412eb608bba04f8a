"""Generates C++ and CUDA source from tile kernels, and compiles it."""
