"""Answers questions about a Program and its runs. The same code serves runs of the model and captures of real runs."""
