"""Reads and writes files: upstream's captures and logs, saved runs, and golden values."""
