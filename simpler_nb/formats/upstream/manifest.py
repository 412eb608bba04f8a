"""The rows of args_dump.json, by task."""

from enum import StrEnum
from itertools import groupby
from operator import attrgetter
from typing import Annotated

from msgspec import Meta, Struct

from simpler_nb.formats.files import BadFile, File
from simpler_nb.formats.upstream.deps import Count, Lengths
from simpler_nb.model.dtypes import BY_UPSTREAM_NAME, DType
from simpler_nb.model.dump import AFTER, BEFORE

Spelling = str | int  # of a task id


class _Stage(StrEnum):
    before = BEFORE
    after = AFTER

    @classmethod
    def _missing_(cls, value: object) -> "_Stage | None":
        return next((stage for stage in cls if stage == str(value).lower()), None)


class DumpRow(Struct, frozen=True, gc=False, kw_only=True):
    """The fields are in upstream's order, which is the quickest to decode."""

    task_id: Spelling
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
        return (self.func_id,) if isinstance(self.func_id, int) else self.func_id

    @property
    def is_tensor(self) -> bool:
        return self.kind.lower() != "scalar"

    @property
    def element_type(self) -> DType:
        return BY_UPSTREAM_NAME.get(self.dtype.upper(), BY_UPSTREAM_NAME["UINT8"])


class Manifest(Struct):
    """The whole of args_dump.json."""

    args: list[DumpRow] | None = None
    tensors: list[DumpRow] | None = None  # the older name
    dump_args_level: int | None = None
    bin_file: str | None = "args.bin"
    total_args: int = 0
    dropped_records: int = 0
    dropped_overwrite: int = 0


def read_manifest(file: File) -> tuple[Manifest, dict[Spelling, list[DumpRow]]]:
    manifest, rows = file.json(Manifest), dict[Spelling, list[DumpRow]]()
    listed = manifest.args if manifest.args is not None else manifest.tensors
    if listed is None:
        raise BadFile(f"{file.name} has no `args` list.")
    for spelling, of_task in groupby(listed, attrgetter("task_id")):
        rows.setdefault(spelling, []).extend(of_task)
    return manifest, rows
