"""Checks many cases at once: every case of several files, or of all the tests in a folder."""
