"""The messages that the tracer sends, each as one line of JSON. Tags and dtypes are given by upstream's numbers."""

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
    """A tensor as the orchestration sees it.

    `offset` counts elements from the start of our buffer. The other fields are those of upstream's tensor type.
    """

    buffer: int
    offset: int
    dtype: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int
    nbytes: int
    version: int
    owned: bool


class ChildMessage(Struct, frozen=True, array_like=True, gc=False, tag=str.lower):
    """A message from the tracer or the runner. It is a JSON array that starts with the kind of message."""


class Existing(ChildMessage, frozen=True):
    """An argument that is a tensor which exists already."""

    tag: int
    manual_dep: bool
    tensor: Descriptor


class Created(ChildMessage, frozen=True, tag="new"):
    """An argument that asks the runtime for a new tensor."""

    dtype: int
    shape: tuple[int, ...]
    fill: int | None


class CallStack(ChildMessage, frozen=True, tag="place"):
    """A call stack that the tracer has not seen before. Later messages refer to it by its number."""

    stack: list[int]


class RuntimeCallAt(ChildMessage, frozen=True):
    """A call into the runtime. `place` is the number of its CallStack."""

    place: int


class Submit(RuntimeCallAt, frozen=True):
    """The orchestration submits a task, a dummy task or an allocation."""

    kind: Literal["task", "dummy", "alloc"]
    kernels: tuple[int, int, int]
    tensors: list[Existing | Created]
    scalars: tuple[tuple[int, ...], ...]  # dtype and bits; or dtype, offset and buffer for an address
    after: tuple[tuple[int, bool], ...]
    blocks: int
    sync_start: bool
    early: bool
    dump_mask: int
    predicate: tuple[Descriptor, tuple[int, ...], int, int] | None = None
    forwarded: tuple[int, ...] = ()  # the scalars that are those of the graph that is being submitted


class Begin(RuntimeCallAt, frozen=True):
    """The orchestration opens a scope."""

    manual: bool


class End(RuntimeCallAt, frozen=True):
    """The orchestration ends a scope."""


class Element(RuntimeCallAt, frozen=True, tag="access"):
    """The orchestration reads one element with get_tensor_data, or writes `bits` to it with set_tensor_data."""

    tensor: Descriptor
    index: tuple[int, ...]
    bits: int | None = None


class RawStore(ChildMessage, frozen=True, tag="store"):
    """The orchestration has written one element through a raw pointer."""

    buffer: int
    element: int
    bits: int


class Fetch(ChildMessage, frozen=True):
    """The orchestration reads memory that the tracer does not have yet. The tracer waits for these bytes."""

    buffer: int
    start: int
    nbytes: int


class Adopt(ChildMessage, frozen=True):
    """The orchestration uses a tensor in its own memory, such as a static array. `hex` has the contents."""

    dtype: int
    hex: str


class Replay(RuntimeCallAt, frozen=True, tag="graph"):
    """The orchestration calls rt_submit_graph. The calls of the graph's body come next."""

    key: int
    tensors: list[Existing]
    scalars: tuple[tuple[int, ...], ...]


class CoreCount(RuntimeCallAt, frozen=True, tag="cores"):
    """The orchestration asks how many cores there are."""


class Log(RuntimeCallAt, frozen=True):
    """The orchestration logs an error or a warning."""

    text: str


class Abort(RuntimeCallAt, frozen=True, tag="fatal"):
    """The orchestration gives up. `code` is 0 where upstream would crash or fail an assertion, without a code."""

    code: int
    reason: str


class OrchestrationCrash(RuntimeCallAt, frozen=True, tag="signal"):
    """The orchestration crashed, or ran out of time."""

    number: int


class UnknownDtype(RuntimeCallAt, frozen=True):
    """The orchestration uses a dtype that upstream added after the ones in DTYPES."""

    number: int


class Unloadable(ChildMessage, frozen=True):
    """The orchestration's library or its entry function could not be loaded."""

    reason: str


class Finished(ChildMessage, frozen=True):
    """The orchestration has returned."""


RuntimeCall = (
    Submit
    | Begin
    | End
    | Element
    | RawStore
    | Fetch
    | Adopt
    | Replay
    | CoreCount
    | Log
    | Abort
    | OrchestrationCrash
    | UnknownDtype
)
_DECODER = msgspec.json.Decoder(RuntimeCall | CallStack | Unloadable | Finished)


def decode(lines: bytes) -> list[RuntimeCall | CallStack | Unloadable | Finished]:
    """Parse one or more lines from the tracer."""
    return _DECODER.decode_lines(lines.decode(errors="replace"))
