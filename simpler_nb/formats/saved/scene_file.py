"""The files that `simpler-nb capture` adds to upstream's: the golden values, the log, and simpler_nb_scene.json.

simpler_nb_scene.json holds the traced program. With it, the capture opens with names and C++ lines, even if the real
run left no files.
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
from simpler_nb.formats.saved.schema import VERSIONS, Header, Saved
from simpler_nb.formats.saved.writer import saved_form
from simpler_nb.formats.upstream.deps import Deps
from simpler_nb.formats.upstream.writer import name_map_json
from simpler_nb.model.dtypes import Array, bits
from simpler_nb.model.program import Program
from simpler_nb.simulator.execution import Execution, SceneResult

NAME, FORMAT = "simpler_nb_scene.json", "simpler_nb scene"  # its version is that of the saved run inside it
LOG, GOLDEN, NAMES = "log.txt", "golden.npz", "name_map_scene.json"
_UPSTREAMS = ("deps.json", "chip_swimlane_records.json", "pmu.csv", "args_dump", "scope_stats")
_CAUSE = re.compile(r"FATAL[:(].*|TIMEOUT_EXIT.*|Assertion failed.*")
_CODE = re.compile(r"FATAL\(code=(\d+)\)|orch_error_code=([1-9]\d*)|failed with code -(\d+)")


class SceneRecord(Header):
    """The contents of simpler_nb_scene.json: which test ran, how it ended, and its traced program."""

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
    """A simpler_nb_scene.json that has been read.

    `execution` keeps the model's failure only if the real run crashed too, and not with a different error code.
    """

    record: SceneRecord
    execution: Execution

    @property
    def result(self) -> SceneResult:
        """The outcome of the test, and its tolerances."""
        record = self.record
        return SceneResult(record.finished, record.passed, record.reason, record.rtol, record.atol, record.case)

    def describes(self, deps: Deps | None) -> bool:
        """Return whether the traced program has the same tasks and edges as `deps`, or True if `deps` is None."""
        program = self.execution.program
        if deps is None or not deps.tasks:  # the earliest host_build_graph leaves its deps.json empty
            return True
        traced = {(program.tasks[edge.pred].id, program.tasks[edge.succ].id) for edge in program.outer_edges}
        arguments = {task.id: len(task.args) for task in program.tasks}
        same_tasks = all(arguments.get(row.task_id) == len(row.args) for row in deps.tasks)
        complete = len(deps.tasks) >= sum(task.kind != "alloc" and not task.fatal for task in program.outer_tasks)
        return same_tasks and complete and traced == {(edge.pred, edge.succ) for edge in deps.edges}

    def named(self, program: Program) -> Program:
        """Copy the traced names and shapes of the external tensors into a Program recovered from upstream's files.

        A tensor is matched through the first task that uses it.
        """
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
        """Add the test's outcome to `notes` or `problems`. `in_use` says whether the traced program is being shown."""
        record, execution = self.record, self.execution
        outcome = "passed" if record.passed else f"{'failed' if record.finished else 'died'}: {record.reason}"
        news = f"{record.case} on {record.platform}, seed {record.seed}: the test {outcome.removesuffix('.')}."
        explained = in_use and (execution.failure or (execution.accesses and execution.accesses.failure))
        (notes if record.finished or explained else problems).append(news)
        if in_use and not record.finished:
            notes.append(
                "The real run did not finish, so the graph comes from tracing the scene, and its steps are modelled. "
                f"The real run's output is in {LOG}."
            )
        elif not in_use:
            notes.append(
                "The graph from tracing the scene differs from the graph that upstream recorded, so no C++ lines "
                "are shown."
            )


def read_scene_file(file: File) -> SceneFile:
    """Read a simpler_nb_scene.json. Raise BadFile if it cannot be used."""
    record = read_versioned(file, SceneRecord, FORMAT, VERSIONS)
    if not (record.rtol >= 0 and record.atol >= 0):
        raise BadFile(f"{file.name}: `rtol` and `atol` must not be negative, so only upstream's files are read.")
    execution = restore(record.traced, file.name)
    if execution.failure and (record.finished or record.code not in (None, execution.failure.code)):
        execution = replace(execution, failure=None)
    return SceneFile(record, execution)


def scene_record(traced: Execution, case: str, platform: str, seed: int, rtol: float, atol: float) -> SceneRecord:
    """Return the record for a test that is about to run."""
    saved = saved_form(traced)
    return SceneRecord(FORMAT, saved.version, case, platform, seed, rtol, atol, saved)


def make_room(folder: Path) -> None:
    """Create the folder for a capture. Raise FileExistsError if it has contents that are not an earlier capture."""
    if folder.exists() and not (folder / NAME).is_file() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(
            f"{folder} exists and was not captured by simpler_nb, so it was not changed. Choose another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)


def begin(folder: Path, record: SceneRecord, program: Program, golden: Mapping[str, Array]) -> None:
    """Delete the files of an earlier capture, and write the files that are known before the test runs."""
    for path in (folder / name for name in (*_UPSTREAMS, LOG, GOLDEN)):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    (folder / NAME).write_bytes(msgspec.json.encode(record))
    (folder / NAMES).write_bytes(msgspec.json.encode(name_map_json(program)))
    (folder / LOG).touch()
    if golden:
        np.savez(folder / GOLDEN, allow_pickle=False, **{_key(name): _portable(each) for name, each in golden.items()})


def finish(folder: Path, record: SceneRecord, finished: bool, passed: bool, reason: str) -> SceneRecord:
    """Store how the test ended, and return the updated record. For a crash, the reason is taken from the log."""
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
    """Return the name under which to store a golden array, with a prefix if numpy or our reader reserves the name."""
    return f"out__{name}" if name in ("file", "allow_pickle") or name.startswith(("in__", "out__")) else name


def _portable(array: Array) -> Array:
    """Convert an array to a dtype that numpy can save. The small float types become float32, which is exact."""
    if array.dtype.names:
        return bits(array)
    return array.astype(np.float32) if array.dtype.kind == "V" else array
