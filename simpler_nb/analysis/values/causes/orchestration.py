"""Finds out whether the orchestration explains a wrong value, by its own writes or by the tasks that it submitted."""

from collections.abc import Iterator, Set
from math import inf

import numpy as np

from simpler_nb.analysis.values.causes.evidence import Candidate, MismatchEvidence, possible, shown
from simpler_nb.analysis.values.matching import RunMatching
from simpler_nb.analysis.values.verdict import FINAL
from simpler_nb.analysis.values.writers import inputs_of
from simpler_nb.model.dump import BEFORE
from simpler_nb.model.geometry.footprints import Footprints
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.labels import format_view
from simpler_nb.model.program import HostAccess, Program, Tag, TaskRecord
from simpler_nb.support.text import count, listing

_JUDGE_IT = "Give a golden value for that input, or compare with a correct run."
_ALIGN = "Make both runs submit the same tasks, and compare again."


def changed_orchestration(case: MismatchEvidence) -> Iterator[Candidate]:
    """Yield the ways in which the orchestration could have caused the wrong value."""
    if case.on_its_own:
        return
    flow, item = case.flow, case.item
    if item.stage == FINAL and item.view and case.wrong is not None:
        accesses, elements = flow.left_by_host(item.view, case.wrong)
        if accesses and (elements == case.wrong).all():
            yield shown("input", f"The wrong value comes from the {_write(flow.program, accesses[0])}.", ())
    if item.stage != BEFORE and item.source != "submission order":
        yield from _inputs_from_host_or_skipped_tasks(case)
    if case.matching and item.source == "the other run":
        yield from _writes_in_one_run_only(case, case.matching)
        if item.stage != BEFORE:
            for index in sorted(case.upstream_tasks & case.matching.tasks.keys()):
                if changes := listing(list(_launch_changes(case.matching, index))):
                    yield possible(f"{case.label(index)} {changes}.", [index], _ALIGN)


def _unjudged_reads(case: MismatchEvidence) -> list[tuple[int, View]]:
    tasks = case.flow.program.tasks
    reads = ((task, at, view) for task in sorted(case.upstream_tasks) for at, view in inputs_of(tasks[task]))
    return [(task, view) for task, at, view in reads if (task, at) not in case.judged.inputs]


def _write(program: Program, access: HostAccess) -> str:
    where = f" at {access.source}" if access.source else ""
    return f"orchestration's write of {access.value} to `{format_view(program, access.view)}`{where}"


def _inputs_from_host_or_skipped_tasks(case: MismatchEvidence) -> Iterator[Candidate]:
    """Suspect unchecked inputs that the orchestration wrote, or that a skipped task would have written."""
    program = case.flow.program
    first: dict[View, TaskRecord | HostAccess] = {}
    for op in program.ops:
        if isinstance(op, HostAccess) and op.writes:
            first.setdefault(op.view, op)
        elif isinstance(op, TaskRecord) and op.index in case.flow.execution.trace.skipped:
            first |= {a.view: op for a in op.args if a.view and a.tag is not Tag.INPUT and a.view not in first}
    footprints = {view.buffer: Footprints(program.buffers[view.buffer]) for view in first}
    for view in first:
        footprints[view.buffer].add(view)
    for reader, view in _unjudged_reads(case):
        parts = footprints[view.buffer].overlapping(view) if view.buffer in footprints else []
        writer = min(map(first.__getitem__, parts), key=_tasks_up_to, default=None)
        if writer is None or _tasks_up_to(writer) > reader:
            continue
        if isinstance(writer, HostAccess):
            yield possible(f"{case.label(reader)} reads the {_write(program, writer)}.", (), _JUDGE_IT)
        else:
            text = f"{writer.label} would have written what {case.label(reader)} reads, but its predicate was false."
            yield possible(text, [writer.index], _JUDGE_IT)


def _tasks_up_to(op: TaskRecord | HostAccess) -> int:
    return op.tasks_before if isinstance(op, HostAccess) else op.index + 1


def _writes_in_one_run_only(case: MismatchEvidence, matching: RunMatching) -> Iterator[Candidate]:
    """Suspect writes that only one of the two runs makes, to the wrong value or to the values that it came from."""
    item = case.item
    buffers = {view.buffer for _, view in _unjudged_reads(case)}
    if item.view and (item.stage == FINAL or (item.task, item.arg) not in case.judged.inputs):
        buffers.add(item.view.buffer)
    stops = (inf, inf) if item.stage == FINAL else (item.task, matching.tasks[item.task])
    here = _Writes(matching.ours.program, {buffer: buffer for buffer in buffers}, stops[0])
    there = _Writes(
        matching.theirs.program, {matching.buffers[b]: b for b in buffers & matching.buffers.keys()}, stops[1]
    )
    sides = (here, there, matching.tasks.keys(), "this"), (there, here, matching.paired_there, "the other")
    text = " ".join(
        f"Only {run} run has {names}."
        for writes, others, paired, run in sides
        if (names := listing(writes.missing_from(others, paired)))
    )
    suspects = sorted(here.tasks - matching.tasks.keys())
    if text and item.stage == BEFORE:
        yield shown("input", f"{case.label(item.task)} was given this value. {text}", suspects)
    elif text:
        yield possible(text, suspects, _ALIGN)


class _Writes:
    """The writes that one run makes to some buffers before task `stop`.

    `buffers` maps each of this run's buffers to a number that is the same in both runs.
    """

    def __init__(self, program: Program, buffers: dict[int, int], stop: float) -> None:
        self._program = program
        uses = (use for buffer in buffers for use in program.uses.get(buffer, ()))
        self.tasks = {task for task, at in uses if task < stop and program.tasks[task].args[at].tag is not Tag.INPUT}
        self._by_host = {
            (buffers[access.view.buffer], access.view.offset, str(access.value)): access
            for access in program.host_accesses.values()
            if access.writes and access.view.buffer in buffers and access.tasks_before <= stop
        }

    def missing_from(self, other: "_Writes", paired: Set[int]) -> list[str]:
        by_host = self._by_host if other._program.known.orchestration else {}
        return [
            *(self._program.tasks[task].label for task in sorted(self.tasks - paired)),
            *(f"the {_write(self._program, access)}" for key, access in by_host.items() if key not in other._by_host),
        ]


def _launch_changes(matching: RunMatching, index: int) -> Iterator[str]:
    """Describe how a task differs between the runs in ways that no dump shows, such as its number of blocks."""
    ours, theirs = matching.ours.program, matching.theirs.program
    task, counterpart = ours.tasks[index], theirs.tasks[matching.tasks[index]]
    if (
        counterpart.index in matching.theirs.execution.trace.skipped
        and index not in matching.ours.execution.trace.skipped
    ):
        yield "is skipped by its predicate in the other run"
    if matching.have_edges and task.blocks != counterpart.blocks:
        yield f"has {count(task.blocks, 'block')} here, but {counterpart.blocks:,} in the other run"
    if not (ours.known.orchestration and theirs.known.orchestration):
        return
    for noun, mine, other in (("tensor", task.args, counterpart.args), ("scalar", task.scalars, counterpart.scalars)):
        if len(mine) != len(other):
            yield f"is given {count(len(mine), noun)} here, but {len(other):,} in the other run"
    for position, (arg, other_arg) in enumerate(zip(task.args, counterpart.args, strict=False)):
        if arg.tag.reads or not (arg.view and other_arg.view) or matching.ours.sources(index, arg.view):
            continue
        if _initial_values(ours, arg.view) != _initial_values(theirs, other_arg.view):
            yield f"finds different initial values in argument {position} than it does in the other run"


def _initial_values(program: Program, view: View) -> bytes | None:
    buffer = program.buffers[view.buffer]
    if buffer.initial is None:
        return None
    return np.asarray(view.on(buffer.initial) if buffer.owner == EXTERNAL else buffer.initial).tobytes()
