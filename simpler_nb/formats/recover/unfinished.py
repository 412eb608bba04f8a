"""Works out from a partial capture which tasks never ended, and which never started.

A task is dumped when it is dispatched, and timed when it ends. Healthy runs lose rows too. So a task with a missing row
counts as unfinished only if none of its consumers started, and something else shows that the run did not end.
"""

from collections.abc import Mapping

from msgspec import Struct

from simpler_nb.formats.upstream.args_dump import ArgsDump, DumpRow
from simpler_nb.model.dump import AFTER
from simpler_nb.model.program import Program, TaskRecord
from simpler_nb.model.reachability import closure
from simpler_nb.model.trace import NONE
from simpler_nb.simulator.stopping import Stuck, waiting_for

_MOST_RUNNING = 108  # the cores of the largest chip


class ProgressEvidence(Struct, frozen=True):
    """The evidence that a run left of its progress.

    `calls` counts each task's timed calls. It is None if there is no reliable timing.
    """

    dumped: ArgsDump | None
    calls: Mapping[int, int] | None
    skipped: frozenset[int]
    died: bool  # as a log or the scope statistics say
    has_graph: bool  # its own deps.json, which is written when a run ends well


def stuck_state(program: Program, left: ProgressEvidence) -> Stuck:
    """Return the tasks that were still running or waiting when the captured run stopped."""
    rows, calls, tasks = left.dumped.rows if left.dumped else {}, left.calls or {}, program.tasks
    if not left.died and len(calls) == sum(task.runs_kernel for task in tasks):
        return Stuck()
    started = {task.index for task in tasks if task.index in calls or task.id in rows} | left.skipped
    doubtful = [index for index in sorted(started) if _lacks_an_end(tasks[index], left)]
    if not (doubtful or left.died):
        return Stuck()
    dispatched = (index for index in started if index in calls or not _may_be_staged(program, index))
    ended = closure(program, [producer for index in dispatched for producer in tasks[index].producers])
    open_ended = {index for index in doubtful if index not in ended}
    behind = waiting_for(program, open_ended)
    silent = {task.index for task in tasks if task.runs_kernel and not task.nodes} - started - ended

    def is_stuck(index: int) -> bool:
        end_expected = left.calls is not None or _expects_after_record(tasks[index], rows[tasks[index].id])
        holds_up_others = not silent.isdisjoint(waiting_for(program, [index]))
        signs = [end_expected, holds_up_others, not left.has_graph]
        return left.died or signs.count(True) >= 2

    running = list(filter(is_stuck, sorted(open_ended - behind)[:_MOST_RUNNING]))
    every_start_shows = left.calls is not None or (left.dumped is not None and left.dumped.level > 1)
    return Stuck(dict.fromkeys(running, NONE), waiting=silent if every_start_shows and (running or left.died) else ())


def _may_be_staged(program: Program, index: int) -> bool:
    """Return whether the task may have been dispatched early, and so dumped before its producers ended."""
    return all(program.tasks[at].early or program.tasks[at].kind == "alloc" for at in program.tasks[index].producers)


def _lacks_an_end(task: TaskRecord, left: ProgressEvidence) -> bool:
    """Return whether a task that started has no record of having finished."""
    if not task.runs_kernel or task.index in left.skipped:
        return False
    if left.calls is not None:
        timed = left.calls.get(task.index, 0)
        return not timed or (left.died and timed < task.calls)
    if left.dumped is None or left.dumped.losses or left.dumped.level == 1:
        return False
    return all(row.stage != AFTER for row in left.dumped.rows[task.id])


def _expects_after_record(task: TaskRecord, rows: list[DumpRow]) -> bool:
    """Return whether the dump should hold a record from after the task, because its kernel has an output."""
    dumped = {row.arg_index for row in rows if row.is_tensor}
    gaps = (arg.tag.writes and at < max(dumped, default=0) for at, arg in enumerate(task.args) if at not in dumped)
    return any(gaps) or any(row.role.lower() == "inout" for row in rows)
