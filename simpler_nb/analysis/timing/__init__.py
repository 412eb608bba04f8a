"""How long a graph takes, and how small its rings can be."""
