"""Works out what a capture does not record: buffers, scopes, alloc tasks and the order of events."""
