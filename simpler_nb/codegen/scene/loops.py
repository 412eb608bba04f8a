"""Finds the loops in a list of statements.

A statement is text with holes, and the numbers that fill the holes. Statements that repeat, with numbers that change by
the same amount each time, become a loop. Loops that repeat in that way become a loop in their turn.
"""

from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, islice

from msgspec import Struct

Number = int | float
Position = tuple[int, ...]  # of a statement: its place in each of the bodies that hold it, from the outermost
_LONGEST_BODY = 4096  # statements, after the inner loops have been found
_PERIODS_TRIED = 4  # a statement may occur this often in the body of a loop that starts with it


class CodeItem(Struct, frozen=True, gc=False):
    """One statement, block or loop. `form` is the number of its Form, which is all that it is apart from `numbers`."""

    form: int
    numbers: tuple[Number, ...]


class BlockForm(Struct, frozen=True):
    """The form of a block, such as a scope. Its numbers are those of the items in its body, one after another."""

    head: Hashable
    body: tuple[int, ...]


class LoopForm(Struct, frozen=True):
    """The form of a loop. Its numbers are its count, and then those of its first iteration, which grow by `steps`."""

    body: tuple[int, ...]
    steps: tuple[Number, ...]


class Forms:
    """Numbers the distinct forms. `holes` has how many numbers each takes."""

    def __init__(self) -> None:
        self.all: list[Hashable] = []
        self.holes: list[int] = []
        self._numbers: dict[Hashable, int] = {}

    def item(self, form: Hashable, numbers: Sequence[Number]) -> CodeItem:
        """Return the item that has this form and these numbers."""
        if (number := self._numbers.get(form)) is None:
            number = self._numbers[form] = len(self.all)
            self.all.append(form)
            self.holes.append(len(numbers))
        return CodeItem(number, tuple(numbers))

    def block(self, head: Hashable, items: list[CodeItem]) -> CodeItem:
        """Return a block of these items, with the loops among them found."""
        body = self.with_loops(items)
        return self.item(BlockForm(head, tuple(item.form for item in body)), _numbers_of(body))

    def with_loops(self, items: list[CodeItem]) -> list[CodeItem]:
        """Replace repeated items by loops. Short bodies are tried first, so that inner loops come before outer ones."""
        longest = 1
        while longest <= min(len(items), _LONGEST_BODY):
            shorter = self._one_pass(items, longest)
            items, longest = shorter, 1 if len(shorter) < len(items) else 2 * longest
        return items

    def unrolled(self, forms: Sequence[int], numbers: Iterator[Number], outer: Position = ()) -> Iterator[Position]:
        """Yield the position of each statement among these forms, once for each time that it runs."""
        for at, number in enumerate(forms):
            form, own, position = self.all[number], list(islice(numbers, self.holes[number])), (*outer, at)
            if isinstance(form, LoopForm):
                for turn in range(int(own[0])):
                    inside = (first + turn * step for first, step in zip(own[1:], form.steps, strict=True))
                    yield from self.unrolled(form.body, inside, position)
            elif isinstance(form, BlockForm):
                yield from self.unrolled(form.body, iter(own), position)
            else:
                yield position

    def _one_pass(self, items: list[CodeItem], longest: int) -> list[CodeItem]:
        forms = [item.form for item in items]
        following, seen = [len(items)] * (len(items) + 1), dict[int, int]()  # where each form occurs next
        for position in reversed(range(len(items))):
            following[position] = seen.get(forms[position], len(items))
            seen[forms[position]] = position
        result, start = [], 0
        while start < len(items):
            item, length, again = items[start], 1, start
            for _ in range(_PERIODS_TRIED):
                again = following[again]
                if again - start > longest or again == len(items):
                    break
                if loop := self._loop(items, forms, start, again - start):
                    item, length = loop, int(loop.numbers[0]) * (again - start)
                    break
            result.append(item)
            start += length
        return result

    def _loop(self, items: list[CodeItem], forms: list[int], start: int, period: int) -> CodeItem | None:
        """Return the loop that starts here and has `period` items in its body, if there is one."""

        def numbers_in(iteration: int) -> tuple[Number, ...] | None:
            at = start + iteration * period
            return _numbers_of(items[at : at + period]) if at >= 0 and forms[at : at + period] == body else None

        body = forms[start : start + period]
        if (second := numbers_in(1)) is None:
            return None
        first = _numbers_of(items[start : start + period])
        steps, count = tuple(now - before for before, now in zip(first, second, strict=True)), 2
        while numbers_in(count) == tuple([a + count * step for a, step in zip(first, steps, strict=True)]):
            count += 1
        goes_on = forms[start + 2 * period : start + 2 * period + 1] == body[:1]
        if count == 2 and (goes_on or numbers_in(-1) is not None or _repeats_itself(body)):
            return None  # any two parts of a longer, irregular loop would fit
        return self.item(LoopForm(tuple(body), steps), (count, *first))


def _repeats_itself(body: list[int]) -> bool:
    return any(body == body[shift:] + body[:shift] for shift in range(1, len(body)) if len(body) % shift == 0)


def _numbers_of(items: Sequence[CodeItem]) -> tuple[Number, ...]:
    return items[0].numbers if len(items) == 1 else tuple(chain.from_iterable(item.numbers for item in items))
