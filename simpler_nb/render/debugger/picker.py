"""A menu of ranks above the debugger of the one that is picked."""

from collections.abc import Callable, Sequence
from functools import cache

from ipywidgets import Dropdown, VBox, Widget


def picker(ranks: Sequence[str], first: str, debugger_of: Callable[[str], Widget]) -> Widget:
    """A rank's debugger is made when it is first picked, and keeps its step."""
    menu, made = Dropdown(options=ranks, value=first, description="Rank"), cache(debugger_of)
    box = VBox([menu, made(first)])
    menu.observe(lambda change: setattr(box, "children", (menu, made(change["new"]))), "value")
    return box
