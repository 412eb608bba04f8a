"""The instructions of real kernels on their pipes: hazards, flags and the places of tiles."""
