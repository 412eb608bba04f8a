"""The objects that `check`, `compare`, `timing` and their like return."""
