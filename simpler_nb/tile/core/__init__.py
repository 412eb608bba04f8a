"""Tile programs without a front end: tracing, interpreting, hazards, and the placing and checking of sync."""
