"""The files that upstream writes, with one module to read each."""
