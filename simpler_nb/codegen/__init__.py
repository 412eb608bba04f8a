"""Tile kernels as C++ and CUDA source, and building it."""
