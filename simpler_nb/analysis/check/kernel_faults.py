"""Findings about what a kernel does or declares: writes to Inputs, blocks that collide, signatures, exceptions."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from simpler_nb.analysis.check.findings import Details, FindingRecord, Fix
from simpler_nb.analysis.check.fixes import retag_fix
from simpler_nb.analysis.check.schedules import reversed_blocks_schedule
from simpler_nb.analysis.ordering.hazards import HOST, Conflict
from simpler_nb.analysis.ordering.pairs import Access, Site, site_of
from simpler_nb.machine.dump import signature_problems
from simpler_nb.machine.observation import BlockOverlap, Observations
from simpler_nb.program.records import Program, Tag, TaskRecord
from simpler_nb.program.spelling import spell_region
from simpler_nb.program.text import listing

_DIRECTION_OF_TAG = {Tag.INPUT: "in", Tag.NEW: "out", Tag.OUTPUT: "out", Tag.INOUT: "inout", Tag.NO_DEP: "inout"}


def kernel_findings(
    program: Program, observed: Observations | None, conflicts: list[Conflict]
) -> Iterator[FindingRecord]:
    if any(kernel.signature is not None for kernel in program.func_ids):
        for task in filter(signature_problems, program.tasks):
            yield FindingRecord("signature", "warning", (task.index,), None, partial(_describe_signature, task))
    if observed is None:
        return
    for index, position in sorted(observed.input_writes):
        write = Access(index, position, program.view_of(index, position), True)
        describe = partial(_describe_input_write, program, write, observed, conflicts)
        yield FindingRecord("input_write", "error", (index,), write.view.buffer, describe)
    for overlap in observed.block_overlaps:
        buffer = program.view_of(overlap.task, overlap.arg).buffer
        schedule = partial(reversed_blocks_schedule, program, overlap.task)
        yield FindingRecord(
            "block_race", "error", (overlap.task,), buffer, partial(_describe_blocks, program, overlap), schedule
        )
    if failure := observed.failure:
        task = program.tasks[failure.task]
        site = Site(task.label, task.source, "fails in the reference run")
        details = Details(str(failure), "g.run() shows the traceback, and run.replay(task) calls it again.", (site,))
        yield FindingRecord("kernel_error", "error", (task.index,), None, lambda: details)


def _describe_signature(task: TaskRecord) -> Details:
    directions = [_DIRECTION_OF_TAG[arg.tag] for arg in task.args]
    upstream = ", ".join(f"ArgDirection.{direction.upper()}" for direction in directions)
    fix = Fix("Declare the signature that the tags imply.", f"signature={directions}", f'"signature": [{upstream}]')
    rule = "The dump takes its roles from the signature, by position, and the edges come from the tags."
    site = Site(task.label, task.source, "; ".join(signature_problems(task)))
    return Details(f"The signature of `{task.kernel_name}` disagrees with the tags", rule, (site,), (fix,))


def _describe_input_write(
    program: Program, write: Access, observed: Observations, conflicts: list[Conflict]
) -> Details:
    task = program.tasks[write.who]
    hidden = (c for c in conflicts if c.kind == "raw" and c.arg != HOST and c.earlier_view == write.view)
    readers = [program.tasks[conflict.later].label for conflict in hidden if task.index in conflict.earlier]
    rule = "An Input registers nothing, so no later task waits for this write. A run refuses it; the device would not"
    rule += f", and it would hide a RAW race with {listing(readers)}." if readers else "."
    site = site_of(program, write, observed.written(task, write.arg))
    headline = f"{task.label} writes `{program.buffer_name(write.view.buffer)}`, which it tagged Input"
    return Details(headline, rule, (site,), (retag_fix(program, write, Tag.INOUT),))


def _describe_blocks(program: Program, overlap: BlockOverlap) -> Details:
    task, view = program.tasks[overlap.task], program.view_of(overlap.task, overlap.arg)
    mask = overlap.elements.over(view)
    site = site_of(program, Access(task.index, overlap.arg, view, True), mask)
    first, second = overlap.blocks
    callers = ["one lane", "another lane"] if first == second else [f"block {first}", f"block {second}"]
    sites = tuple(replace(site, who=f"{caller} of {task.label}") for caller in callers)
    who = "Two lanes" if first == second else f"Blocks {first} and {second}"
    headline = f"{who} of {task.label} both write `{program.buffer_name(view.buffer)}`, {spell_region(mask)}"
    rule = (
        "Nothing orders the blocks or lanes of one task. If they add atomically or signal each other on the device, "
        "acknowledge this group."
    )
    field, function = ("lane", "get_sub_block_id") if first == second else ("index", "get_block_idx")
    fix = Fix("Have each call write only its own part.", f"out[block.{field}] = ...", f"{function}(args)")
    return Details(headline, rule, sites, (fix,))
