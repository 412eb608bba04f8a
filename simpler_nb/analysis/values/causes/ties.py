"""Recognises a mismatch in which a kernel and the golden value only round ties differently.

A tie is a value that lies exactly halfway between two neighbours in the type that it is converted to.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from simpler_nb.analysis.values.causes.evidence import MismatchEvidence
from simpler_nb.analysis.values.causes.instructions import results_by_block
from simpler_nb.analysis.values.verdict import Blame
from simpler_nb.backends.native.interface import InstructionResult
from simpler_nb.model.dtypes import BY_UPSTREAM_NAME, Array, DType, bits, dtype_label, is_float, widen
from simpler_nb.model.dump import BEFORE, Unknown
from simpler_nb.model.message import Location
from simpler_nb.support.text import listing

_MOST_TASKS = 32  # that are run again, to see their conversions
_NARROWER = ("BFLOAT16", "FLOAT16", "FP8E4M3FN", "INT32")  # types that a value may pass through before it is stored
_MODES = (  # pto-isa's RoundMode, in common/type.hpp
    "CAST_NONE",
    "CAST_RINT (to nearest, ties to even)",
    "CAST_ROUND (to nearest, ties away from zero)",
    "CAST_FLOOR (down)",
    "CAST_CEIL (up)",
    "CAST_TRUNC (towards zero)",
    "CAST_ODD (to odd)",
)
_Conversion = tuple[int, InstructionResult]  # with its task


def rounded_tie(case: MismatchEvidence) -> Blame | None:
    """Blame rounding, if each wrong element is one step off, and has a tie of its own between the two values."""
    item, sides, wrong = case.item, case.item.sides(), case.wrong
    if isinstance(sides, Unknown) or wrong is None or item.stage == BEFORE or item.source == "submission order":
        return None
    got, want = sides[0].array[wrong], sides[1][wrong]
    if (dtype := type_of_neighbours(got, want)) is None:
        return None
    ours, theirs = widen(got), widen(want)
    unexplained, found = Counter(((ours + theirs) / 2).tolist()), dict[object, _Conversion]()
    for task, conversion in _conversions(case):
        if met := Counter(conversion.halfway) & unexplained:
            unexplained -= met
            found.setdefault(conversion.source, (task, conversion))
        if not unexplained:
            return _blame(case, list(found.values()), dtype, (float(ours[0]), float(theirs[0])))
    return None


def type_of_neighbours(got: Array, want: Array) -> DType | None:
    """Return a type in which each pair of values are neighbours: that of `got` or a narrower one. Or return None."""
    if not got.size or got.dtype.names or not np.isfinite(both := np.stack([widen(got), widen(want)])).all():
        return None
    for dtype in (got.dtype, *(BY_UPSTREAM_NAME[name] for name in _NARROWER)):
        if dtype.names:  # it needs a package that is not installed
            continue
        with np.errstate(all="ignore"):
            narrowed = both.astype(dtype)
        ranks = _ranks(narrowed) if is_float(dtype) else both
        if (widen(narrowed) == both).all() and (np.abs(ranks[0] - ranks[1]) == 1).all():
            return dtype
    return None


def _ranks(floats: Array) -> Array:
    """Number the floats of a type in their order, so that neighbours differ by one."""
    pattern, sign = bits(floats).astype(np.int64), 1 << 8 * floats.itemsize - 1
    return np.where(pattern & sign, sign - pattern, pattern)


def _conversions(case: MismatchEvidence) -> Iterator[_Conversion]:
    """Yield the conversions that met a tie, in the tasks that wrote the wrong elements and then in earlier tasks."""
    tasks = dict.fromkeys([*(task for task, _ in case.writers), *sorted(case.upstream_tasks, reverse=True)])
    for task in [task for task in tasks if task >= 0][:_MOST_TASKS]:
        for calls in results_by_block(case.flow, case.flow.program.tasks[task]):
            yield from ((task, result) for results in calls for result in results if result.halfway)


def _blame(case: MismatchEvidence, found: list[_Conversion], dtype: DType, example: tuple[float, float]) -> Blame:
    modes = list(dict.fromkeys(_mode_of(conversion) for _, conversion in found))
    other = "the golden value" if case.item.source == "golden" else "the expected value"
    step = f"one step of {dtype_label(dtype)}" if is_float(dtype) else "1"
    sentences = [
        f"Every wrong element is off by {step}, at a tie: the exact value lies halfway between the two.",
        f"For example, {sum(example) / 2:.9g} became {example[0]:.9g}, and {other} is {example[1]:.9g}.",
        f"The kernel converts with {listing(modes)}.",
        f"That is a matter of rounding and not of logic, and {other} may be the one that is wrong.",
        "Round in the same way in both, or allow one step of difference.",
    ]
    if is_float(dtype) and any((conversion.rounding or 0) > 1 for _, conversion in found):  # cpu/TCvt.hpp
        sentences.insert(3, "Between floats, the simulator ignores the mode and rounds to even. The device follows it.")
    locations = tuple(Location(f"`{each.name}`", each.source, f"converts with {_mode_of(each)}") for _, each in found)
    return Blame(case.item, "rounding", " ".join(sentences), tuple(dict.fromkeys(task for task, _ in found)), locations)


def _mode_of(conversion: InstructionResult) -> str:
    if conversion.rounding is None or conversion.rounding >= len(_MODES):
        return "the instruction's own rounding"
    return _MODES[conversion.rounding]
