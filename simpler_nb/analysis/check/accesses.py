"""Findings from the recorded accesses of real kernels: outside their views, against their tags, in one cache line."""

from collections.abc import Iterator
from functools import partial

from simpler_nb.analysis.check.findings import Details, FindingRecord, Fix
from simpler_nb.analysis.check.fixes import retag_fix
from simpler_nb.analysis.ordering.pairs import Access, Site, site_of
from simpler_nb.machine.accesses import Accesses, ArgumentAccess, BlockRace, Where, line_of, within
from simpler_nb.machine.block_races import CACHE_LINE
from simpler_nb.machine.native import KernelStop
from simpler_nb.program.geometry.spans import NO_SPANS, Spans
from simpler_nb.program.reachability import ancestry
from simpler_nb.program.records import Program, Tag, TaskRecord, Use
from simpler_nb.program.spelling import spell_region, spell_view
from simpler_nb.program.text import count

_STOP_RULES = {
    "outside_view": (
        "A kernel applies start_offset, shapes and strides by itself, and nothing checks it: on the device this "
        "reaches another tensor, or faults. Here it was stopped first, and no later task ran."
    ),
    "tile_overflow": "TASSIGN puts a tile at any address. The instruction was stopped first, and no later task ran.",
    "unfinished": "Upstream reports such a task as code 100. It was stopped, and no later task ran.",
}
_LINE_RULE = (
    f"A scalar store reaches memory as a whole cache line of {CACHE_LINE} bytes, so two cores that store to one line "
    "can undo each other's writes. The simulator has no cache, and never shows it."
)
_OFFSET_FIX = Fix(
    "Some of them lie before the view, where no padding is: see whether the kernel adds start_offset.",
    cpp="reinterpret_cast<__gm__ T *>(tensor->buffer.addr) + tensor->start_offset",
)
_LINE_FIX = Fix(f"Give each its own {CACHE_LINE} bytes, or store with TSTORE.")


def access_findings(program: Program, accesses: Accesses) -> Iterator[FindingRecord]:
    for (index, position), usage in accesses.recorded.items():
        task, buffer = program.tasks[index], program.view_of(index, position).buffer
        if usage.read != NO_SPANS and (read := _undeclared(program, task, position, usage)):
            describe = partial(_describe_undeclared, program, task, position, read, usage)
            yield FindingRecord("undeclared_read", "error", (index,), buffer, describe)
        if usage.beyond:
            describe = partial(_describe_beyond, program, task, position, usage)
            yield FindingRecord("padding_read", "note", (index,), buffer, describe)
    for race in (race for race in accesses.block_races if race.how == "line"):
        buffer = program.view_of(race.task, race.arg).buffer
        yield FindingRecord("cache_line", "warning", (race.task,), buffer, partial(_describe_blocks, program, race))
    for first, second in _tasks_on_one_line(program, accesses):
        describe = partial(_describe_tasks, program, accesses, first, second)
        yield FindingRecord("cache_line", "warning", (first[0], second[0]), program.view_of(*first).buffer, describe)


def stop_finding(program: Program, stop: KernelStop) -> FindingRecord:
    task, access = program.tasks[stop.task], stop.access
    drawn = access if access and access.offset >= 0 and min(access.strides) >= 0 else None
    sites = [Site(f"kernel `{task.kernel_name}`", stop.source, stop.does, drawn)] if stop.source or drawn else []
    view = task.args[stop.arg].view if stop.arg >= 0 else None
    given = f"is given {spell_view(program, view)} (argument {stop.arg})" if view else "is submitted"
    sites.append(Site(task.label, task.source, given, view))
    rule = _STOP_RULES.get(stop.kind, "It ran in a process of its own, so nothing else was harmed. No later task ran.")
    details = Details(f"{task.label} {stop.does}", f"{rule} {stop.printed}".strip(), tuple(sites), is_pair=False)
    return FindingRecord(stop.kind, "error", (task.index,), view.buffer if view else None, lambda: details)


def inner_sites(task: TaskRecord, position: int, where: Where, does: str) -> list[Site]:
    """The kernel's line, and the orchestration's line that tags the argument."""
    sites = [Site(f"kernel `{task.kernel_name}`", line, does)] if (line := line_of(where)) else []
    tagging = f"tags it {task.args[position].tag.spelling}"
    return sites + [Site("the orchestration", line, tagging) for line in task.tagged_at[position : position + 1]]


def _undeclared(program: Program, task: TaskRecord, position: int, usage: ArgumentAccess) -> Spans:
    """What is read through an Output or a New, and that no other argument declares a read of."""
    tag, view = task.args[position].tag, program.view_of(task.index, position)
    if tag.reads or tag is Tag.NO_DEP or (tag is Tag.NEW and program.buffers[view.buffer].initial is not None):
        return NO_SPANS
    read = within(usage.read, view)
    if task.blocks > 1 or task.kind == "mix":  # one call may read what another has written
        read = read - within(usage.written, view) if tag is Tag.NEW else read
    declared = (arg.view for arg in task.args if arg.tag.reads and arg.view and arg.view.buffer == view.buffer)
    return read - Spans.union(map(Spans.of, declared))


def _describe_undeclared(
    program: Program, task: TaskRecord, position: int, read: Spans, usage: ArgumentAccess
) -> Details:
    access, tag = Access(task.index, position, program.view_of(task.index, position), False), task.args[position].tag
    sites = site_of(program, access, read.over(access.view)), *inner_sites(task, position, usage.read_at, "reads it")
    if tag is Tag.NEW:
        rule = "A New holds whatever bytes the heap had before."
        advice = "Give it an initial value; or allocate it first, have a task fill it, and tag it InOut here."
        fix = Fix(advice, "New(shape, fill=0)", "info.set_initial_value(0);")
    else:
        rule = "An Output does not wait for earlier writers, so the kernel may read it before they have finished."
        fix = retag_fix(program, access, Tag.INOUT if usage.written != NO_SPANS else Tag.INPUT)
    name = program.buffer_name(access.view.buffer)
    return Details(f"{task.label} reads `{name}` before writing it, but tagged it {tag.spelling}", rule, sites, (fix,))


def _describe_beyond(program: Program, task: TaskRecord, position: int, usage: ArgumentAccess) -> Details:
    view = program.view_of(task.index, position)
    whole = program.buffers[view.buffer].whole
    mask = usage.beyond.over(whole)
    where = f"{spell_region(mask)} of `{program.buffer_name(view.buffer)}`" if mask.any() else "the buffer's padding"
    sites = (
        Site(f"kernel `{task.kernel_name}`", line_of(usage.beyond_at), f"reads {where}", whole, mask),
        Site(task.label, task.source, f"is given {spell_view(program, view)} (argument {position})", view),
    )
    elements = int(usage.beyond.edges[1::2].sum() - usage.beyond.edges[::2].sum()) // view.dtype.itemsize
    rule = "That is harmless if it masks them, as kernels do with padding. No edge protects what lies outside a view."
    headline = f"{task.label} reads {count(elements, 'element')} outside its view, inside the buffer"
    before_it = usage.beyond.edges[0] < view.offset * view.dtype.itemsize
    return Details(headline, rule, sites, (_OFFSET_FIX,) if before_it else (), is_pair=False)


def _tasks_on_one_line(program: Program, accesses: Accesses) -> Iterator[tuple[Use, Use]]:
    """Unordered tasks whose scalar stores share a cache line and no byte. Only a range's ends can share one."""
    stores: dict[int, list[tuple[int, Spans]]] = {}
    for (task, position), access in accesses.recorded.items():
        if access.scalar != NO_SPANS:
            stores.setdefault(task, []).append((position, within(access.scalar, program.view_of(task, position))))
    latest: dict[tuple[int, int], tuple[Use, Spans]] = {}
    for at, ancestors in ancestry(program, stores) if len(stores) > 1 else ():
        op = program.ops[at]
        for position, spans in stores.get(op.index, ()) if isinstance(op, TaskRecord) else ():
            assert isinstance(op, TaskRecord)
            use, buffer, rivals = (op.index, position), program.view_of(op.index, position).buffer, {}
            for line in set((spans.edges[spans.edges % CACHE_LINE != 0] // CACHE_LINE).tolist()):
                if (
                    (other := latest.get((buffer, line)))
                    and other[0][0] != op.index
                    and not ancestors >> other[0][0] & 1
                ):
                    rivals[other[0]] = other[1]
                latest[buffer, line] = use, spans
            yield from ((other, use) for other, theirs in rivals.items() if not theirs & spans)


def _describe_tasks(program: Program, accesses: Accesses, *uses: Use) -> Details:
    tasks, sites = [program.tasks[task] for task, _ in uses], []
    for task, (index, position) in zip(tasks, uses, strict=True):
        usage, view = accesses.recorded[index, position], program.view_of(index, position)
        mask = within(usage.scalar, view).over(view)
        sites.append(Site(task.label, line_of(usage.write_at) or task.source, "stores through a pointer", view, mask))
    name = program.buffer_name(program.view_of(*uses[0]).buffer)
    headline = f"{tasks[0].label} and {tasks[1].label} are unordered, and store to one cache line of `{name}`"
    return Details(headline, _LINE_RULE, tuple(sites), (_LINE_FIX,))


def _describe_blocks(program: Program, race: BlockRace) -> Details:
    task, view = program.tasks[race.task], program.view_of(race.task, race.arg)
    blocks, places = race.blocks or (0, 0), race.places
    callers = ["one lane", "another lane"] if blocks[0] == blocks[1] else [f"block {block}" for block in blocks]
    sites = tuple(
        Site(f"{caller} of {task.label}", line_of(place) or task.source, "stores through a pointer")
        for caller, place in zip(callers, places, strict=True)
    )
    where = f"`{program.buffer_name(view.buffer)}`, {spell_region(race.elements.over(view))}"
    return Details(f"Two cores of {task.label} store to one cache line of {where}", _LINE_RULE, sites, (_LINE_FIX,))
