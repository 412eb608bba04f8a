"""Uses of a runtime-allocated buffer that its ring may already have reclaimed."""

from bisect import bisect_right
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.ordering.pairs import Access
from simpler_nb.analysis.ordering.screening import HOST, PREDICATE
from simpler_nb.machine.runtimes import runtime_of
from simpler_nb.program.geometry.view import EXTERNAL
from simpler_nb.program.reachability import extend_closure
from simpler_nb.program.records import HostAccess, Program, Scope, ScopeEnd, Tag, TaskRecord


class StaleUse(Struct, frozen=True, gc=False):
    access: Access
    scope: int  # that the use is in
    after_scope: bool  # otherwise its owner's scope is open, but the task does not retain the owner
    exposed: bool = True  # otherwise the ring cannot reuse the bytes in time


def stale_uses(program: Program) -> list[StaleUse]:
    retains = runtime_of(program).retains
    buffers, tasks = program.buffers, program.tasks
    ended_at: dict[int, int] = {}  # for each scope, how many tasks had been submitted
    uses, unretained, scope, submitted = [], [], 0, 0
    for position, op in enumerate(program.ops):
        if isinstance(op, TaskRecord):
            submitted += 1
            for at, arg in enumerate(op.args if op.runs_kernel else ()):
                if arg.view is None or arg.tag is Tag.NEW or (owner := buffers[arg.view.buffer].owner) == EXTERNAL:
                    continue
                after_scope = tasks[owner].scope in ended_at
                if not after_scope and (
                    owner in op.retained or (not retains and (op.is_node or owner in op.producers))
                ):
                    continue
                use = StaleUse(
                    Access(op.index, at, arg.view, arg.tag.writes), scope, after_scope, after_scope or not op.manual
                )
                if after_scope:
                    if program.known.orchestration or any(e.pred == owner and e.source == "creator" for e in op.edges):
                        uses.append(use)
                elif not op.manual:  # the rules demand a creator edge, which a capture can lack
                    uses += [use] if tasks[owner].kind == "alloc" else []
                elif program.known.orchestration or tasks[owner].kind == "alloc":
                    unretained.append(use)
            if retains and op.predicate and (owner := buffers[op.predicate.view.buffer].owner) != EXTERNAL:
                after_scope = tasks[owner].scope in ended_at
                use = StaleUse(Access(op.index, PREDICATE, op.predicate.view, False), scope, after_scope, after_scope)
                (uses if use.after_scope else unretained).append(use)
        elif isinstance(op, HostAccess):
            if (owner := buffers[op.view.buffer].owner) != EXTERNAL and tasks[owner].scope in ended_at:
                uses.append(StaleUse(Access(position, HOST, op.view, op.writes), scope, True))
        elif isinstance(op, Scope):
            scope = op.index
        elif isinstance(op, ScopeEnd):
            if retains and program.known.scopes:
                ended_at[op.scope] = submitted
            scope = program.scopes[op.scope].parent
    exposed = set(map(id, _exposed(program, unretained, ended_at))) if retains else set()
    return [*uses, *[replace(use, exposed=True) if id(use) in exposed else use for use in unretained]]


def _exposed(program: Program, uses: list[StaleUse], ended_at: dict[int, int]) -> Iterator[StaleUse]:
    """The uses that can still be running when the owner's block is handed out again.

    A ring reclaims in order, so a use is safe if it precedes a task that retains the owner or an older task of the
    owner's scope, or one that the orchestrator waits for before that scope ends.
    """
    if not uses:
        return
    tasks = program.tasks
    last_allocation = {task.ring: task.index for task in tasks if task.outputs}
    by_buffer: dict[int, list[StaleUse]] = {}
    for use in uses:
        by_buffer.setdefault(use.access.view.buffer, []).append(use)
    by_scope: dict[int, dict[int, list[StaleUse]]] = {}
    for buffer, of_buffer in by_buffer.items():
        owner = tasks[program.buffers[buffer].owner]
        if last_allocation[owner.ring] >= ended_at.get(owner.scope, len(tasks)):
            by_scope.setdefault(owner.scope, {}).setdefault(owner.index, []).extend(of_buffer)
    in_scope: dict[int, list[int]] = {scope: [] for scope in by_scope}
    for task in tasks if by_scope else ():
        if task.scope in in_scope:
            in_scope[task.scope].append(task.index)
    for scope, by_owner in by_scope.items():
        members = in_scope[scope][: bisect_right(in_scope[scope], max(by_owner))]
        accesses = (a for a in program.host_accesses.values() if members[0] < a.tasks_before <= ended_at[scope])
        safe, stack = set[int](), [task for access in accesses for task in access.waits]
        for member in members:
            stack += [task for task in program.consumers[member] if member in tasks[task].retained]
            extend_closure(program, safe, stack, members[0] + 1)
            stack = []
            yield from (use for use in by_owner.get(member, ()) if use.access.who not in safe)
