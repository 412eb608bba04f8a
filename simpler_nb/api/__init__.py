"""The public objects: thin wrappers, and the only place where the other packages are joined."""
