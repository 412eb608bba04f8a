"""A tile kernel on its pipes: its hazards, and placing and checking the flags that order them."""
