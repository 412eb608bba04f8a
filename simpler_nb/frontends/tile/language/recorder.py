"""The state of one trace: the open loops, the ops recorded so far, and the names that the user gave to things.

A loop's body is recorded twice. It must come out the same, and leave Python's variables the same, because the one
recording then stands for every iteration.
"""

import linecache
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import zip_longest
from types import FrameType
from typing import Any, Generic, TypeVar

import numpy as np

from simpler_nb.frontends.tile.language.ir import Affine, Counter, GlobalTensor, LocalTile, Loop, Op, Scalar, TileError
from simpler_nb.model.program import SourceLine
from simpler_nb.model.source_text import place_of
from simpler_nb.support.text import byte_size

MAX_OPS = 200_000
MAX_TILE_BYTES = 1 << 30
MAX_LOOP_DEPTH = 10

Record = TypeVar("Record", GlobalTensor, Scalar, LocalTile, Affine)
ACTIVE: ContextVar["Recorder | None"] = ContextVar("recorder", default=None)


class LoopBody:
    """One recording of the kernel's body or of a loop's. `counter` is None for the kernel's."""

    def __init__(self, counter: Counter | None, source: SourceLine) -> None:
        self.counter = counter
        self.source = source
        self.nodes: list[Op | Loop] = []
        self.left_at: SourceLine | None = None  # where a `break` or a `return` left it


class Traced(Generic[Record]):
    """What the kernel's Python code holds in place of a value. It can be used while `block` is open."""

    def __init__(self, record: Record, block: LoopBody) -> None:
        self._record: Record = record
        self._block = block


class Recorder:
    def __init__(self, source: SourceLine) -> None:
        self.blocks = [LoopBody(None, source)]
        self.names: dict[GlobalTensor | Scalar | LocalTile | Counter, str] = {}
        self._next_id = 0
        self._tile_bytes = 0
        self._frames: list[FrameType] = []

    def new_tile(self, shape: tuple[int, int], dtype: np.dtype[Any]) -> LocalTile:
        tile = LocalTile(self._take_id(), shape, dtype, self.blocks[-1].counter)
        self._tile_bytes += tile.nbytes
        if self._tile_bytes > MAX_TILE_BYTES:
            raise refusal(f"The kernel's tiles take more than {byte_size(MAX_TILE_BYTES)}. Use smaller tiles.")
        return tile

    def emit(self, kind: str, **fields: Any) -> None:
        self.check_not_left()
        self.read_names()
        self.blocks[-1].nodes.append(Op(self._take_id(), kind, user_line(), **fields))

    def use(self, value: Traced[Record]) -> Record:
        """The record behind a value, if that is still there."""
        block = value._block
        if block in self.blocks:
            return value._record
        self.check_not_left()
        what = "tile" if isinstance(value._record, LocalTile) else "value"
        if block.counter is None:
            raise refusal(f"This {what} belongs to another call of a kernel.")
        if any(block.counter == open_block.counter for open_block in self.blocks):
            raise refusal(
                f"This {what} comes from the previous iteration of the loop at line {block.source.line}. To carry "
                "a value, make its tile before the loop and update it in place: `acc += x` or `acc[...] = y`, "
                "not `acc = acc + x`."
            )
        raise refusal(
            f"This {what} belongs to the loop at line {block.source.line}, which has ended. Make a tile before the "
            "loop and write it with `x[...] = y`."
        )

    def loop(
        self, start: int, stop: int, step: int, slots: int, independent: bool
    ) -> Iterator[tuple[Affine, LoopBody]]:
        self.check_not_left()
        if len(self.blocks) > MAX_LOOP_DEPTH:
            raise refusal(f"Loops nest at most {MAX_LOOP_DEPTH} deep.")
        self.read_names()
        frame, source = user_frame(), user_line()
        counter = Counter(self._take_id(), len(self.blocks) - 1, start, stop, step, slots, independent)
        before = self._next_id, self._tile_bytes
        bodies, variables = [], []
        for _ in range(2):
            self._next_id, self._tile_bytes = before
            self.blocks.append(block := LoopBody(counter, source))
            try:
                yield Affine(0, ((counter, 1),)), block
            except GeneratorExit:
                block.left_at = user_line()
                raise
            self.check_not_left()
            if self.blocks.pop() is not block:
                raise TileError("Two loops advance together here. Nest them, or compute one from the other.", source)
            self.read_names()
            bodies.append(tuple(block.nodes))
            variables.append({name: _fingerprint(value) for name, value in frame.f_locals.items()})
        _require_same(bodies, variables, source)
        self.blocks[-1].nodes.append(Loop(counter, bodies[0], source))

    def check_not_left(self, finished: bool = False) -> None:
        for block in self.blocks[1:]:
            if block.left_at or finished:
                raise TileError(
                    f"The loop at line {block.source.line} is left early. A tile loop runs all its iterations: "
                    "shorten its range instead of using `break` or `return`.",
                    block.left_at or block.source,
                )

    def read_names(self) -> None:
        """Name tiles and counters after the variables that hold them, in this frame and the one seen before."""
        self._frames = list(dict.fromkeys([*self._frames[-1:], user_frame()]))
        for frame in self._frames:
            for name, value in frame.f_locals.items():
                if isinstance(value, Traced):
                    record = value._record
                    if isinstance(record, Affine):
                        if not record.constant and len(record.terms) == 1 and record.terms[0][1] == 1:
                            self.names.setdefault(record.terms[0][0], name)
                    else:
                        self.names.setdefault(record, name)

    def _take_id(self) -> int:
        self._next_id += 1
        if self._next_id > 2 * MAX_OPS:  # an op and its tile take one each
            raise refusal(f"The kernel has more than {MAX_OPS:,} operations. Python's `range` unrolls: use tl.range.")
        return self._next_id


def recorder() -> Recorder:
    if (active := ACTIVE.get()) is None:
        raise TileError("Tile operations work only inside a function decorated with @tl.kernel.")
    return active


def user_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and is_ours(frame):
        frame = frame.f_back
    return frame


def is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith((f"{__package__}.", "simpler_nb.tile."))


def user_line() -> SourceLine:
    frame = user_frame()
    return line_at(frame.f_code.co_filename, frame.f_lineno)


def line_at(file: str, number: int) -> SourceLine:
    return SourceLine(place_of(file), number, linecache.getline(file, number).strip())


def refusal(problem: str) -> TileError:
    return TileError(problem, user_line())


def _fingerprint(value: Any, depth: int = 3) -> Any:
    """Enough of a Python value to see that it has changed."""
    if isinstance(value, Traced):
        return value._record
    if isinstance(value, int | float | str | np.generic):
        return repr(value)
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.size <= 4096 else None
    if isinstance(value, list | tuple | set | dict) and depth:
        return [_fingerprint(item, depth - 1) for item in (value.items() if isinstance(value, dict) else value)]
    return None


def _require_same(bodies: list[tuple[Op | Loop, ...]], variables: list[dict[str, Any]], source: SourceLine) -> None:
    advice = (
        "A tile loop's body is recorded once for all iterations. Compute it from the loop variable, or use `range`."
    )
    changed = next((name for name, value in variables[1].items() if variables[0].get(name) != value), None)
    for first, second in zip_longest(*bodies):
        if first != second:
            cause = f", as does `{changed}`" if changed else ""
            raise TileError(
                f"This line changes from one iteration to the next{cause}. {advice}", (second or first).source
            )
    if changed:
        raise TileError(f"The Python variable `{changed}` changes from one iteration to the next. {advice}", source)
