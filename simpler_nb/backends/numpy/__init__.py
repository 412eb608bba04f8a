"""Calls kernels that are Python functions on numpy arrays."""
