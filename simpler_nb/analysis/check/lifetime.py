"""Uses of a runtime-allocated buffer that its ring may already have reclaimed."""

from collections.abc import Iterator
from functools import partial

from msgspec import Struct

from simpler_nb.analysis.check.findings import Details, FindingRecord, Fix, Site
from simpler_nb.analysis.check.fixes import after_fix, cpp_name
from simpler_nb.analysis.check.schedules import reuse_schedule
from simpler_nb.analysis.ordering.hazards import HOST, PREDICATE
from simpler_nb.analysis.ordering.pairs import Access, site_of
from simpler_nb.machine.runtimes import runtime_of
from simpler_nb.program.records import EXTERNAL, HostAccess, Program, Scope, ScopeEnd, Tag, TaskRecord


class StaleUse(Struct, frozen=True):
    access: Access
    scope: int  # that the use is in
    after_scope: bool  # otherwise its owner's scope is open, but the task does not retain the owner


def stale_uses(program: Program) -> list[StaleUse]:
    if not runtime_of(program).retains:
        return []
    buffers, tasks = program.buffers, program.tasks
    ended_at: dict[int, int] = {}  # for each scope, how many tasks had been submitted
    uses, unretained, scope, submitted = [], [], 0, 0
    for position, op in enumerate(program.ops):
        if isinstance(op, TaskRecord):
            submitted += 1
            for at, arg in enumerate(op.args if op.runs_kernel else ()):
                if arg.view is None or arg.tag is Tag.NEW or (owner := buffers[arg.view.buffer].owner) == EXTERNAL:
                    continue
                if tasks[owner].scope in ended_at:
                    if program.known.orchestration or any(e.pred == owner and e.source == "creator" for e in op.edges):
                        uses.append(StaleUse(Access(op.index, at, arg.view, arg.tag.writes), scope, True))
                elif op.manual and program.known.orchestration and owner not in op.retained:
                    unretained.append(StaleUse(Access(op.index, at, arg.view, arg.tag.writes), scope, False))
            if op.predicate and (owner := buffers[op.predicate.view.buffer].owner) != EXTERNAL:
                use = StaleUse(
                    Access(op.index, PREDICATE, op.predicate.view, False), scope, tasks[owner].scope in ended_at
                )
                (uses if use.after_scope else unretained).append(use)
        elif isinstance(op, HostAccess):
            if (owner := buffers[op.view.buffer].owner) != EXTERNAL and tasks[owner].scope in ended_at:
                uses.append(StaleUse(Access(position, HOST, op.view, op.writes), scope, True))
        elif isinstance(op, Scope):
            scope = op.index
        elif isinstance(op, ScopeEnd):
            if not program.scopes[op.scope].inferred:
                ended_at[op.scope] = submitted
            scope = program.scopes[op.scope].parent
    return [*uses, *_exposed(program, unretained, ended_at)]


def lifetime_findings(program: Program, heap_reused: bool) -> Iterator[FindingRecord]:
    """Correct real programs count on heaps that never wrap, so in such a capture use after scope is only a warning."""
    survived = not (program.known.orchestration or heap_reused)
    for use in stale_uses(program):
        access, owner = use.access, program.buffers[use.access.view.buffer].owner
        users = () if access.arg == HOST else (access.who,)
        describe = partial(_describe, program, use, survived)
        schedule = None if not program.known.kernels else partial(reuse_schedule, program, users)
        if use.after_scope:
            yield FindingRecord(
                "use_after_scope",
                "warning" if survived else "error",
                (owner, *users),
                access.view.buffer,
                describe,
                schedule,
            )
        else:
            yield FindingRecord("unretained", "warning", (owner, *users), access.view.buffer, describe, schedule)


def _exposed(program: Program, uses: list[StaleUse], ended_at: dict[int, int]) -> Iterator[StaleUse]:
    """The uses that can still be running when the owner's block is handed out again.

    A ring reclaims in order, so a use is safe if it precedes a task that retains the owner or an older task of the
    owner's scope, or one that the orchestrator waits for before that scope ends.
    """
    if not uses:
        return
    tasks = program.tasks
    last_allocation = {task.ring: task.index for task in tasks if task.outputs}
    by_scope: dict[int, dict[int, list[StaleUse]]] = {}
    for use in uses:
        owner = tasks[program.buffers[use.access.view.buffer].owner]
        if last_allocation[owner.ring] >= ended_at.get(owner.scope, len(tasks)):
            by_scope.setdefault(owner.scope, {}).setdefault(owner.index, []).append(use)
    for scope, by_owner in by_scope.items():
        members = [task.index for task in tasks[: max(by_owner) + 1] if task.scope == scope]
        accesses = (a for a in program.host_accesses.values() if members[0] < a.tasks_before <= ended_at[scope])
        safe, stack = set[int](), [task for access in accesses for task in access.waits]
        for member in members:
            stack += [task for task in program.consumers[member] if member in tasks[task].retained]
            while stack:
                if (task := stack.pop()) > members[0] and task not in safe:
                    safe.add(task)
                    stack += tasks[task].producers
            yield from (use for use in by_owner.get(member, ()) if use.access.who not in safe)


def _describe(program: Program, use: StaleUse, survived: bool) -> Details:
    buffer = program.buffers[use.access.view.buffer]
    owner, name = program.tasks[buffer.owner], program.buffer_name(buffer.index)
    scope, user = program.scopes[owner.scope], site_of(program, use.access)
    sites = (Site(owner.label, owner.source, f"allocates {name} in {scope.label}", buffer.whole), user)
    if not use.after_scope:
        rule = (
            "Nothing retains the buffer for this task: a manual scope and a predicate make no creator edge. Once the "
            "scope has ended, the ring can reuse the bytes while the task still waits. Not proven safe."
        )
        fix = after_fix(program, owner, program.tasks[use.access.who])
        return Details(f"{user.who} uses `{name}` without retaining its owner", rule, sites, (fix,))
    rule = (
        "Ending a scope does not wait: it lets the ring reclaim the scope's outputs and hand their bytes to later "
        "tasks. A large heap only makes that rarer."
    )
    if survived:
        rule += " In this run no heap wrapped round, so the bytes were still intact."
    shared = _common_scope(program, owner.scope, use.scope)
    advice = f"Allocate `{name}` beforehand in {shared.label}, which is open at both uses, and pass it as Output."
    variable = cpp_name(program, buffer.whole)
    python = f'{variable} = g.alloc(New({buffer.shape}, "{buffer.dtype}")).output'
    cpp = f"TaskOutputTensors outer = alloc_tensors({variable}_info); args.add_output(outer.get_ref(0));"
    return Details(
        f"`{name}` is used by {user.who} after its scope has ended", rule, sites, (Fix(advice, python, cpp),)
    )


def _common_scope(program: Program, one: int, other: int) -> Scope:
    while one != other:
        one, other = sorted((one, other))
        other = program.scopes[other].parent
    return program.scopes[one]
