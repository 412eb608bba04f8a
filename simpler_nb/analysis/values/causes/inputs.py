"""Finds out whether the task with the wrong value was given right inputs, and if not, where the wrong ones
came from.
"""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.values.causes.evidence import Candidate, MismatchEvidence, possible, shown
from simpler_nb.analysis.values.difference import wrong_elements
from simpler_nb.analysis.values.ignored import looks_like_garbage, same_nan
from simpler_nb.analysis.values.tolerance import Tolerance
from simpler_nb.analysis.values.verdict import FINAL, ComparedValue
from simpler_nb.analysis.values.writers import inputs_of
from simpler_nb.backends.numpy.probes import nearest
from simpler_nb.model.dtypes import is_poison, widen
from simpler_nb.model.dump import BEFORE, Unknown
from simpler_nb.model.geometry.view import EXTERNAL, Buffer
from simpler_nb.model.labels import format_region, format_view
from simpler_nb.model.program import Tag
from simpler_nb.support.text import listing

_JUDGE_EACH = (
    "To narrow it down, give golden values for the intermediate results, give a trusted Python version of each "
    "kernel as `reference`, or compare with "
    "a correct run."
)
_SAME_INPUT = Tolerance(1e-2, 0, nan_matches=True)  # the file may hold it in a wider type
_DUMP_IT = "To dump it, use --dump-args 2 and a signature that lists every argument."


def unwritten_memory(case: MismatchEvidence) -> Iterator[Candidate]:
    """Blame a read of unwritten memory, if filling that memory with other values changes the wrong value."""
    flow, program, backend = case.flow, case.flow.program, case.flow.backend
    if not program.known.orchestration or case.on_its_own:
        return
    if backend:
        used = {use: number for use, number in flow.accesses.poison_matters.items() if use[0] in case.upstream_tasks}
        reads = [(*use, flow.coverage.unwritten(program.view_of(*use), use[0])) for use in sorted(used)]
    else:
        inputs = [(t, at) for t in sorted(case.upstream_tasks) for at, _ in inputs_of(program.tasks[t]) if at >= 0]
        saw = ((use, flow.execution.dump.array(*use, BEFORE)) for use in inputs)
        reads = [(*use, is_poison(array)) for use, array in saw if not isinstance(array, Unknown)]
        if not case.all_not_finite:  # a float's poison is NaN, which would show
            reads = [read for read in reads if program.view_of(*read[:2]).dtype.kind in "iub"]
    if not (reads := [read for read in reads if read[2].any()]):
        return
    task, arg, mask = reads[0]
    text = f"{case.label(task)} reads {format_region(mask)} of `{format_view(program, program.view_of(task, arg))}`, "
    text += "which nobody wrote."
    if backend is None:
        yield (
            shown("unwritten", text, [task])
            if case.all_not_finite
            else possible(text, [task], "Give the tensor an initial value.")
        )
        return
    buffers = [program.buffers[program.view_of(task, arg).buffer] for task, arg, _ in reads]
    for number in {0.0, *used.values()}:
        if case.differs_in(backend.refilled({b.index: nearest(number, b.dtype) for b in buffers})) is not False:
            yield shown("unwritten", text, [task])


def wrong_inputs(case: MismatchEvidence) -> Iterator[Candidate]:
    """Yield the ways in which the task's inputs were wrong, or could have been."""
    item = case.item
    if item.task < 0:
        yield possible("The wrong elements do not come from any task.", (), _JUDGE_EACH)
        return
    task, earlier = case.flow.program.tasks[item.task], sorted(case.upstream_tasks - case.judged.cleared - {item.task})
    if case.on_its_own:
        return
    if task.index in case.flow.execution.trace.skipped:
        yield shown(
            "input",
            f"{task.label} would have written this value, but was skipped because its predicate was false.",
            earlier,
        )
        return
    yield from _given(case)
    yield from _changed_on_the_way(case)
    names = listing([case.label(suspect) for suspect in earlier], most=6)
    if item.stage == BEFORE:
        yield shown("input", f"{task.label} was given this value, so its kernel is not at fault.", earlier)
    elif task.index in case.judged.cleared:
        origin = (
            f"Look at {names}."
            if earlier
            else "So are all the tasks before it. Check the input data and the golden values."
        )
        yield shown("input", f"{task.label} is correct for the inputs that it was given. {origin}", earlier)
    elif earlier and _none_was_written(case):
        text = "No kernel was seen to write the wrong elements, although they are in the views of several tasks."
        yield possible(text, earlier, "Check the kernels' indices, and the tasks' blocks and scalars.")
    elif earlier:
        text = "Several kernels contribute to the wrong elements, and their intermediate results were not compared."
        yield possible(text, earlier, _JUDGE_EACH)
    else:
        yield from _unjudged(case)
        yield from _garbage_differs(case)


def _none_was_written(case: MismatchEvidence) -> bool:
    flow, view = case.flow, case.item.view
    if case.item.stage != FINAL or view is None or len(case.writers) < 2:
        return False
    return not flow.last_writers(view, case.wrong, flow.writers(view))


def _given(case: MismatchEvidence) -> Iterator[Candidate]:
    """Suspect external tensors that hold NaN, or that differ from the inputs of the golden values."""
    flow, program = case.flow, case.flow.program
    if not (case.all_not_finite or case.golden_inputs):
        return
    for index in sorted(case.upstream_tasks):
        for position, view in inputs_of(program.tasks[index]):
            buffer = program.buffers[view.buffer]
            if position < 0 or buffer.owner != EXTERNAL or flow.sources(index, view):
                continue
            given = (
                flow.execution.dump.array(index, position, BEFORE)
                if buffer.initial is None
                else view.on(buffer.initial)
            )
            if isinstance(given, Unknown) or given.shape != view.shape:
                continue
            formatted, alike = format_view(program, view), [a for a in case.golden_inputs if a.size == buffer.size]
            theirs = (replace(view, dtype=a.dtype).on(np.ascontiguousarray(a)) for a in alike)
            if alike and not flow.writers(view) and all(wrong_elements(given, a, _SAME_INPUT).any() for a in theirs):
                text = (
                    f"{case.label(index)} was given values in `{formatted}` that match none of the inputs in the "
                    "golden file."
                )
                yield possible(
                    text, [index], "Run the program with the inputs that the golden values were computed from."
                )
            if case.all_not_finite and (nan := np.isnan(widen(given)) & ~is_poison(given)).any():
                yield from _given_nan(case, buffer, index, f"{format_region(nan)} of `{formatted}`")


def _given_nan(case: MismatchEvidence, buffer: Buffer, task: int, where: str) -> Iterator[Candidate]:
    text, backend = f"{case.label(task)} was given NaN, in {where}.", case.flow.backend
    if backend is None or buffer.initial is None:
        expected = same_nan(case.item)
        yield shown("input", text, ()) if expected else possible(text, [task], "Run again with finite inputs.")
        return
    finite = np.where(np.isnan(widen(buffer.initial)), np.ones_like(buffer.initial), buffer.initial)
    if case.differs_in(backend.refilled({buffer.index: finite})):
        yield shown("input", text, ())


def _changed_on_the_way(case: MismatchEvidence) -> Iterator[Candidate]:
    """Suspect an input that differs from what its last writer left there, although no race explains that."""
    flow = case.flow
    if case.schedule_matters is False or not flow.program.known.edges:
        return
    for index in sorted(case.upstream_tasks):
        for position, view in inputs_of(flow.program.tasks[index]):
            if position < 0 or (index, position) in case.judged.inputs or not flow.sources(index, view):
                continue
            moved = flow.deviation(index, position)
            if moved is not None and moved.any() and not any(flow.races_on(index, view)):
                earlier = [task for task, _ in flow.program.uses[view.buffer] if task < index][-3:]
                text = (
                    f"`{format_view(flow.program, view)}` changed before {case.label(index)} was given it, and no task "
                )
                text += "declares that write. A kernel may have written outside its view, or written an Input."
                yield possible(
                    text, [*earlier, index], "Dump the tasks that ran in between, with every argument as inout."
                )
                return


def _unjudged(case: MismatchEvidence) -> Iterator[Candidate]:
    """Suspect the inputs that could not be checked. A whole tensor that the user gave counts as right."""
    flow, source = case.flow, case.item.source
    for task in (flow.program.tasks[index] for index in sorted(case.upstream_tasks)):
        for position in sorted(at for index, at in case.judged.unseen_inputs if index == task.index):
            if position >= len(task.args):
                yield possible(
                    f"Argument {position} of {task.label} is missing from the dump of at least one run.",
                    [task.index],
                    _DUMP_IT,
                )
        for position, arg in enumerate(task.args):
            use, view = (task.index, position), arg.view
            if use in case.judged.inputs or arg.tag in (Tag.NEW, Tag.OUTPUT) or source == "submission order":
                continue
            what = f"Argument {position} of {task.label}"
            buffer = flow.program.buffers[view.buffer] if view else None
            dumped = use not in case.judged.unseen_inputs and not isinstance(flow.record(*use, BEFORE), Unknown)
            if (
                view is None
                or buffer is None
                or not (dumped or flow.sources(task.index, view) or (source == "golden" and not buffer.inferred))
            ):
                yield possible(f"{what} is not in the dump.", [task.index], _DUMP_IT)
            elif (
                source == "golden"
                and buffer.inferred
                and buffer.owner != EXTERNAL
                and not flow.sources(task.index, view)
            ):
                yield possible(
                    f"{what} is new memory, and a capture does not record its initial value.", [task.index], _JUDGE_EACH
                )
            elif source == "golden" and view.size < buffer.size:
                text = f"{what} is `{format_view(flow.program, view)}`, which may be the wrong part of the tensor."
                yield possible(text, [task.index], _JUDGE_EACH)


def _garbage_differs(case: MismatchEvidence) -> Iterator[Candidate]:
    """Suspect memory that no task had written and that differs between the runs, unless it is shown to be harmless."""
    item, wrong_tasks = case.item, {other.task for other in case.mismatches}
    ignored_items = [
        other
        for other, why_ignored in case.ignored.reasons_to_ignore.items()
        if why_ignored == "garbage" and other.stage == BEFORE
    ]
    for given in (other for other in ignored_items if other.task == item.task):
        survived = any(
            other.view == given.view and other.task not in wrong_tasks
            for other in ignored_items
            if other.task < item.task
        )
        if not survived and not _is_garbage_there(case, given):
            text = f"The runs also differ in {given.label(case.flow.program)}, which no task had written."
            yield possible(text, [item.task], "Give the tensor the same initial value in both runs.")
    if case.matching and case.ignored.reasons_to_ignore.get(item) == "padding":
        reused = case.flow.execution.heap_reused or case.matching.theirs.execution.heap_reused
        if (reused and case.flow.program.tasks[item.task].ring) or _is_garbage_there(case, item):  # ring 0 never wraps
            readers = [other.task for other in case.mismatches if other.task > item.task][:1]
            yield possible("The kernel may leave these elements unwritten.", readers, _JUDGE_EACH)


def _is_garbage_there(case: MismatchEvidence, item: ComparedValue) -> bool:
    want, wrong = item.want(), item.wrong()
    return not isinstance(want, Unknown) and wrong is not None and looks_like_garbage(want[wrong])
