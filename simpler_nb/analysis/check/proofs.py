"""Turns a warning into an error when a legal schedule, or the dump of a real run, shows a wrong value.

Trying each warning in a run of its own would take time in the square of the graph's size. So the races of all groups
are tried together, and only a few warnings in each round get a run of their own.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from msgspec.structs import replace

from simpler_nb.analysis.check.witness import run_and_compare, witness
from simpler_nb.analysis.findings.diagnostic import Diagnostic, GroupRecord, Proof
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.schedules import holding
from simpler_nb.analysis.ordering.pairs import pair_of
from simpler_nb.analysis.rules.blocks import RaceBetweenBlocks
from simpler_nb.analysis.rules.races import Race
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.occurred import race_occurred
from simpler_nb.backends.backend import Backend
from simpler_nb.model.program import Program, Tag
from simpler_nb.model.trace import State
from simpler_nb.support.lazy import chained, mapped

_EFFORT = 20_000  # the number of rounds times the number of tasks
_MOST_ROUNDS = 32  # a round tries one more warning of each group
_MOST_RUNS_ALONE = 10  # in one round
_Outcomes = dict[int, bool]  # by group: whether its warning gave a wrong value


def with_proofs(facts: Facts, groups: list[GroupRecord]) -> list[GroupRecord]:
    """Try to prove each group of warnings. A proven group becomes an error, with the proven finding first."""
    program, backend, flow, groups = facts.program, facts.backend, facts.flow, list(groups)
    proof: Proof
    attempt: Callable[[Mapping[int, Diagnostic]], _Outcomes]
    if backend and facts.accesses.failure is None:
        proof, attempt = "witness", partial(_tried, program, backend)
    elif flow and program.known.values and not program.known.kernels:
        proof, attempt = "dump", lambda warnings: {at: _dump_shows(flow, each) for at, each in warnings.items()}
    else:
        return groups
    untried = {at: len(group.findings) for at, group in enumerate(groups) if _may_be_proven(group)}
    for position in range(min(max(_EFFORT // max(len(program.tasks), 1), 1), _MOST_ROUNDS)):
        outcomes = attempt({at: groups[at].findings[position] for at in untried if position < len(groups[at].findings)})
        for at, is_wrong in outcomes.items():
            untried[at] -= 1
            if is_wrong:
                groups[at] = _proven(groups[at], position, proof)
                del untried[at]
    return [replace(group, untried=untried.get(at, 0)) for at, group in enumerate(groups)]


def _may_be_proven(group: GroupRecord) -> bool:
    """The blocks of a task have been run in both orders already."""
    first = group.findings[0]
    return group.severity == "warning" and first.has_schedule and not isinstance(first, RaceBetweenBlocks)


def _proven(group: GroupRecord, position: int, proof: Proof) -> GroupRecord:
    proven = replace(group.findings[position], severity="error", proof=proof)
    others = mapped(range(len(group.findings) - 1), lambda at: group.findings[at if at < position else at + 1])
    usual = group.usual_severity or group.severity
    return replace(group, severity="error", usual_severity=usual, findings=chained([[proven], others]))


def _tried(program: Program, backend: Backend, warnings: Mapping[int, Diagnostic]) -> _Outcomes:
    """The outcome for as many of these warnings as can be afforded."""
    on_buffer: dict[int | None, tuple[int, Race]] = {}
    for at, finding in warnings.items():
        if isinstance(finding, Race) and finding.is_between_arguments:
            on_buffer.setdefault(finding.buffer, (at, finding))
    outcomes = dict(_tried_together(program, backend, dict(on_buffer.values()))) if len(on_buffer) > 1 else {}
    undecided = sorted(warnings.keys() - outcomes.keys(), key=lambda at: warnings[at].tasks)
    return outcomes | {at: witness(program, warnings[at], backend).wrong for at in undecided[:_MOST_RUNS_ALONE]}


def _tried_together(program: Program, backend: Backend, races: Mapping[int, Race]) -> Iterator[tuple[int, bool]]:
    """Reverse all these pairs in one run. Leave out a race whose wrong values another race may have caused."""
    holds = [hold for race in races.values() for hold in race.holds(program)]
    execution, comparison = run_and_compare(program, holding(program, holds), backend)
    if (
        execution.failure
        or execution.notes
        or comparison is None
        or (comparison.first and comparison.first.cause == "kernel")
    ):
        return
    wrong_tasks = {item.task for item in comparison.mismatches}
    users = {at: {task for task, _ in program.uses[race.buffer]} for at, race in races.items()}
    suspects = {at: tasks for at, tasks in users.items() if not wrong_tasks.isdisjoint(tasks)}
    causes, trace = _possible_causes(program, suspects), execution.trace
    for at, race in races.items():
        if trace.step_of(race.tasks[0], State.RUNNING) < trace.step_of(race.tasks[1], State.COMPLETED):
            continue  # another pair kept this one in its usual order
        if at not in suspects:
            yield at, False
        elif all(causes[task] == {at} for task in users[at]):
            yield at, True


def _possible_causes(program: Program, suspects: Mapping[int, set[int]]) -> list[set[int]]:
    """List, for each task, up to two of the suspected races that can have changed what it reads."""
    causes: list[set[int]] = [set() for _ in program.tasks]
    for suspect, tasks in suspects.items():
        for index in tasks:
            causes[index].add(suspect)
    in_buffer: dict[int, set[int]] = {}
    for task in program.tasks:
        buffers = [(arg.view.buffer, arg.tag) for arg in task.args if arg.view]
        if task.predicate:
            buffers.append((task.predicate.view.buffer, Tag.INPUT))
        reaching = causes[task.index].union(*(in_buffer.get(buffer, ()) for buffer, _ in buffers))
        causes[task.index] = set(sorted(reaching)[:2])
        in_buffer.update((buffer, causes[task.index]) for buffer, tag in buffers if tag is not Tag.INPUT)
    return causes


def _dump_shows(flow: Dataflow, finding: Diagnostic) -> bool:
    if not isinstance(finding, Race):
        return False
    return race_occurred(flow, pair_of(flow.program, finding.conflict, finding.tasks[0]), opted_out=True)
