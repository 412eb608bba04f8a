"""Follows a notebook's cells, so that a graph stays in step with them when they are edited and run again."""
