"""A graph as copies, kernels and waits on a host and its streams."""
