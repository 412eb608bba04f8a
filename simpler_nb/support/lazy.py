"""Lists that are too long to make whole."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, islice
from typing import TypeVar, overload

Item = TypeVar("Item")
Source = TypeVar("Source")
_CHUNK = 256


class LazySequence(Sequence[Item]):
    """Chunks of known length, each made when it is read."""

    def __init__(self, lengths: Iterable[int], make_chunk: Callable[[int], Sequence[Item]]) -> None:
        self._lengths, self._make_chunk = lengths, make_chunk
        self._latest: tuple[int, Sequence[Item]] = (-1, ())

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate(self._lengths))

    def __len__(self) -> int:
        return self._ends[-1] if self._ends else 0

    def __iter__(self) -> Iterator[Item]:
        for number in range(len(self._ends)):
            yield from self._make_chunk(number)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"Index {index} is outside a list of {len(self)}.")
        index %= len(self)
        number = bisect_right(self._ends, index)
        if self._latest[0] != number:
            self._latest = (number, self._make_chunk(number))
        return self._latest[1][index - (self._ends[number - 1] if number else 0)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and list(self) == list(other)

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, islice(self, 10)))
        return f"[{shown}{f', ... {len(self):,} in all' if len(self) > 10 else ''}]"


class Prefix(Sequence[Item]):
    """The current contents of a list that only grows. It behaves like a tuple, but copies nothing."""

    def __init__(self, growing: list[Item]) -> None:
        self._items, self._length = growing, len(growing)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Item]:
        return islice(self._items, self._length)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Item, ...]: ...
    def __getitem__(self, index: int | slice) -> Item | tuple[Item, ...]:
        chosen = range(self._length)[index]
        return tuple(map(self._items.__getitem__, chosen)) if isinstance(chosen, range) else self._items[chosen]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple | Prefix) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __add__(self, other: Iterable[Item]) -> tuple[Item, ...]:
        return (*self, *other)

    def __radd__(self, other: Iterable[Item]) -> tuple[Item, ...]:
        return (*other, *self)

    def __repr__(self) -> str:
        return repr(tuple(self))


def chained(parts: Sequence[Sequence[Item]]) -> LazySequence[Item]:
    """Join sequences into one, without copying them."""
    return LazySequence(map(len, parts), parts.__getitem__)


def mapped(source: Sequence[Source], convert: Callable[[Source], Item]) -> LazySequence[Item]:
    """Apply `convert` to each item, but only when that item is read."""
    chunks = [range(start, min(start + _CHUNK, len(source))) for start in range(0, len(source), _CHUNK)]
    return LazySequence(map(len, chunks), lambda number: [convert(source[at]) for at in chunks[number]])
