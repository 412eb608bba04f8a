"""Prints statements, scopes and loops as indented C++, and declares each variable as late as it can."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

from msgspec import Struct

from simpler_nb.codegen.code import Code
from simpler_nb.codegen.scene.loops import BlockForm, CodeItem, Forms, LoopForm, Number, Position
from simpler_nb.codegen.scene.statements import Statement
from simpler_nb.codegen.scene.text import HOLE
from simpler_nb.codegen.scene.variables import Variable
from simpler_nb.model.program import SourceLine
from simpler_nb.targets.target import Spellings

_LONGEST_QUOTE = 100


class ScopeHead(Struct, frozen=True):
    """The first line of a scope."""

    manual: bool
    source: SourceLine | None


class _Sum(Struct, frozen=True):
    """A number as an expression: a constant, plus a multiple of some loops' counters."""

    constant: Number
    terms: tuple[tuple[Number, str], ...] = ()

    def plus(self, factor: Number, counter: str) -> "_Sum":
        return _Sum(self.constant, (*self.terms, (factor, counter))) if factor else self

    def __str__(self) -> str:
        parts = [(k, counter if abs(k) == 1 else f"{_digits(abs(k))} * {counter}") for k, counter in self.terms]
        if self.constant or not parts:
            parts.append((self.constant, _digits(abs(self.constant))))
        parts.sort(key=lambda part: part[0] < 0)  # the counters are unsigned, so subtract last
        text = "".join(f" {'-' if sign < 0 else '+'} {part}" for sign, part in parts)
        return ("-" if text[1] == "-" else "") + text[3:]


class Printer:
    """Prints the body of one function. `counters` yields names for the variables of its loops."""

    def __init__(self, code: Code, forms: Forms, spellings: Spellings, counters: Iterator[str]) -> None:
        self._code, self._forms, self._spellings = code, forms, spellings
        self._unused_counters, self._counters = counters, list[str]()
        self._variables_in = cache(self._find_variables)
        self._position: list[int] = []
        self._lines_at: dict[Position, range] = {}

    def body(self, items: Sequence[CodeItem]) -> Iterator[range]:
        """Print a function's items. Return the lines of each statement, once for each time that it runs."""
        forms, numbers = [item.form for item in items], [number for item in items for number in item.numbers]
        self._items(forms, map(_Sum, numbers), 0, set())
        return map(self._lines_at.__getitem__, self._forms.unrolled(forms, iter(numbers)))

    def _items(self, forms: Sequence[int], numbers: Iterator[_Sum], depth: int, declared: set[Variable]) -> None:
        """Print items. A variable that only one of them uses is declared inside that one, if that has a body."""
        users = Counter(variable for form in forms for variable in self._variables_in(form))
        declared = set(declared)
        for position, number in enumerate(forms):
            form, own = self._forms.all[number], list(islice(numbers, self._forms.holes[number]))
            self._code.source = form.source if isinstance(form, Statement) else None
            if position:
                self._code.add("")
            self._position.append(position)
            first_line = len(self._code.lines)
            if isinstance(form, Statement):
                self._quote(form)
            for variable in self._variables_in(number):
                if variable not in declared and (
                    users[variable] > 1 or variable.is_array or isinstance(form, Statement)
                ):
                    declared.add(variable)
                    self._declare(variable)
            if isinstance(form, Statement):
                self._statement(form, iter(own))
                self._lines_at[tuple(self._position)] = range(first_line, len(self._code.lines))
            elif isinstance(form, LoopForm):
                self._loop(form, own, depth, declared)
            elif isinstance(form, BlockForm) and isinstance(form.head, ScopeHead):
                self._code.source = form.head.source
                mode = f"{self._spellings.scope_mode}::MANUAL" if form.head.manual else ""
                with self._code.under(f"{self._spellings.scope}({mode})", braces=True):
                    self._items(form.body, iter(own), depth, declared)
            self._position.pop()

    def _quote(self, statement: Statement) -> None:
        if statement.source and (text := statement.source.text):
            self._code.comment(text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 4]} ...")
        if statement.remark:
            self._code.comment(statement.remark)

    def _declare(self, variable: Variable) -> None:
        kind = self._spellings.task_id if variable.is_id else self._spellings.tensor
        if variable.is_array:
            self._code.add(f"std::vector<{kind}> {variable.name}({variable.count});")
        else:
            self._code.add(f"{kind} {variable.name};")

    def _statement(self, statement: Statement, numbers: Iterator[_Sum]) -> None:
        with self._code.under("", braces=True):
            for line in statement.lines:
                text, *parts = line.split(HOLE)
                for part in parts:
                    text += _filled(text, next(numbers)) + part
                self._code.add(text)

    def _loop(self, loop: LoopForm, numbers: list[_Sum], depth: int, declared: set[Variable]) -> None:
        if depth == len(self._counters):
            self._counters.append(next(self._unused_counters))
        counter = self._counters[depth]
        inside = (first.plus(step, counter) for first, step in zip(numbers[1:], loop.steps, strict=True))
        with self._code.under(f"for (uint32_t {counter} = 0; {counter} < {numbers[0]}; {counter}++)", braces=True):
            self._items(loop.body, inside, depth + 1, declared)

    def _find_variables(self, number: int) -> tuple[Variable, ...]:
        form = self._forms.all[number]
        if isinstance(form, Statement):
            return tuple(dict.fromkeys(form.variables))
        assert isinstance(form, LoopForm | BlockForm)
        return tuple(dict.fromkeys(variable for inner in form.body for variable in self._variables_in(inner)))


def _filled(before: str, number: _Sum) -> str:
    """Return the text for a hole. A scalar may be negative or large, so it is not worked out in 32 unsigned bits."""
    is_scalar = before.endswith(("_t(", "float(", "double(", "bool(", "target = ", "addr) + "))
    could_wrap = number.constant < 0 or any(not 0 < factor < 1 << 12 for factor, _ in number.terms)
    if is_scalar and could_wrap:
        return str(_Sum(number.constant, tuple((factor, f"int64_t({counter})") for factor, counter in number.terms)))
    return str(number)


def _digits(number: Number) -> str:
    return str(int(number)) if number == int(number) else repr(number)
