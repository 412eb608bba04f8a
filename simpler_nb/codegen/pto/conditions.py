"""Writes the C++ condition for "in these iterations only", which a flag inside a loop often needs."""

from collections.abc import Callable, Collection, Sequence

from simpler_nb.frontends.tile.language.ir import Counter, Iteration


def condition(iterations: Collection[Iteration], counters: Sequence[Counter], name: Callable[[Counter], str]) -> str:
    """Return a condition that holds in exactly these iterations of the loops, or "" if they are all of them."""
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
        parts = [_among(values, counters[0], name(counters[0])), condition(inner_iterations, counters[1:], name)]
        parts = [part for part in parts if part]
        cases.append(" && ".join(f"({part})" if " || " in part and len(parts) > 1 else part for part in parts))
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
