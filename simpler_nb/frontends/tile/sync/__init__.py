"""Finds the hazards of a tile kernel, and inserts and checks the flags and barriers that order them."""
