"""Upstream's files, in and out, and files of golden values."""
