"""A finding in words: what happened, where, why, and what to do. Every renderer shows one of these."""

from msgspec import Struct

from simpler_nb.model.dtypes import Mask
from simpler_nb.model.geometry.elements import fits_canvas, project
from simpler_nb.model.geometry.view import View
from simpler_nb.model.labels import format_region
from simpler_nb.model.program import SourceLine
from simpler_nb.support.text import count


class Location(Struct, frozen=True):
    """One place that a finding involves: who acts there, on which source line, and what they do to which elements."""

    who: str
    source: SourceLine | None
    does: str
    view: View | None = None
    elements: Mask | None = None  # of the view; None for all

    def __str__(self) -> str:
        return f"{self.who} {self.does}"

    @property
    def frames(self) -> tuple[SourceLine, ...]:
        return self.source.frames if self.source else ()


class Fix(Struct, frozen=True):
    """A change that removes a finding, with the code for it in each language. `at` is the line to edit."""

    advice: str
    python: str = ""
    cpp: str = ""
    at: SourceLine | None = None

    @property
    def code(self) -> str:
        """The Python if there is any, and else the C++."""
        return self.python or self.cpp

    def __str__(self) -> str:
        return f"{self.advice} Change {self.at}." if self.at else self.advice


class Message(Struct, frozen=True):
    """A finding in words.

    If two locations have views, they are normally the two sides of a race. `is_pair` is false if they are instead an
    access and the view that it should have kept to.
    """

    headline: str
    why: str
    locations: tuple[Location, ...] = ()
    fixes: tuple[Fix, ...] = ()
    is_pair: bool = True

    def __str__(self) -> str:
        places = (f"  {each} ({each.source})" if each.source else f"  {each}" for each in self.locations)
        return "\n".join([f"{self.headline}.", *places, self.why, *(fix.advice for fix in self.fixes)])

    def shared_region(self) -> str:
        """The elements that two locations have in common, in the axes of the later one's view."""
        views = [location.view for location in self.locations if location.view is not None]
        if not self.is_pair or len(views) != 2 or views[0].buffer != views[1].buffer or not fits_canvas(*views):
            return ""
        shared, later = project(views[0], self.locations[0].elements, views[1]), self.locations[1].elements
        shared = shared if later is None else shared & later
        region = f" ({format_region(shared)} of the second view)" if shared.any() and not shared.all() else ""
        return count(int(shared.sum()), "element") + region
