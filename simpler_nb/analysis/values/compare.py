"""Compares the values of a run with golden values. Each value is one check, and the verdict follows from the checks."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from simpler_nb.analysis.evidence import Check, not_checked
from simpler_nb.analysis.values.causes.blame import blame, rounding_type
from simpler_nb.analysis.values.causes.evidence import Judged, MismatchEvidence
from simpler_nb.analysis.values.dataflow import NOT_ITS_OWN, UNWRITTEN, Dataflow
from simpler_nb.analysis.values.difference import Difference
from simpler_nb.analysis.values.expectations import Goldens, golden_item, submission_order_items
from simpler_nb.analysis.values.ignored import IgnoredDifferences, ignored_differences, same_nan
from simpler_nb.analysis.values.matching import RunMatching
from simpler_nb.analysis.values.other_run import other_run_items, pairing_checks
from simpler_nb.analysis.values.tolerance import BY_TYPE, EXACT, ToleranceRule
from simpler_nb.analysis.values.trusted import NOT_IN_REFERENCE, may_write_beyond, reference_items
from simpler_nb.analysis.values.verdict import FINAL, Blame, ComparedValue, Verdict
from simpler_nb.backends.backend import Backend
from simpler_nb.model.dtypes import Array
from simpler_nb.model.dump import BEFORE, Unknown
from simpler_nb.model.kernel import Kernel
from simpler_nb.simulator.execution import Execution
from simpler_nb.support.text import count, listing

_WHY_IGNORED = {
    "garbage": "no task had written them yet",
    "order": "unordered tasks write them, so only their final values can be compared",
    "padding": "the part that differs affects no result, and may be padding that the kernel never writes",
    "unrecorded": "the dump does not show whether any task had written them",
    "nan": "both sides hold a NaN that affects no result",
}
_CHANGED_SINCE = (
    "The kernels now give different values than they did in this run. A variable that they use may have "
    "changed. Run the graph again to compare it with submission order."
)


def compare(
    execution: Execution,
    golden: Goldens | Dataflow | None,
    trusted: Mapping[Kernel, Kernel],
    tolerance: ToleranceRule = BY_TYPE,
    backend: Backend | None = None,
) -> Verdict:
    """Compare a run with golden values, another run or trusted functions. With none of these, use submission order."""
    if execution.program.lanes:  # its steps move poison about on purpose
        tolerance = replace(tolerance, nan_matches=True)
    dumps = [execution.dump, *([golden.execution.dump] if isinstance(golden, Dataflow) else [])]
    if distrust := [dump.distrust for dump in dumps if dump.distrust]:
        return Verdict(not_checked(*distrust))
    flow = Dataflow(execution, backend)
    matching = RunMatching(flow, golden) if isinstance(golden, Dataflow) else None
    checks = list(pairing_checks(matching)) if matching else []
    if matching:
        items = list(other_run_items(matching))
    elif isinstance(golden, Goldens):
        items = [golden_item(flow, each) for each in golden.expected]
    else:
        items, checks = _in_submission_order(flow, tolerance, wanted=not trusted)
    items = [*items, *reference_items(flow, trusted)]
    checks += _failed_tests(execution, golden)
    return _verdict(flow, items, checks, tolerance, matching, golden.inputs if isinstance(golden, Goldens) else ())


def _failed_tests(execution: Execution, golden: Goldens | Dataflow | None) -> Iterator[Check]:
    """Yield a check for each run that failed its own test. Such a run never matches, since its test may be stricter."""
    if (test := execution.test) and not test.passed:
        is_refused = test.finished and not isinstance(golden, Dataflow)
        yield Check("failed" if is_refused else "not checked", f"This run failed its own test: {test.reason}")
    if isinstance(golden, Dataflow) and (test := golden.execution.test) and not test.passed:
        yield from not_checked(f"The other run failed its own test: {test.reason}")


def _in_submission_order(
    flow: Dataflow, tolerance: ToleranceRule, wanted: bool
) -> tuple[list[ComparedValue], list[Check]]:
    execution, backend = flow.execution, flow.backend
    if backend is None:
        advice = (
            "There is nothing to compare this capture with. "
            "Give golden values, another capture, or a trusted Python version of a kernel as `reference`."
        )
        return [], not_checked(advice) if wanted else []
    items = [item.measured(tolerance) for item in submission_order_items(flow, backend)]
    differing = next((item for item in items if item.differs and not same_nan(item)), None)
    if differing and _kernels_have_changed(execution, backend, differing):
        return [], not_checked(_CHANGED_SINCE)
    failure = backend.reference().failure
    return items, not_checked(f"The run in submission order stops early: {failure}") if failure else []


def _kernels_have_changed(execution: Execution, backend: Backend, item: ComparedValue) -> bool:
    """Return whether the same schedule now gives a different value, and gives that same value each time."""
    with warnings.catch_warnings(action="ignore"):
        then = item.value_in(execution.dump)
        now = item.value_in(backend.run(execution.settings).dump)
        if then is None or now is None or then.tobytes() == now.tobytes():
            return False
        again = item.value_in(backend.run(execution.settings).dump)
    return again is not None and again.tobytes() == now.tobytes()


def _verdict(
    flow: Dataflow,
    items: list[ComparedValue],
    checks: list[Check],
    tolerance: ToleranceRule,
    matching: RunMatching | None = None,
    inputs: Sequence[Array] = (),
) -> Verdict:
    items = [_placed(flow, item if item.differs or item.agrees else item.measured(tolerance)) for item in items]
    ignored = ignored_differences(flow, items, matching)
    mismatches = [item for item in items if item.differs and item not in ignored.reasons_to_ignore]
    first = None
    if mismatches:
        judged, last = Judged(flow, items, ignored), len(flow.program.tasks)
        mismatches += _doubts_that_matter(flow, judged, mismatches, ignored)
        mismatches.sort(key=lambda item: (item.task % (last + 1), item.stage != BEFORE, item.stage == FINAL))
        beyond_rounding = (at for at, item in enumerate(mismatches) if not rounding_type(flow.program, judged, item))
        mismatches.insert(0, mismatches.pop(next(beyond_rounding, 0)))
        first = _first(MismatchEvidence(flow, judged, mismatches, ignored, matching, inputs))
    of_items, remarks = _checks_of(flow, items, mismatches, ignored)
    if first:
        of_items += not_checked(*first.unchecked)
    if failure := flow.execution.failure:
        where = f"at {flow.program.tasks[failure.task].label}" if failure.task >= 0 else "early"
        of_items += not_checked(f"The run stopped {where}; later values are not known.")
    if zeros := listing([item.label(flow.program) for item in items if _zeros_pass(item)]):
        remarks.append(
            f"{zeros} holds only zeros. That counts as a match only because atol is larger than the expected values."
        )
    remarks += flow.execution.notes if flow.program.known.kernels else flow.execution.damage
    changes = (matching.edge_changes(), [move.text for move in matching.moves]) if matching else ([], [])
    return Verdict([*checks, *of_items], items, mismatches, first, remarks, *changes)


def _placed(flow: Dataflow, item: ComparedValue) -> ComparedValue:
    """Assign a wrong final value to the first task that is responsible for one of its wrong elements."""
    if item.stage != FINAL or item.view is None or not item.differs:
        return item
    wrong = item.wrong()
    if wrong is not None and not (wrong := wrong & ~flow.left_by_host(item.view, wrong)[1]).any():
        return replace(item, task=-1, arg=-1)
    task, arg = next(iter(flow.responsible(item.view, wrong)), (-1, -1))
    return replace(item, task=task, arg=arg)


def _zeros_pass(item: ComparedValue) -> bool:
    """Return whether an output of zeros agrees with expected values that are not all zero."""
    return (
        item.agrees
        and isinstance(item.outcome, Difference)
        and (item.outcome.cosine, item.outcome.relative_l2) == (0, 1)
    )


def _doubts_that_matter(
    flow: Dataflow, judged: Judged, mismatches: list[ComparedValue], ignored: IgnoredDifferences
) -> Iterator[ComparedValue]:
    """Yield the ignored differences that count after all, because a wrong value was computed from them."""
    not_finite = [item for item in mismatches if isinstance(item.outcome, Difference) and item.outcome.not_finite]
    for why_ignored, effects in (("padding", mismatches), ("nan", not_finite)):
        if doubts := [item for item, its in ignored.reasons_to_ignore.items() if its == why_ignored]:
            upstream_tasks = judged.upstream_tasks(effect.task for effect in effects if effect.task >= 0)
            yield from (item for item in doubts if item.task in upstream_tasks)


def _first(case: MismatchEvidence) -> Blame:
    """Find the cause of the first wrong value.

    If the schedule affected the value, compare with submission order too, because that shows the fault at an earlier
    task.
    """
    if case.schedule_matters and case.item.source != "submission order":
        with warnings.catch_warnings(action="ignore"):
            own = _verdict(case.flow, *_in_submission_order(case.flow, EXACT, wanted=False), EXACT).first
        if own and own.cause in ("race", "stale") and own.item.task in case.upstream_tasks:
            return own
    return blame(case)


def _checks_of(
    flow: Dataflow, items: list[ComparedValue], mismatches: list[ComparedValue], ignored: IgnoredDifferences
) -> tuple[list[Check], list[str]]:
    """Turn the compared values into checks. Also return remarks on the elements that no value is expected for."""
    program, wrong = flow.program, set(mismatches)
    not_seen, not_expected = dict[str, list[str]](), dict[str, list[str]]()
    for item in items:
        if isinstance(item.outcome, Unknown):
            not_seen.setdefault(item.outcome.reason, []).append(item.label(program))
        elif item.differs and item not in wrong:
            is_doubt = (why_ignored := ignored.reasons_to_ignore[item]) in ("padding", "unrecorded")
            (not_seen if is_doubt else not_expected).setdefault(_WHY_IGNORED[why_ignored], []).append(
                item.label(program)
            )
        elif item.outcome.left_out and not isinstance(got := item.got(), Unknown) and got.gaps != NOT_ITS_OWN:
            if got.gaps == NOT_IN_REFERENCE:
                expected_anyway = may_write_beyond(flow, (item.task, item.arg), got.known_mask)
            else:
                expected_anyway = item.source == "golden" or got.gaps != UNWRITTEN
            part = f"{count(item.outcome.left_out, 'element')} of {item.label(program)}"
            (not_seen if expected_anyway else not_expected).setdefault(got.gaps, []).append(part)
    if ignored.lingering:
        names = [f"`{program.buffer_name(buffer)}`" for buffer in ignored.lingering]
        not_seen["they differ only where no task changed them, which may be input data or leftover bytes"] = names
    checks = not_checked(*_not_compared(not_seen))
    if mismatches:
        checks.append(Check("failed", f"{count(len(mismatches), 'value')} differ."))
    if agreeing := sum(item.agrees for item in items):
        checks.append(Check("passed", f"{count(agreeing, 'value')} agree."))
    return checks, list(_not_compared(not_expected))


def _not_compared(by_reason: dict[str, list[str]]) -> Iterable[str]:
    return (f"Not compared, because {reason}: {listing(what)}." for reason, what in by_reason.items())
