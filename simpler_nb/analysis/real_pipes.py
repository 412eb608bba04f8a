"""Opens a task of C++ kernels as a Program, in which each recorded instruction is a task on its pipe.

Flags and barriers do not become tasks. They become the edges between the instructions that they order. No values are
kept.
"""

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.analysis.held_tiles import MemoryPane, memory_pane
from simpler_nb.analysis.inner import Inner, ListingPane
from simpler_nb.analysis.rules.kernel.finding import PipeFinding
from simpler_nb.analysis.rules.pipes import ASSUMPTION, checks_of, finding_inside, finding_of
from simpler_nb.analysis.sync.edges import producers_of
from simpler_nb.analysis.sync.hazards import Hazard
from simpler_nb.analysis.sync.lane_builder import LaneBuilder
from simpler_nb.analysis.sync.ordering import END, step_at
from simpler_nb.analysis.sync.problems import diagnoses, positions_of
from simpler_nb.model.geometry.view import View
from simpler_nb.model.instructions import InstructionTrace, InstructionTraces, Step, TileUse
from simpler_nb.model.known import Known
from simpler_nb.model.program import Arg, Tag, TaskRecord
from simpler_nb.model.trace import Trace
from simpler_nb.targets.chips import PIPES

MOST_SHOWN = 20_000  # steps of one call
_TAGS = {"read": Tag.INPUT, "write": Tag.OUTPUT, "update": Tag.INOUT, "scratch": Tag.OUTPUT}


class RealPipes(Inner):
    """The opened form of a task of C++ kernels.

    It shows one call for each kernel and kind of core. If the calls differ, it shows the call with the most errors.
    """

    def __init__(self, task: TaskRecord, call_traces: InstructionTraces) -> None:
        own, self._diagnoses = call_traces.of_task[task.index], diagnoses(call_traces)
        self._problems = {p: [each for each in self._diagnoses[p.kernel].problems if p in each.causes] for p in own}
        errors = {p: sum(finding_of(each, p).severity == "error" for each in self._problems[p]) for p in own}
        worst_first = sorted(own, key=lambda call_trace: -errors[call_trace])
        chosen = {(call_trace.kernel, _core_of(call_trace)): call_trace for call_trace in reversed(worst_first)}
        self._shown = sorted(chosen.values(), key=own.index)
        self._lanes = {
            (call_trace, pipe): f"{self._title(call_trace)} {pipe}".strip()
            for call_trace in self._shown
            for pipe in (*PIPES[1:], PIPES[0])
            if any(step.kind == "work" and step.pipe == pipe for step in (*call_trace.steps, END))
        }
        self._builder = LaneBuilder(own[0].chip, list(self._lanes.values()))
        self._tiles: dict[tuple[InstructionTrace, str, str, int, int, int], View] = {}
        self._findings: list[PipeFinding] = []
        for call_trace in self._shown:
            self._add_call(call_trace)
        about = f"These are the instructions of the C++ kernel of {task.label}. Their values were not recorded."
        about += (
            f" Its calls ran {len(own)} different sequences of instructions, and not all are shown."
            if len(own) > len(self._shown)
            else ""
        )
        about += " The order between cores is not drawn." if len(self._shown) > 1 else ""
        about += (
            f" Only the first {MOST_SHOWN:,} steps are shown." if any(len(p.steps) > MOST_SHOWN for p in own) else ""
        )
        super().__init__(replace(self._builder.program(), known=Known(kernels=False, values=False)), notes=[about])

    def check(self) -> ReportRecord:
        """Report the findings in the calls that are shown."""
        surveyed = list(checks_of(self._shown, self._diagnoses))
        return ReportRecord(self.program, [finding.group() for finding in self._findings], surveyed, [ASSUMPTION])

    def pane(self, trace: Trace) -> ListingPane:
        """List the kernel's source, with each line's pipe and findings."""
        steps = {(s.source.place, s.source.line): s for p in self._shown for s in reversed(p.steps) if s.source}
        marks = self._marks()
        texts = {
            (excerpt.place, number): text
            for call_trace in self._shown
            for excerpt in call_trace.excerpts
            for number, text in enumerate(excerpt.lines, excerpt.first)
        }
        rows: list[tuple[str, str, bool]] = []
        row_of: dict[tuple[str, int], int] = {}
        for line, text in sorted(texts.items()):
            if (line[0], line[1] - 1) not in texts:
                rows.append((f"// {line[0]}", "", False))
            row_of[line], step = len(rows), steps.get(line)
            pipes = "" if step is None else step.pipe
            if step and step.channel and not step.implied:
                pipes = " → ".join(step.channel[:2])
            remark = ", ".join(filter(None, (pipes, marks.get(line))))
            rows.append((f"{line[1]:>4} {text}", remark, bool(step and step.kind != "work")))
        lines = [task.source and (task.source.place, task.source.line) for task in self.program.tasks]
        note = "Flags and barriers are shaded. Each instruction takes one tick here, whatever its real duration."
        return ListingPane("C++", note, rows, [row_of.get(line, -1) if line else -1 for line in lines])

    def memory(self) -> MemoryPane | None:
        """Show which tile holds which bytes after each instruction, and which of those are garbage."""
        if not all(call_trace.is_detailed for call_trace in self._shown):
            return None
        return memory_pane((call_trace, _shown_steps(call_trace)) for call_trace in self._shown)

    def _title(self, call_trace: InstructionTrace) -> str:
        if len(self._shown) == 1:
            return ""
        cores = [_core_of(each) for each in self._shown]
        return _core_of(call_trace) + (
            str(self._shown.index(call_trace)) if cores.count(_core_of(call_trace)) > 1 else ""
        )

    def _add_call(self, call_trace: InstructionTrace) -> None:
        steps = _shown_steps(call_trace)
        producers, task_of = producers_of(call_trace, self._problems[call_trace], len(steps)), {}
        lanes = list(self._lanes)
        for position, step in enumerate(steps):
            if step.kind == "work":
                task_of[position] = len(self._builder.tasks)
                self._builder.add_task(
                    _name(step),
                    lanes.index((call_trace, step.pipe)),
                    None,
                    [Arg(_TAGS[tile.role], self._view(call_trace, tile)) for tile in step.tiles],
                    [task_of[earlier] for earlier in producers[position]],
                    step.source,
                )
        self._findings += [finding_inside(problem, call_trace, task_of) for problem in self._problems[call_trace]]

    def _view(self, call_trace: InstructionTrace, tile: TileUse) -> View:
        key = call_trace, tile.name, tile.memory, tile.start, tile.rows, tile.width
        if key not in self._tiles:
            name = f"{tile.name} ({tile.memory} {tile.start:#x})"
            self._tiles[key] = self._builder.add_buffer(name, (tile.rows, tile.width), np.dtype("uint8")).whole
        return self._tiles[key]

    def _marks(self) -> dict[tuple[str, int], str]:
        """Return a few words for each line that a finding involves. An error's come before any others."""
        marks = {}
        for finding in sorted(self._findings, key=lambda finding: finding.severity == "error"):
            cause = finding.cause
            mark = f"{cause.kind.upper()} hazard" if isinstance(cause, Hazard) else finding.kind.replace("_", " ")
            sources = (step_at(finding.call_trace, position).source for position in positions_of(cause))
            marks.update({(source.place, source.line): mark for source in sources if source})
        return marks


def _shown_steps(call_trace: InstructionTrace) -> tuple[Step, ...]:
    is_whole = call_trace.whole and len(call_trace.steps) <= MOST_SHOWN
    return (*call_trace.steps, END) if is_whole else call_trace.steps[:MOST_SHOWN]


def _core_of(call_trace: InstructionTrace) -> str:
    return "AIC" if any(tile.memory != "UB" for step in call_trace.steps for tile in step.tiles) else "AIV"


def _name(step: Step) -> str:
    subject = next((tile.name for tile in step.tiles if tile.role in ("write", "update")), step.tensor)
    return "end" if step is END else f"{step.name} {subject}".strip()
