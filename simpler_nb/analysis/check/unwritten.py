"""Reads of elements that nobody has written, and outputs that nobody reads."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from simpler_nb.analysis.check.findings import Details, FindingRecord, Fix, Severity, Site
from simpler_nb.analysis.check.fixes import cpp_name
from simpler_nb.analysis.ordering.hazards import HOST, PREDICATE
from simpler_nb.analysis.ordering.pairs import Access, site_of
from simpler_nb.machine.observation import Observations, PackedMask
from simpler_nb.machine.runtimes import runtime_of
from simpler_nb.program.dtypes import Mask
from simpler_nb.program.geometry.elements import fits_canvas, spell_region, spell_view
from simpler_nb.program.geometry.view import View
from simpler_nb.program.records import EXTERNAL, Buffer, Program, Tag
from simpler_nb.program.text import count


class UnwrittenRead(Struct, frozen=True):
    access: Access
    elements: PackedMask


class Coverage:
    """Which elements hold a value, as the tasks write in submission order. In a capture that cannot be known."""

    def __init__(self, program: Program, observed: Observations | None) -> None:
        self._program, self._observed = program, observed or Observations()
        self._others: dict[int, list[tuple[float, Access]]] = {}  # each with its place among the tasks
        for position, host in program.host_accesses.items():
            access = Access(position, HOST, host.view, host.writes)
            self._others.setdefault(host.view.buffer, []).append((host.tasks_before - 0.5, access))
        for task in program.tasks:
            if task.predicate:
                access = Access(task.index, PREDICATE, task.predicate.view, False)
                self._others.setdefault(access.view.buffer, []).append((task.index - 0.25, access))

    def unwritten_reads(self) -> Iterator[UnwrittenRead]:
        for buffer in self._program.buffers:
            if self._has_gaps(buffer):
                yield from self._walk(buffer, np.zeros(buffer.size, bool), float("inf"))

    def unwritten(self, view: View, before_task: float = float("inf")) -> Mask:
        buffer = self._program.buffers[view.buffer]
        if not self._has_gaps(buffer):
            return np.zeros(view.shape, bool)
        written = np.zeros(buffer.size, bool)
        list(self._walk(buffer, written, before_task))
        return ~_window(written, view)

    def unread_outputs(self) -> Iterator[Buffer]:
        program = self._program
        args = (arg for task in program.tasks for arg in task.args if arg.tag.reads or arg.tag is Tag.NO_DEP)
        read = {arg.view.buffer for arg in args if arg.view is not None}
        read |= {buffer for buffer, others in self._others.items() if not all(access.writes for _, access in others)}
        for buffer in program.buffers:
            if buffer.owner != EXTERNAL and buffer.index not in read and buffer.index in program.uses:
                yield buffer

    def _has_gaps(self, buffer: Buffer) -> bool:
        if buffer.inferred or buffer.initial is not None:
            return False
        if (
            buffer.owner != EXTERNAL
            and (owner := self._program.tasks[buffer.owner]).runs_kernel
            and not owner.predicate
        ):
            creation = self._program.uses[buffer.index][0] if self._observed.ran else None
            if creation not in self._observed.partial_writes and creation not in self._observed.poison_matters:
                return False
        return fits_canvas(buffer.whole)

    def _walk(self, buffer: Buffer, written: Mask, stop: float) -> Iterator[UnwrittenRead]:
        """Paint the writes before `stop` on `written`, and yield the reads that come too early."""
        program, tasks = self._program, self._program.tasks
        timeline = list(self._others.get(buffer.index, ()))
        for task, position in program.uses.get(buffer.index, ()):
            arg = tasks[task].args[position]
            if arg.tag.reads or (task, position) in self._observed.poison_matters:
                timeline.append((task, Access(task, position, program.view_of(task, position), False)))
            timeline.append((task + 0.25, Access(task, position, program.view_of(task, position), True)))
        missing = buffer.size
        for when, access in sorted(timeline, key=lambda entry: entry[0]):
            if when >= stop or not missing:
                return
            window = _window(written, access.view)
            if access.writes:
                wrote = None if access.arg == HOST else self._written_by(access)
                missing -= int(np.count_nonzero(~window if wrote is None else wrote & ~window))
                window |= True if wrote is None else wrote
            elif not window.all():
                yield UnwrittenRead(access, PackedMask.of(~window))

    def _written_by(self, access: Access) -> Mask | None:
        task, observed = self._program.tasks[access.who], self._observed
        if task.predicate and observed.ran and task.index not in observed.ran and observed.failure is None:
            return np.zeros(access.view.shape, bool)  # its predicate was false
        if task.args[access.arg].tag is Tag.NO_DEP and task.index not in observed.ran:
            return None  # it may write anything
        return observed.written(task, access.arg)


def coverage_findings(program: Program, observed: Observations | None) -> Iterator[FindingRecord]:
    coverage = Coverage(program, observed)
    for read in coverage.unwritten_reads():
        if severity := _severity(program, read.access, observed):
            tasks = () if read.access.arg == HOST else (read.access.who,)
            describe = partial(_describe_unwritten, program, read, severity)
            yield FindingRecord("unwritten_read", severity, tasks, read.access.view.buffer, describe)
    for buffer in program.buffers:
        for task, arg in program.uses.get(buffer.index, [])[-1:] if buffer.input_only else ():
            if program.tasks[task].args[arg].tag.writes:
                write = Access(task, arg, program.view_of(task, arg), True)
                yield FindingRecord(
                    "lost_write", "warning", (task,), buffer.index, partial(_describe_lost, program, write)
                )
    for buffer in coverage.unread_outputs():
        yield FindingRecord(
            "unread_output", "note", (buffer.owner,), buffer.index, partial(_describe_unread, program, buffer)
        )


def _severity(program: Program, read: Access, observed: Observations | None) -> Severity | None:
    """An InOut argument is often only written the first time, so only values can convict it."""
    if read.arg < 0:
        return "error"
    task = program.tasks[read.who]
    updates = task.args[read.arg].tag is Tag.INOUT
    if observed and task.index in observed.ran:
        if (task.index, read.arg) in observed.poison_matters:
            return "error"
        return None if updates else "note"
    if updates or (task.predicate and observed):
        return "note"
    return "warning" if task.manual else "error"


def _describe_unwritten(program: Program, read: UnwrittenRead, severity: Severity) -> Details:
    view, buffer = read.access.view, program.buffers[read.access.view.buffer]
    mask, name = read.elements.over(view), program.buffer_name(buffer.index)
    reader = site_of(program, read.access, mask)
    origin = 'A tensor with direction="out"' if buffer.owner == EXTERNAL else "New memory"
    rule = f"{origin} holds whatever bytes were there before, and no earlier task writes these elements."
    if severity == "note":
        rule += " That is harmless as long as the kernel does not use their values."
    fixes: tuple[Fix, ...]
    if buffer.owner == EXTERNAL:
        fixes = (
            Fix(
                f'Give `{name}` a value: drop direction="out".', f"g.tensor(data, name={name!r})", "ArgDirection.INOUT"
            ),
        )
    else:
        variable = cpp_name(program, buffer.whole)
        advice = "If several tasks each fill a part, allocate once and pass each of them a view as Output."
        fixes = (
            Fix(advice, f'{variable} = g.alloc(New({buffer.shape}, "{buffer.dtype}")).output', "alloc_tensors(info)"),
        )
        if not runtime_of(program).builds_first:
            python, cpp = f'New({buffer.shape}, "{buffer.dtype}", fill=0)', f"{variable}_info.set_initial_value(0);"
            fixes = (Fix(f"Give `{name}` an initial value, or have a task write all of it. {advice}", python, cpp),)
    where = f"{spell_region(mask)} of {spell_view(program, view)}"
    headline = f"{reader.who} reads {count(int(mask.sum()), 'element')} that nobody wrote: {where}"
    return Details(headline, rule, (reader,), fixes)


def _describe_unread(program: Program, buffer: Buffer) -> Details:
    owner, name = program.tasks[buffer.owner], program.buffer_name(buffer.index)
    rule = "No task reads it, and only external tensors are copied back to the host."
    if not program.known.orchestration:
        rule += " A read by the orchestration would not be visible in a capture."
    advice = f"If `{name}` is a result, write it into an external tensor; otherwise, drop it."
    site = Site(owner.label, owner.source, f"allocates {name}", buffer.whole)
    fix = Fix(advice, "Output(result)", "args.add_output(result);")
    return Details(f"Nobody reads `{name}`, an output of {owner.label}", rule, (site,), (fix,))


def _describe_lost(program: Program, write: Access) -> Details:
    site, name = site_of(program, write), program.buffer_name(write.view.buffer)
    rule = 'A tensor with direction="in" is not copied back to the host, and no later task reads this write.'
    fix = Fix(f'Drop direction="in" from `{name}`.', f"g.tensor(data, name={name!r})", "ArgDirection.INOUT")
    return Details(f"What {site.who} writes to `{name}` never reaches the host", rule, (site,), (fix,))


def _window(cells: Mask, view: View) -> Mask:
    return np.ndarray(view.shape, bool, cells, view.offset, view.strides)
