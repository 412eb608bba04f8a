"""Cuts a buffer into atoms. An atom is a set of elements that each given view holds either whole or not at all."""

from collections.abc import Iterable, Sequence
from math import inf

import numpy as np

from simpler_nb.model.geometry.spans import Spans, runs_of
from simpler_nb.model.geometry.view import Buffer, View, subscript


def enclosing(view: View) -> View:
    """Return the contiguous view that runs from this view's first element to its last."""
    return View(view.buffer, view.offset, (view.extent,), (1,), view.dtype)


class Atoms:
    """The atoms of some views of one buffer.

    `of` lists each view's atoms, which are numbered below `count`. A view with more than `most_runs` contiguous runs is
    treated as its enclosing view, and is listed in `widened`.
    """

    __slots__ = ("_cuts", "_labels", "count", "of", "widened")

    def __init__(self, views: Iterable[View], most_runs: float = inf) -> None:
        exact = {view: runs_of(view, most_runs) for view in dict.fromkeys(views)}
        self.widened = {view for view, runs in exact.items() if runs is None}
        covered = {view: runs or (np.array([view.offset]), view.extent) for view, runs in exact.items()}
        self._cuts = np.unique(np.concatenate([starts + end for starts, w in covered.values() for end in (0, w)]))
        labels, fresh, pieces = np.zeros(len(self._cuts), int), 1, {}  # a piece lies between two cuts; 0 is no view's
        for view, (starts, width) in covered.items():
            first = np.searchsorted(self._cuts, starts)
            counts = np.searchsorted(self._cuts, starts + width) - first
            held = pieces[view] = np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
            met, which = np.unique(labels[held], return_inverse=True)  # the view splits each atom that it meets
            labels[held], fresh = which + fresh, fresh + len(met)
        distinct, numbers = np.unique(labels, return_inverse=True)
        self._labels, self.count = numbers - 1, len(distinct) - 1
        self.of: dict[View, list[int]] = {v: sorted(set(self._labels[held].tolist())) for v, held in pieces.items()}

    def as_views(self, atoms: Sequence[int], buffer: Buffer) -> list[View]:
        """Return views that hold exactly these atoms. Evenly spaced runs become the rows of one view."""
        borders = np.flatnonzero(np.diff(np.isin(self._labels, atoms), prepend=False))
        edges, row = self._cuts[borders], buffer.whole.strides[0]
        if len(edges) == 2 and not (edges % row).any():
            return [subscript(buffer.whole, slice(*(edges // row).tolist()))]
        return Spans(edges * buffer.dtype.itemsize).as_views(buffer.whole)
