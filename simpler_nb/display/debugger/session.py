"""One execution as the debugger sees it: a scene to start from, and answers to the browser's requests.

A request is a list: a name and its arguments. Answers that the browser will probably want are sent with the scene, so
that it works while the kernel is busy; an exported page is the same thing with more answers and no kernel.
"""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from msgspec import convert
from msgspec.structs import replace

from simpler_nb.analysis.check.findings import GroupRecord, ReportRecord
from simpler_nb.analysis.check.witness import Witness, witness
from simpler_nb.analysis.inner import Inner, inner_of
from simpler_nb.analysis.values.compare import compare
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.difference import Tolerance
from simpler_nb.analysis.values.verdict import Verdict
from simpler_nb.display.cards import text
from simpler_nb.display.cards.planes import COLOUR_STOPS, Cut
from simpler_nb.display.cards.report_card import details_html, group_footer
from simpler_nb.display.debugger import columns
from simpler_nb.display.debugger.inspection import Inspector
from simpler_nb.display.graph.diagram import Diagram
from simpler_nb.display.graph.drawing import legend_svg, svg_of
from simpler_nb.display.graph.folding import Folding
from simpler_nb.machine import events
from simpler_nb.machine.execution import Execution, execute
from simpler_nb.machine.trace import NEVER, State
from simpler_nb.program.collector import collector_paused

Request = list[Any]
_MISSING_EDGES_DRAWN = {"error": 6, "warning": 1, "note": 0}  # for each group
_MOST_MISMATCH_MARKS = 200
_RACES = ("raw", "war", "waw", "missing")


class Session:
    def __init__(
        self,
        execution: Execution,
        report: ReportRecord,
        comparison: Verdict | None = None,
        found: Witness | None = None,
        notes: Iterable[str] = (),
        inner: Inner | None = None,
    ) -> None:
        self.execution, self.program, self.trace = execution, execution.program, execution.trace
        self.report, self._inner, self._found, self._notes = report, inner, found, list(notes)
        self.comparison = comparison or (found.comparison if found else None)
        if self.comparison is None and execution.reference:
            self.comparison = compare(execution, None, {}, Tolerance())
        self.inspector = Inspector(Dataflow(execution), self.comparison)
        self._groups = self.report.groups[: text.MOST_GROUPS]
        self._events = columns.EventColumns(execution)
        self._folder = Folding(self.program, list(self._missing_edges()))

    @property
    def opening(self) -> tuple[int, dict[str, int]]:
        """The step and the selection to open at."""
        if self._found is None or not self.program.tasks:
            return 0, {}
        return self._found.step, {"task": self._found.task} | ({"arg": self._found.arg} if self._found.arg >= 0 else {})

    def scene(self) -> dict[str, Any]:
        trace, failure = self.trace, self.execution.failure
        return {
            "steps": len(trace),
            "measured": trace.measured,
            "duration": trace.time_at(len(trace)),
            "lanes": list(trace.lanes),
            "pinned": bool(self.program.lanes),
            "orchestrated": bool(trace.rings),
            "rings": [[ring.slots, ring.heap_bytes, ring.dep_pool] for ring in trace.rings],
            "sentences": [template.sentence for template in events.TEMPLATES],
            "sources": self._events.sources,
            "chunkLength": columns.EVENTS_PER_CHUNK,
            "colourStops": COLOUR_STOPS,
            "failure": {"task": failure.task, "message": failure.message} if failure else None,
            "verdict": {"text": self._found.verdict, "wrong": self._found.wrong} if self._found else None,
            "notes": [note for note in self._notes if not self._found or note != self._found.verdict],
            "report": {
                "headline": text.report_headline(self.report),
                "limits": [*self.report.assumptions, *self.report.unchecked],
            },
            "findings": [self._finding(group) for group in self._groups],
            "comparison": self._comparison(),
            "marks": self.marks,
            "companion": self._inner.pane(trace) if self._inner else None,
            "canFork": self.program.known.kernels,
        }

    @cached_property
    def marks(self) -> list[tuple[int, str]]:
        """The steps worth stopping at: (step, "fault", "finding" or "mismatch")."""
        marks = {(len(self.trace), "fault")} if self.execution.failure else set()
        marks |= {(self._step_of(group), "finding") for group in self._groups if group.severity != "note"}
        wrong = self.comparison.mismatches[:_MOST_MISMATCH_MARKS] if self.comparison else []
        marks |= {(self.trace.step_of(item.task, State.COMPLETED), "mismatch") for item in wrong if item.task >= 0}
        return sorted(mark for mark in marks if mark[0] != NEVER)

    def answer(self, request: Request) -> dict[str, Any]:
        with collector_paused():
            match request:
                case ["tasks"]:
                    return columns.task_columns(self.execution)
                case ["spans"]:
                    return columns.span_columns(self.execution)
                case ["events", chunk]:
                    return self._events.chunk(chunk)
                case ["graph", *path]:
                    return self._drawn(self._folder.view(tuple(path))) | {
                        "crumbs": self._folder.breadcrumbs(tuple(path))
                    }
                case ["near", *tasks]:
                    return self._drawn(self._folder.neighbourhood(tasks)) | {"crumbs": self._folder.breadcrumbs(())}
                case ["task", task]:
                    return self.inspector.task(task)
                case ["edge", pred, succ]:
                    return self.inspector.edge(pred, succ)
                case ["tensor", task, arg, stage, step, *cut]:
                    return self.inspector.tensor((task, arg, stage, step), convert(cut[0], Cut) if cut else None)
        raise ValueError(f"Unknown request {request!r}.")

    def stepping_requests(self) -> list[Request]:
        """All that is needed to step."""
        return [["graph"], ["tasks"], ["spans"], *(["events", chunk] for chunk in range(self._events.chunks))]

    def tasks_of_interest(self) -> list[int]:
        """Those that a finding, a mismatch or a fault points at."""
        tasks = [self._found.task] if self._found else []
        tasks += [self.execution.failure.task] if self.execution.failure else []
        tasks += [item.task for item in self.comparison.mismatches[:3]] if self.comparison else []
        tasks += [task for group in self._groups for task in group.findings[0].tasks]
        return [task for task in dict.fromkeys(tasks) if 0 <= task < len(self.program.tasks)]

    def forked(self, step: int, task: int) -> "Session":
        """The same run up to this step, at which the task goes next."""
        label, settings = self.program.tasks[task].label, self.execution.settings
        if not self.program.known.kernels:
            raise ValueError("A capture is a record of one run, and cannot fork.")
        if (state := State(self.trace.states_at(step)[task])) is not State.READY:
            raise ValueError(f"{label} is not ready at step {step}: it is {state.name.lower()}.")
        fork = execute(
            self.program, replace(settings, policy=settings.policy.forked(step, task)), self.execution.reference
        )
        notes = [f"Forked at step {step}, where {label} goes next and all else waits for it."]
        return Session(fork, self.report, notes=notes, inner=self._inner)

    def inside(self, task: int) -> "Session":
        """The Program that a task holds."""
        inner = inner_of(self.execution, self.program.tasks[task])
        execution, notes, found = inner.run()
        return Session(execution, inner.report, found=found, notes=notes, inner=inner)

    def witness_of(self, finding: int) -> "Session":
        found = witness(self.program, self._groups[finding].findings[0], self.execution.reference)
        return Session(found.execution, self.report, found=found, inner=self._inner)

    def _drawn(self, diagram: Diagram) -> dict[str, Any]:
        opened = [
            path for path in [n.path for n in diagram.nodes] + [b.path for b in diagram.boxes] if path is not None
        ]
        return {
            "svg": svg_of(diagram),
            "legend": legend_svg(diagram, cores=not self.program.lanes),
            "nodeOf": diagram.node_of,
            "opens": opened,
        }

    def _missing_edges(self) -> Iterator[tuple[int, int, int]]:
        for number, group in enumerate(self._groups):
            for finding in group.findings[: _MISSING_EDGES_DRAWN[group.severity]]:
                if finding.kind in _RACES:
                    yield finding.tasks[0], finding.tasks[1], number
                elif finding.tasks:
                    yield finding.tasks[-1], finding.tasks[-1], number

    def _step_of(self, group: GroupRecord) -> int:
        return max((self.trace.step_of(task, State.COMPLETED) for task in group.findings[0].tasks), default=NEVER)

    def _finding(self, group: GroupRecord) -> dict[str, Any]:
        finding = group.findings[0]
        details = finding.describe()
        on_buffer = (
            at
            for task in finding.tasks[-1:]
            for at, arg in enumerate(self.program.tasks[task].args)
            if arg.view and arg.view.buffer == finding.buffer
        )
        return {
            "severity": group.severity,
            "headline": details.headline,
            "extent": text.group_extent(group),
            "html": details_html(self.program, details) + group_footer(group),
            "tasks": list(finding.tasks),
            "arg": next(on_buffer, None),
            "hasWitness": finding.schedule is not None,
        }

    def _comparison(self) -> dict[str, Any] | None:
        if self.comparison is None:
            return None
        first, items = self.comparison.first, self.comparison.items
        against = "submission order" if items and items[0].source == "submission order" else "the golden values"
        return {
            "status": self.comparison.status,
            "headline": f"Against {against}: {text.comparison_headline(self.program, self.comparison)}",
            "lines": [*([first.explanation] if first else []), *self.comparison.unchecked],
            "first": {"task": first.item.task, "arg": first.item.arg} if first and first.item.task >= 0 else None,
        }


def request_key(request: Request) -> str:
    """As JSON.stringify writes it."""
    return json.dumps(request, separators=(",", ":"))
