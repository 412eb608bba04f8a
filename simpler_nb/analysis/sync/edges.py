"""Turns the flags and barriers of a call into edges between its instructions, so that the scheduler can run them."""

from collections.abc import Iterable

from simpler_nb.analysis.sync.ordering import END, Ordering
from simpler_nb.analysis.sync.problems import Problem
from simpler_nb.model.instructions import InstructionTrace
from simpler_nb.model.reachability import Link

_MOST_OVERTAKEN = 64


def producers_of(
    call_trace: InstructionTrace, problems: Iterable[Problem], length: int, extra: Iterable[Link] = ()
) -> list[list[int]]:
    """List, for each of the first `length` steps, the instructions that it directly waits for.

    A pipe runs its instructions in order, except where one of the `problems` says that an instruction can be overtaken.
    The kernel's end counts as one more step. The edges in `extra` are added.
    """
    steps = [*call_trace.steps, END][:length]
    hazards = filter(None, (problem.hazard_in(call_trace) for problem in problems))
    within_a_pipe = [
        each.producer
        for each in hazards
        if each.consumer < length and steps[each.producer].pipe in (steps[each.consumer].pipe, END.pipe)
    ]
    overtaken = set(within_a_pipe[:_MOST_OVERTAKEN])
    graph = Ordering(call_trace).graph(overtaken)[:length]
    for producer, consumer in extra:
        graph[consumer].append(producer)
    direct: list[list[int]] = []
    for follows in graph:
        work = sorted({op for node in follows for op in ((node,) if steps[node].kind == "work" else direct[node])})
        latest = {op if op in overtaken else steps[op].pipe: op for op in work}.values()
        direct.append(sorted(set(latest).difference(*(direct[op] for op in latest))))
    return direct
