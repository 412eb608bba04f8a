"""Rules about kernels that wait for each other's signals, on one chip or on several."""
