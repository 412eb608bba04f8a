"""Compares an execution's values with golden ones. What cannot be seen is unknown, never a match."""

import warnings
from collections.abc import Iterable, Mapping

from simpler_nb.analysis.values import expectations, other_run
from simpler_nb.analysis.values.blame import blame
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.difference import Difference, Tolerance, difference
from simpler_nb.analysis.values.expectations import Golden
from simpler_nb.analysis.values.trusted import reference_items
from simpler_nb.analysis.values.verdict import FINAL, Item, Verdict
from simpler_nb.machine.dump import BEFORE, Unknown
from simpler_nb.machine.execution import Execution
from simpler_nb.program.collector import collector_paused
from simpler_nb.program.kernel import Kernel
from simpler_nb.program.text import count, listing


def compare(
    execution: Execution,
    golden: list[Golden] | Execution | None,
    trusted: Mapping[Kernel, Kernel],
    tolerance: Tolerance,
) -> Verdict:
    """With no `golden`, the execution is compared with its own Program in submission order."""
    if execution.program.lanes:  # its steps move poison about on purpose
        tolerance = Tolerance(tolerance.rtol, tolerance.atol, nan_matches=True)
    flow, result = Dataflow(execution), Verdict(tolerance)
    for dump in (execution.dump, golden.dump if isinstance(golden, Execution) else None):
        if dump and dump.distrust:
            result.unchecked.append(dump.distrust)
    if result.unchecked:
        return result
    with collector_paused():
        items = [*_items(flow, golden, trusted, result), *reference_items(flow, trusted)]
        result.items = _measured(items, tolerance)
        result.mismatches = _mismatches(flow, result.items, tolerance)
        _list_unchecked(flow, result)
        if result.mismatches:
            result.first = blame(flow, result, _against_submission_order(flow, golden, tolerance))
    return result


def _items(
    flow: Dataflow, golden: list[Golden] | Execution | None, trusted: Mapping[Kernel, Kernel], result: Verdict
) -> Iterable[Item]:
    program, reference = flow.program, flow.execution.reference
    if isinstance(golden, Execution):
        matched = other_run.matched_tasks(program, golden.program)
        result.edge_changes = other_run.edge_changes(program, golden.program, matched)
        for side, where, paired in (
            (program, "here", matched),
            (golden.program, "in the other run", set(matched.values())),
        ):
            if alone := [task.label for task in side.tasks if task.runs_kernel and task.index not in paired]:
                result.unchecked.append(f"Only {where}: {listing(alone)}.")
                result.complete = False
        return other_run.other_run_items(flow, golden, matched)
    if golden is not None:
        return expectations.golden_items(flow, golden)
    if reference:
        return expectations.submission_order_items(flow, reference)
    if not trusted:
        result.unchecked.append("A capture has no kernels to run: give golden values, another capture, or reference=.")
    return ()


def _against_submission_order(flow: Dataflow, golden: object, tolerance: Tolerance) -> list[Item]:
    """Where this schedule itself went wrong, which explains more than a golden value can."""
    reference = flow.execution.reference
    if golden is None or reference is None:
        return []
    with warnings.catch_warnings(action="ignore"):
        items = _measured(list(expectations.submission_order_items(flow, reference)), tolerance)
    return _mismatches(flow, items, tolerance)


def _measured(items: list[Item], tolerance: Tolerance) -> list[Item]:
    for item in items:
        sides = item.sides()
        if isinstance(sides, Unknown):
            item.outcome = sides
            continue
        got, want = sides
        if got.array.shape != want.shape:
            item.outcome = Difference(
                got.array.size, got.array.size, where=f"shape {got.array.shape}, not {want.shape}"
            )
        else:
            is_scalar = item.view is None and item.source == "the other run" and want.size == 1
            item.outcome = difference(
                got.array, want, Tolerance(tolerance.rtol, tolerance.atol, True) if is_scalar else tolerance, got.known
            )
    return items


def _mismatches(flow: Dataflow, items: list[Item], tolerance: Tolerance) -> list[Item]:
    wrong = [item for item in items if isinstance(item.outcome, Difference) and item.outcome.wrong]
    wrong = [item for item in wrong if not _depends_on_order(flow, item)]
    for item in wrong:
        if item.stage == FINAL and item.view:
            item.task, item.arg = next(iter(flow.responsible(item.view, item.wrong(tolerance))), (-1, -1))
    last = len(flow.program.tasks)

    def order(item: Item) -> tuple[bool, int, bool, bool]:
        return _before_first_write(flow, item), item.task % (last + 1), item.stage != BEFORE, item.stage == FINAL

    return sorted(wrong, key=order)


def _depends_on_order(flow: Dataflow, item: Item) -> bool:
    """A snapshot of a view that unordered tasks write shows whichever had run. Only their end result must agree."""
    if item.stage == FINAL or item.view is None or item.source not in ("submission order", "the other run"):
        return False
    return any(conflict.kind == "waw" for conflict, _ in flow.racers(item.task, item.view))


def _before_first_write(flow: Dataflow, item: Item) -> bool:
    """Fresh heap memory differs from run to run, so it is the last thing to blame."""
    if item.stage != BEFORE or item.view is None or flow.program.buffers[item.view.buffer].owner < 0:
        return False
    return all(task >= item.task for task, _ in flow.writers(item.view))


def _list_unchecked(flow: Dataflow, result: Verdict) -> None:
    program, by_reason = flow.program, dict[str, list[str]]()
    for item in result.items:
        if isinstance(item.outcome, Unknown):
            by_reason.setdefault(item.outcome.reason, []).append(item.label(program))
            result.complete = False
        elif item.outcome.left_out and not isinstance(got := item.got(), Unknown):
            by_reason.setdefault(got.gaps, []).append(
                f"{count(item.outcome.left_out, 'element')} of {item.label(program)}"
            )
            result.complete &= item.source != "golden"
    result.unchecked += [f"Not compared, because {reason}: {listing(what)}." for reason, what in by_reason.items()]
    result.unchecked += flow.execution.notes if flow.execution.reference else flow.execution.damage
    if failure := flow.execution.failure:
        result.unchecked.append(f"The run stopped at {program.tasks[failure.task].label}; later values are not known.")
        result.complete = False
    if not result.unchecked and not result.compared:
        result.unchecked.append("There was no element to compare.")
