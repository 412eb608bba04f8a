"""Follows a notebook's cells, so that a graph holds what they say."""
