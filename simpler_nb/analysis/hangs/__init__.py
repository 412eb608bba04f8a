"""A real run that deadlocked or stalled: what its log means, and the state in which it was stuck."""
