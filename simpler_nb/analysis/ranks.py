"""Finds how the ranks of one run differ. A rank is one chip, and all ranks usually run the same program."""

from collections import Counter
from collections.abc import Iterator, Mapping

from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.matching import RunMatching
from simpler_nb.simulator.execution import Execution
from simpler_nb.support.text import listing

_MOST_CHANGES = 3


def differences(ranks: Mapping[str, Execution]) -> Iterator[str]:
    """Yield a sentence for each way in which the ranks differ. A rank that stopped without a graph is left out."""
    if whole := {name: rank for name, rank in ranks.items() if rank.program.known.edges or not rank.failure}:
        yield from _graph_differences(whole)
    if (stopped := [name for name, rank in ranks.items() if rank.failure]) and len(stopped) < len(ranks):
        yield f"{listing(stopped)} did not finish, although the other ranks did."


def _graph_differences(ranks: Mapping[str, Execution]) -> Iterator[str]:
    """Compare each rank's graph with the most common graph, and yield a sentence for each difference."""
    calls = {
        name: Counter(task.kernel_name for task in rank.program.tasks if task.runs_kernel)
        for name, rank in ranks.items()
    }
    shapes = {name: (frozenset(calls[name].items()), len(rank.program.edges)) for name, rank in ranks.items()}
    usual = Counter(shapes.values()).most_common(1)[0][0]
    model = next(name for name, shape in shapes.items() if shape == usual)
    alike, not_checked = [model], []
    for name, rank in ((name, rank) for name, rank in ranks.items() if name != model):
        if calls[name] != calls[model]:
            kernels = [k for k in calls[name] | calls[model] if calls[name][k] != calls[model][k]]
            tallies = [
                f"`{kernel}` {calls[name][kernel]:,} times instead of {calls[model][kernel]:,}" for kernel in kernels
            ]
            yield f"{name} differs from {model}: it runs {listing(tallies)}."
        elif not (rank.program.known.edges and ranks[model].program.known.edges):
            not_checked.append(name)
        elif changes := _changes(rank, ranks[model]):
            more = f" Further differences: {len(changes) - _MOST_CHANGES:,}." if len(changes) > _MOST_CHANGES else ""
            yield f"{name} (here) differs from {model} (there): {' '.join(changes[:_MOST_CHANGES])}{more}"
        else:
            alike.append(name)
    if len(alike) > 1:
        yield f"{listing(alike, most=8)} have the same kernels, views and edges."
    if not_checked:
        yield (
            f"A deps.json is missing, so it is not known whether {listing(not_checked)} had the same edges as {model}."
        )


def _changes(one: Execution, other: Execution) -> list[str]:
    matching = RunMatching(Dataflow(one), Dataflow(other))
    return [*(move.text for move in matching.moves), *matching.edge_changes()]
