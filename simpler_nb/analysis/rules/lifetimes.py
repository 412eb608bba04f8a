"""Rules about memory that is used after its ring may have reclaimed it."""

from collections.abc import Iterator

from msgspec.structs import replace

from simpler_nb.analysis.findings.diagnostic import Diagnostic, GroupRecord, Severity, grouped
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.fixes import after_fix, cpp_name
from simpler_nb.analysis.findings.schedules import reuse_schedule
from simpler_nb.analysis.findings.variables import buffer_variable
from simpler_nb.analysis.ordering.lifetimes import StaleUse, Unretained
from simpler_nb.analysis.ordering.pairs import location_of
from simpler_nb.analysis.ordering.prefilter import HOST
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program, Scope
from simpler_nb.model.reachability import without_path
from simpler_nb.simulator.execution import Settings
from simpler_nb.support.lazy import mapped


class LateUse(Diagnostic, frozen=True, kw_only=True):
    """What the two rules share. `tasks` has the buffer's owner, and then the task that uses it, if a task does."""

    use: StaleUse
    can_run: bool  # whether a run could show the reuse

    @classmethod
    def of(cls, program: Program, use: StaleUse, severity: Severity) -> "LateUse":
        """Make the finding for one late use."""
        buffer = program.buffers[use.access.view.buffer]
        tasks = (buffer.owner,) if use.access.arg == HOST else (buffer.owner, use.access.who)
        can_run = program.known.kernels and severity != "note"
        return cls(severity=severity, tasks=tasks, buffer=buffer.index, use=use, can_run=can_run)

    @property
    def has_schedule(self) -> bool:
        return self.can_run

    def schedule(self, program: Program) -> Settings:
        return reuse_schedule(program, self.tasks[1:])

    def locations(self, program: Program) -> tuple[Location, Location]:
        """Return where the buffer is allocated, and where it is used."""
        buffer, owner = program.buffers[self.use.access.view.buffer], program.tasks[self.tasks[0]]
        allocates = f"allocates {program.buffer_name(buffer.index)} in {program.scopes[owner.scope].label}"
        return Location(owner.label, owner.source, allocates, buffer.whole), location_of(program, self.use.access)


class UseAfterScope(LateUse, frozen=True, kw_only=True):
    """A tensor is used after the end of the scope that allocated it.

    When a scope ends, the runtime may give its tensors' memory to later tasks. Allocate the tensor in an outer scope.
    In a real capture whose heap was never reused, this is a warning.
    """

    name = "use_after_scope"
    example = RuleExample("""
        + t = g.alloc(New(4)).output
          with g.scope():
        -     t = g.submit(fill, New(4), 1.0).output
        +     g.submit(fill, Output(t), 1.0)
          g.submit(copy, Input(t), Output(y))
    """)

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        """Correct real programs count on heaps that are too large to be reused."""
        may_be_reused = facts.program.known.orchestration or (facts.execution and facts.execution.heap_reused)
        for use in facts.lifetimes.stale:
            if use.after_scope:
                yield cls.of(facts.program, use, "error" if may_be_reused else "warning")

    def describe(self, program: Program) -> Message:
        buffer, locations = program.buffers[self.use.access.view.buffer], self.locations(program)
        name = program.buffer_name(buffer.index)
        why = (
            "The end of a scope does not wait for anything. It lets the runtime give the scope's memory to later "
            "tasks. A large heap only makes that rarer."
        )
        if self.severity == "warning":
            why += " In this run no heap memory was reused, so the values were still intact."
        shared = _common_scope(program, program.tasks[buffer.owner].scope, self.use.scope)
        advice = f"Allocate `{name}` earlier, in {shared.label}, which is open at both uses. Pass it as an Output."
        python = f'{buffer_variable(program, buffer.index)} = g.alloc(New({buffer.shape}, "{buffer.dtype}")).output'
        info = f"{cpp_name(program, buffer.whole)}_info"
        cpp = f"TaskOutputTensors outer = alloc_tensors({info}); args.add_output(outer.get_ref(0));"
        headline = f"`{name}` is used by {locations[1].who} after its scope has ended"
        return Message(headline, why, locations, (Fix(advice, python, cpp),))

    def in_pypto(self, program: Program, message: Message) -> Message:
        name = program.buffer_name(self.use.access.view.buffer)
        advice = f"Create `{name}` earlier, outside the scope, loop or branch that it is used after."
        return replace(message, fixes=(Fix(advice, f"{name} = pl.create_tensor(...)"),))


class UnretainedUse(LateUse, frozen=True, kw_only=True):
    """A task uses a tensor, but nothing keeps that tensor's memory allocated until the task has run.

    Normally a task gets an edge from the task that allocated the tensor, and that edge retains the memory. A task in a
    manual scope does not get the edge, and neither does a predicate. Add it by hand. This is an error if a run shows
    the memory being reused, and a note if the memory cannot be reused in time.
    """

    name, usual_severity = "unretained", "warning"
    example = RuleExample("""
          with g.scope(manual=True):
              maker = g.submit(fill, New(4), 1.0)
        -     g.submit(copy, Input(maker.output), Output(y), after_wait=[maker])
        +     g.submit(copy, Input(maker.output), Output(y), after=[maker])
          with g.scope():  # this task may be given the same memory
              later = g.submit(fill, New(4), 2.0)
              g.submit(copy, Input(later.output), Output(x))
    """)

    @classmethod
    def groups(cls, facts: Facts) -> Iterator[GroupRecord]:
        program = facts.program
        yield from grouped(
            facts, (cls.of(program, use, "warning") for use in facts.lifetimes.stale if not use.after_scope)
        )
        if harmless := _without_path_from_alloc(program, facts.lifetimes.harmless):
            notes = mapped(harmless, lambda use: cls.of(program, use.as_stale(program), "note"))
            yield GroupRecord((cls.name, "alloc"), "note", notes, rank=(1, 1))

    def describe(self, program: Program) -> Message:
        access, locations = self.use.access, self.locations(program)
        owner, user = (program.tasks[task] for task in self.tasks)
        name = program.buffer_name(access.view.buffer)
        headline = f"{user.label} uses `{name}` without retaining the task that allocated it"
        if self.severity == "note":
            why = "A manual scope adds no edge for that. It does no harm here: the memory cannot be reused in time."
            return Message(headline, why, locations)
        if access.arg >= 0 and not user.manual:
            why = "The runtime should have added an edge that keeps the memory allocated, but the file lacks it."
        else:
            why = (
                "No edge keeps the memory allocated, because the runtime adds none in a manual scope or for a "
                "predicate. Once the scope has ended, the memory can be reused while the task is still waiting."
            )
        return Message(headline, why, locations, (after_fix(program, owner, user),))


def _without_path_from_alloc(program: Program, uses: list[Unretained]) -> list[Unretained]:
    from_allocs = [use for use in uses if use.arg >= 0 and program.tasks[use.owner].kind == "alloc"]
    if not from_allocs:
        return []
    missing = without_path([task.producers for task in program.tasks], [(use.owner, use.task) for use in from_allocs])
    return [use for use in from_allocs if (use.owner, use.task) in missing]


def _common_scope(program: Program, one: int, other: int) -> Scope:
    while one != other:
        one, other = sorted((one, other))
        other = program.scopes[other].parent
    return program.scopes[one]
