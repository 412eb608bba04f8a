"""Finds the cause of the first wrong value.

A kernel is blamed only if every other cause is ruled out: the task's inputs were seen and were right, and no wrong
view, race, reused or unwritten memory, or change in the orchestration affected it. If one of those causes is proven, it
is reported instead. If one can be neither proven nor ruled out, the cause is "undecided".
"""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.values.causes.evidence import Candidate, Judged, MismatchEvidence, possible, shown
from simpler_nb.analysis.values.causes.hazards import races, reused_memory
from simpler_nb.analysis.values.causes.inputs import unwritten_memory, wrong_inputs
from simpler_nb.analysis.values.causes.instructions import first_differing_instruction
from simpler_nb.analysis.values.causes.not_finite import origins_of_not_finite
from simpler_nb.analysis.values.causes.orchestration import changed_orchestration
from simpler_nb.analysis.values.causes.ties import rounded_tie
from simpler_nb.analysis.values.difference import Difference, wrong_elements
from simpler_nb.analysis.values.tolerance import DEFAULTS, coarsest_float
from simpler_nb.analysis.values.verdict import FINAL, Blame, ComparedValue
from simpler_nb.analysis.values.writers import inputs_of
from simpler_nb.model.accesses import line_of
from simpler_nb.model.dtypes import Mask, bits, widen
from simpler_nb.model.dump import AFTER, BEFORE, Unknown
from simpler_nb.model.geometry.view import View
from simpler_nb.model.ids import MAX_NODES
from simpler_nb.model.labels import format_region
from simpler_nb.model.message import Location
from simpler_nb.model.program import Program
from simpler_nb.model.reachability import ancestors_of
from simpler_nb.simulator.stopping import waiting_for
from simpler_nb.support.text import listing

_MOST_NEIGHBOURS = 3  # concurrent tasks to suspect beside the wrong one
_SAMPLE = 1 << 16  # elements from which the typical size of a value is taken


def blame(case: MismatchEvidence) -> Blame:
    """Try each possible cause in turn, and return the first that is proven. If none is possible, blame the kernel."""
    item, open_candidates = case.item, list[Candidate]()
    rounded_to = rounding_type(case.flow.program, case.judged, item)
    for candidate in (candidate for rule in RULES for candidate in rule(case)):
        if candidate.status == "failed" and (candidate.cause != "input" or not (open_candidates or rounded_to)):
            return Blame(item, candidate.cause, candidate.text, candidate.suspects)
        open_candidates.append(candidate)
    if tie := rounded_tie(case):
        return tie
    if rounded_to:
        explanation = (
            f"The difference is no larger than rounding to {rounded_to} can cause, so it is no evidence against a "
            "kernel. If that is close enough, give a larger rtol and atol."
        )
        return Blame(item, "undecided", explanation, ())
    origins = origins_of_not_finite(case)
    if not open_candidates:
        task = case.flow.program.tasks[item.task]
        explanation = f"{_grounds(case)}. Look for the bug inside the kernel `{task.kernel_name}`."
        if case.matching and (found := first_differing_instruction(case.matching, item.task)) and found.source:
            explanation = (
                f"{_grounds(case)}. In the kernel `{task.kernel_name}`, the first instruction whose result differs "
                f"from the other run's is the `{found.name}` at {found.source}."
            )
            first = Location(f"`{found.name}`", found.source, "is the first instruction whose result differs")
            return Blame(item, "kernel", explanation, (item.task,), (first, *origins))
        recorded = case.flow.accesses.recorded.get((item.task, item.arg))
        stored_at = line_of(recorded.write_at) if recorded else None
        stores = [Location("the kernel", stored_at, "stores the value here")] if stored_at else []
        return Blame(item, "kernel", explanation, (item.task,), (*origins, *stores))
    own = () if item.stage == BEFORE or item.task in case.judged.cleared else (item.task,)
    named = {*own, *(suspect for candidate in open_candidates for suspect in candidate.suspects)} or {item.task}
    suspects = sorted(named - {-1})
    reasons = list(dict.fromkeys(candidate.text for candidate in open_candidates))[:2]
    if names := listing([case.label(suspect) for suspect in suspects], most=6):
        reasons.append(f"Suspects: {names}.")
    limits = tuple(candidate.text for candidate in open_candidates if candidate.is_limit)
    return Blame(
        item, "undecided", " ".join([*reasons, open_candidates[0].next_step]), tuple(suspects), origins, limits
    )


def rounding_type(program: Program, judged: Judged, item: ComparedValue) -> str | None:
    """Return the float type whose rounding is enough to explain a mismatch, or None if there is none.

    When the terms of a sum cancel, the result keeps the rounding errors of the large terms. So an element may be off by
    a fraction of the tensor's typical value, as well as by a fraction of its own value.
    """
    sides, found = item.sides(), item.outcome
    if isinstance(sides, Unknown) or not isinstance(found, Difference) or item.tolerance is None:
        return None
    got, want = sides[0].array, sides[1]
    if (
        item.source == "submission order"
        or item.expected_anyway is not None
        or got.shape != want.shape
        or found.not_finite
    ):
        return None
    if not coarsest_float(got.dtype) or item.task < 0:
        return None
    tasks = judged.upstream_tasks([item.task]) if item.source == "golden" else [item.task]
    args = [arg for task in tasks for arg in program.tasks[task].args]
    # An 8-bit input is converted to a wider type without loss.
    dtypes = [arg.view.dtype for arg in args if arg.view and (arg.tag.writes or arg.view.dtype.itemsize > 1)]
    dtype = coarsest_float(got.dtype, want.dtype, *dtypes)
    if dtype is None or found.relative_l2 > (share := DEFAULTS[dtype][0]):
        return None
    sizes = np.abs(widen(want.flat[:: want.size // _SAMPLE + 1]))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    typical = float(np.median(sizes)) if sizes.size else 0.0
    wider = replace(item.tolerance, rtol=2 * share, atol=2 * share * typical)
    return None if wrong_elements(got, want, wider, item.wrong()).any() else dtype


def _grounds(case: MismatchEvidence) -> str:
    if case.item.source == "submission order":
        symptom = "gives NaN in any order" if case.schedule_matters is False else "is not deterministic"
        return f"The task got the same inputs as in submission order, so it {symptom}"
    if case.item.source == "reference function":
        return "The reference function gives a different value for the same inputs"
    return "The task's inputs are right, and no race affected it in this run"


def _incomplete_dump(case: MismatchEvidence) -> Iterator[Candidate]:
    """Suspect the dump if most wrong elements are zero, and their record may not have been written to the file."""
    item, sides = case.item, case.item.sides()
    if case.wrong is None or isinstance(sides, Unknown):
        return
    dump, stage = case.flow.execution.dump, BEFORE if item.stage == BEFORE else AFTER
    zeros = bits(sides[0].array)[case.wrong] == 0
    doubts = (dump.doubt(*use, stage) for use in case.writers)
    if zeros.mean() > 0.5 and (doubt := next(filter(None, doubts), None)):
        yield possible(
            doubt, [task for task, _ in case.writers], "Record the dump again before you look for a bug in a kernel."
        )


def _recorded_graphs(case: MismatchEvidence) -> Iterator[Candidate]:
    """Suspect a scalar that a recorded graph kept from its first call, or unknown inputs inside a replayed graph."""
    tasks, item = case.flow.program.tasks, case.item
    if not case.flow.program.has_nodes or case.on_its_own:
        return
    if frozen := [task for task in sorted(case.upstream_tasks) if (part := tasks[task].replayed) and part.frozen]:
        text = (
            f"{case.label(frozen[0])} belongs to a recorded graph, and still uses the scalar from the graph's "
            "first call."
        )
        yield possible(text, frozen, "Run `check` to see the line and the fix.")
    task = tasks[item.task]
    unknown = [at for at, arg in enumerate(task.args) if arg.view is None and arg.tag.reads]
    if task.is_node and any((task.index, at) not in case.judged.inputs for at in unknown):
        earlier = [other.index for other in tasks[: task.index] if other.index >= task.index - task.id % MAX_NODES]
        text = "A capture does not say where the tasks inside a recorded graph get their inputs."
        yield possible(
            text, earlier, "Compare with a correct run, or give a trusted Python version of the kernel as `reference`."
        )


def _wrong_views(case: MismatchEvidence) -> Iterator[Candidate]:
    """Blame a view that differs from the other run's, or views that leave some elements of the result unwritten."""
    flow, item, right = case.flow, case.item, case.judged.inputs
    reads = {
        (t, at): view
        for t in case.upstream_tasks
        for at, view in inputs_of(flow.program.tasks[t])
        if (t, at) not in right
    }
    if item.stage == BEFORE:
        reads = {use: view for use, view in reads.items() if use[0] != item.task or use[1] == item.arg}
    buffers = {view.buffer for view in (*reads.values(), item.view if item.stage == FINAL else None) if view}
    all_moves = case.matching.moves if case.matching and item.source == "the other run" else []
    moves = [
        move
        for move in all_moves
        if (move.task, move.arg) in reads
        or (move.writes and move.buffers & buffers and (item.stage == FINAL or move.task < item.task))
        or ((move.task, move.arg) == (item.task, item.arg) and case.wrong is None)
    ]
    missed = ""
    if item.view and item.stage == FINAL and case.wrong is not None:
        nobody = flow.unclaimed(item.view)
        if (nobody & case.wrong).any() or (not moves and _belongs_elsewhere(case, nobody)):
            part = "" if nobody.all() else f"{format_region(nobody)} of "
            missed = f"No task writes {part}{item.label(flow.program)}."
    if moves or missed:
        texts = [move.text for move in moves[:2]]
        yield shown(
            "view",
            " ".join([*texts, missed]).strip(),
            dict.fromkeys(m.task for m in moves) or [t for t, _ in case.writers],
        )


def _belongs_elsewhere(case: MismatchEvidence, nobody: Mask) -> bool:
    """Return whether a task wrote the right values to the wrong place, and left the right place unwritten."""
    view, want = case.item.view, case.item.want()
    if view is None or not nobody.any() or isinstance(want, Unknown) or not view.is_contiguous:
        return False
    gap, golden = np.flatnonzero(nobody), np.ascontiguousarray(want)
    for use in case.writers:
        part, wrote = case.flow.program.view_of(*use), case.flow.execution.dump.array(*use, AFTER)
        for start in (int(gap[0]), int(gap[-1]) + 1 - part.extent):
            if not isinstance(wrote, Unknown) and wrote.shape == part.shape and 0 <= start <= view.size - part.extent:
                there = View(0, start, part.shape, part.strides, golden.dtype).on(golden)
                if not wrong_elements(wrote, there, case.tolerance).any():
                    return True
    return False


def _writes_outside_views(case: MismatchEvidence) -> Iterator[Candidate]:
    """Suspect a C++ kernel of writing outside its view, if its own output is unchanged while another task's
    is wrong.
    """
    program, item = case.flow.program, case.item
    if item.source == "submission order" or item.task < 0 or item.task in case.flow.execution.trace.skipped:
        return
    given_wrong = {other.task for other in case.mismatches if other.stage == BEFORE}
    own, kernels, partners = _is_untouched(case, item), program.tasks[item.task].kernels, dict[int, None]()
    ordered = {-1, item.task, *ancestors_of(program, item.task), *waiting_for(program, [item.task])}
    for other in case.mismatches:
        if other.task in ordered or other.stage == BEFORE or len(partners) == _MOST_NEIGHBOURS:
            continue
        theirs = _is_untouched(case, other)
        unexplained = other.task not in given_wrong and other.source != "golden"
        coincide = unexplained and program.tasks[other.task].kernels != kernels and None in (own, theirs)
        if coincide or (bool(own) != bool(theirs) and (theirs or unexplained)):
            partners[other.task] = None
    if partners:
        others = listing([case.label(task) for task in partners])
        text = (
            f"{others} may have run at the same time as this task, and also gave wrong values. "
            "One of the kernels may have written outside its view."
        )
        yield possible(text, partners, "Check how each kernel applies its view's offset, or order them and run again.")


def _is_untouched(case: MismatchEvidence, item: ComparedValue) -> bool | None:
    """Return whether the task left this output unchanged. If its earlier value is unknown, all zeros count as
    unchanged.
    """
    if item.stage == BEFORE or item.view is None:
        return False
    if (effect := case.flow.effect((item.task, item.arg))) is not None:
        return not effect.any()
    after = case.flow.execution.dump.array(item.task, item.arg, AFTER)
    return True if not isinstance(after, Unknown) and not bits(after).any() else None


# Each rule yields the leads of one kind of cause. The first lead that is shown decides, so their order matters.
RULES: tuple[Callable[[MismatchEvidence], Iterator[Candidate]], ...] = (
    _incomplete_dump,  # the record may be incomplete
    _recorded_graphs,  # a recorded graph was replayed with an old scalar
    _wrong_views,  # a task was given the wrong elements
    reused_memory,  # heap memory was used after it was reused
    races,  # unordered accesses met
    unwritten_memory,  # a task read memory that nobody wrote
    _writes_outside_views,  # a concurrent kernel wrote outside its view
    changed_orchestration,  # the two runs submitted different work
    wrong_inputs,  # the task was given wrong values
)
