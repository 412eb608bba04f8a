"""Findings about memory that is used after its ring may have reclaimed it."""

from collections.abc import Iterator
from functools import partial

from simpler_nb.analysis.check.findings import Details, FindingRecord, Fix, GroupRecord, Severity
from simpler_nb.analysis.check.fixes import after_fix, cpp_name
from simpler_nb.analysis.check.schedules import reuse_schedule
from simpler_nb.analysis.check.variables import buffer_variable
from simpler_nb.analysis.ordering.lifetimes import StaleUse, Unretained
from simpler_nb.analysis.ordering.pairs import Site, site_of
from simpler_nb.analysis.ordering.screening import HOST
from simpler_nb.program.lazy import mapped
from simpler_nb.program.reachability import descendants_of, without_path
from simpler_nb.program.records import Program, Scope

_MOST_AT_ONCE = 2  # owners, on average


def lifetime_findings(program: Program, uses: list[StaleUse], heap_reused: bool) -> Iterator[FindingRecord]:
    """Correct real programs count on heaps that never wrap, so in such a capture use after scope is only a warning."""
    survived = not (program.known.orchestration or heap_reused)
    for use in uses:
        access, owner = use.access, program.buffers[use.access.view.buffer].owner
        users = () if access.arg == HOST else (access.who,)
        kind = "use_after_scope" if use.after_scope else "unretained"
        severity: Severity = "error" if use.after_scope and not survived else "warning"
        schedule = None if not program.known.kernels else partial(reuse_schedule, program, users)
        describe = partial(_describe, program, use, survived)
        yield FindingRecord(kind, severity, (owner, *users), access.view.buffer, describe, schedule)


def harmless_groups(program: Program, uses: list[Unretained]) -> Iterator[GroupRecord]:
    """Notes on the users of an alloc that have no path from it. A large model has very many."""

    def finding(use: Unretained) -> FindingRecord:
        describe = partial(_describe, program, use.as_stale(program), harmless=True)
        return FindingRecord("unretained", "note", (use.owner, use.task), None, describe)

    from_allocs = [use for use in uses if use.arg >= 0 and program.tasks[use.owner].kind == "alloc"]
    if members := _unconnected(program, from_allocs):
        yield GroupRecord("unretained:alloc", "note", mapped(members, finding), rank=(1, 1))


def _unconnected(program: Program, uses: list[Unretained]) -> list[Unretained]:
    """A search from each owner is quickest, unless so many are in use at once that the searches repeat each other."""
    last_user = {use.owner: use.task for use in uses}
    if sum(last - owner for owner, last in last_user.items()) <= _MOST_AT_ONCE * len(program.tasks):
        reached = {owner: descendants_of(program, owner, last) for owner, last in last_user.items()}
        return [use for use in uses if use.task not in reached[use.owner]]
    missing = without_path([task.producers for task in program.tasks], [(use.owner, use.task) for use in uses])
    return [use for use in uses if (use.owner, use.task) in missing]


def _describe(program: Program, use: StaleUse, survived: bool = False, harmless: bool = False) -> Details:
    buffer = program.buffers[use.access.view.buffer]
    owner, name = program.tasks[buffer.owner], program.buffer_name(buffer.index)
    scope, user = program.scopes[owner.scope], site_of(program, use.access)
    sites = (Site(owner.label, owner.source, f"allocates {name} in {scope.label}", buffer.whole), user)
    if not use.after_scope:
        rule = (
            "Nothing retains the buffer for this task: a manual scope and a predicate make no creator edge. Once the "
            "scope has ended, the ring can reuse the bytes while the task still waits. Not proven safe."
        )
        if harmless:
            rule = (
                "A manual scope makes no creator edge. Here that does no harm: an alloc completes when it is "
                "submitted, and the ring cannot reuse these bytes while the task needs them."
            )
        elif use.access.arg >= 0 and not program.tasks[use.access.who].manual:
            rule = "The rules demand a creator edge that the file lacks, so nothing retains it. Not proven safe."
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
    python = f'{buffer_variable(program, buffer.index)} = g.alloc(New({buffer.shape}, "{buffer.dtype}")).output'
    cpp = f"TaskOutputTensors outer = alloc_tensors({variable}_info); args.add_output(outer.get_ref(0));"
    return Details(
        f"`{name}` is used by {user.who} after its scope has ended", rule, sites, (Fix(advice, python, cpp),)
    )


def _common_scope(program: Program, one: int, other: int) -> Scope:
    while one != other:
        one, other = sorted((one, other))
        other = program.scopes[other].parent
    return program.scopes[one]
