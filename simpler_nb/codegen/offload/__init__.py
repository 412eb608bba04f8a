"""Plans how to run a graph on a GPU, as copies, kernel launches and waits on a host and its streams."""
