"""Deletes edges from a capture, and asks whether `check` puts the resulting race first."""

import random

from msgspec.structs import replace

from simpler_nb.analysis.check.checker import check
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.model.geometry.elements import shares_element
from simpler_nb.model.program import TaskRecord
from simpler_nb.model.reachability import closure, path_between


def without_edge(program, pred, succ):
    old = program.tasks[succ]
    kept = {name: tuple(task for task in getattr(old, name) if task != pred) for name in ("producers", "retained")}
    new = replace(old, edges=tuple(edge for edge in old.edges if edge.pred != pred), **kept)
    return replace(
        program, **{name: tuple(new if op is old else op for op in getattr(program, name)) for name in ("ops", "tasks")}
    )


def conflict(first: TaskRecord, last: TaskRecord):
    pairs = ((a, b) for a in first.args for b in last.args if a.view and b.view and (a.tag.writes or b.tag.writes))
    return first.runs_kernel and last.runs_kernel and any(shares_element(a.view, b.view) for a, b in pairs)


def exposes_a_pair(intact, mutant, pred, succ, reach=600):
    """By plain graph search, among the tasks near the edge."""
    below = {succ}
    for task in intact.tasks[succ : succ + reach]:
        if task.index in below or below.intersection(task.producers):
            below.add(task.index)
            lost = closure(intact, [task.index], pred - reach) - closure(mutant, [task.index], pred - reach)
            if any(conflict(intact.tasks[other], task) for other in lost):
                return True
            if not lost:
                below.discard(task.index)
    return False


def first_group_hits(intact, tries, seed=0):
    """For each sampled edge whose loss exposes a pair: whether the first group holds only newly unordered pairs."""
    pairs = sorted({(edge.pred, edge.succ) for edge in intact.edges})
    by_kernels = {}
    for pair in pairs:
        by_kernels.setdefault(tuple(intact.tasks[task].name for task in pair), []).append(pair)
    rng, kinds = random.Random(seed), list(by_kernels.values())
    for pred, succ in (rng.choice(rng.choice(kinds)) if n % 2 else rng.choice(pairs) for n in range(tries)):
        mutant = without_edge(intact, pred, succ)
        if exposes_a_pair(intact, mutant, pred, succ):
            findings = check(Facts(mutant)).groups[0].findings
            yield all(f.kind in ("raw", "war", "waw") and path_between(intact, *f.tasks) for f in findings)
