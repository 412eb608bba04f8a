"""Describes one unordered pair of accesses: who makes them, and which rule of the runtime leaves them unordered."""

from msgspec import Struct

from simpler_nb.analysis.ordering.hazards import Conflict
from simpler_nb.analysis.ordering.prefilter import HOST, PREDICATE
from simpler_nb.model.dtypes import Mask
from simpler_nb.model.geometry.view import View
from simpler_nb.model.labels import format_view
from simpler_nb.model.message import Location
from simpler_nb.model.program import Program, Tag, TaskRecord, runtime_of

RACE_NAMES = {"raw": "read after write", "war": "write after read", "waw": "write after write"}
_MANUAL_SCOPE = "is in a manual scope, where tags make no edges and only explicit dependencies order tasks"


class Access(Struct, frozen=True, gc=False):
    """One read or write of a view. `who` is the task. If `arg` is HOST, `who` is the position of the orchestrator's
    access.
    """

    who: int
    arg: int
    view: View
    writes: bool


class Pair(Struct, frozen=True):
    """Two accesses that race. `kind` is "raw", "war" or "waw"."""

    kind: str
    earlier: Access
    later: Access


def pair_of(program: Program, conflict: Conflict, task: int) -> Pair:
    """Return the pair that one of a conflict's earlier tasks makes with its later access."""
    writes, view = conflict.kind != "war", conflict.earlier_view
    args = program.tasks[task].args
    same_view = [position for position, arg in enumerate(args) if arg.view == view]
    same_buffer = [position for position, arg in enumerate(args) if arg.view and arg.view.buffer == view.buffer]
    fitting = [position for position in same_view if args[position].tag.writes == writes]
    arg = PREDICATE if conflict.by_predicate else [*fitting, *same_view, *same_buffer][0]
    later = Access(conflict.later, conflict.arg, conflict.view, conflict.kind != "raw")
    return Pair(conflict.kind, Access(task, arg, view, writes), later)


def location_of(program: Program, access: Access, elements: Mask | None = None) -> Location:
    """Say who makes an access, on which source line, and what the access does."""
    verb, target = "writes" if access.writes else "reads", format_view(program, access.view)
    if access.arg == HOST:
        host = program.host_accesses[access.who]
        return Location("the orchestrator", host.source, f"{verb} {target} directly", access.view)
    task = program.tasks[access.who]
    how = "its predicate" if access.arg == PREDICATE else f"argument {access.arg}, {task.args[access.arg].tag.spelling}"
    return Location(task.label, task.source, f"{verb} {target} ({how})", access.view, elements)


def rule_for(program: Program, pair: Pair) -> str:
    """Explain in a sentence why the runtime does not order the pair."""
    first = program.tasks[pair.earlier.who]
    if pair.later.arg == HOST:
        if runtime_of(program).builds_first:
            return (
                "In host_build_graph, the orchestration makes all its own reads and writes before any task runs, "
                "even a task that was submitted earlier."
            )
        if pair.earlier.writes:
            return (
                "The orchestrator waits only for writers that the runtime has recorded, and "
                f"{_opt_out(first, pair.earlier)}."
            )
        return (
            "A write by the orchestration waits for the tensor's writers and for the tasks that retain them, but "
            "not for other readers."
        )
    second = program.tasks[pair.later.who]
    if program.lanes:
        return f"Nothing makes {program.lanes[second.place.lane]} wait until the first step has completed."
    if PREDICATE in (pair.earlier.arg, pair.later.arg):
        return "A predicate is read when its task becomes ready. It makes no edge, and no writer waits for it."
    if (first.is_node or second.is_node) and not all(t.is_node for t in program.tasks[first.index : second.index + 1]):
        return (
            "The tasks inside a recorded graph are ordered against other tasks only by the tags of the graph's own "
            "arguments. Tag the tensor InOut there."
        )
    for task, access in ((second, pair.later), (first, pair.earlier)):
        if not access.writes and access.view not in [arg.view for arg in task.args]:
            return f"{task.label} reads this outside its views, so the runtime knows nothing of it."
        if reason := _opt_out(task, access):
            return f"{reason}."
    if first.args[pair.earlier.arg].alias != second.args[pair.later.arg].alias:
        return (
            "They use the same bytes through two tensors that were made separately, so the runtime treats the "
            "tensors as unrelated."
        )
    if not pair.earlier.writes and not program.target.dependencies.tracks_readers:
        return (
            "The runtime keeps no record of who reads a tensor, so a later writer does not wait for an earlier reader."
        )
    if not pair.earlier.writes and second.args[pair.later.arg].tag is Tag.OUTPUT and program.known.orchestration:
        return (
            "Another write between the two made the runtime forget this reader. "
            "A task does not wait for that earlier writer of an Output argument."
        )
    looks_up = second.args[pair.later.arg].tag.spelling in program.target.dependencies.looks_up
    if not looks_up and first.args[pair.earlier.arg].tag.registers:
        return (
            "A task does not wait for earlier writers of an Output argument. "
            "It waits only for the task that allocated the tensor."
        )
    return (
        "The tags should have made an edge here, but the capture has none. "
        "One of the two arguments probably sets manual_dep."
    )


def _opt_out(task: TaskRecord, access: Access) -> str:
    """Explain why an access gets no automatic edges, or return "" if it does get them."""
    arg = task.args[access.arg]
    if arg.tag is Tag.NEW:
        return ""
    if access.writes and arg.tag is Tag.INPUT:
        return f"{task.label} writes an argument tagged Input, and nothing waits for that"
    if task.manual:
        return f"{task.label} {_MANUAL_SCOPE}"
    if arg.manual_dep or arg.tag is Tag.NO_DEP:
        how = "sets manual_dep" if arg.manual_dep else "is NoDep"
        return f"Argument {access.arg} of {task.label} {how}, so the runtime makes no edges for its reads and writes"
    return ""
