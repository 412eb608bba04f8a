"""Traces a tile kernel: runs its Python function on placeholders, to get its Routine for one signature."""

import inspect
import traceback
from collections.abc import Callable, Sequence
from math import gcd
from typing import Any

from simpler_nb.frontends.tile.language.arguments import signature_of
from simpler_nb.frontends.tile.language.ir import (
    Counter,
    GlobalTensor,
    LocalTile,
    Loop,
    Routine,
    Scalar,
    Signature,
    TileError,
    TileOp,
    walk,
)
from simpler_nb.frontends.tile.language.recorder import ACTIVE, Recorder, is_ours, line_at
from simpler_nb.frontends.tile.language.values import ScalarArgument, TensorArgument
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import SourceLine


class Tracer:
    """Traces one kernel function, and caches its Routine for each signature."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not inspect.isfunction(function):
            raise TypeError(f"@tl.kernel goes directly on a function, with no arguments; got {function!r}.")
        self.function = function
        self.name = function.__name__
        self._source = line_at(function.__code__.co_filename, function.__code__.co_firstlineno)
        self._parameters = inspect.signature(function)
        self._routines: dict[Signature, Routine] = {}

    def routine(self, values: Sequence[Any]) -> Routine:
        """Return the Routine for these arguments, and trace the function if their signature is new."""
        names = self._name_arguments(len(values))
        signature = signature_of(values, names)
        if signature not in self._routines:
            self._routines[signature] = self._trace(signature, names)
        return self._routines[signature]

    def _name_arguments(self, count: int) -> list[str]:
        try:
            bound = self._parameters.bind(*range(count)).arguments
        except TypeError as error:
            raise TypeError(f"Kernel {self.name}{self._parameters} cannot take {count} argument(s): {error}.") from None
        return [
            label
            for name, taken in bound.items()
            for label in ([f"{name}{n}" for n in range(len(taken))] if isinstance(taken, tuple) else [name])
        ]

    def _trace(self, signature: Signature, names: list[str]) -> Routine:
        recorder = Recorder(self._source)
        recorder.names.update(zip(signature, names, strict=True))
        top = recorder.blocks[0]
        token = ACTIVE.set(recorder)
        try:
            returned = self.function(
                *(TensorArgument(p, top) if isinstance(p, GlobalTensor) else ScalarArgument(p, top) for p in signature)
            )
        except (TypeError, AttributeError, OverflowError) as error:
            raise TileError(f"The tile language does not support this: {error}.", self._line_of(error)) from error
        finally:
            ACTIVE.reset(token)
        recorder.check_not_left(finished=True)
        if returned is not None:
            raise TileError(f"`{self.name}` returns a value. A kernel writes its results with tl.store.", self._source)
        recorder.read_names()
        last = next((node.source for node in reversed(list(walk(tuple(top.nodes))))), self._source)
        body = (*top.nodes, TileOp(0, "end", last))
        routine = Routine(self.name, signature, body, _distinct_names(body, signature, recorder.names))
        _check_stores(routine)
        return routine

    def _line_of(self, error: Exception) -> SourceLine:
        """Return the innermost line of the kernel's file in the error's traceback, or else the kernel's first line."""
        place = self.function.__code__.co_filename
        steps = traceback.walk_tb(error.__traceback__)
        lines = [number for frame, number in steps if frame.f_code.co_filename == place and not is_ours(frame)]
        return line_at(place, lines[-1]) if lines else self._source


def tracer_of(work: object) -> Tracer | None:
    """Return the tracer behind a tile kernel, a compiled one, or the task kernel of either."""
    return getattr(work.function if isinstance(work, Kernel) else work, "_tracer", None)


Named = GlobalTensor | Scalar | LocalTile | Counter


def _distinct_names(body: tuple[TileOp | Loop, ...], signature: Signature, given: dict[Named, str]) -> dict[Named, str]:
    """Give everything a unique name. The user's names come first, and unnamed tiles are named after their ops."""
    chosen: dict[Named, str] = {parameter: given[parameter] for parameter in signature}
    made_up: dict[Named, str] = {}
    for node in walk(body):
        thing = node.counter if isinstance(node, Loop) else node.out
        if thing in given:
            chosen.setdefault(thing, given[thing])
        elif thing is not None:
            made_up.setdefault(thing, "i" if isinstance(node, Loop) else _name_after(node, chosen, made_up))
    names: dict[Named, str] = {}
    taken, last_suffix = set[str](), dict[str, int]()
    for named, base in (chosen | made_up).items():
        name = base
        while name in taken:
            last_suffix[base] = last_suffix.get(base, 1) + 1
            name = f"{base}_{last_suffix[base]}"
        taken.add(name)
        names[named] = name
    return names


def _name_after(op: TileOp, chosen: dict[Named, str], made_up: dict[Named, str]) -> str:
    if op.tensor:
        return f"{chosen[op.tensor]}_tile"
    if op.kind == "move":
        origin = op.tiles_read[0]
        return f"{(chosen.get(origin) or made_up[origin]).removesuffix('_tile')}_operand"
    return f"{op.kind}_tile"


def _check_stores(routine: Routine) -> None:
    for op in routine.ops:
        if op.kind == "store" and (tensor := op.tensor):
            name = routine.names[tensor]
            if _repeats_elements(tensor):
                raise TileError(
                    f"Elements of `{name}` share memory with each other, so it cannot be stored.", op.source
                )
            for neighbour in routine.overlapping[tensor]:
                if neighbour.dtype != tensor.dtype:
                    problem = (
                        f"`{name}` ({tensor.dtype}) is written and overlaps `{routine.names[neighbour]}` "
                        f"({neighbour.dtype})"
                    )
                    raise TileError(f"{problem}. Overlapping arguments must have the same dtype.", op.source)


def _repeats_elements(tensor: GlobalTensor) -> bool:
    (rows, columns), (down, across) = tensor.shape, map(abs, tensor.strides)
    if rows > 1 and columns > 1 and down and across:
        common = gcd(down, across)
        return across // common < rows and down // common < columns
    return bool(rows and columns) and ((rows > 1 and not down) or (columns > 1 and not across))
