"""Finds uses of a buffer that the runtime allocated, at a time when its ring may already have freed it."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from simpler_nb.analysis.ordering.pairs import Access
from simpler_nb.analysis.ordering.prefilter import HOST, PREDICATE
from simpler_nb.model.geometry.view import EXTERNAL
from simpler_nb.model.program import HostAccess, Program, Scope, ScopeEnd, Tag, TaskRecord, runtime_of
from simpler_nb.model.reachability import extend_closure


class StaleUse(Struct, frozen=True, gc=False):
    """An access to a buffer whose memory may already belong to another tensor."""

    access: Access
    scope: int  # that the use is in
    after_scope: bool  # otherwise its owner's scope is open, but the task does not retain the owner


class Unretained(Struct, frozen=True, gc=False):
    """A task that uses a buffer, through an argument or its predicate, without retaining the task that allocated it."""

    owner: int
    task: int
    arg: int

    def as_stale(self, program: Program) -> StaleUse:
        """Describe this use as one that can happen after the memory was reused."""
        task = program.tasks[self.task]
        if self.arg == PREDICATE and task.predicate:
            return StaleUse(Access(self.task, PREDICATE, task.predicate.view, False), task.scope, False)
        access = Access(self.task, self.arg, program.view_of(self.task, self.arg), task.args[self.arg].tag.writes)
        return StaleUse(access, task.scope, False)


class Lifetimes(Struct, frozen=True):
    """The unsafe uses of freed memory, and the unretained uses that can do no harm."""

    stale: list[StaleUse]
    harmless: list[Unretained]  # the ring cannot reuse their bytes in time


def lifetimes_of(program: Program) -> Lifetimes:
    """Find every task that uses a buffer after the runtime may have freed it."""
    retains, orchestrated = runtime_of(program).retains, program.known.orchestration
    tasks, owners = program.tasks, [buffer.owner for buffer in program.buffers]
    ended_at: dict[int, int] = {}  # for each scope, how many tasks had been submitted
    stale, unretained, scope, submitted = [], [], 0, 0
    for position, op in enumerate(program.ops):
        if isinstance(op, TaskRecord):
            submitted += 1
            used = op.args if op.runs_kernel else ()
            for at, arg in enumerate(used):
                if arg.view is None or arg.tag is Tag.NEW or (owner := owners[arg.view.buffer]) == EXTERNAL:
                    continue
                if tasks[owner].scope in ended_at:
                    if orchestrated or any(edge.pred == owner and edge.source == "creator" for edge in op.edges):
                        stale.append(StaleUse(Access(op.index, at, arg.view, arg.tag.writes), scope, True))
                elif owner in op.retained or (not retains and (op.is_node or owner in op.producers)):
                    continue
                elif op.manual:
                    if orchestrated or tasks[owner].kind == "alloc":
                        unretained.append(Unretained(owner, op.index, at))
                elif tasks[owner].kind == "alloc":  # the rules demand a creator edge, which a capture can lack
                    stale.append(Unretained(owner, op.index, at).as_stale(program))
            if retains and op.predicate and (owner := owners[op.predicate.view.buffer]) != EXTERNAL:
                if tasks[owner].scope in ended_at:
                    stale.append(StaleUse(Access(op.index, PREDICATE, op.predicate.view, False), scope, True))
                else:
                    unretained.append(Unretained(owner, op.index, PREDICATE))
        elif isinstance(op, HostAccess):
            if (owner := owners[op.view.buffer]) != EXTERNAL and tasks[owner].scope in ended_at:
                stale.append(StaleUse(Access(position, HOST, op.view, op.writes), scope, True))
        elif isinstance(op, Scope):
            scope = op.index
        elif isinstance(op, ScopeEnd):
            if retains and program.known.scopes:
                ended_at[op.scope] = submitted
            scope = program.scopes[op.scope].parent
    if retains and unretained and (exposed := set(_exposed(program, unretained, ended_at))):
        stale += [use.as_stale(program) for use in unretained if use in exposed]
        unretained = [use for use in unretained if use not in exposed]
    return Lifetimes(stale, unretained)


def _exposed(program: Program, uses: list[Unretained], ended_at: dict[int, int]) -> Iterator[Unretained]:
    """Yield the uses that can still be running when their buffer's memory is given to another task.

    A ring frees memory in order. So a use is safe if it finishes before a task that retains the buffer's owner, or
    retains an older task of the owner's scope. It is also safe if the orchestrator waits for it before that scope ends.
    """
    tasks, by_owner = program.tasks, defaultdict[int, list[Unretained]](list)
    for use in uses:
        by_owner[use.owner].append(use)
    last_allocation = {task.ring: task.index for task in tasks if task.outputs}
    last_owner = {  # in each scope whose ring allocates again after its end
        owner.scope: owner.index
        for owner in map(tasks.__getitem__, sorted(by_owner))
        if last_allocation[owner.ring] >= ended_at.get(owner.scope, len(tasks))
    }
    in_scope = defaultdict[int, list[int]](list)
    for task in tasks:
        if task.index <= last_owner.get(task.scope, -1):
            in_scope[task.scope].append(task.index)
    for scope, members in in_scope.items():
        accesses = (a for a in program.host_accesses.values() if members[0] < a.tasks_before <= ended_at[scope])
        safe, stack = set[int](), [task for access in accesses for task in access.waits]
        for member in members:
            stack += [task for task in program.consumers[member] if member in tasks[task].retained]
            extend_closure(program, safe, stack, members[0] + 1)
            stack = []
            yield from [use for use in by_owner.get(member, ()) if use.task not in safe]
