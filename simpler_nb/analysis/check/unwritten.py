"""Findings about values that go missing: reads of memory that nobody wrote, and results that nobody reads."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from simpler_nb.analysis.check.findings import Details, FindingRecord, Fix, Severity
from simpler_nb.analysis.check.fixes import cpp_name
from simpler_nb.analysis.check.variables import buffer_variable
from simpler_nb.analysis.ordering.pairs import Access, Site, site_of
from simpler_nb.analysis.ordering.screening import HOST
from simpler_nb.analysis.timing.sizing import roomy_machine
from simpler_nb.analysis.values.coverage import Coverage, UnwrittenRead
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.noise import is_result
from simpler_nb.machine.accesses import Accesses, within
from simpler_nb.machine.backend import Backend
from simpler_nb.machine.execution import Settings, schedule
from simpler_nb.machine.probes import nearest
from simpler_nb.machine.runtimes import runtime_of
from simpler_nb.program.dtypes import bits
from simpler_nb.program.geometry.view import EXTERNAL, Buffer
from simpler_nb.program.records import Program, Tag, Use
from simpler_nb.program.spelling import spell_region, spell_view
from simpler_nb.program.text import count


def coverage_findings(program: Program, accesses: Accesses, backend: Backend | None) -> Iterator[FindingRecord]:
    coverage = Coverage(accesses)
    reads = [read for read in coverage.unwritten_reads() if _really_read(read, accesses)]
    harmful = set(accesses.poison_matters)
    if backend:
        harmful = _reaching_a_result(program, backend, coverage, reads)
    for read in reads:
        if severity := _severity(program, read.access, accesses, harmful):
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


def _really_read(read: UnwrittenRead, accesses: Accesses) -> bool:
    access = read.access
    if access.arg < 0 or not accesses.is_recorded(access.who):
        return True
    usage = accesses.recorded[access.who, access.arg]
    taken = within(usage.read, access.view) | within(usage.added, access.view)
    return bool(taken) and bool((taken.over(access.view) & read.elements.over(access.view)).any())


def harmful_reads(program: Program, backend: Backend) -> set[Use]:
    coverage = Coverage(backend.observe())
    return _reaching_a_result(program, backend, coverage, list(coverage.unwritten_reads()))


def _reaching_a_result(program: Program, backend: Backend, coverage: Coverage, reads: list[UnwrittenRead]) -> set[Use]:
    """Of the reads whose garbage a kernel passes on, those with which other garbage gives another result."""
    used = backend.observe().poison_matters
    suspects = {use: read.access.view.buffer for read in reads if (use := (read.access.who, read.access.arg)) in used}
    if not suspects or backend.observe().failure:
        return set(suspects)
    flow = Dataflow(schedule(program, Settings(roomy_machine(program))), backend)
    results = [buffer for buffer in program.uses if is_result(program, buffer)]
    results += [a.view.buffer for a in program.host_accesses.values()] + [
        t.predicate.view.buffer for t in program.tasks if t.predicate
    ]
    largest, affected = max(abs(used[use]) for use in suspects) or 1.0, set[int]()
    for number in (0.0, largest, -largest):
        other = backend.refilled(
            {buffer: nearest(number, program.buffers[buffer].dtype) for buffer in suspects.values()}
        )
        for view in (program.buffers[buffer].whole for buffer in dict.fromkeys(results)):
            usual, changed = backend.reference().dump.final(view), other.final(view)
            if not isinstance(usual, np.ndarray) or not isinstance(changed, np.ndarray):
                return set(suspects)
            if (differs := (bits(usual) != bits(changed)) & ~coverage.unwritten(view)).any():
                affected.update(task for task, _ in flow.responsible(view, differs))
    feeders = flow.feeders(affected, ())
    return {use for use in suspects if use[0] in feeders}


def _severity(program: Program, read: Access, accesses: Accesses, harmful: set[Use]) -> Severity | None:
    """An InOut argument is often only written the first time, so only values can convict it."""
    if read.arg < 0:
        return "error"
    task = program.tasks[read.who]
    updates = task.args[read.arg].tag is Tag.INOUT
    if task.index in accesses.ran:
        if (task.index, read.arg) in accesses.poison_matters:
            return "error" if (task.index, read.arg) in harmful else "note"
        return None if updates else "note"
    if updates or (task.predicate and accesses.ran):
        return "note"
    return "warning" if task.manual else "error"


def _describe_unwritten(program: Program, read: UnwrittenRead, severity: Severity) -> Details:
    view, buffer = read.access.view, program.buffers[read.access.view.buffer]
    mask, name = read.elements.over(view), program.buffer_name(buffer.index)
    reader = site_of(program, read.access, mask)
    origin = 'A tensor with direction="out"' if buffer.owner == EXTERNAL else "New memory"
    rule = f"{origin} holds whatever bytes were there before, and no earlier task writes these elements."
    if severity == "note":
        rule += " That is harmless as long as their values reach no result."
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
            Fix(
                advice,
                f'{buffer_variable(program, buffer.index)} = g.alloc(New({buffer.shape}, "{buffer.dtype}")).output',
                "alloc_tensors(info)",
            ),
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
