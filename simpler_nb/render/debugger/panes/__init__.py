"""Answers the requests of each pane of the debugger."""
