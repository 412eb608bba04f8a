"""Writes a tile kernel as a real kernel, in the instructions of PTO, the chips' instruction set for tiles."""
