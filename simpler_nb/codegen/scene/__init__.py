"""Writes a graph as a real scene: its orchestration in upstream's C++, its kernels, its data and its test."""
