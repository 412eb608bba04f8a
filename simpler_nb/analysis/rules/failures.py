"""Rules about a program that does not run to its end, or whose measured run contradicts its edges."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from msgspec.structs import replace

from simpler_nb.analysis.findings.diagnostic import Diagnostic, GroupRecord, grouped
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.fixes import retag_fix
from simpler_nb.analysis.findings.pypto import as_compiler_bug
from simpler_nb.analysis.ordering.pairs import Access
from simpler_nb.analysis.rules.signals.deadlocks import lack_of_cores
from simpler_nb.analysis.timing.critical_path import contradicted_edges
from simpler_nb.analysis.timing.sizing import roomy_machine
from simpler_nb.backends.native.interface import KernelStop
from simpler_nb.building.tensormap import entries_added, entries_removed
from simpler_nb.model.errors import TIMEOUT, KernelFailure
from simpler_nb.model.labels import format_view
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program, Tag, runtime_of
from simpler_nb.model.trace import NEVER, State
from simpler_nb.simulator.execution import Failure, Settings, schedule
from simpler_nb.simulator.machine import Profile
from simpler_nb.simulator.stopping import waiting_for
from simpler_nb.support.text import count, listing

_MOST_WAITING = 6
_WHY_STOPPED = {
    "outside_view": (
        "A kernel applies start_offset, shapes and strides by itself, and nothing checks the result. On the device "
        "this access reaches another tensor, or faults. It was stopped here, and no later task ran."
    ),
    "tile_overflow": "TASSIGN puts a tile at any address. The instruction was stopped here, and no later task ran.",
    "negative_extent": (
        "A negative length counts as a huge one, so the device hangs or traps. The instruction was stopped here, and "
        "no later task ran."
    ),
    "missing_argument": (
        "On the device, that element holds what an earlier task left there. Here it is 0, and the kernel then failed. "
        "No later task ran."
    ),
    "unfinished": "The real runtime reports such a task as code 100. It was stopped here, and no later task ran.",
}


class RunFault(Diagnostic, frozen=True, kw_only=True):
    """The runtime gives up before the end, with one of its error codes.

    The most common cause is a ring that is too small for a scope. The message names the task that was refused, and the
    sizes that would work.
    """

    name = "fault"
    example = RuleExample("""
          for _ in range(5):
        -     g.submit(fill, InOut(x), 1.0)
        +     with g.scope():
        +         g.submit(fill, InOut(x), 1.0)
          try:
              run = g.run(snb.Machine(task_window=4))
          except snb.Fault as fault:
              run = fault.run
          print(run.check())
    """)

    failure: Failure
    on_any_machine: bool = False

    @classmethod
    def groups(cls, facts: Facts) -> Iterable[GroupRecord]:
        return grouped(facts, cls.find(facts), rank=(-2,))

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        failure = facts.execution.failure if facts.execution else None
        if failure and failure.diagnosis:
            yield cls(severity="error", tasks=failure.involved, failure=failure)
        elif failure and (failure.unfinished or failure.task < 0):
            return
        elif failure and not _has_its_own_finding(failure, facts):
            yield cls(severity="error", tasks=(failure.task,), failure=failure)
        elif failure := _failure_on_any_machine(facts.program):
            yield cls(severity="error", tasks=(failure.task,), failure=failure, on_any_machine=True)

    def describe(self, program: Program) -> Message:
        if self.failure.diagnosis:
            return self.failure.diagnosis
        task, code = program.tasks[self.failure.task], self.failure.code
        who = "the orchestration" if task.fatal else task.label
        how = f" with code {code} ({program.target.fault_name(code)})" if code else ""
        headline = f"{'On any machine, the' if self.on_any_machine else 'The'} run stops at {who}{how}"
        return Message(headline, self.failure.message, (Location(who, task.source, "stops here"),))


class FailedKernel(Diagnostic, frozen=True, kw_only=True):
    """A kernel raises an exception, returns its result instead of writing it, or crashes.

    No later task was run, so only the declared views of later tasks were checked. Correct the kernel, and check again.
    """

    name = "kernel_error"
    example = RuleExample("""
          @snb.kernel("aiv")
          def double(source, out):
        -     return source * 2
        +     out[...] = source * 2

          g.submit(double, Input(x), Output(y))
    """)

    error: KernelFailure

    @property
    def kind(self) -> str:
        return self.error.kind if isinstance(self.error, KernelStop) else self.name

    @classmethod
    def groups(cls, facts: Facts) -> Iterable[GroupRecord]:
        if (error := facts.accesses.failure) is None or facts.accesses.signals.standstill:
            return ()
        arg = error.arg if isinstance(error, KernelStop) else -1
        buffer = facts.program.view_of(error.task, arg).buffer if arg >= 0 else None
        finding = cls(severity="error", tasks=(error.task,), buffer=buffer, error=error)
        return grouped(facts, [finding], rank=(-1,) if finding.kind == Unfinished.name else None)

    def describe(self, program: Program) -> Message:
        task, stop = program.tasks[self.tasks[0]], self.error
        if not isinstance(stop, KernelStop):
            why = "No later task ran. g.run() shows the traceback, and run.replay(task) calls the kernel again."
            return Message(str(stop), why, (Location(task.label, task.source, "is submitted"),))
        drawn = stop.access if stop.access and stop.access.offset >= 0 and min(stop.access.strides) >= 0 else None
        view = task.args[stop.arg].view if stop.arg >= 0 else None
        given = f"is given {format_view(program, view)} (argument {stop.arg})" if view else "is submitted"
        locations = [Location(task.label, task.source, given, view)]
        if stop.source or drawn:
            locations.insert(0, Location(f"kernel `{task.kernel_name}`", stop.source, stop.does, drawn))
        fixes = []
        if stop.kind == "input_write" and view:
            fixes.append(retag_fix(program, Access(task.index, stop.arg, view, True), Tag.INOUT))
        if stop.kind == "negative_extent":
            fixes.append(Fix("Skip the tile when no rows or columns are left, or end the loop earlier."))
        why = _WHY_STOPPED.get(stop.kind, "It ran in its own process, so nothing else was harmed. No later task ran.")
        why = f"{why} {stop.printed}".strip()
        return Message(f"{task.label} {stop.does}", why, tuple(locations), tuple(fixes), is_pair=False)

    def in_pypto(self, program: Program, message: Message) -> Message:
        if self.kind in ("input_write", "tile_overflow", "missing_argument"):
            return as_compiler_bug(message)
        if self.kind == "outside_view" and self.buffer is not None:
            name = program.buffer_name(self.buffer)
            advice = (
                f"Keep the offset and the shape on that line inside `{name}`. For a last tile that is only partly "
                "inside, give a `valid_shape`."
            )
            return replace(message, fixes=(Fix(advice),))
        return message


class OutsideView(Diagnostic, frozen=True, kw_only=True):
    """A C++ kernel writes outside the view that it was given, or reads outside the whole tensor.

    A kernel gets an address, an offset, a shape and strides, and must keep to them by itself. On the device, such an
    access damages another tensor or faults. Check that the kernel adds `start_offset`, and uses the view's shape.
    In a tile kernel, this is a load or a store that lies wholly outside its tensor.
    """

    name = "outside_view"  # found and described by KernelError, since the access stops the kernel
    example = RuleExample(
        """
          // In the orchestration
          args.add_inout(y);
          rt_submit_aiv_task(KERNEL, args);
          // In the kernel, where `values` points at argument 0
        - for (int i = 0; i <= 64; i++) values[i] = 1;
        + for (int i = 0; i < 64; i++) values[i] = 1;
          dcci(values, cache_line_t::ENTIRE_DATA_CACHE);
    """,
        "cpp",
    )


class Unfinished(Diagnostic, frozen=True, kw_only=True):
    """A task started and never ended.

    The real runtime reports this as code 100 after a timeout. Look in the kernel for a loop that may not end, or a
    wait that nothing answers.
    """

    name = "unfinished"
    example = RuleExample("""
          @snb.kernel("aiv")
          def wait_for(flag):
              while flag[0] == 0:
                  pass

        + g.submit(fill, Output(x), 1.0)
          g.submit(wait_for, Input(x))
    """)

    waiting: dict[int, tuple[int, ...]]  # the first tasks that never start, each with the producers that it lacks
    total_waiting: int
    logged: bool

    @classmethod
    def groups(cls, facts: Facts) -> Iterable[GroupRecord]:
        return grouped(facts, cls.find(facts), rank=(-1,))

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        if facts.execution is None or facts.execution.failure is None:
            return
        if facts.execution.logged and facts.execution.logged.leading_trap:  # whose finding names the task already
            return
        tasks, trace, logged = facts.program.tasks, facts.execution.trace, facts.execution.logged is not None
        for task in facts.execution.failure.unfinished:
            behind = sorted(waiting_for(facts.program, [task]))
            waiting = {
                other: tuple(at for at in tasks[other].producers if trace.step_of(at, State.COMPLETED) == NEVER)
                for other in behind[:_MOST_WAITING]
            }
            yield cls(severity="error", tasks=(task,), waiting=waiting, total_waiting=len(behind), logged=logged)

    def describe(self, program: Program) -> Message:
        tasks, task = program.tasks, program.tasks[self.tasks[0]]
        locations = [Location(task.label, task.source, "is dispatched, and never ends")]
        for other, producers in self.waiting.items():
            awaited = listing([tasks[producer].label for producer in producers])
            locations.append(Location(tasks[other].label, tasks[other].source, f"never starts: it waits for {awaited}"))
        why = "The log shows it on a core." if self.logged else "The files show its start, but not its end."
        why += " Its dumped outputs are incomplete, so they are not compared."
        if self.total_waiting > len(self.waiting):
            why += f" In all, {count(self.total_waiting, 'task')} wait for it."
        advice = f"Look in `{task.kernel_name}` for a loop or a wait that may not end."
        fix = Fix(f"{advice} If you check the scene test, the kernel is run here and its line is reported.")
        return Message(f"{task.label} started and never ended", why, tuple(locations), (fix,))


class ContradictedEdge(Diagnostic, frozen=True, kw_only=True):
    """In the measured timing, a task starts before one of its producers has finished.

    Usually the graph and the timing come from two different programs. Check that all the files are from the same one.
    """

    name, usual_severity = "timing", "warning"
    example = RuleExample(
        """
        - simpler-nb check after_the_edit before_the_edit/chip_swimlane_records.json
        + simpler-nb check after_the_edit
    """,
        "shell",
    )

    overlap: float  # in microseconds

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        if facts.execution:
            for producer, consumer, overlap in contradicted_edges(facts.program, facts.execution.trace):
                yield cls(severity="warning", tasks=(producer, consumer), overlap=overlap)

    def describe(self, program: Program) -> Message:
        first, last = (program.tasks[task] for task in self.tasks)
        why = "Either the graph and the timing come from different programs, or the runtime ignored the edge."
        locations = (
            Location(first.label, first.source, "is the producer"),
            Location(last.label, last.source, f"starts {self.overlap:.3g} µs too early"),
        )
        return Message(f"The measured timing contradicts the edge from {first.label} to {last.label}", why, locations)


def _has_its_own_finding(failure: Failure, facts: Facts) -> bool:
    """Whether a kernel stopped the run, in a way that another rule reports."""
    accesses = facts.accesses
    if failure.code == TIMEOUT and (accesses.signals.standstill or lack_of_cores(facts)):
        return True
    fails_in_order = accesses.failure is not None and accesses.failure.task == failure.task
    return failure.code is None and (fails_in_order or any(task == failure.task for task, _ in accesses.input_writes))


def _failure_on_any_machine(program: Program) -> Failure | None:
    """Return the fault that no ring size can prevent, if there is one.

    Only the runtime's fixed limits cause such a fault, so a program that is far from them is not scheduled at all.
    """
    if not program.known.kernels or program.lanes:
        return None
    rules = program.target.dependencies
    entries = accumulate(entries_added(task, rules) - len(entries_removed(task, rules)) for task in program.tasks)
    may_fill_tensormap = max(entries, default=0) > program.target.limits.tensormap_entries
    if may_fill_tensormap or runtime_of(program).builds_first or any(task.sync_start for task in program.tasks):
        return schedule(program, Settings(roomy_machine(program), profile=Profile.NONE)).failure
    return None
