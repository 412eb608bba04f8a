"""What the tracer says, one JSON array a line. Enumerations are upstream's numbers; `place` counts Places."""

from typing import Literal

import msgspec
from msgspec import Struct

from simpler_nb.model.dtypes import BY_UPSTREAM_NAME
from simpler_nb.model.program import Tag

_DTYPE_NAMES = (
    "FLOAT32 FLOAT16 INT32 INT16 INT8 UINT8 BFLOAT16 INT64 UINT64 UINT16 UINT32 BOOL FP8E4M3FN FP8E8M0 FP4E2M1"
)
DTYPES = tuple(BY_UPSTREAM_NAME[name] for name in _DTYPE_NAMES.split())
DTYPE_NUMBERS = {dtype: number for number, dtype in enumerate(DTYPES)}
TAGS = (Tag.INPUT, Tag.NEW, Tag.INOUT, Tag.OUTPUT, Tag.NO_DEP)
OPERATORS = ("", "==", "!=", ">", "<", ">=", "<=")


class Descriptor(Struct, frozen=True, array_like=True, gc=False):
    """`offset` counts from the buffer's first element; the rest is as the ChipTensor has it."""

    buffer: int
    offset: int
    dtype: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int
    nbytes: int
    version: int
    owned: bool


class Message(Struct, frozen=True, array_like=True, gc=False, tag=str.lower):
    pass


class Existing(Message, frozen=True):
    tag: int
    manual_dep: bool
    tensor: Descriptor


class Created(Message, frozen=True, tag="new"):
    dtype: int
    shape: tuple[int, ...]
    fill: int | None


class Place(Message, frozen=True):
    stack: list[int]


class Placed(Message, frozen=True):
    place: int


class Submit(Placed, frozen=True):
    kind: Literal["task", "dummy", "alloc"]
    kernels: tuple[int, int, int]
    tensors: list[Existing | Created]
    scalars: tuple[tuple[int, int], ...]  # dtype and bits
    after: tuple[tuple[int, bool], ...]
    blocks: int
    sync_start: bool
    early: bool
    dump_mask: int
    predicate: tuple[Descriptor, tuple[int, ...], int, int] | None = None
    forwarded: tuple[int, ...] = ()  # the scalars that are those of the graph that is being submitted


class Begin(Placed, frozen=True):
    manual: bool


class End(Placed, frozen=True):
    pass


class Element(Placed, frozen=True, tag="access"):
    """get_tensor_data, or with `bits`, set_tensor_data."""

    tensor: Descriptor
    index: tuple[int, ...]
    bits: int | None = None


class RawStore(Message, frozen=True, tag="store"):
    buffer: int
    element: int
    bits: int


class Fetch(Message, frozen=True):
    """The tracer waits for these bytes."""

    buffer: int
    start: int
    nbytes: int


class Adopt(Message, frozen=True):
    """A tensor over memory that the orchestration has of its own."""

    dtype: int
    hex: str


class Replay(Placed, frozen=True, tag="graph"):
    """rt_submit_graph, whose body follows."""

    key: int
    tensors: list[Existing]
    scalars: tuple[tuple[int, int], ...]


class CoreCount(Placed, frozen=True, tag="cores"):
    """It asks how many cores there are."""


class Log(Placed, frozen=True):
    text: str


class Abort(Placed, frozen=True, tag="fatal"):
    """`code` is 0 where upstream has none, and would crash or assert."""

    code: int
    reason: str


class Signal(Placed, frozen=True):
    number: int


class Unloadable(Message, frozen=True):
    reason: str


class Finished(Message, frozen=True):
    pass


RuntimeCall = Submit | Begin | End | Element | RawStore | Fetch | Adopt | Replay | CoreCount | Log | Abort | Signal
_DECODER = msgspec.json.Decoder(RuntimeCall | Place | Unloadable | Finished)


def decode(lines: bytes) -> list[RuntimeCall | Place | Unloadable | Finished]:
    return _DECODER.decode_lines(lines.decode(errors="replace"))
