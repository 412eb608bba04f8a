"""The edges of one submit, discovered in upstream's order and written as deps.json writes them."""

from collections.abc import Sequence

from simpler_nb.building.tensormap import TensorMap
from simpler_nb.model.geometry.view import EXTERNAL, Buffer
from simpler_nb.model.program import Arg, EdgeRecord, Tag, TaskRecord
from simpler_nb.targets.target import DEFAULT_TARGET, DependencyRules


def infer_edges(
    task: int,
    args: Sequence[Arg],
    buffers: Sequence[Buffer],
    tensormap: TensorMap,
    edges: list[EdgeRecord],
    producers: dict[int, bool],
    retains: bool = True,
) -> None:
    """Add an auto-scope task's creator and lookup edges, then register what it writes.

    `producers` maps each producer found so far to whether it is retained. A creator edge gets a row only if its
    producer has none yet, though it retains either way; every TensorMap hit gets a row.
    """
    writes, rules = [], tensormap.rules
    for position, arg in enumerate(args):
        tag, view, remade = arg.tag, arg.view, arg.remade
        if tag is Tag.NEW or view is None:
            continue
        buffer = buffers[view.buffer]
        if buffer.owner != EXTERNAL and (remade is None or remade.owned):
            if buffer.owner not in producers:
                edges.append(EdgeRecord(buffer.owner, task, position, "creator", retains))
            producers[buffer.owner] = retains
        if arg.manual_dep:
            continue
        if tag.spelling in rules.looks_up:
            for hit in tensormap.look_up(view, buffer.nbytes, remade, remove_covered=tag.spelling in rules.replaces):
                edges.append(EdgeRecord(hit.task, task, position, "tensormap", False, hit.overlap, hit.view))
                producers.setdefault(hit.task, False)
        if tag.spelling in rules.registers:
            writes.append((view, buffer.nbytes, remade))
    for view, nbytes, remade in writes:
        tensormap.register(view, nbytes, task, remade)


def entries_added(task: TaskRecord, rules: DependencyRules = DEFAULT_TARGET.dependencies) -> int:
    """Count the TensorMap entries that the task registers."""
    if task.manual:
        return 0
    return len([arg for arg in task.args if arg.tag.spelling in rules.registers and not arg.manual_dep])


def entries_removed(task: TaskRecord, rules: DependencyRules = DEFAULT_TARGET.dependencies) -> list[int]:
    """Return the writer of each TensorMap entry that one of the task's arguments covers and replaces."""
    return [e.pred for e in task.edges if e.overlap == "covered" and task.args[e.arg].tag.spelling in rules.replaces]
