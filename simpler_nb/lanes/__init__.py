"""In-order lanes joined by flags: a core's pipes, or a host and its streams."""
