"""Read-only listings of a run: its dump, events and swimlane."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from simpler_nb.api.task import Catalog, Task, TaskName
from simpler_nb.model import dump, events
from simpler_nb.model.dtypes import dtype_label
from simpler_nb.model.dump import AFTER, BEFORE, Unknown
from simpler_nb.model.ids import id_label
from simpler_nb.model.trace import NEVER, NONE, Trace
from simpler_nb.render import markup
from simpler_nb.support.lazy import LazySequence
from simpler_nb.support.text import count

_EVENTS_PER_CHUNK = 256


class DumpRecord:
    """The dumped value of one argument, before or after its task. `stage` and `role` are upstream's words."""

    def __init__(self, task: Task, record: dump.Record) -> None:
        self._record = record
        self.task, self.arg, self.stage, self.role = task, record.arg, record.stage, record.role
        self.func_ids = list(record.func_ids)

    @property
    def value(self) -> Any:
        """A read-only array, a scalar, or None when it was not captured."""
        value = self._record.load()
        return None if isinstance(value, Unknown) else value

    @property
    def _layout(self) -> str:
        return dtype_label(self._record.dtype) + (str(list(self._record.shape)) if self._record.shape else " scalar")

    def __repr__(self) -> str:
        task = f"{self.task.name} {id_label(self.task.id)}"
        return f"<{self.role} {self.arg} of {task}, {self.stage}: {self._layout}>"


class DumpRecords(LazySequence[DumpRecord]):
    """All the records of a dump, in the submission order of their tasks. A value is read only when asked for."""

    def __init__(self, catalog: Catalog, source: dump.Dump) -> None:
        self._catalog, self._source = catalog, source
        super().__init__((len(source.of_task(index)) for index in range(len(catalog.tasks))), self._of_task)

    def find(self, task: TaskName, arg: int, stage: str) -> DumpRecord | None:
        """Return the record of this argument at this stage, or None. If each block has one, return the first."""
        if stage not in (BEFORE, AFTER):
            raise ValueError(f"stage is {BEFORE!r} or {AFTER!r}; got {stage!r}.")
        index = self._catalog.index(task)
        record = self._source.find(index, arg, stage)
        return DumpRecord(self._catalog.tasks[index], record) if record else None

    def _of_task(self, index: int) -> list[DumpRecord]:
        return [DumpRecord(self._catalog.tasks[index], record) for record in self._source.of_task(index)]

    def __repr__(self) -> str:
        return f"<{self._headline}>"

    @property
    def _headline(self) -> str:
        return f"Dump: {count(len(self), 'record')}, level {self._source.level}"

    def _repr_html_(self) -> str:
        rows = ((r.task._record.label, str(r.arg), r.stage, r.role, r._layout, str(r.func_ids)) for r in self)
        table = markup.table(("Task", "Arg", "Stage", "Role", "Value", "func_id"), rows, len(self))
        return markup.card(self._headline, body=table)


@dataclass(frozen=True)
class Event:
    """What happened at one step. Step 0 is before the first event."""

    step: int
    kind: str
    task: Task | None
    text: str

    def __repr__(self) -> str:
        return f"<Step {self.step}: {self.text}>"


class Events(LazySequence[Event]):
    """The events of a run, one for each step."""

    def __init__(self, catalog: Catalog, trace: Trace) -> None:
        self._catalog, self._trace = catalog, trace
        self._chunks = range(0, len(trace), _EVENTS_PER_CHUNK)
        super().__init__((min(_EVENTS_PER_CHUNK, len(trace) - start) for start in self._chunks), self._chunk)

    def _chunk(self, number: int) -> list[Event]:
        start, catalog = self._chunks[number], self._catalog
        rows = self._trace.events[start : start + _EVENTS_PER_CHUNK].tolist()
        return [
            Event(
                step,
                events.TEMPLATES[code].kind,
                None if task == NONE else catalog.tasks[task],
                self._trace.narrate(catalog.program, step),
            )
            for step, (code, task, *_) in enumerate(rows, start + 1)
        ]

    def _repr_html_(self) -> str:
        rows = ((str(event.step), event.kind, event.text) for event in self)
        return markup.card(
            count(len(self), "event"), body=markup.table(("Step", "Kind", "What happened"), rows, len(self))
        )


@dataclass(frozen=True)
class Span:
    """One kernel call on one core. Times are microseconds if `measured`, and modelled ticks otherwise."""

    task: Task
    core: str
    start: float
    end: float
    measured: bool


def swimlane_of(catalog: Catalog, trace: Trace) -> Sequence[Span]:
    """List the kernel calls that finished, by core."""
    return [
        Span(catalog.tasks[task], trace.lanes[lane], trace.time_at(start), trace.time_at(end), trace.measured)
        for lane, task, _, start, end in trace.spans.tolist()
        if end != NEVER
    ]
