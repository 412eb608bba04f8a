"""The calls of a task's real kernels as the Program inside it: each instruction is a task on its pipe.

Flags and barriers are not tasks. They become the edges between the instructions that they order. No value is kept.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.check import pipe_findings
from simpler_nb.analysis.check.findings import keyed, worded
from simpler_nb.analysis.evidence import Obligation
from simpler_nb.analysis.findings.diagnostic import Group
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.analysis.inner import Inner, ListingPane
from simpler_nb.analysis.pipes.hazards import Hazard
from simpler_nb.analysis.pipes.ordering import END, Ordering, step_at
from simpler_nb.analysis.pipes.problems import Problem
from simpler_nb.lanes.builder import LaneBuilder, between_work
from simpler_nb.lanes.checker import overtaking
from simpler_nb.machine.chips import PIPES
from simpler_nb.machine.patterns import CallPatterns, Pattern, Step, TileUse
from simpler_nb.machine.trace import Trace
from simpler_nb.program.geometry.view import View
from simpler_nb.program.known import Known
from simpler_nb.program.records import Arg, SourceLine, Tag, TaskRecord

MOST_SHOWN = 20_000  # steps of one call
_TAGS = {"read": Tag.INPUT, "write": Tag.OUTPUT, "update": Tag.INOUT, "scratch": Tag.OUTPUT}


class RealPipes(Inner):
    """One call for each kernel and kind of core: the one with the most to mend, if the calls differ."""

    def __init__(self, task: TaskRecord, patterns: CallPatterns) -> None:
        own, diagnoses = patterns.of_task[task.index], pipe_findings.diagnoses(patterns)
        self._problems = {p: [each for each in diagnoses[p.kernel].problems if p in each.causes] for p in own}
        worst_first = sorted(own, key=lambda pattern: -sum(map(_is_error, self._problems[pattern])))
        chosen = {(pattern.kernel, _core_of(pattern)): pattern for pattern in reversed(worst_first)}
        self._shown = sorted(chosen.values(), key=own.index)
        self._lanes = {
            (pattern, pipe): f"{self._title(pattern)} {pipe}".strip()
            for pattern in self._shown
            for pipe in (*PIPES[1:], PIPES[0])
            if any(step.kind == "work" and step.pipe == pipe for step in (*pattern.steps, END))
        }
        self._builder = LaneBuilder(own[0].chip, list(self._lanes.values()))
        self._tiles: dict[tuple[Pattern, str, str, int, int, int], View] = {}
        self._task_of: dict[tuple[Pattern, int], int] = {}
        for pattern in self._shown:
            self._add_call(pattern)
        about = f"Inside {task.label}: the instructions of its real kernel, recorded with no values."
        about += f" Its calls have {len(own)} patterns; not all are shown." if len(own) > len(self._shown) else ""
        about += " The order between cores is not drawn." if len(self._shown) > 1 else ""
        about += f" Only the first {MOST_SHOWN:,} steps are." if any(len(p.steps) > MOST_SHOWN for p in own) else ""
        super().__init__(replace(self._builder.program(), known=Known(kernels=False, values=False)), notes=[about])

    def check(self) -> ReportRecord:
        groups = [self._group(pattern, problem) for pattern in self._shown for problem in self._problems[pattern]]
        surveyed = [Obligation("held", "Every other hazard is ordered."), *pipe_findings.unseen_in(self._shown)]
        return ReportRecord(self.program, groups, surveyed, [pipe_findings.ASSUMPTION])

    def pane(self, trace: Trace) -> ListingPane:
        steps = {(s.source.place, s.source.line): s for p in self._shown for s in reversed(p.steps) if s.source}
        marks = {(source.place, source.line): mark for source, mark in self._marks()}
        texts = {
            (excerpt.place, number): text
            for pattern in self._shown
            for excerpt in pattern.excerpts
            for number, text in enumerate(excerpt.lines, excerpt.first)
        }
        rows: list[tuple[str, str, bool]] = []
        row_of: dict[tuple[str, int], int] = {}
        for line, text in sorted(texts.items()):
            if (line[0], line[1] - 1) not in texts:
                rows.append((f"// {line[0]}", "", False))
            row_of[line], step = len(rows), steps.get(line)
            remark = ", ".join(filter(None, (_remark(step) if step else "", marks.get(line))))
            rows.append((f"{line[1]:>4} {text}", remark, bool(step and step.kind != "work")))
        lines = [task.source and (task.source.place, task.source.line) for task in self.program.tasks]
        note = "Flags and barriers are shaded. Each instruction takes one tick, which is no estimate of cycles."
        return ListingPane("C++", note, rows, [row_of.get(line, -1) if line else -1 for line in lines])

    def _title(self, pattern: Pattern) -> str:
        if len(self._shown) == 1:
            return ""
        cores = [_core_of(each) for each in self._shown]
        return _core_of(pattern) + (str(self._shown.index(pattern)) if cores.count(_core_of(pattern)) > 1 else "")

    def _add_call(self, pattern: Pattern) -> None:
        whole = pattern.whole and len(pattern.steps) <= MOST_SHOWN
        steps = [*pattern.steps[:MOST_SHOWN], *[END] * whole]
        causes = (problem.causes[pattern] for problem in self._problems[pattern])
        hazards = [cause for cause in causes if isinstance(cause, Hazard) and cause.consumer < len(steps)]
        loose = {h.producer for h in hazards if steps[h.producer].pipe in (steps[h.consumer].pipe, END.pipe)}
        graph = Ordering([replace(pattern, steps=pattern.steps[:MOST_SHOWN])], [[]]).checker.graph(loose)
        producers = between_work(graph[: len(steps)], [s.pipe if s.kind == "work" else None for s in steps], loose)
        lanes = list(self._lanes)
        for position, step in enumerate(steps):
            if step.kind == "work":
                self._task_of[pattern, position] = len(self._builder.tasks)
                self._builder.add_task(
                    _name(step),
                    lanes.index((pattern, step.pipe)),
                    None,
                    [Arg(_TAGS[tile.role], self._view(pattern, tile)) for tile in step.tiles],
                    [self._task_of[pattern, earlier] for earlier in producers[position]],
                    step.source,
                )

    def _view(self, pattern: Pattern, tile: TileUse) -> View:
        key = pattern, tile.name, tile.memory, tile.start, tile.rows, tile.width
        if key not in self._tiles:
            name = f"{tile.name} ({tile.memory} {tile.start:#x})"
            self._tiles[key] = self._builder.add_buffer(name, (tile.rows, tile.width), np.dtype("uint8")).whole
        return self._tiles[key]

    def _group(self, pattern: Pattern, problem: Problem) -> Group:
        cause = problem.causes[pattern]
        (kind, severity), positions = pipe_findings.grade(pattern, cause), pipe_findings.positions_of(cause)
        if problem.exposes and pattern is next(iter(problem.causes)):
            positions = pipe_findings.positions_of(problem.exposes)
        tasks = tuple(self._task_of[pattern, at] for at in positions if (pattern, at) in self._task_of)
        schedule = partial(overtaking, *tasks) if isinstance(cause, Hazard) and len(tasks) == 2 else None
        details = partial(pipe_findings.describe, problem, pattern)
        finding = worded(kind, severity, tasks, None, details, schedule)
        return keyed(pipe_findings.key_of(pattern, cause), severity, [finding])

    def _marks(self) -> Iterator[tuple[SourceLine, str]]:
        """The worst last."""
        found = [(pattern, problem) for pattern in self._shown for problem in self._problems[pattern]]
        for pattern, problem in sorted(found, key=lambda each: _is_error(each[1])):
            cause = problem.causes[pattern]
            kind = pipe_findings.grade(pattern, cause)[0]
            mark = f"{cause.kind.upper()} hazard" if isinstance(cause, Hazard) else kind.replace("_", " ")
            sources = (step_at(pattern, position).source for position in pipe_findings.positions_of(cause))
            yield from ((source, mark) for source in sources if source)


def _is_error(problem: Problem) -> bool:
    return pipe_findings.grade(*next(iter(problem.causes.items())))[1] == "error"


def _core_of(pattern: Pattern) -> str:
    return "AIC" if any(tile.memory != "UB" for step in pattern.steps for tile in step.tiles) else "AIV"


def _name(step: Step) -> str:
    subject = next((tile.name for tile in step.tiles if tile.role in ("write", "update")), step.tensor)
    return "end" if step is END else f"{step.name} {subject}".strip()


def _remark(step: Step) -> str:
    return f"{step.channel[0]} → {step.channel[1]}" if step.channel and not step.implied else step.pipe
