"""Rules about values that go missing: memory that nobody wrote, and results that nobody reads."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.findings.diagnostic import Diagnostic, Severity
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.fixes import cpp_name
from simpler_nb.analysis.findings.pypto import inout_fix, is_pipe_buffer
from simpler_nb.analysis.findings.variables import buffer_variable
from simpler_nb.analysis.ordering.pairs import Access, location_of
from simpler_nb.analysis.ordering.prefilter import HOST
from simpler_nb.analysis.timing.sizing import roomy_machine
from simpler_nb.analysis.values.coverage import Coverage, EarlyRead
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.ignored import is_result
from simpler_nb.backends.backend import Backend
from simpler_nb.backends.numpy.probes import nearest
from simpler_nb.model.accesses import Accesses, within
from simpler_nb.model.dtypes import bits
from simpler_nb.model.geometry.view import EXTERNAL
from simpler_nb.model.labels import format_region, format_view
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program, Tag, Use, runtime_of
from simpler_nb.simulator.execution import Settings, schedule
from simpler_nb.support.text import count


class UnwrittenRead(Diagnostic, frozen=True, kw_only=True):
    """A task reads elements that no earlier task has written.

    A new tensor holds leftover bytes until a task writes it, and so does a tensor that is passed as an output only.
    Give the tensor an initial value, or have a task write all of it first. This is a note if the leftover values reach
    no result.
    """

    name = "unwritten_read"
    example = RuleExample("""
        - t = g.alloc(New(4)).output
        + t = g.alloc(New(4, fill=0)).output
          g.submit(fill, Output(t[:2]), 1.0)
          g.submit(copy, Input(t), Output(y))
    """)

    read: EarlyRead

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        reads = [read for read in facts.coverage.unwritten_reads() if _really_read(read, facts.accesses)]
        harmful = _reaching_a_result(facts.backend, reads) if facts.backend else set(facts.accesses.poison_matters)
        for read in reads:
            if severity := _severity(read.access, facts.accesses, harmful):
                tasks = () if read.access.arg == HOST else (read.access.who,)
                yield cls(severity=severity, tasks=tasks, buffer=read.access.view.buffer, read=read)

    def describe(self, program: Program) -> Message:
        view, buffer = self.read.access.view, program.buffers[self.read.access.view.buffer]
        mask, name = self.read.elements.over(view), program.buffer_name(buffer.index)
        reader = location_of(program, self.read.access, mask)
        where = f"{format_region(mask)} of {format_view(program, view)}"
        headline = f"{reader.who} reads {count(int(mask.sum()), 'element')} that nobody wrote: {where}"
        origin = "A tensor that is passed as an output only" if buffer.owner == EXTERNAL else "A new tensor"
        why = f"{origin} holds leftover bytes, and no earlier task writes these elements."
        if self.severity == "note":
            return Message(headline, f"{why} That does no harm as long as their values reach no result.", (reader,))
        shape = f'{buffer.shape}, "{buffer.dtype}"'
        in_parts = "If several tasks each fill a part, allocate it once and pass each task a view of it as an Output."
        if buffer.owner == EXTERNAL:
            fix = _inout_fix(name)
        elif runtime_of(program).has_fills:
            advice = f"Give `{name}` an initial value, or have a task write all of it. {in_parts}"
            fix = Fix(advice, f"New({shape}, fill=0)", f"{cpp_name(program, buffer.whole)}_info.set_initial_value(0);")
        else:
            python = f"{buffer_variable(program, buffer.index)} = g.alloc(New({shape})).output"
            fix = Fix(in_parts, python, "alloc_tensors(info)")
        return Message(headline, why, (reader,), (fix,))

    def in_pypto(self, program: Program, message: Message) -> Message:
        buffer = program.buffers[self.read.access.view.buffer]
        name = program.buffer_name(buffer.index)
        if buffer.owner == EXTERNAL:
            return replace(message, fixes=(inout_fix(name),))
        advice = f"Have a task write these elements first, or give `{name}` an initial value."
        return replace(message, fixes=(Fix(advice, f"{name} = pl.create_tensor(..., init_value=0)"),))


class LostWrite(Diagnostic, frozen=True, kw_only=True):
    """The last write to a tensor is lost, because the tensor was passed as an input only.

    The runtime does not copy such a tensor back to the host. If the value is a result, pass the tensor in both
    directions.
    """

    name, usual_severity = "lost_write", "warning"
    example = RuleExample("""
        - x = g.tensor(np.zeros(4, "float32"), name="x", direction="in")
        + x = g.tensor(np.zeros(4, "float32"), name="x", direction="inout")
          g.submit(fill, Output(x), 1.0)
    """)

    write: Access

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        program = facts.program
        for buffer in program.buffers:
            if buffer.input_only and buffer.index in program.uses:
                task, position = program.uses[buffer.index][-1]
                if program.tasks[task].args[position].tag.writes:
                    write = Access(task, position, program.view_of(task, position), True)
                    yield cls(severity="warning", tasks=(task,), buffer=buffer.index, write=write)

    def describe(self, program: Program) -> Message:
        writer, name = location_of(program, self.write), program.buffer_name(self.write.view.buffer)
        why = "A tensor that is passed as an input only is not copied back, and no later task reads this write."
        headline = f"What {writer.who} writes to `{name}` never reaches the host"
        return Message(headline, why, (writer,), (_inout_fix(name),))

    def in_pypto(self, program: Program, message: Message) -> Message:
        return replace(message, fixes=(inout_fix(program.buffer_name(self.write.view.buffer)),))


class UnreadOutput(Diagnostic, frozen=True, kw_only=True):
    """No task reads a tensor that a task allocated.

    Only the tensors that the host passed in are copied back to it. If this one is a result, write it into one of those.
    If it is scratch space, nothing is wrong.
    """

    name, usual_severity = "unread_output", "note"
    example = RuleExample("""
        - g.submit(copy, Input(x), New(4))
        + g.submit(copy, Input(x), Output(y))
    """)

    buffer: int

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        return (cls(severity="note", tasks=(b.owner,), buffer=b.index) for b in facts.coverage.unread_outputs())

    def describe(self, program: Program) -> Message:
        owner, name = program.tasks[self.tasks[0]], program.buffer_name(self.buffer)
        why = "No task reads it, and only external tensors are copied back to the host."
        if not program.known.orchestration:
            why += " A capture does not show reads by the orchestration."
        location = Location(owner.label, owner.source, f"allocates {name}", program.buffers[self.buffer].whole)
        advice = f"If `{name}` is a result, write it into an external tensor."
        fix = Fix(advice, "Output(result)", "args.add_output(result);")
        return Message(f"Nobody reads `{name}`, an output of {owner.label}", why, (location,), (fix,))


def harmful_reads(backend: Backend) -> set[Use]:
    """The arguments through which unwritten memory reaches a result."""
    return _reaching_a_result(backend, list(Coverage(backend.observe()).unwritten_reads()))


def _inout_fix(name: str) -> Fix:
    return Fix(
        f"Pass `{name}` in both directions.", f'g.tensor(data, name={name!r}, direction="inout")', "ArgDirection.INOUT"
    )


def _really_read(read: EarlyRead, accesses: Accesses) -> bool:
    """False only where a recording shows that the kernel kept away from the unwritten elements."""
    view, access = read.access.view, accesses.recorded.get((read.access.who, read.access.arg))
    if access is None:
        return True
    taken = within(access.read, view) | within(access.added, view)
    return bool(taken) and bool((taken.over(view) & read.elements.over(view)).any())


def _reaching_a_result(backend: Backend, reads: list[EarlyRead]) -> set[Use]:
    """Return the reads of unwritten memory that matter: filling that memory differently changes a result."""
    accesses = backend.observe()
    program, used, coverage = accesses.program, accesses.poison_matters, Coverage(accesses)
    suspects = {use: read.access.view.buffer for read in reads if (use := (read.access.who, read.access.arg)) in used}
    if not suspects or accesses.failure:
        return set(suspects)
    flow = Dataflow(schedule(program, Settings(roomy_machine(program))), backend)
    results = [buffer for buffer in program.uses if is_result(program, buffer) and not is_pipe_buffer(program, buffer)]
    results += [access.view.buffer for access in program.host_accesses.values()]
    results += [task.predicate.view.buffer for task in program.tasks if task.predicate]
    largest, affected = max(abs(used[use]) for use in suspects) or 1.0, set[int]()
    for number in (0.0, largest, -largest):
        other = backend.refilled({at: nearest(number, program.buffers[at].dtype) for at in suspects.values()})
        for view in (program.buffers[buffer].whole for buffer in dict.fromkeys(results)):
            usual, changed = backend.reference().dump.final(view), other.final(view)
            if not isinstance(usual, np.ndarray) or not isinstance(changed, np.ndarray):
                return set(suspects)
            if (differs := (bits(usual) != bits(changed)) & ~coverage.unwritten(view)).any():
                affected.update(task for task, _ in flow.responsible(view, differs))
    upstream_tasks = flow.upstream_tasks(affected, ())
    return {use for use in suspects if use[0] in upstream_tasks}


def _severity(read: Access, accesses: Accesses, harmful: set[Use]) -> Severity | None:
    """A kernel often only writes an InOut argument the first time, so only values can show that it reads it."""
    if read.arg < 0:
        return "error"
    task = accesses.program.tasks[read.who]
    updates = task.args[read.arg].tag is Tag.INOUT
    if task.index in accesses.ran:
        if (task.index, read.arg) in accesses.poison_matters:
            return "error" if (task.index, read.arg) in harmful else "note"
        return None if updates else "note"
    if updates or (task.predicate and accesses.ran) or accesses.program.known.generated:
        return "note"
    return "warning" if task.manual else "error"
