"""Writes the C++ condition for "in these iterations only", which a flag inside a loop often needs."""

import re
from collections.abc import Callable, Collection, Sequence
from itertools import product

from simpler_nb.frontends.tile.language.ir import Counter, Iteration


def condition(iterations: Collection[Iteration], counters: Sequence[Counter], name: Callable[[Counter], str]) -> str:
    """Return a condition that holds in exactly these iterations of the loops, or "" if they are all of them.

    It either lists them, or gives each variable's values and then the exceptions, whichever is shorter.
    """
    listed = _listed(iterations, counters, name)
    combinations = set(product(*map(set, zip(*iterations, strict=True))))
    if not (exceptions := combinations.difference(iterations)):
        return listed
    by_exceptions = _all_of([_listed(combinations, counters, name), f"!({_listed(exceptions, counters, name)})"])
    return min(listed, by_exceptions, key=len)


def _all_of(parts: list[str]) -> str:
    parts = [part for part in parts if part]
    return " && ".join(f"({part})" if _is_a_choice(part) and len(parts) > 1 else part for part in parts)


def _is_a_choice(text: str) -> bool:
    """Whether a condition has || outside all brackets."""
    return any(text[: at.start()].count("(") == text[: at.start()].count(")") for at in re.finditer(r"\|\|", text))


def _listed(iterations: Collection[Iteration], counters: Sequence[Counter], name: Callable[[Counter], str]) -> str:
    if not counters:
        return ""
    inner_by_value: dict[int, set[Iteration]] = {}
    for value, *inner in iterations:
        inner_by_value.setdefault(value, set()).add(tuple(inner))
    values_by_inner: dict[frozenset[Iteration], list[int]] = {}
    for value in sorted(inner_by_value):
        values_by_inner.setdefault(frozenset(inner_by_value[value]), []).append(value)
    cases = []
    for inner_iterations, values in values_by_inner.items():
        outer = _among(values, counters[0], name(counters[0]))
        cases.append(_all_of([outer, _listed(inner_iterations, counters[1:], name)]))
    return " || ".join(f"({case})" if " && " in case and len(cases) > 1 else case for case in cases)


def _among(values: list[int], counter: Counter, name: str) -> str:
    """Return a condition that a loop's variable has one of these values, which are in order."""
    if len(values) == len(counter.values):
        return ""
    pitch = values[1] - values[0] if len(values) > 1 else 0
    is_regular = pitch and values == list(range(values[0], values[-1] + 1, pitch))
    if not is_regular or (len(values) == 2 and pitch > counter.step):
        return " || ".join(f"{name} == {value}" for value in values)
    parts = [f"{name} >= {values[0]}"] if values[0] - pitch >= counter.start else []
    parts += [f"{name} <= {values[-1]}"] if values[-1] + pitch < counter.stop else []
    if pitch > counter.step:
        distance = f"({name} - {counter.start})" if counter.start else name
        parts.append(f"{distance} % {pitch} == {(values[0] - counter.start) % pitch}")
    return " && ".join(parts)
