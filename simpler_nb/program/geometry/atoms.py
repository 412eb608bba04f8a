"""The elements of a buffer that a view touches, as runs; and the atoms that a buffer's views cut it into."""

from collections.abc import Iterable, Sequence
from itertools import chain
from math import prod

from simpler_nb.program.geometry.view import View, subscript
from simpler_nb.program.records import Buffer

MAX_RUNS = 4096
Run = tuple[int, int]  # start and stop, in elements


def runs_of(view: View) -> list[Run] | None:
    """None for a view of more than MAX_RUNS runs, whose overlap with others is left undecided."""
    if not view.size:
        return []
    axes = sorted((stride, length) for length, stride in zip(view.shape, view.strides, strict=True) if length > 1)
    width = 1
    while axes and axes[0][0] == width:
        width *= axes.pop(0)[1]
    if prod(length for _, length in axes) > MAX_RUNS:
        return None
    starts = [view.offset]
    for stride, length in reversed(axes):
        starts = [start + step for start in starts for step in range(0, stride * length, stride)]
    return [(start, start + width) for start in starts]


def enclosing(view: View) -> View:
    return View(view.buffer, view.offset, (view.extent,), (1,), view.dtype)


class Atoms:
    """Cuts one buffer into the largest sets of elements that each of the given views holds whole or not at all."""

    __slots__ = ("of", "runs", "widened")

    def __init__(self, views: Iterable[View]) -> None:
        exact = {view: runs_of(view) for view in views}
        self.widened = {view for view, runs in exact.items() if runs is None}
        covered = {v: [(v.offset, v.offset + v.extent)] if runs is None else runs for v, runs in exact.items()}
        self.of: dict[View, Sequence[int]]
        self.runs: list[list[Run]]
        if len(covered) == 1:
            ((view, runs),) = covered.items()
            self.of, self.runs = {view: (0,) if runs else ()}, [runs]
            return
        cuts = sorted(set(chain.from_iterable(chain.from_iterable(covered.values()))))
        position = {cut: at for at, cut in enumerate(cuts)}
        holders: list[list[int]] = [[] for _ in cuts]
        for number, runs in enumerate(covered.values()):
            for start, stop in runs:
                for piece in range(position[start], position[stop]):
                    holders[piece].append(number)
        atoms: dict[tuple[int, ...], list[Run]] = {}
        for piece, numbers in enumerate(holders):
            if numbers:
                atoms.setdefault(tuple(numbers), []).append((cuts[piece], cuts[piece + 1]))
        held: list[list[int]] = [[] for _ in covered]
        for atom, members in enumerate(atoms):
            for number in members:
                held[number].append(atom)
        self.of, self.runs = dict(zip(covered, held, strict=True)), list(atoms.values())

    def as_views(self, atoms: Iterable[int], buffer: Buffer) -> list[View]:
        """Exactly these atoms, with runs of one width and pitch gathered into two-dimensional views."""
        merged: list[list[int]] = []
        for start, stop in sorted(chain.from_iterable(self.runs[atom] for atom in atoms)):
            if merged and merged[-1][1] == start:
                merged[-1][1] = stop
            else:
                merged.append([start, stop])
        row = buffer.whole.strides[0]
        if len(merged) == 1 and not merged[0][0] % row and not merged[0][1] % row:
            return [subscript(buffer.whole, slice(merged[0][0] // row, merged[0][1] // row))]
        blocks: list[list[int]] = []  # start, width, rows, pitch
        for start, stop in merged:
            first, width, rows, pitch = blocks[-1] if blocks else (0, 0, 0, 0)
            if stop - start == width and (rows == 1 or start == first + rows * pitch):
                blocks[-1] = [first, width, rows + 1, pitch if rows > 1 else start - first]
            else:
                blocks.append([start, stop - start, 1, stop - start])
        return [
            View(buffer.index, start, (rows, width), (pitch, 1), buffer.dtype) for start, width, rows, pitch in blocks
        ]
