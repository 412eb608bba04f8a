"""Saves a run as a folder. It is written under a temporary name and then renamed, so it is never seen half written."""

import os
import re
import shutil
import uuid
from pathlib import Path
from typing import Any

import msgspec

from simpler_nb.formats.saved.reader import is_ours
from simpler_nb.formats.saved.schema import NAME
from simpler_nb.formats.saved.writer import saved_form
from simpler_nb.formats.upstream import writer as upstream_writer
from simpler_nb.model.ids import id_label
from simpler_nb.model.trace import NEVER
from simpler_nb.simulator.execution import Execution
from simpler_nb.simulator.machine import Profile

DEPS, TIMING, NAMES, PERFETTO = (
    "deps.json",
    "chip_swimlane_records.json",
    "name_map_simpler_nb.json",
    "perfetto_trace.json",
)
MANIFEST, PAYLOADS, SCOPES = "args_dump/args_dump.json", "args_dump/args.bin", "scope_stats/scope_stats.jsonl"
OUR_FILES = {NAME, DEPS, TIMING, NAMES, PERFETTO, MANIFEST, PAYLOADS, SCOPES}


def save(execution: Execution, folder: Path) -> Path:
    """Save a run into `folder`, and return the path. An earlier save is replaced, but files that were added to it
    stay.
    """
    if not execution.program.known.orchestration or execution.program.lanes:
        raise ValueError("Only a run of a Graph can be saved, and this run is not one.")
    target = folder.expanduser().resolve()
    _clear_drafts(target)
    _refuse_foreign(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    stem = f".{target.name}.{os.getpid()}-{uuid.uuid4().hex[:8]}"
    draft, old = target.with_name(f"{stem}.new"), target.with_name(f"{stem}.old")
    draft.mkdir()

    def ours_among(inner: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(inner, name).relative_to(target).as_posix() in OUR_FILES]

    try:
        _write(execution, draft)
        if target.exists():
            shutil.copytree(target, draft, symlinks=True, ignore=ours_among, dirs_exist_ok=True)
            target.rename(old)
        draft.rename(target)
    except BaseException:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(draft, ignore_errors=True)
        raise
    shutil.rmtree(old, ignore_errors=True)
    return folder.expanduser()


def _clear_drafts(target: Path) -> None:
    """Remove the temporary folders of saves that were killed. Restore an earlier save that was left renamed."""
    for path in sorted(target.parent.glob(".*")):
        match = re.fullmatch(rf"\.{re.escape(target.name)}\.(?:(\d+)-)?[0-9a-f]{{8}}\.(new|old)", path.name)
        if match and not (match[1] and _may_be_writing(int(match[1]), path)):
            if match[2] == "old" and not target.exists():
                path.rename(target)
            else:
                shutil.rmtree(path, ignore_errors=True)


def _may_be_writing(process: int, draft: Path) -> bool:
    """Return whether the process that made this temporary folder may still be running.

    A process that started after the folder last changed is a different process with the same id.
    """
    import psutil

    try:
        saver = psutil.Process(process)
        return saver.status() != psutil.STATUS_ZOMBIE and saver.create_time() <= draft.stat().st_ctime + 1
    except (psutil.Error, OSError):
        return False


def _refuse_foreign(target: Path) -> None:
    """Raise FileExistsError if saving to `target` could overwrite something that is not an earlier save."""
    if Path.cwd().is_relative_to(target):
        raise FileExistsError(
            f"{target} is or contains the working directory. Save into a separate folder, such as 'out'."
        )
    ours = (target / NAME).is_file() and is_ours((target / NAME).read_bytes())
    if target.exists() and not ours and (not target.is_dir() or any(target.iterdir())):
        raise FileExistsError(
            f"{target} exists and was not saved by simpler_nb, so it was not changed. Choose another folder."
        )


def _write(execution: Execution, folder: Path) -> None:
    def write(name: str, *documents: Any) -> None:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(msgspec.json.Encoder().encode_lines(documents))

    profile = execution.settings.profile
    write(NAME, saved_form(execution))
    write(NAMES, upstream_writer.name_map_json(execution.program))
    if Profile.DEP_GEN in profile:
        write(DEPS, upstream_writer.deps_json(execution.program, execution.trace))
    if Profile.CHIP_SWIMLANE in profile:
        write(TIMING, upstream_writer.swimlane_json(execution))
        write(PERFETTO, perfetto_json(execution))
    if Profile.SCOPE_STATS in profile:
        write(SCOPES, *upstream_writer.scope_stats_lines(execution))
    if execution.dump.level:
        (folder / PAYLOADS).parent.mkdir()
        with (folder / PAYLOADS).open("wb") as payloads:
            manifest = upstream_writer.args_dump_json(execution, payloads)
        if manifest:
            write(MANIFEST, manifest)
        if not (manifest and manifest["bin_file"]):
            (folder / PAYLOADS).unlink()


def perfetto_json(execution: Execution) -> dict[str, Any]:
    """Return the run's timeline in the JSON trace format that Perfetto opens."""
    program, trace = execution.program, execution.trace
    title = "measured time" if trace.measured else "modelled time (1 µs stands for 1 tick)"
    events: list[dict[str, Any]] = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": title}}]
    events += [
        {"ph": "M", "pid": 1, "tid": lane, "name": "thread_name", "args": {"name": name}}
        for lane, name in enumerate(trace.lanes)
    ]
    anchors: dict[int, dict[str, Any]] = {}
    for lane, index, block, start, end in trace.spans[trace.spans["end"] != NEVER].tolist():
        task, place = program.tasks[index], {"pid": 1, "tid": lane, "ts": trace.time_at(start)}
        details = {"task": id_label(task.id), "block": block, "source": str(task.source or "")}
        events.append(place | {"ph": "X", "name": task.name, "dur": trace.time_at(end) - place["ts"], "args": details})
        anchors.setdefault(index, place)
    pairs = [(producer, task.index) for task in program.tasks for producer in task.producers]
    for number, (pred, succ) in enumerate(pairs):
        if pred in anchors and succ in anchors:
            flow = {"id": number, "name": "edge", "cat": "edge"}
            events += [anchors[pred] | flow | {"ph": "s"}, anchors[succ] | flow | {"ph": "f", "bp": "e"}]
    return {"traceEvents": events}
