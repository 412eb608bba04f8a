"""Findings about what a kernel does or declares: writes to Inputs, blocks that collide, signatures and cores."""

from collections.abc import Callable, Iterator
from functools import cache, partial

from msgspec.structs import replace

from simpler_nb.analysis.check.accesses import inner_sites
from simpler_nb.analysis.check.findings import Details, FindingRecord, Fix, Severity
from simpler_nb.analysis.check.fixes import retag_fix
from simpler_nb.analysis.check.schedules import reversed_blocks_schedule
from simpler_nb.analysis.ordering.hazards import Conflict
from simpler_nb.analysis.ordering.pairs import Access, Site, site_of
from simpler_nb.analysis.ordering.screening import HOST
from simpler_nb.machine.accesses import Accesses, ArgumentAccess, BlockRace, line_of
from simpler_nb.machine.dump import DIRECTION_OF_TAG, signature_problems
from simpler_nb.program.dtypes import Mask
from simpler_nb.program.kernel import SLOTS, Kernel, Slots
from simpler_nb.program.records import Program, Tag, TaskRecord
from simpler_nb.program.spelling import spell_region
from simpler_nb.program.text import listing


def kernel_findings(program: Program, accesses: Accesses, conflicts: list[Conflict]) -> Iterator[FindingRecord]:
    if any(kernel.signature is not None for kernel in program.func_ids):
        for task in filter(signature_problems, program.tasks):
            yield FindingRecord("signature", "warning", (task.index,), None, partial(_describe_signature, task))
    misplaced = cache(_misplaced)
    for task in program.tasks if program.known.orchestration and not program.lanes else ():
        if kernel := misplaced(task.kernels):
            yield FindingRecord("wrong_core", "warning", (task.index,), None, partial(_describe_core, task, kernel))
    for index, position in sorted(accesses.input_writes):
        task, write = program.tasks[index], Access(index, position, program.view_of(index, position), True)
        if task.args[position].tag is Tag.INPUT:
            elements = partial(accesses.written, task, position)
            usage = accesses.recorded.get((index, position))
            describe = partial(_describe_input_write, program, write, elements, conflicts, usage)
            yield FindingRecord("input_write", "error", (index,), write.view.buffer, describe)
    for race in accesses.block_races:
        if race.how == "line":
            continue
        recorded = accesses.is_recorded(race.task)
        severity: Severity = "warning" if race.how == "same" or (race.how == "reads" and not recorded) else "error"
        buffer, schedule = (
            program.view_of(race.task, race.arg).buffer,
            partial(reversed_blocks_schedule, program, race.task),
        )
        yield FindingRecord(
            "block_race", severity, (race.task,), buffer, partial(_describe_blocks, program, race, recorded), schedule
        )


def _misplaced(kernels: Slots) -> Kernel | None:
    return next((k for slot, k in zip(SLOTS, kernels, strict=True) if k and not slot.startswith(k.core)), None)


def _describe_core(task: TaskRecord, kernel: Kernel) -> Details:
    other = "aiv" if kernel.core == "aic" else "aic"
    rule = "The simulator runs any kernel on any core. For a device, a kernel is compiled for its `core_type` alone."
    site = Site(task.label, task.source, f"puts it on an {other} core")
    fix = Fix(f"Submit it to an {kernel.core} core, or mend its `core_type`.")
    return Details(f"Kernel `{kernel.name}` is declared for {kernel.core} cores", rule, (site,), (fix,))


def _describe_signature(task: TaskRecord) -> Details:
    directions = [DIRECTION_OF_TAG[arg.tag] for arg in task.args]
    upstream = ", ".join(f"ArgDirection.{direction.upper()}" for direction in directions)
    fix = Fix("Declare the signature that the tags imply.", f"signature={directions}", f'"signature": [{upstream}]')
    rule = "The dump takes its roles from the signature, by position, and the edges come from the tags."
    site = Site(task.label, task.source, "; ".join(signature_problems(task)))
    return Details(f"The signature of `{task.kernel_name}` disagrees with the tags", rule, (site,), (fix,))


def _describe_input_write(
    program: Program,
    write: Access,
    elements: Callable[[], Mask | None],
    conflicts: list[Conflict],
    usage: ArgumentAccess | None,
) -> Details:
    task = program.tasks[write.who]
    hidden = (c for c in conflicts if c.kind == "raw" and c.arg != HOST and c.earlier_view == write.view)
    readers = [program.tasks[conflict.later].label for conflict in hidden if task.index in conflict.earlier]
    rule = "An Input registers nothing, so no later task waits for this write. "
    if program.known.kernels or usage:
        rule += "A run refuses it; the device would not"
        rule += f", and it would hide a RAW race with {listing(readers)}." if readers else "."
    else:
        rule += "The dump shows the argument changing while the task ran, and no other task declares a write then."
    site = site_of(program, write, elements())
    headline = f"{task.label} writes `{program.buffer_name(write.view.buffer)}`, which it tagged Input"
    sites = (site, *inner_sites(task, write.arg, usage.write_at, "writes it")) if usage else (site,)
    return Details(headline, rule, sites, (retag_fix(program, write, Tag.INOUT),))


def _describe_blocks(program: Program, race: BlockRace, recorded: bool) -> Details:
    task, view = program.tasks[race.task], program.view_of(race.task, race.arg)
    mask, (first, second) = race.elements.over(view), race.blocks or (0, int(task.blocks > 1))
    site, what = (
        site_of(program, Access(task.index, race.arg, view, True), mask),
        f"`{program.buffer_name(view.buffer)}`, {spell_region(mask)}",
    )
    callers = ["one lane", "another lane"] if first == second else [f"block {first}", f"block {second}"]
    sites = tuple(replace(site, who=f"{caller} of {task.label}") for caller in callers)
    if recorded:
        places = [line_of(place) or task.source for place in race.places]
        sites = tuple(replace(each, source=place) for each, place in zip(sites, places, strict=True))
    if race.how in ("write", "same"):
        headline = (
            f"{'Two lanes' if first == second else f'Blocks {first} and {second}'} of {task.label} both write {what}"
        )
    elif race.how == "reads":
        headline = f"In {task.label}, {callers[0]} touches what {callers[1]} writes: {what}"
        sites = (replace(sites[0], does=sites[0].does.replace("writes", "touches", 1)), sites[1])
    else:
        headline, sites = (
            f"The order of the calls of {task.label} changes {what}: one reads what another writes",
            (site,),
        )
    rule = (
        "Nothing orders the blocks or lanes of one task. If they add atomically or signal each other on the device, "
        "acknowledge this group."
    )
    if recorded:
        rule = (
            "Nothing orders the blocks or lanes of one task, and these neither wait for each other nor add atomically."
        )
        rule += " In reverse they leave the same values, so this may only waste time." * (race.how == "same")
        sites += (Site(task.label, task.source, "is submitted"),)
    field, function = ("lane", "get_sub_block_id") if first == second else ("index", "get_block_idx")
    fix = Fix(
        "Have each call write only its own part, and read only what no other call writes.",
        f"out[block.{field}] = ...",
        f"{function}(args)",
    )
    return Details(headline, rule, sites, (fix,))
