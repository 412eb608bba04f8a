"""The lines of source behind a run: that of each task and event, and the cells and files that hold them."""

import linecache
import re
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.c_cpp import CppLexer
from pygments.lexers.python import PythonLexer

from simpler_nb.display.messages import SourceFile, SourceFiles, SourceRow
from simpler_nb.machine import events
from simpler_nb.machine.execution import Execution
from simpler_nb.machine.trace import NEVER, State
from simpler_nb.program.records import SourceLine

WHOLE_FILE_LINES = 600  # of a longer file, only what is around the lines that the run uses
_CONTEXT = 6
_LONGEST_ROW = 400
_WORDED = [code for code, template in enumerate(events.TEMPLATES) if "{text}" in template.sentence]
_CPP_FILE = re.compile(r"\.(cpp|cc|cxx|c|h|hpp|cce|cu|inc)$")


class Lines:
    """A line's number is its position in `all`. Those of the Program come first, so they are the same in a fork."""

    def __init__(self, execution: Execution) -> None:
        program, self._trace = execution.program, execution.trace
        sources = (item.source for items in (program.ops, program.tasks, self._trace.texts) for item in items)
        self.all = list(dict.fromkeys(filter(None, sources)))
        numbers: dict[SourceLine | None, int] = {None: -1, **{line: number for number, line in enumerate(self.all)}}
        self.of_task, of_text = (
            np.array([numbers[item.source] for item in items], np.int32) for items in (program.tasks, self._trace.texts)
        )
        table = self._trace.events
        self.worded = np.isin(table["code"], _WORDED)
        self.of_event = np.append(self.of_task, np.int32(-1))[table["task"]]
        self.of_event[self.worded] = of_text[table["detail"][self.worded]]

    @cached_property
    def files(self) -> SourceFiles:
        by_file: dict[tuple[str, str], dict[int, list[int]]] = {}
        for number, line in enumerate(self.all):
            by_file.setdefault((line.place, line.path), {}).setdefault(line.line, []).append(number)
        return SourceFiles([self._file(*file, used) for file, used in by_file.items()])

    @cached_property
    def _stops(self) -> list[list[int]]:
        """For each line, the steps at which the orchestrator reaches it or a task from it starts."""
        codes = self._trace.events["code"]
        reached = np.isin(codes, events.of_kind("submit")) | (self.worded & ~np.isin(codes, events.of_kind("blocked")))
        starts = self._trace.milestones[State.RUNNING - 1]
        reached[starts[(starts > 0) & (starts != NEVER)] - 1] = True
        stops: list[list[int]] = [[] for _ in range(len(self.all) + 1)]
        for step, line in zip((np.flatnonzero(reached) + 1).tolist(), self.of_event[reached].tolist(), strict=True):
            stops[line].append(step)
        return stops

    def _file(self, place: str, path: str, used: dict[int, list[int]]) -> SourceFile:
        recorded = [self.all[numbers[0]] for numbers in used.values()]
        text, remark = dict(enumerate(_unchanged_text(path, recorded), 1)), ""
        if not text:
            text = {line.line: line.text for line in recorded}
            remark = "Only the lines that the run recorded." if any(text.values()) else "Its text was not recorded."
        elif len(text) > WHOLE_FILE_LINES:
            around = {at + offset for at in used for offset in range(-_CONTEXT, _CONTEXT + 1)}
            text, remark = {at: text[at] for at in around & text.keys()}, "The parts that this run uses."
        numbers = sorted(text)
        rows = []
        for at, html in zip(numbers, _highlighted(place, [text[at] for at in numbers]), strict=True):
            lines = used.get(at, [])
            rows.append(SourceRow(at, html, lines, sorted(step for line in lines for step in self._stops[line])))
        return SourceFile(place, remark, rows)


def _unchanged_text(path: str, recorded: Iterable[SourceLine]) -> list[str]:
    """The file's lines, if they still say what the run recorded."""

    def agrees(text: list[str], line: SourceLine) -> bool:
        ours, theirs = (re.sub(r"[\s,]", "", each) for each in ("".join(text[line.line - 1 : line.line]), line.text))
        return bool(ours) and (theirs in ours or theirs.startswith(ours))

    for _ in range(2 if path else 0):  # as linecache has it, and then as it is on the disk
        text = linecache.getlines(path)
        if all(agrees(text, line) for line in recorded):
            return text
        linecache.checkcache(path)
    return []


def _highlighted(place: str, lines: list[str]) -> list[str]:
    lexer = (CppLexer if _CPP_FILE.search(place) else PythonLexer)(stripnl=False)
    code = "".join(re.sub(r"[\r\n]", "", line)[:_LONGEST_ROW] + "\n" for line in lines)
    return highlight(code, lexer, HtmlFormatter(nowrap=True, classprefix="snb-")).split("\n")[: len(lines)]
