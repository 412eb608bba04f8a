"""Comparisons as plain text."""

import math
from collections.abc import Callable
from itertools import pairwise

from simpler_nb.analysis.values.difference import Difference
from simpler_nb.analysis.values.growth import ROUNDING_FLOOR, TaskError, error_chain
from simpler_nb.analysis.values.verdict import FINAL, Blame, ComparedValue, Verdict
from simpler_nb.model.program import Program, SourceLine
from simpler_nb.support.text import count

MOST_VALUES = 6
NameLine = Callable[[SourceLine], str]  # how to name a source line: a page that may be shared gets no local paths


def comparison_headline(program: Program, comparison: Verdict) -> str:
    """Give a comparison's verdict in one line."""
    if first := comparison.first:
        where = program.tasks[first.item.task].label if first.item.task >= 0 else first.item.label(program)
        return f"mismatch, first at {where} (cause: {first.cause})"
    elements = count(comparison.compared, "element")
    if comparison.status == "mismatch":
        return "mismatch"
    if comparison.status == "match":
        rtol, atol = comparison.widest_limits
        return f"match, {elements} " + (f"within rtol {rtol:.3g} and atol {atol:.3g}" if rtol or atol else "equal")
    seen = f"{elements} agree, but others could not be compared" if comparison.compared else "nothing was compared"
    return f"unknown, {seen}"


def golden_counterpart(comparison: Verdict, item: ComparedValue) -> ComparedValue:
    """Find the golden comparison that shows the same difference as this item. If there is none, return the item."""
    others = comparison.mismatches if (item.source, item.stage) == ("submission order", FINAL) else ()
    return next((o for o in others if (o.stage, o.view, o.outcome) == (FINAL, item.view, item.outcome)), item)


def other_mismatches(comparison: Verdict) -> list[ComparedValue]:
    """List the wrong values apart from the first, which has been shown already."""
    told = (comparison.first.item, golden_counterpart(comparison, comparison.first.item)) if comparison.first else ()
    return [item for item in comparison.mismatches if not any(item is each for each in told)]


def comparison_lines(program: Program, comparison: Verdict) -> list[str]:
    """List what comes after the first mismatch: other wrong values, changes in the graph, and what was not compared."""
    others, explanation = other_mismatches(comparison), comparison.first.explanation if comparison.first else ""
    first = comparison.first.item if comparison.first else None
    lines = [first.outcome.details()] if first and isinstance(first.outcome, Difference) else []
    lines.append(growth_line(program, error_chain(program, comparison)))
    for item in others[:MOST_VALUES]:
        lines.append(f"Also wrong: {item.summary(program, first is None or item.tolerance != first.tolerance)}")
    lines += [f"... and {count(len(others) - MOST_VALUES, 'more wrong value')}."] if len(others) > MOST_VALUES else []
    for noun, changes in (("view", comparison.view_changes), ("edge", comparison.edge_changes)):
        lines += [change for change in changes[:MOST_VALUES] if change not in explanation]
        if len(changes) > MOST_VALUES:
            lines.append(f"... and {count(len(changes) - MOST_VALUES, f'more {noun}')}, in .{noun}_changes.")
    return [line for line in (comparison.origin, *lines, *comparison.unchecked) if line]


def growth_line(program: Program, chain: list[TaskError]) -> str:
    """Say how the error grows along a chain of tasks. Return "" if the chain has no two finite errors."""
    finite = [each for each in chain if math.isfinite(each.error)]
    if len(finite) < 2:
        return ""
    before, after = max(pairwise(finite), key=lambda pair: pair[1].error / max(pair[0].error, ROUNDING_FLOOR))
    text = (
        f"Along a chain of {len(finite):,} tasks, the relative L2 error goes from {finite[0].error:.2g} to "
        f"{finite[-1].error:.2g}."
    )
    if len(finite) == 2 or after.error <= before.error:
        return text
    return f"{text} It grows most at {program.tasks[after.task].label}, from {before.error:.2g} to {after.error:.2g}."


def mismatch_lines(program: Program, blame: Blame, place: NameLine = SourceLine.link) -> list[str]:
    """Describe the first wrong value, its cause, and the source lines to look at."""
    places = [
        f"{place(frame)}: {'the code generated from that' if depth else location}: {frame.text}"
        for location in blame.locations(program)
        for depth, frame in enumerate(location.frames)
    ]
    return [blame.item.summary(program), blame.explanation, *places]


def first_lines(program: Program, comparison: Verdict, place: NameLine = str) -> list[str]:
    """Describe the first mismatch. If no single value can be shown to be wrong, list the checks that failed."""
    if comparison.first:
        return mismatch_lines(program, comparison.first, place)
    return [each.text for each in comparison.checks if each.status == "failed"]


def comparison_text(program: Program, comparison: Verdict) -> str:
    """Return the full text of a comparison."""
    lines = *first_lines(program, comparison, SourceLine.link), *comparison_lines(program, comparison)
    return "\n  ".join([comparison_headline(program, comparison), *lines])
