"""Runs a Program: rings, cores and real kernel calls on a virtual clock, giving a Trace and a Dump."""
