"""A two-dimensional cut of a tensor beside its golden value, reduced so that one wrong element stays visible."""

import math
from typing import Any

import numpy as np
from msgspec import Struct

from simpler_nb.analysis.values.dataflow import Value
from simpler_nb.analysis.values.difference import Tolerance, difference, wrong_elements
from simpler_nb.program.dtypes import Array, dtype_label, widen

WRONG, NO_VALUE, NO_GOLDEN, ABSENT = 1, 2, 4, 8  # flags of a cell
COLOUR_STOPS = ((0, 42, 92), (66, 78, 108), (124, 123, 120), (188, 175, 111), (254, 232, 56))  # readable without hue
_NUMBERS_PER_ROW = 8


class Cut(Struct, frozen=True):
    """The row and column axes, the position on every other axis, and rows and columns as (start, stop) pairs."""

    axes: tuple[int, int]
    at: tuple[int, ...]
    window: tuple[int, int, int, int] | None = None


class Planes:
    """`writers` names the task that last wrote each element. With no `tolerance`, `want` is for a later step."""

    def __init__(self, got: Value, want: Value | None, tolerance: Tolerance | None, writers: Array | int = -1) -> None:
        self._got, self._want, self._writers = got, want, writers
        self._flags = np.zeros(got.array.shape, np.uint8)
        self.summary, self.first, self.worst = "", None, None
        if got.known is not None:
            self._flags[~got.known] |= NO_VALUE
        if want is not None and want.known is not None:
            self._flags[~want.known] |= NO_GOLDEN
        self._pending = tolerance is None
        if want is None or tolerance is None:
            return
        known = None if got.known is None and want.known is None else self._flags == 0
        outcome = difference(got.array, want.array, tolerance, known)
        self.summary = str(outcome) if outcome.compared else ""
        if outcome.wrong:
            wrong = wrong_elements(got.array, want.array, tolerance, known)
            self._flags[wrong] |= WRONG
            places = np.flatnonzero(wrong)
            with np.errstate(invalid="ignore"):
                errors = np.nan_to_num(np.abs(widen(got.array[wrong]) - widen(want.array[wrong])), nan=np.inf)
            self.first, self.worst = (
                [int(i) for i in np.unravel_index(places[n], wrong.shape)] for n in (0, errors.argmax())
            )

    def cut(self, cut: Cut | None, most: int) -> dict[str, Any]:
        """At most `most` cells each way. By default the last two axes, at the first wrong element."""
        shape = self._flags.shape
        cut = cut or Cut((max(len(shape) - 2, 0), len(shape) - 1), tuple(self.first or [0] * len(shape)))
        wrap = _row_length(shape[0]) if len(shape) == 1 else 0

        def plane(array: Array, padding: int = 0) -> Array:
            if wrap:
                return np.append(array, np.full(-len(array) % wrap, padding, array.dtype)).reshape(-1, wrap)
            kept = array[tuple(slice(None) if axis in cut.axes else at for axis, at in enumerate(cut.at))]
            return kept if cut.axes[0] < cut.axes[1] else kept.T

        flags = plane(self._flags, ABSENT)
        top, bottom, left, right = cut.window or (0, flags.shape[0], 0, flags.shape[1])
        window = (slice(top, bottom), slice(left, right))
        got = plane(_plain(self._got.array))[window]
        rows, columns = _representatives(flags[window], got, most)
        answer = {
            "shape": list(shape),
            "dtype": dtype_label(self._got.array.dtype),
            "axes": list(cut.axes),
            "at": list(cut.at),
            "wrap": wrap,
            "size": list(flags.shape),
            "window": [top, top + got.shape[0], left, left + got.shape[1]],
            "cells": list(np.broadcast_shapes(rows.shape, columns.shape)),
            "flags": flags[window][rows, columns],
            "got": got[rows, columns],
            "want": plane(_plain(self._want.array))[window][rows, columns] if self._want else None,
            "writers": self._writers if isinstance(self._writers, int) else plane(self._writers)[window][rows, columns],
            "gaps": self._got.gaps,
            "pending": self._pending,
            "summary": self.summary,
            "first": self.first,
            "worst": self.worst,
        }
        reduced = max(got.shape) > most
        return (
            answer | {"rows": (top + rows).astype("i4"), "columns": (left + columns).astype("i4")}
            if reduced
            else answer
        )


def _plain(array: Array) -> Array:
    """In a type that a browser has."""
    if array.dtype.kind in "iu" and array.itemsize == 8:
        return array
    return (
        widen(array)
        if array.dtype.names or (array.dtype != np.float32 and array.itemsize >= 4)
        else array.astype("f4", copy=False)
    )


def _row_length(size: int) -> int:
    return max(min(size, _NUMBERS_PER_ROW) if size <= 128 else 1 << math.ceil(math.log2(size) / 2), 1)


def _representatives(flags: Array, values: Array, most: int) -> tuple[Array, Array]:
    """For each cell, the element that stands for it: a wrong one, else one without a finite value, else the largest."""
    height, width = flags.shape
    if max(height, width) <= most:
        return np.arange(height)[:, None], np.arange(width)[None, :]
    tall, wide = -(-height // most), -(-width // most)
    rows, columns = np.zeros((2, -(-height // tall), -(-width // wide)), int)
    for row, top in enumerate(range(0, height, tall)):  # a band at a time, to keep the temporaries small
        band, marks = np.abs(values[top : top + tall].astype(float)), flags[top : top + tall]
        score = np.select(
            [marks & WRONG > 0, marks & ABSENT > 0, (marks & NO_VALUE > 0) | ~np.isfinite(band)],
            [np.inf, -1, 1e308],
            band,
        )
        score = np.pad(score, ((0, 0), (0, -width % wide)), constant_values=-2).reshape(len(band), -1, wide)
        within_row, within_column = np.divmod(
            score.transpose(1, 0, 2).reshape(columns.shape[1], -1).argmax(axis=1), wide
        )
        rows[row], columns[row] = top + within_row, np.arange(0, width, wide) + within_column
    return rows, columns
