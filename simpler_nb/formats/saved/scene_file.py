"""What `simpler-nb capture` keeps beside upstream's files: the golden values, the log, and simpler_nb_scene.json.

That file has the traced program, so the capture opens with its names and C++ lines, and even if the run left nothing.
"""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.formats.files import BadFile, File
from simpler_nb.formats.saved.reader import read_versioned, restore
from simpler_nb.formats.saved.schema import Header, Saved
from simpler_nb.formats.saved.writer import saved_form
from simpler_nb.formats.upstream.deps import Deps
from simpler_nb.formats.upstream.writer import name_map_json
from simpler_nb.model.dtypes import Array, bits
from simpler_nb.model.program import Program
from simpler_nb.simulator.execution import Execution, SceneResult

NAME, FORMAT, VERSION = "simpler_nb_scene.json", "simpler_nb scene", 1
LOG, GOLDEN, NAMES = "log.txt", "golden.npz", "name_map_scene.json"
_UPSTREAMS = ("deps.json", "chip_swimlane_records.json", "pmu.csv", "args_dump", "scope_stats")
_CAUSE = re.compile(r"FATAL[:(].*|TIMEOUT_EXIT.*|Assertion failed.*")
_CODE = re.compile(r"FATAL\(code=(\d+)\)|orch_error_code=([1-9]\d*)|failed with code -(\d+)")


class SceneRecord(Header):
    case: str
    platform: str
    seed: int
    rtol: float
    atol: float
    traced: Saved
    finished: bool = False
    passed: bool = False
    reason: str = "it was interrupted"
    code: int | None = None


class SceneFile(Struct, frozen=True):
    """The execution has a failure only if the real run died, in a way that does not contradict the model's."""

    record: SceneRecord
    execution: Execution

    @property
    def result(self) -> SceneResult:
        record = self.record
        return SceneResult(record.finished, record.passed, record.reason, record.rtol, record.atol)

    def describes(self, deps: Deps | None) -> bool:
        program = self.execution.program
        if deps is None:
            return True
        traced = {(program.tasks[edge.pred].id, program.tasks[edge.succ].id) for edge in program.outer_edges}
        arguments = {task.id: len(task.args) for task in program.tasks}
        same_tasks = all(arguments.get(row.task_id) == len(row.args) for row in deps.tasks)
        complete = len(deps.tasks) >= sum(task.kind != "alloc" and not task.fatal for task in program.outer_tasks)
        return same_tasks and complete and traced == {(edge.pred, edge.succ) for edge in deps.edges}

    def named(self, program: Program) -> Program:
        """For a Program recovered from upstream's files: a tensor is known by the first task that is given it."""
        traced, buffers = self.execution.program, list(program.buffers)
        for known in (buffer for buffer in traced.buffers if buffer.owner < 0):
            for task, position in traced.uses.get(known.index, ())[:1]:
                index = program.index_of_id.get(traced.tasks[task].id)
                args = () if index is None else program.tasks[index].args
                view = args[position].view if position < len(args) else None
                if view and buffers[view.buffer].size == known.size:
                    buffers[view.buffer] = replace(buffers[view.buffer], name=known.name, shape=known.shape)
        return replace(program, buffers=tuple(buffers))

    def tell(self, in_use: bool, notes: list[str], problems: list[str]) -> None:
        record, execution = self.record, self.execution
        outcome = "passed" if record.passed else f"{'failed' if record.finished else 'died'}: {record.reason}"
        news = f"{record.case} on {record.platform}, seed {record.seed}: the test {outcome.removesuffix('.')}."
        explained = in_use and (execution.failure or (execution.accesses and execution.accesses.failure))
        (notes if record.finished or explained else problems).append(news)
        if in_use and not record.finished:
            notes.append(f"The graph is the traced one, and its steps are the model's. {LOG} has the real run's words.")
        elif not in_use:
            notes.append("The traced graph is not the one that upstream recorded, so there are no C++ lines.")


def read_scene_file(file: File) -> SceneFile:
    record = read_versioned(file, SceneRecord, FORMAT, VERSION)
    if not (record.rtol >= 0 and record.atol >= 0):
        raise BadFile(f"{file.name}: `rtol` and `atol` must not be negative, so only upstream's files are read.")
    execution = restore(record.traced, file.name)
    if execution.failure and (record.finished or record.code not in (None, execution.failure.code)):
        execution = replace(execution, failure=None)
    return SceneFile(record, execution)


def scene_record(traced: Execution, case: str, platform: str, seed: int, rtol: float, atol: float) -> SceneRecord:
    return SceneRecord(FORMAT, VERSION, case, platform, seed, rtol, atol, saved_form(traced))


def make_room(folder: Path) -> None:
    """An earlier capture of ours gives way, and files that were added to it are kept."""
    if folder.exists() and not (folder / NAME).is_file() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(
            f"{folder} exists and is no capture of simpler_nb's, so it is left as it is. Choose another."
        )
    folder.mkdir(parents=True, exist_ok=True)


def begin(folder: Path, record: SceneRecord, program: Program, golden: Mapping[str, Array]) -> None:
    for path in (folder / name for name in (*_UPSTREAMS, LOG, GOLDEN)):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
    (folder / NAME).write_bytes(msgspec.json.encode(record))
    (folder / NAMES).write_bytes(msgspec.json.encode(name_map_json(program)))
    (folder / LOG).touch()
    if golden:
        np.savez(folder / GOLDEN, allow_pickle=False, **{_key(name): _portable(each) for name, each in golden.items()})


def finish(folder: Path, record: SceneRecord, finished: bool, passed: bool, reason: str) -> SceneRecord:
    """For a run that died, the log says more than the way in which its process ended."""
    record = replace(record, finished=finished, passed=passed, reason=" ".join(reason.split())[:500])
    with (folder / LOG).open(errors="replace") as log:
        text = "" if finished else log.read(1 << 24)
    if cause := _CAUSE.search(text):
        record.reason = cause[0].strip()[:500]
    if code := _CODE.search(text):
        record.code = int(next(filter(None, code.groups())))
    (folder / NAME).write_bytes(msgspec.json.encode(record))
    return record


def _key(name: str) -> str:
    """These names mean something else to numpy, or in a golden file."""
    return f"out__{name}" if name in ("file", "allow_pickle") or name.startswith(("in__", "out__")) else name


def _portable(array: Array) -> Array:
    """numpy cannot store the small float types, and float32 holds each exactly."""
    return bits(array) if array.dtype.names else array.astype(np.float32) if array.dtype.kind == "V" else array
