"""The rows of args_dump.json, by task.

A large model is dumped without payloads, and most of its rows then differ only in their task. Upstream writes a row to
a line, so such lines are decoded once and share one DumpRow. Whatever is laid out otherwise is decoded as plain JSON.
"""

import re
from collections import defaultdict
from contextlib import suppress
from enum import StrEnum
from itertools import groupby
from operator import attrgetter
from typing import Annotated

from msgspec import Meta, Struct

from simpler_nb.formats.files import BadFile, File, decode
from simpler_nb.formats.upstream.deps import Count, Lengths
from simpler_nb.machine.dump import AFTER, BEFORE
from simpler_nb.program.dtypes import BY_UPSTREAM_NAME, DType

Spelling = str | int  # of a task id
_LIST_OPENS = re.compile(rb'"args": \[\r?\n')
_LONGEST_HEADER = 4096  # bytes
_MOST_SHARED = 8192  # distinct rows; past that they hardly repeat, and plain JSON is quicker


class _Stage(StrEnum):
    before = BEFORE
    after = AFTER

    @classmethod
    def _missing_(cls, value: object) -> "_Stage | None":
        return next((stage for stage in cls if stage == str(value).lower()), None)


class DumpRow(Struct, frozen=True, gc=False, kw_only=True):
    """The fields are in upstream's order, which is the quickest to decode."""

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


class _WholeRow(DumpRow, frozen=True, gc=False):
    task_id: Spelling


class _FirstField(Struct, gc=False):
    task_id: Spelling


class Manifest(Struct):
    """`args` and `tensors` hold only the rows that were decoded as plain JSON."""

    args: list[_WholeRow] | None = None
    tensors: list[_WholeRow] | None = None  # the older name
    dump_args_level: int | None = None
    bin_file: str | None = "args.bin"
    total_args: int = 0
    dropped_records: int = 0
    dropped_overwrite: int = 0


def read_manifest(file: File) -> tuple[Manifest, dict[Spelling, list[DumpRow]]]:
    manifest, rows = _read_by_lines(file) or (file.json(Manifest), {})
    listed = manifest.args if manifest.args is not None else manifest.tensors
    if listed is None:
        raise BadFile(f"{file.name} has no `args` list.")
    for spelling, of_task in groupby(listed, attrgetter("task_id")):
        rows.setdefault(spelling, []).extend(of_task)
    return manifest, rows


class _SharedRows(dict[bytes, DumpRow]):
    """By the text of a line after its first field. Raises KeyError where sharing ends, as at the list's last row."""

    def __missing__(self, fields: bytes) -> DumpRow:
        if len(self) == _MOST_SHARED or not fields.endswith((b"},\n", b"},\r\n")):
            raise KeyError(fields)
        row = self[fields] = decode(b"{" + fields.rstrip()[:-1], DumpRow, "")
        return row


def _read_by_lines(file: File) -> tuple[Manifest, dict[Spelling, list[DumpRow]]] | None:
    """None for another layout, and for a damaged file, where only plain JSON can name the place."""
    lines, shared, by_first_field = file.stream(), _SharedRows(), defaultdict[bytes, list[DumpRow]](list)
    first_field, of_task = b"", list[DumpRow]()
    try:
        if not (opening := _LIST_OPENS.search(lines.peek(), 0, _LONGEST_HEADER)):
            return None
        header, line = lines.read(opening.end()), b""
        decode(header + b"]}", Manifest, "")  # so the list is not inside another
        with suppress(KeyError):
            for line in lines:
                if (fields := line.removeprefix(first_field)) != line:  # the same task again
                    of_task.append(shared[fields])
                else:
                    first_field = line[: line.find(b",") + 1]
                    row = shared[line.removeprefix(first_field)]
                    of_task = by_first_field[first_field]
                    of_task.append(row)
        manifest = decode(header + line + lines.read(), Manifest, "")
        tasks = decode(b"[%b]" % b",".join([field[:-1] + b"}" for field in by_first_field]), list[_FirstField], "")
    except BadFile:
        return None
    rows = {task.task_id: of_task for task, of_task in zip(tasks, by_first_field.values(), strict=False)}
    return (manifest, rows) if manifest.args and len(rows) == len(by_first_field) else None
