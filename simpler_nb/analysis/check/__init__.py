"""Turns what the other analyses see into findings, each with its witness and its fix."""
