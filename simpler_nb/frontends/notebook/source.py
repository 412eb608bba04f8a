"""Finds the line of the user's code that made a call."""

import linecache
from itertools import islice
from types import CodeType, FrameType

from simpler_nb.model.program import SourceLine
from simpler_nb.model.source_text import place_of

_LONGEST_TEXT = 400


class SourceLines:
    """A cache of the source line for each place in the code that has been asked about."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, int], tuple[SourceLine, CodeType]] = {}

    def of(self, frame: FrameType) -> SourceLine:
        """Return the source line that this frame is executing. A call that spans several lines is joined into one."""
        key = (id(frame.f_code), frame.f_lasti)
        if key not in self._known:
            self._known[key] = (_read(frame), frame.f_code)  # holding the code keeps its id from being reused
        return self._known[key][0]


def _read(frame: FrameType) -> SourceLine:
    filename = frame.f_code.co_filename
    first, last, _, _ = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    first = first or frame.f_lineno
    text = " ".join(linecache.getline(filename, line).strip() for line in range(first, (last or first) + 1))
    text = text.replace("( ", "(").replace(", )", ")").replace(" )", ")")
    return SourceLine(place_of(filename), first, text[:_LONGEST_TEXT], filename)
