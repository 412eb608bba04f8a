"""Finds the first instruction of a C++ kernel whose result differs from that in a good copy of the kernel.

Both kernels are run on the same inputs. The search starts at the first store of a different value, and goes back
through the instructions that computed it. So a difference that reaches no store is never named.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.matching import RunMatching
from simpler_nb.backends.native.interface import InstructionResult, is_native, results_on_copies
from simpler_nb.backends.recorder import dumped_arguments
from simpler_nb.model.dump import Unknown
from simpler_nb.model.errors import KernelFailure
from simpler_nb.model.instructions import ranges_overlap
from simpler_nb.model.program import TaskRecord

_MOST_BLOCKS = 64


def results_by_block(
    flow: Dataflow, task: TaskRecord, instead: TaskRecord | None = None
) -> Iterator[list[list[InstructionResult]]]:
    """Run a C++ task's first blocks again, one at a time, and yield the results of each block's calls.

    If another task is given as `instead`, that one is run on this task's inputs.
    """
    for block in range(min(task.blocks, _MOST_BLOCKS) if is_native(task) else 0):
        if isinstance(inputs := dumped_arguments(flow.program, flow.execution.dump, task, block), Unknown):
            return
        try:
            yield results_on_copies(instead or task, inputs[0], block)
        except KernelFailure:
            return


def first_differing_instruction(matching: RunMatching, task: int) -> InstructionResult | None:
    """Return that instruction for a task. Return None if it cannot be told, or if only a store's place differs."""
    if task not in matching.tasks:
        return None
    flow = matching.ours
    ours, theirs = flow.program.tasks[task], matching.theirs.program.tasks[matching.tasks[task]]
    layouts = [[arg.view and (arg.view.shape, arg.view.dtype) for arg in each.args] for each in (ours, theirs)]
    if not (is_native(ours) and is_native(theirs)) or layouts[0] != layouts[1] or ours.blocks != theirs.blocks:
        return None
    for calls in zip(results_by_block(flow, ours), results_by_block(flow, ours, theirs), strict=False):
        if found := [each for pair in zip(*calls, strict=False) if (each := first_difference(*pair))]:
            return min(found, key=lambda each: each.name == "TPOP")  # which only passes on the other core's result
    return None


def first_difference(ours: Sequence[InstructionResult], good: Sequence[InstructionResult]) -> InstructionResult | None:
    """Return the earliest of our instructions whose different result reaches the first different store."""
    differs = _differing(ours, good)
    store = next((at for at, each in enumerate(ours) if each.is_store and differs[at]), None)
    if store is None:
        return None
    first, wanted = ours[store], list(ours[store].reads)
    for position in reversed(range(store)):
        writes = ours[position].writes
        if any(ranges_overlap(tile, other) for tile in writes for other in wanted):
            wanted = [other for other in wanted if not any(tile.covers(other) for tile in writes)]
            if differs[position]:
                first, wanted = ours[position], list({*wanted, *ours[position].reads})
    return first


def _differing(ours: Sequence[InstructionResult], good: Sequence[InstructionResult]) -> list[bool]:
    """Say for each of our instructions whether its result differs.

    If both kernels have equally many instructions of one name, they are paired in order, unless they are only in
    another order. Otherwise a result differs if the good kernel never computes it.
    """
    own, theirs = defaultdict[str, list[tuple[int, ...]]](list), defaultdict[str, list[tuple[int, ...]]](list)
    for results, by_name in ((ours, own), (good, theirs)):
        for each in results:
            by_name[each.name].append(each.digests)
    reordered = {name for name in own if Counter(own[name]) == Counter(theirs[name])}
    computed, stored = {each.digests for each in good}, {each.digests for each in good if each.is_store}
    seen, differs = Counter[str](), []
    for each in ours:
        if len(own[each.name]) == len(theirs[each.name]):
            differs.append(each.name not in reordered and each.digests != theirs[each.name][seen[each.name]])
        else:
            differs.append(each.digests not in (stored if each.is_store else computed))
        seen[each.name] += 1
    return differs
