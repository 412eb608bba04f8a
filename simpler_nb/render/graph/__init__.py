"""Pictures of a graph: folding it, laying it out and drawing it."""
