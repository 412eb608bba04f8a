"""Finds the cause of the first wrong value."""
