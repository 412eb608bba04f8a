"""The rows of simpler_nb.json, which holds what upstream's files cannot. Version 1 must open in every later release.

They are spelled out apart from the records that they become, so that renaming a field of those cannot change the
format. Tasks, buffers, scopes, kernels and source lines refer to each other by position.
"""

from typing import Literal

from msgspec import Struct

from simpler_nb.formats.upstream.deps import Count, Lengths
from simpler_nb.program.geometry.overlap import Overlap
from simpler_nb.program.kernel import Core
from simpler_nb.program.records import EdgeSource, TaskKind

NAME, FORMAT, VERSION = "simpler_nb.json", "simpler_nb run", 1
ViewRow = tuple[Count, Count, Lengths, Lengths]  # buffer, offset, shape, strides


class Header(Struct):
    format: str
    version: int


class BufferRow(Struct, omit_defaults=True):
    shape: Lengths
    dtype: str
    nbytes: int
    owner: int
    name: str | None = None
    initial: bytes | None = None
    initial_left_out: bool = False
    input_only: bool = False


class SavedTask(Struct, omit_defaults=True):
    id: str
    name: str
    kind: TaskKind
    kernels: tuple[int | None, int | None, int | None]
    args: list[tuple[str, ViewRow, bool]]  # tag, view, manual_dep
    edges: list[tuple[int, int, EdgeSource, bool, Overlap | None, ViewRow | None]]  # pred, arg, source, retain, ...
    retained: tuple[int, ...]
    scope: int
    source: int | None
    blocks: int = 1
    sync_start: bool = False
    predicate: tuple[ViewRow, str, int] | None = None


class HostRow(Struct):
    writes: bool
    view: ViewRow
    value: bytes
    waits: tuple[int, ...]
    source: int | None


class Saved(Header):
    runtime: str
    sources: list[tuple[str, int, str]]  # place, line, text
    kernels: list[tuple[Core, str, int, tuple[str, ...] | None, float]]  # core, name, func_id, signature, cost
    buffers: list[BufferRow]
    scopes: list[tuple[int, bool, int | None]]  # parent, manual, source
    tasks: list[SavedTask]
    host_accesses: list[HostRow]
    ops: list[tuple[Literal["task", "begin", "end", "host"], int, int | None]]  # kind, position, source of an end
    lanes: tuple[str, ...]
    texts: list[tuple[str, int | None]]
    events: list[tuple[int, int, int, int, float]]  # code, task, lane, detail, time
    rings: list[tuple[int, int, int]]  # slots, heap bytes, dep pool
    addresses: list[int]
    links: list[int]
    failure: tuple[int, str, int | None] | None  # task, message, code
    notes: tuple[str, ...]
