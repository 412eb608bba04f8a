"""Works out which tensors the golden values are for."""
