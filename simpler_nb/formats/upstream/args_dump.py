"""Reads the argument dump. Its JSON index is read at once, and a tensor's bytes only when its value is needed."""

from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from functools import cached_property, partial
from math import inf, prod
from pathlib import PurePosixPath
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from simpler_nb.formats.files import BadFile, File, Payloads
from simpler_nb.formats.locate import Folder
from simpler_nb.formats.upstream.deps import Count, Lengths
from simpler_nb.model.dtypes import BY_UPSTREAM_NAME, DType, why_unusable
from simpler_nb.model.dump import AFTER, BEFORE, Dump, Record, Unknown
from simpler_nb.model.ids import parse_id
from simpler_nb.support.text import count

_LEAST_SUSPECT_ZEROS = 4  # bytes


class _Stage(StrEnum):
    before = BEFORE
    after = AFTER

    @classmethod
    def _missing_(cls, value: object) -> "_Stage | None":
        return next((stage for stage in cls if stage == str(value).lower()), None)


class DumpRow(Struct, frozen=True, gc=False, kw_only=True):
    """One dumped argument. The fields are in upstream's order, which is the quickest to decode."""

    task_id: str | int
    func_id: int | tuple[int, ...] = ()
    arg_index: Annotated[int, Meta(ge=0, lt=1024)]
    role: str = "input"
    stage: _Stage
    kind: str = "tensor"
    dtype: str = "UNKNOWN"
    value: bool | int | float | str | None = None
    shape: Lengths = ()
    bin_offset: Count = 0
    bin_size: Count = 0
    truncated: bool = False
    overwritten: bool = False

    @property
    def func_ids(self) -> tuple[int, ...]:
        """The ids of the task's kernels. Older files have a single id."""
        return (self.func_id,) if isinstance(self.func_id, int) else self.func_id

    @property
    def is_tensor(self) -> bool:
        return self.kind.lower() != "scalar"

    @property
    def element_type(self) -> DType:
        """The dtype of the elements, or uint8 if we do not know the dtype."""
        return BY_UPSTREAM_NAME.get(self.dtype.upper(), BY_UPSTREAM_NAME["UINT8"])


class Manifest(Struct):
    """The contents of args_dump.json."""

    args: list[DumpRow] | None = None
    tensors: list[DumpRow] | None = None  # the older name
    dump_args_level: int | None = None
    bin_file: str | None = "args.bin"
    total_args: int = 0
    dropped_records: int = 0
    dropped_overwrite: int = 0


class ArgsDump(Struct):
    """An open argument dump. `rows` has the records of each task id, and `losses` says what is missing."""

    name: str
    rows: dict[int, list[DumpRow]]
    level: int
    payloads: Payloads | None
    losses: list[str]
    unfinished: set[int] = set()
    from_a_device: bool = True  # if so, its last bytes may never have reached the file


def read_args_dump(folder: Folder, file: File, problems: list[str]) -> ArgsDump:
    """Open an argument dump, and add any damage that it has to `problems`."""
    manifest = file.json(Manifest)
    listed = manifest.args if manifest.args is not None else manifest.tensors
    if listed is None:
        raise BadFile(f"{file.name} has no `args` list.")
    ids = {spelling: parse_id(spelling) for spelling in dict.fromkeys(row.task_id for row in listed)}
    for spelling in (spelling for spelling in ids if ids[spelling] is None):
        problems.append(f"{file.name}: `task_id` {spelling!r} is not a task id, so its records are ignored.")
    rows: dict[int, list[DumpRow]] = {}
    for row in listed:
        if (task_id := ids[row.task_id]) is not None:
            rows.setdefault(task_id, []).append(row)
    only_metadata = manifest.bin_file is None and manifest.dump_args_level == 3
    stored = not only_metadata and any(row.bin_size for row in listed)
    payloads = _open_payloads(folder, file, manifest.bin_file, problems) if stored else None
    end = inf if payloads is None or payloads.size is None else payloads.size
    if beyond := [row for row in listed if row.bin_size and row.bin_offset + row.bin_size > end]:
        problem = f"`bin_offset` and `bin_size` point past the end of {manifest.bin_file}"
        first = f"task {beyond[0].task_id}, argument {beyond[0].arg_index}"
        problems.append(f"{file.name}: {problem} in {count(len(beyond), 'record')} (first: {first}).")
    losses = []
    if dropped := manifest.dropped_records + manifest.dropped_overwrite:
        losses.append(f"{file.name}: the runtime dropped {count(dropped, 'record')}; those values are unknown.")
        problems += losses
    if (lost := max(manifest.total_args, len(listed)) - sum(map(len, rows.values()))) > 0:
        losses.append(f"{file.name} counts {count(lost, 'record')} that it does not hold.")
    level = manifest.dump_args_level or (2 if stored else 3)
    return ArgsDump(file.name, rows, level, payloads, losses)


def _open_payloads(folder: Folder, manifest: File, name: str | None, problems: list[str]) -> Payloads | None:
    if name is None:
        return None
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or ":" in name:
        problems.append(f"{manifest.name}: `bin_file` {name!r} points outside the folder, so it is not read.")
        return None
    older_name = PurePosixPath(manifest.name.removesuffix(".gz")).with_suffix(".bin").name
    file = folder.payloads or folder.beside(manifest, str(path)) or folder.beside(manifest, older_name)
    if file is None:
        problems.append(f"{manifest.name}: `bin_file` {name!r} is missing, so no tensor value is known.")
    return Payloads(file) if file else None


class FileDump(Dump):
    """The values of a run, read from upstream's dump files. `id_of` converts a task's index to its id."""

    def __init__(self, source: ArgsDump, id_of: Callable[[int], int]) -> None:
        self._source, self._id_of = source, id_of

    @property
    def level(self) -> int:
        return self._source.level

    @property
    def losses(self) -> tuple[str, ...]:
        return tuple(self._source.losses)

    @cached_property
    def distrust(self) -> str | None:
        """The reason why no value in this dump can be trusted, if there is one."""
        try:
            zeros = self._source.payloads is not None and self._source.payloads.all_zero()
        except BadFile:  # each value will say so
            return None
        problem = (
            "The dump's file of values holds only zeros. The recording failed, so it says nothing about the kernels."
        )
        return problem if zeros else None

    def of_task(self, task: int) -> list[Record]:
        """Return the dumped arguments of one task."""
        task_id = self._id_of(task)
        return [
            Record(
                task,
                row.arg_index,
                row.stage.value,
                row.role.lower(),
                row.func_ids,
                row.element_type,
                (row.shape or (1,)) if row.is_tensor else (),
                partial(self._load, row, task_id in self._source.unfinished),
            )
            for row in self._rows_of(task_id)
        ]

    def doubt(self, task: int, arg: int, stage: str) -> str | None:
        """Return the reason why one dumped value may be wrong, if there is one."""
        rows = (row for row in self._rows_of(self._id_of(task)) if row.bin_size)
        row = next((row for row in rows if (row.arg_index, row.stage) == (arg, stage)), None)
        if row is None or not self._source.from_a_device:
            return None
        zeros = min(row.bin_offset + row.bin_size - self._zeros_from, row.bin_size)
        if zeros < _LEAST_SUSPECT_ZEROS and zeros < row.bin_size:
            return None
        return "From this record on, the dump's file holds only zeros. The device may not have written all of it."

    def _rows_of(self, task_id: int) -> list[DumpRow]:
        """Return a task's records in the order of their arrival, which their offsets in the file show."""
        rows = self._source.rows.get(task_id, [])
        rows.sort(key=lambda row: (row.stage == AFTER, row.arg_index, not row.bin_size, row.bin_offset))
        return rows

    @cached_property
    def _zeros_from(self) -> int:
        """The offset after which the file of values holds only zeros."""
        end = max((row.bin_offset + row.bin_size for rows in self._source.rows.values() for row in rows), default=0)
        if payloads := self._source.payloads:
            with suppress(BadFile):  # each value will say so
                return payloads.zeros_from(min(end, payloads.size or end))
        return end

    def _load(self, row: DumpRow, unfinished: bool) -> Any:
        if unfinished and row.stage == AFTER:
            return Unknown("its task never ended, so the record holds no result")
        if row.dtype.upper() not in BY_UPSTREAM_NAME:
            return Unknown(f"its dtype, {row.dtype}, is not known")
        if reason := why_unusable(row.element_type):
            return Unknown(reason)
        if not row.is_tensor:
            return _scalar(row)
        nbytes = prod(row.shape) * row.element_type.itemsize
        if row.overwritten or row.truncated:
            return Unknown(f"the runtime {'overwrote' if row.overwritten else 'truncated'} the record")
        if nbytes and (not row.bin_size or self._source.payloads is None):
            return Unknown("the dump holds only metadata for it")
        if row.bin_size != nbytes:
            return Unknown("the record's `bin_size` does not fit its shape")
        try:
            data = self._source.payloads.read(row.bin_offset, nbytes) if self._source.payloads else b""
        except BadFile as error:
            return Unknown(str(error))
        if len(data) < nbytes:
            return Unknown("the dump's file of values is cut off")
        return np.frombuffer(data, row.element_type).reshape(row.shape or (1,))


def _scalar(row: DumpRow) -> Any:
    """Decode a dumped scalar. A FLOAT32 is written as a number, and most other types as their raw 64 bits."""
    dtype, value = row.element_type, row.value
    try:
        if dtype == np.float32 and not (type(value) is int and value >= 10**6):  # older files have its raw slot
            with np.errstate(over="ignore"):
                return np.float32("nan" if value is None else str(value).replace("$", ""))
        if dtype.kind == "b":
            return np.bool_(value not in (0, "0", "false", None))
        slot = int(value) % (1 << 8 * dtype.itemsize)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return Unknown(f"its `value`, {value!r}, is not a number")
    return np.frombuffer(slot.to_bytes(dtype.itemsize, "little"), dtype)[0]
