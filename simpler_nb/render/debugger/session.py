"""Answers the browser's requests about one execution."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from simpler_nb.analysis.check.checker import check
from simpler_nb.analysis.check.witness import Witness, witness
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.analysis.inner import Inner
from simpler_nb.analysis.nodes import nodes_of
from simpler_nb.analysis.stepping_in import step_into
from simpler_nb.analysis.values.compare import compare
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.verdict import Verdict
from simpler_nb.backends.backend import Backend, execute
from simpler_nb.model import events
from simpler_nb.model.dump import Unknown
from simpler_nb.model.program import SourceLine
from simpler_nb.model.trace import State
from simpler_nb.render import messages
from simpler_nb.render.cards.planes import COLOUR_STOPS, LEAST_COLOUR_RANGE
from simpler_nb.render.debugger import requests
from simpler_nb.render.debugger.panes import columns
from simpler_nb.render.debugger.panes.compared import Compared
from simpler_nb.render.debugger.panes.cpp import cpp_listing, is_built_in_python
from simpler_nb.render.debugger.panes.details import TASKS_PER_PAGE, TaskDetails, Views
from simpler_nb.render.debugger.panes.moments import Moments
from simpler_nb.render.debugger.panes.pictures import Pictures
from simpler_nb.render.debugger.panes.rings import rings_of
from simpler_nb.render.debugger.panes.source import LineNumbers, blamed_lines
from simpler_nb.render.debugger.panes.timing import TimingAnswers
from simpler_nb.render.debugger.panes.values import Values
from simpler_nb.render.debugger.panes.verdicts import VerdictsBuilder, listed_groups, tells_of_failure
from simpler_nb.simulator.execution import Execution
from simpler_nb.support.collector import collector_paused


class Session:
    """One execution that is open in the debugger.

    Without golden values, the run is compared with submission order. `compare_again` compares another run of the
    Program with the same golden values. `about` says how this run came about.
    """

    def __init__(
        self,
        execution: Execution,
        report: ReportRecord,
        comparison: Verdict | None = None,
        found: Witness | None = None,
        notes: Iterable[str] = (),
        inner: Inner | None = None,
        compare_again: Callable[[Execution], Verdict] | None = None,
        about: str = "",
        title: str = "",
        backend: Backend | None = None,
    ) -> None:
        self.backend = backend
        self.execution, self.program, self.trace, self.report = execution, execution.program, execution.trace, report
        places = (task.source.place for task in self.program.tasks if task.source)
        self.title = title or next((f"A run of {place}" for place in places), "A modelled run")
        self._found, self._notes, self._inner, self._compare_again = found, list(notes), inner, compare_again
        self._about = about
        of_witness = found.comparison if found else None
        self.comparison = comparison or of_witness
        if self.comparison is None and backend:
            self.comparison = compare(execution, None, {}, backend=backend)
        flow, self._compared = Dataflow(execution, backend), Compared(self.program, self.comparison, of_witness)
        self._signal_order = flow.signal_order
        self._groups = listed_groups(report, execution)
        self.views, self.lines = Views(self.program), LineNumbers(execution, self._named_lines())
        self.kernels = columns.tasks_by_kernel(self.program)
        self.moments = Moments(flow, self._compared, self.views)
        self.pictures = Pictures(self.program, self._groups, flow.signal_order.edges)
        self._values = Values(flow, self._compared, self.moments)
        self._details = TaskDetails(execution, backend, self.views, list(self.kernels), flow.signal_order.edges)
        self._timing = TimingAnswers(execution, backend)
        self._events = columns.EventColumns(execution, self.lines)

    @cached_property
    def scene(self) -> messages.Overview:
        """The first message that the browser gets about this run."""
        trace, failure = self.trace, self.execution.failure
        builder = VerdictsBuilder(
            self.execution, self.backend, self.report, self.comparison, self._compared, self.moments
        )
        pane = self._inner.pane(trace) if self._inner else None
        return messages.Overview(
            steps=len(trace),
            measured=trace.measured,
            duration=trace.time_at(len(trace)),
            lanes=trace.lanes,
            pinned=bool(self.program.lanes),
            orchestrated=bool(trace.rings),
            has_values=self._has_values(),
            has_source=self.lines.has_text,
            has_cpp=self._inner is None and is_built_in_python(self.program),
            can_fork=self.program.known.kernels,
            shows_allocs=self.pictures.folding.shows_allocs,
            refused=failure.task if failure else -1,
            sentences=[template.sentence for template in events.TEMPLATES],
            lines=[(str(line), line.text) for line in self.lines.all],
            layers=self.pictures.folding.parts.layers,
            chunk_length=columns.EVENTS_PER_CHUNK,
            page_length=TASKS_PER_PAGE,
            colour_stops=COLOUR_STOPS,
            least_colour_range=LEAST_COLOUR_RANGE,
            inner=pane,
            memory=self._inner.memory() if self._inner else None,
            verdicts=builder.verdicts(self._notes, self._about, self._found),
        )

    def answer(self, request: requests.Question) -> messages.Packet:
        """Answer one request."""
        with collector_paused():
            match request:
                case requests.AskRun():
                    return columns.run_columns(self.execution, self.lines, self.kernels, self._signal_order)
                case requests.AskEvents(chunk):
                    return self._events.chunk(chunk)
                case requests.AskRings():
                    return rings_of(self.execution)
                case requests.AskSource():
                    return self.lines.files
                case requests.AskCpp():
                    return cpp_listing(self.program)
                case requests.AskTiming():
                    return self._timing.page()
                case requests.AskChanges():
                    return self._timing.changes()
                case requests.AskGraph() | requests.AskNear():
                    return self.pictures.picture(request)
                case requests.AskDetails(page):
                    return self._details.page(page)
                case requests.AskEdge(pred, succ):
                    return self._details.edge(pred, succ)
                case requests.AskStages(task):
                    return self.moments.stages(task)
                case requests.AskHistory(view):
                    return self.moments.history(view)
                case requests.AskValue(moment):
                    return self._values.value(moment)
                case requests.AskCut(moment, cut):
                    return self._values.cut(moment, cut)

    def stepping_requests(self) -> Iterator[requests.Question]:
        """List the other requests that the browser needs answered before it can step."""
        yield from map(requests.AskEvents, range(self._events.chunks))
        yield requests.AskSource()
        if self.scene.has_cpp and len(self.program.tasks) <= TASKS_PER_PAGE:
            yield requests.AskCpp()
        if self.trace.rings:
            yield requests.AskRings()

    def forked(self, step: int, task: int) -> "Session":
        """Open a run that is the same up to this step, and then lets this task go next."""
        label, settings = self.program.tasks[task].label, self.execution.settings
        if not self.program.known.kernels:
            raise ValueError("A capture records one run, so it cannot continue in a different order.")
        if (state := State(self.trace.states_at(step)[task])) is not State.READY:
            raise ValueError(f"{label} is not ready at step {step}: it is {state.name.lower()}.")
        policy = settings.policy.forked(step, task)
        fork = execute(self.program, replace(settings, policy=policy), self.backend)
        return self._another(
            fork, about=f"Forked at step {step}, where {label} now runs next, and all other tasks wait for it."
        )

    def witness_of(self, finding: int) -> "Session":
        """Open the witness of a finding."""
        found = witness(self.program, self._groups[finding].findings[0], self.backend)
        return self._another(found.execution, found)

    def inside(self, task: int) -> "Session":
        """Open the Program inside a task."""
        if (graph := self.program.tasks[task]).nodes:
            nodes = nodes_of(self.execution, graph)
            return Session(nodes, check(Facts(nodes.program, execution=nodes)), about=f"Inside {graph.label}.")
        inner = step_into(self.execution, self.backend, self.program.tasks[task])
        execution, notes, found = inner.run()
        about = notes[0] if notes and not (found and notes[0] == found.verdict) else ""
        about = about or f"Inside {self.program.tasks[task].label}."
        return Session(
            execution, inner.report, found=found, notes=notes, inner=inner, about=about, backend=inner.backend
        )

    def _another(self, execution: Execution, found: Witness | None = None, about: str = "") -> "Session":
        """Open another schedule of this Program. This run's fault is left out of its report."""
        again = self._compare_again if self.program.known.kernels else None
        comparison = again(execution) if again else None
        report = replace(self.report, found=[g for g in self.report.found if not tells_of_failure(g, self.execution)])
        other = Session(execution, report, comparison, found, (), self._inner, again, about, backend=self.backend)
        other.pictures = self.pictures
        return other

    def _named_lines(self) -> Iterator[SourceLine]:
        """Yield the lines of kernels that the comparison and the findings point at."""
        yield from blamed_lines(self.program, self.comparison)
        for group in self._groups:
            for location in group.findings[0].describe(self.program).locations:
                yield from location.frames

    def _has_values(self) -> bool:
        records = (record for task in self.program.tasks for record in self.execution.dump.of_task(task.index))
        return self.program.known.kernels or any(r.shape and not isinstance(r.load(), Unknown) for r in records)
