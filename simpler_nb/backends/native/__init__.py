"""Calls compiled C++ kernels, in a process of their own."""
