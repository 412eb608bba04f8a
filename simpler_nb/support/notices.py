"""Notices: things that the user should know, but that stop nothing."""

import sys
import warnings
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).parents[1] / "_")[:-1]  # with a separator at its end


class Notice(UserWarning):
    """A warning from simpler_nb. A notebook shows it as a card."""


def notify(text: str) -> None:
    """Give a Notice at the user's own line, every time that line runs."""
    frame = sys._getframe(1)
    while frame.f_back and is_ours(frame):
        frame = frame.f_back
    warnings.warn_explicit(text, Notice, frame.f_code.co_filename, frame.f_lineno)


def is_ours(frame: FrameType) -> bool:
    """Whether a stack frame runs code of simpler_nb, or a context manager around such code."""
    return frame.f_code.co_filename.startswith(_PACKAGE) or frame.f_globals.get("__name__") == "contextlib"
