"""Builds a Program one operation at a time, and infers its edges as upstream does. Every front end uses it."""
