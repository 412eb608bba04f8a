"""Reads the swimlane, which records when each core ran each task. Times become microseconds, and invalid rows are
dropped.
"""

from collections import Counter
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from simpler_nb.formats.files import BadFile, File
from simpler_nb.formats.upstream.deps import Id
from simpler_nb.model.dtypes import Array
from simpler_nb.model.ids import RING_SHIFT
from simpler_nb.support.text import count

MAX_CORES = 1024
CALL = np.dtype([("core", "i4"), ("task", "u8"), ("start", "f8"), ("end", "f8"), ("dispatch", "u8")])
_LEAST_PLAUSIBLE_MICROSECONDS = 60e6
_U64 = (1 << 64) - 1
_EPOCH_COLUMN = 6  # of aicore_tasks, in later versions: it numbers the run that a row belongs to
_UNUSED_KEYS = (
    *("version", "chip_swimlane_level", "l2_swimlane_level", "l2_perf_level", "core_to_thread", "aicpu_orchestrator"),
    *("aicpu_tasks", "scheduler_tasks", "host_orchestrator_phases", "host_device_uploads", "aicpu_lifecycle_records"),
)


class _Metadata(Struct):
    clock_freq_hz: float = 0.0
    core_types: Annotated[list[str], Meta(max_length=MAX_CORES)] = []
    orchestrator_source: str | None = None
    runtime: str | None = None
    time_source: str = "measured"  # our own files say "modelled"


class _Phase(Struct, gc=False):
    kind: str = ""
    task_id: int | None = None
    end_cycles: float | None = None
    run_epoch: int | None = None


class _Stream(Struct):
    records: list[_Phase] = []


class _SchedulerRecords(Struct):
    streams: list[_Stream] = []


class _OlderRow(Struct, gc=False):
    task_id: Id
    core_id: int
    start_time_us: float
    end_time_us: float
    core_type: str = "aiv"
    func_id: int = -1
    ring_id: Annotated[int, Meta(ge=0, lt=256)] = 0
    fanout: tuple[Id, ...] | None = None


class _TimingFile(Struct):
    metadata: _Metadata | None = None
    aicore_tasks: list[tuple[int, ...]] | None = None
    aicpu_scheduler_phases: list[list[_Phase]] = []
    scheduler_records: _SchedulerRecords | None = None  # takes the place of aicpu_scheduler_phases in later versions
    aicpu_orchestrator_phases: list[list[_Phase] | _Phase] = []
    tasks: list[_OlderRow] | None = None


class Swimlane(Struct):
    """The timing of a run. `calls` has a row for each kernel call, sorted by start. The first event is at 0."""

    name: str
    calls: Array
    core_types: list[str]
    measured: bool
    on_host: bool = False
    submitted: dict[int, float] = {}
    skipped: set[int] = set()
    lossy: bool = False  # whether some rows were dropped
    func_ids: dict[int, int] = {}  # these two come only from older files
    edges: list[tuple[int, int]] | None = None
    runtime: str | None = None  # only later files name it


def read_timing(file: File, notes: list[str]) -> Swimlane:
    """Read a swimlane in any of its formats, and say in `notes` which rows were dropped."""
    raw = file.json_noting_keys(_TimingFile, _UNUSED_KEYS, notes)
    if raw.aicore_tasks is not None:
        timing, invalid = _from_ticks(file, raw, notes)
    elif raw.tasks is not None:
        timing, invalid = _from_objects(file, raw.tasks), Counter()
    else:
        raise BadFile(f"{file.name} has no `aicore_tasks` list.")
    total = len(timing.calls) + invalid.total()
    timing.calls = _valid_calls(timing.calls, len(timing.core_types), invalid)
    if invalid := +invalid:
        timing.lossy = True
        reasons = ", ".join(f"{rows:,} {reason}" for reason, rows in invalid.items())
        notes.append(
            f"{file.name}: {invalid.total():,} of {count(total, 'row')} are invalid and are ignored ({reasons})."
        )
    if timing.measured and (odd := set(timing.core_types) - {"aic", "aiv", "core"}):
        notes.append(f"{file.name}: core type {min(odd)!r} is neither aic nor aiv, and counts as a kind of its own.")
    origin = min([*timing.calls["start"][:1].tolist(), *timing.submitted.values()], default=0.0)
    timing.calls["start"] -= origin
    timing.calls["end"] -= origin
    timing.submitted = {task: time - origin for task, time in timing.submitted.items()}
    return timing


def _from_ticks(file: File, raw: _TimingFile, notes: list[str]) -> tuple[Swimlane, Counter[str]]:
    """Read the format that has rows of clock ticks. Also count the rows that are malformed."""
    metadata, listed = raw.metadata or _Metadata(), raw.aicore_tasks or []
    if not 0 < metadata.clock_freq_hz < 1e15:
        raise BadFile(f"{file.name}: `metadata.clock_freq_hz` must be a positive number.")
    epochs = {row[_EPOCH_COLUMN] for row in listed if len(row) > _EPOCH_COLUMN}
    epoch = max(epochs, default=None)
    if len(epochs) > 1:
        notes.append(f"{file.name} has the timing of {len(epochs):,} runs. Only the last run is used.")
        listed = [row for row in listed if len(row) <= _EPOCH_COLUMN or row[_EPOCH_COLUMN] == epoch]
    rows = [row[:5] for row in listed if len(row) >= 5 and min(row) >= 0 and max(row) <= _U64]
    table = np.array(rows, np.uint64).reshape(-1, 5)
    invalid = Counter({"malformed": len(listed) - len(table)})
    scale, calls = 1e6 / metadata.clock_freq_hz, np.zeros(len(table), CALL)
    calls["core"], calls["task"] = np.minimum(table[:, 0], MAX_CORES), table[:, 1]
    calls["dispatch"] = table[:, 2]
    calls["start"], calls["end"] = table[:, 3] * scale, table[:, 4] * scale

    phases = [p for entry in raw.aicpu_orchestrator_phases for p in (entry if isinstance(entry, list) else [entry])]
    streams = raw.scheduler_records.streams if raw.scheduler_records else []
    scheduled = [p for thread in (*raw.aicpu_scheduler_phases, *(each.records for each in streams)) for p in thread]
    if len(epochs) > 1:
        phases = [phase for phase in phases if phase.run_epoch in (None, epoch)]
        scheduled = [phase for phase in scheduled if phase.run_epoch in (None, epoch)]
    submitted = {p.task_id: p.end_cycles * scale for p in phases if p.task_id is not None and p.end_cycles}
    skipped = {phase.task_id for phase in scheduled if phase.kind == "predicated_skip" and phase.task_id is not None}
    cores = [name.lower() for name in metadata.core_types]
    cores = cores or ["core"] * (int(calls["core"][calls["core"] < MAX_CORES].max(initial=0)) + 1)
    measured, on_host = metadata.time_source != "modelled", metadata.orchestrator_source == "host"
    return Swimlane(file.name, calls, cores, measured, on_host, submitted, skipped, runtime=metadata.runtime), invalid


def _from_objects(file: File, rows: list[_OlderRow]) -> Swimlane:
    """Read the older format, which has a JSON object for each kernel call."""
    rows = [row for row in rows if 0 <= row.core_id < MAX_CORES and row.task_id <= _U64]
    ids = [row.task_id | row.ring_id << RING_SHIFT for row in rows]
    calls = np.array([(r.core_id, i, r.start_time_us, r.end_time_us, 0) for r, i in zip(rows, ids, strict=True)], CALL)
    types = {row.core_id: row.core_type.lower() for row in rows}
    cores = [types.get(core, "core") for core in range(max(types, default=0) + 1)]
    edges = [(task, succ) for row, task in zip(rows, ids, strict=True) for succ in row.fanout or ()]
    func_ids = {task: row.func_id for row, task in zip(rows, ids, strict=True)}
    has_edges = any(row.fanout is not None for row in rows)
    return Swimlane(
        file.name, calls, cores, True, func_ids=func_ids, edges=list(dict.fromkeys(edges)) if has_edges else None
    )


def _valid_calls(calls: Array, cores: int, invalid: Counter[str]) -> Array:
    """Return the calls that are plausible, sorted by time, and count the others in `invalid` by reason."""

    def keep(good: Array, reason: str) -> None:
        nonlocal calls
        invalid[reason] += len(calls) - int(np.count_nonzero(good))
        calls = calls.compress(good)

    keep(calls["core"] < cores, "on a core that does not exist")
    keep(calls["end"] >= calls["start"], "ending before they start")
    if len(calls):
        low, middle, high = np.percentile(calls["start"], [10, 50, 90], method="nearest")
        reach = max(20 * (high - low), _LEAST_PLAUSIBLE_MICROSECONDS)
        keep((calls["start"] > middle - reach) & (calls["end"] < middle + reach), "far outside the run")
    keep(~_duplicates(calls), "repeated")
    return calls.take(np.lexsort((calls["end"], calls["start"])))


def _duplicates(calls: Array) -> Array:
    """Return a mask of the rows that copy another row and repeat a dispatch number of its core."""
    duplicates = np.zeros(len(calls), bool)
    keys = calls["dispatch"] * np.uint64(MAX_CORES) + calls["core"].astype(np.uint64)
    if np.diff(np.sort(keys)).all() or not calls["dispatch"].any():
        return duplicates
    rows = calls.tolist()
    on_core, copies = Counter((row[0], row[4]) for row in rows), Counter(row[1:] for row in rows)
    for position, row in enumerate(rows):
        if on_core[row[0], row[4]] > 1 and copies[row[1:]] > 1:
            duplicates[position] = True
            on_core[row[0], row[4]] -= 1
            copies[row[1:]] -= 1
    return duplicates
