"""A two-dimensional cut of a tensor beside its golden value, reduced so that one wrong element stays visible."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import permutations, product

import numpy as np

from simpler_nb.analysis.values.dataflow import Value
from simpler_nb.model.dtypes import Array, Mask, widen
from simpler_nb.render.messages import Cut, Plane

WRONG, NO_VALUE, NO_GOLDEN, PADDING = 1, 2, 4, 8  # flags of a cell
COLOUR_STOPS = ((0, 42, 92), (66, 78, 108), (124, 123, 120), (188, 175, 111), (254, 232, 56))  # readable without hue
# The colours span at least this share of the largest value, so that nearly equal values get nearly equal colours.
LEAST_COLOUR_RANGE = 0.02
_NUMBERS_PER_ROW = 8
Index = tuple[int, ...]


class Planes:
    """A tensor and its expected values, from which two-dimensional cuts can be taken.

    `wrong` marks the elements that the comparison found wrong. `writers` has the task that last wrote each element.
    """

    def __init__(
        self, got: Value, want: Value | None = None, wrong: Mask | None = None, writers: Array | int = -1
    ) -> None:
        self._got, self._want, self._writers = got, want, writers
        self.shape: Index = got.array.shape
        self.wrap = _row_length(self.shape[0]) if len(self.shape) == 1 else 0
        self._flags = np.zeros(self.shape, np.uint8)
        for known, flag in ((got.known, NO_VALUE), (want.known if want else None, NO_GOLDEN)):
            if known is not None:
                self._flags[~known] |= flag
        if wrong is not None:
            self._flags[wrong] |= WRONG

    @cached_property
    def first_and_worst(self) -> tuple[Index, ...]:
        """The indices of the first wrong element and of the worst one, or nothing if none is wrong."""
        wrong = self._flags & WRONG > 0
        if self._want is None or not wrong.any():
            return ()
        with np.errstate(invalid="ignore"):
            errors = np.abs(widen(self._got.array[wrong]) - widen(self._want.array[wrong]))
        places = np.flatnonzero(wrong)[[0, int(np.nan_to_num(errors, nan=np.inf).argmax())]]
        return tuple(tuple(int(at) for at in np.unravel_index(place, self.shape)) for place in places)

    def through(self, index: Index | None = None, reach: int | None = None) -> Cut:
        """Choose a cut along the last two axes, through this element or else the first wrong one.

        With `reach`, keep only the rows and columns that are that close to the element.
        """
        index = index or next(iter(self.first_and_worst), (0,) * len(self.shape))
        axes = (max(len(index) - 2, 0), len(index) - 1)
        at = tuple(0 if axis in axes else position for axis, position in enumerate(index))
        if reach is None:
            return Cut(axes, at)
        row, column = divmod(index[0], self.wrap) if self.wrap else index[-2:]
        return Cut(axes, at, (max(row - reach, 0), row + reach, max(column - reach, 0), column + reach))

    def all_cuts(self) -> Iterator[Cut]:
        """Yield every cut through a tensor of three or more axes, starting with those along the last two axes."""
        rank = len(self.shape)
        last_two = (rank - 2, rank - 1)
        for rows, columns in dict.fromkeys([last_two, *permutations(range(rank), 2)]):
            positions = [[0] if axis in (rows, columns) else range(length) for axis, length in enumerate(self.shape)]
            yield from (Cut((rows, columns), at) for at in product(*positions))

    def cut(self, cut: Cut, most: int) -> Plane:
        """Return the cells of a cut, reduced to at most `most` rows and columns."""

        def plane(array: Array, padding: int = 0) -> Array:
            if self.wrap:
                return np.append(array, np.full(-len(array) % self.wrap, padding, array.dtype)).reshape(-1, self.wrap)
            kept = array[tuple(slice(None) if axis in cut.axes else at for axis, at in enumerate(cut.at))]
            return kept if cut.axes[0] < cut.axes[1] else kept.T

        flags = plane(self._flags, PADDING)
        top, bottom, left, right = cut.window or (0, flags.shape[0], 0, flags.shape[1])
        window = (slice(top, bottom), slice(left, right))
        flags, got = flags[window], _plain(plane(self._got.array)[window])
        rows, columns = _representatives(flags, got, most) if max(flags.shape) > most else (None, None)
        chosen = ... if rows is None or columns is None else (rows, columns)
        height, width = flags[chosen].shape
        return Plane(
            cut.axes,
            cut.at,
            (top, top + flags.shape[0], left, left + flags.shape[1]),
            (height, width),
            flags[chosen],
            got[chosen],
            _plain(plane(self._want.array)[window][chosen]) if self._want else None,
            self._writers if isinstance(self._writers, int) else plane(self._writers)[window][chosen],
            None if rows is None else (top + rows).astype("i4"),
            None if columns is None else (left + columns).astype("i4"),
        )


def _plain(array: Array) -> Array:
    """Convert to a type that browsers have, and that holds every value exactly."""
    if array.dtype.kind in "iu" and array.itemsize == 8:
        return array
    wide = array.dtype.names or (array.dtype != np.float32 and array.itemsize >= 4)
    return widen(array) if wide else array.astype("f4", copy=False)


def _row_length(size: int) -> int:
    return max(min(size, _NUMBERS_PER_ROW) if size <= 128 else 1 << math.ceil(math.log2(size) / 2), 1)


def _representatives(flags: Array, values: Array, most: int) -> tuple[Array, Array]:
    """Choose the element that each cell shows: a wrong one, or else one that is not finite, or else the largest."""
    height, width = flags.shape
    tall, wide = -(-height // most), -(-width // most)
    rows, columns = np.zeros((2, -(-height // tall), -(-width // wide)), int)
    for row, top in enumerate(range(0, height, tall)):  # a band at a time, to keep the temporaries small
        band, marks = np.abs(values[top : top + tall].astype(float)), flags[top : top + tall]
        score = np.select(
            [marks & WRONG > 0, marks & PADDING > 0, (marks & NO_VALUE > 0) | ~np.isfinite(band)],
            [np.inf, -1, 1e308],
            band,
        )
        score = np.pad(score, ((0, 0), (0, -width % wide)), constant_values=-2).reshape(len(band), -1, wide)
        within_row, within_column = np.divmod(
            score.transpose(1, 0, 2).reshape(columns.shape[1], -1).argmax(axis=1), wide
        )
        rows[row], columns[row] = top + within_row, np.arange(0, width, wide) + within_column
    return rows, columns
