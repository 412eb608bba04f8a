"""Our own format: a run saved as upstream's files, with one more for what those cannot hold."""
