"""The tile language: tracing a kernel into ops, and what each op means."""
