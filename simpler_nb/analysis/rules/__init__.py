"""The rules: one class for each kind of finding, listed in `registry`."""
