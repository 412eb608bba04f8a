"""Finds the instruction of a C++ kernel that made the infinity or the NaN in a wrong value.

The search goes back from the store, through results that are not finite. So an infinity that is meant, such as a mask
that an exponential turns into 0, is not named.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from simpler_nb.analysis.values.causes.evidence import MismatchEvidence
from simpler_nb.analysis.values.causes.instructions import results_by_block
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.difference import Difference
from simpler_nb.analysis.values.writers import inputs_of
from simpler_nb.backends.native.interface import InstructionResult
from simpler_nb.model.dtypes import is_float, widen
from simpler_nb.model.dump import AFTER, BEFORE, Unknown
from simpler_nb.model.instructions import ranges_overlap
from simpler_nb.model.message import Location
from simpler_nb.model.program import Use

_MOST_TASKS = 64  # that are run again
_FROM_OUTSIDE = ("TLOAD", "TPOP", "MGATHER")


def origins_of_not_finite(case: MismatchEvidence) -> tuple[Location, ...]:
    """Return the instruction that makes the first infinity, and the one that makes the first NaN, if they are found."""
    flow, outcome = case.flow, case.item.outcome
    if not isinstance(outcome, Difference) or not outcome.not_finite or case.item.stage == BEFORE:
        return ()
    chain: list[tuple[int, InstructionResult]] = []  # from the store back
    task = _first_not_finite(flow, case.writers)
    for _ in range(_MOST_TASKS):
        if task is None or not (own := _chain_in_task(flow, task)):
            break
        chain += ((task, result) for result in own)
        if own[-1].name not in _FROM_OUTSIDE:
            break
        views = (view for _, view in inputs_of(flow.program.tasks[task]))
        task = _first_not_finite(flow, [use for view in views for use in flow.sources(task, view)])
    return tuple(_makers(flow, chain[::-1]))


def not_finite_chain(results: Sequence[InstructionResult]) -> list[InstructionResult]:
    """Return the first store that is not finite, and then each earlier instruction that passed such a value to it."""
    at = next((at for at, each in enumerate(results) if each.is_store and not _is_finite(each)), None)
    chain = []
    while at is not None:
        chain.append(results[at])
        feeding = (earlier for earlier in _last_writers(results, at) if not _is_finite(results[earlier]))
        at = max(feeding, key=lambda earlier: (results[earlier].has_nan, -earlier), default=None)
    return chain


def _last_writers(results: Sequence[InstructionResult], position: int) -> Iterator[int]:
    wanted = list(results[position].reads)
    for earlier in reversed(range(position)):
        if not wanted:
            return
        writes = results[earlier].writes
        if any(ranges_overlap(tile, other) for tile in writes for other in wanted):
            wanted = [other for other in wanted if not any(tile.covers(other) for tile in writes)]
            yield earlier


def _chain_in_task(flow: Dataflow, task: int) -> list[InstructionResult]:
    for calls in results_by_block(flow, flow.program.tasks[task]):
        if chains := list(filter(None, map(not_finite_chain, calls))):
            return min(chains, key=lambda chain: chain[-1].name == "TPOP")  # which only passes on another core's value
    return []


def _makers(flow: Dataflow, chain: list[tuple[int, InstructionResult]]) -> Iterator[Location]:
    """Yield the first instruction of a chain that has an infinity, and the first that has a NaN, unless it loads it."""
    for position, (task, result) in enumerate(chain):
        made = "NaN" if result.has_nan else "infinity"
        if (position == 0 or result.has_nan) and result.name not in _FROM_OUTSIDE and not result.is_store:
            does = (
                f"of {flow.program.tasks[task].label} makes the first {made}{', from an infinity' if position else ''}"
            )
            yield Location(f"`{result.name}`", result.source, does)
        if result.has_nan:
            return


def _first_not_finite(flow: Dataflow, writes: Iterable[Use]) -> int | None:
    """Return the first of these writers that leaves an infinity or a NaN in the elements that it writes."""
    for use in sorted(writes):
        array, written = flow.execution.dump.array(*use, AFTER), flow.written(use)
        if not isinstance(array, Unknown) and is_float(array.dtype):
            own = array if written is None or written.shape != array.shape else array[written]
            if not np.isfinite(widen(own)).all():
                return use[0]
    return None


def _is_finite(result: InstructionResult) -> bool:
    return not (result.has_nan or result.has_infinity)
