"""Records a kernel while it is traced: the open loops, the ops so far, and the user's names for the values.

A loop's body is recorded twice. Both recordings must be equal, and must leave Python's variables equal, because a
single recording then represents every iteration.
"""

import linecache
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import zip_longest
from types import FrameType
from typing import Any, Generic, TypeVar

import numpy as np

from simpler_nb.frontends.tile.language.ir import (
    Affine,
    Counter,
    GlobalTensor,
    LocalTile,
    Loop,
    Scalar,
    TileError,
    TileOp,
)
from simpler_nb.model.program import SourceLine
from simpler_nb.model.source_text import place_of
from simpler_nb.support.text import byte_size

MAX_OPS = 200_000
MAX_TILE_BYTES = 1 << 30
MAX_LOOP_DEPTH = 10

Payload = TypeVar("Payload", GlobalTensor, Scalar, LocalTile, Affine)
ACTIVE: ContextVar["Recorder | None"] = ContextVar("recorder", default=None)


class LoopBody:
    """The ops recorded for the body of a loop, or for the whole kernel, in which case `counter` is None."""

    def __init__(self, counter: Counter | None, source: SourceLine) -> None:
        self.counter = counter
        self.source = source
        self.nodes: list[TileOp | Loop] = []
        self.left_at: SourceLine | None = None  # where a `break` or a `return` left it


class Traced(Generic[Payload]):
    """A placeholder that the kernel's Python code holds instead of a value. It is valid while `block` is open."""

    def __init__(self, record: Payload, block: LoopBody) -> None:
        self._record: Payload = record
        self._block = block


class Recorder:
    """Collects the ops and loops of one kernel while its Python function runs."""

    def __init__(self, source: SourceLine) -> None:
        self.blocks = [LoopBody(None, source)]
        self.names: dict[GlobalTensor | Scalar | LocalTile | Counter, str] = {}
        self._next_id = 0
        self._tile_bytes = 0
        self._frames: list[FrameType] = []

    def new_tile(self, shape: tuple[int, int], dtype: np.dtype[Any]) -> LocalTile:
        """Create a tile in the current loop. Raise TileError if the kernel's tiles become too large."""
        tile = LocalTile(self._take_id(), shape, dtype, self.blocks[-1].counter)
        self._tile_bytes += tile.nbytes
        if self._tile_bytes > MAX_TILE_BYTES:
            raise error_here(f"The kernel's tiles take more than {byte_size(MAX_TILE_BYTES)}. Use smaller tiles.")
        return tile

    def emit(self, kind: str, **fields: Any) -> None:
        """Append an op to the current loop body, with the line of user code that called for it."""
        self.check_not_left()
        self.read_names()
        self.blocks[-1].nodes.append(TileOp(self._take_id(), kind, user_line(), **fields))

    def use(self, value: Traced[Payload]) -> Payload:
        """Return the record behind a placeholder. Raise TileError if the loop or kernel that made it has ended."""
        block = value._block
        if block in self.blocks:
            return value._record
        self.check_not_left()
        what = "tile" if isinstance(value._record, LocalTile) else "value"
        if block.counter is None:
            raise error_here(f"This {what} belongs to another call of a kernel.")
        if any(block.counter == open_block.counter for open_block in self.blocks):
            raise error_here(
                f"This {what} comes from the previous iteration of the loop at line {block.source.line}. To carry "
                "a value, make its tile before the loop and update it in place: `acc += x` or `acc[...] = y`, "
                "not `acc = acc + x`."
            )
        raise error_here(
            f"This {what} belongs to the loop at line {block.source.line}, which has ended. Make a tile before the "
            "loop and write it with `x[...] = y`."
        )

    def loop(
        self, start: int, stop: int, step: int, slots: int, independent: bool
    ) -> Iterator[tuple[Affine, LoopBody]]:
        """Record a loop. Yield its loop variable twice, and check that the body does the same both times."""
        self.check_not_left()
        if len(self.blocks) > MAX_LOOP_DEPTH:
            raise error_here(f"Loops nest at most {MAX_LOOP_DEPTH} deep.")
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
        """Raise TileError if the kernel has left a tile loop early, with `break` or `return`."""
        for block in self.blocks[1:]:
            if block.left_at or finished:
                raise TileError(
                    f"The loop at line {block.source.line} is left early. A tile loop runs all its iterations: "
                    "shorten its range instead of using `break` or `return`.",
                    block.left_at or block.source,
                )

    def read_names(self) -> None:
        """Name tiles and loop variables after the Python variables that hold them, in the current and previous
        frame.
        """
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
            raise error_here(
                f"The kernel has more than {MAX_OPS:,} operations. "
                "Python's `range` repeats them for every iteration, so use tl.range instead."
            )
        return self._next_id


def recorder() -> Recorder:
    """Return the Recorder of the kernel that is being traced. Raise TileError if there is none."""
    if (active := ACTIVE.get()) is None:
        raise TileError("Tile operations work only inside a function decorated with @tl.kernel.")
    return active


def user_frame() -> FrameType:
    """Return the innermost stack frame that is not part of the tile language's implementation."""
    frame = sys._getframe(1)
    while frame.f_back and is_ours(frame):
        frame = frame.f_back
    return frame


def is_ours(frame: FrameType) -> bool:
    """Return whether a stack frame belongs to the tile language's implementation."""
    return str(frame.f_globals.get("__name__")).startswith((f"{__package__}.", "simpler_nb.tile."))


def user_line() -> SourceLine:
    """Return the line of the user's kernel that is being traced now."""
    frame = user_frame()
    return line_at(frame.f_code.co_filename, frame.f_lineno)


def line_at(file: str, number: int) -> SourceLine:
    """Return the SourceLine for a line of a file."""
    return SourceLine(place_of(file), number, linecache.getline(file, number).strip())


def error_here(problem: str) -> TileError:
    """Return a TileError that points at the line of the user's kernel that is being traced now."""
    return TileError(problem, user_line())


def _fingerprint(value: Any, depth: int = 3) -> Any:
    """Return a summary of a Python value that can be compared later, to see whether the value has changed."""
    if isinstance(value, Traced):
        return value._record
    if isinstance(value, int | float | str | np.generic):
        return repr(value)
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.size <= 4096 else None
    if isinstance(value, list | tuple | set | dict) and depth:
        return [_fingerprint(item, depth - 1) for item in (value.items() if isinstance(value, dict) else value)]
    return None


def _require_same(bodies: list[tuple[TileOp | Loop, ...]], variables: list[dict[str, Any]], source: SourceLine) -> None:
    advice = (
        "A tile loop's body is recorded once for all iterations. "
        "Compute the changing value from the loop variable, or use Python's `range`."
    )
    changed = next((name for name, value in variables[1].items() if variables[0].get(name) != value), None)
    for first, second in zip_longest(*bodies):
        if first != second:
            cause = f", and so does `{changed}`" if changed else ""
            raise TileError(
                f"This line changes from one iteration to the next{cause}. {advice}", (second or first).source
            )
    if changed:
        raise TileError(f"The Python variable `{changed}` changes from one iteration to the next. {advice}", source)
