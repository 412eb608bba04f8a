"""Races inside one task: nothing orders its blocks, or the lanes of a MIX."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.machine.probes import Replay
from simpler_nb.machine.usage import Where
from simpler_nb.machine.watching import Touch
from simpler_nb.program.dtypes import Array, bits
from simpler_nb.program.geometry.elements import PackedMask, project
from simpler_nb.program.geometry.footprints import Footprints
from simpler_nb.program.geometry.spans import Spans
from simpler_nb.program.geometry.view import Buffer, View

Touches = list[dict[int, list[Touch]]]  # for each call, by argument


class BlockRace(Struct, frozen=True):
    """Two calls "write" the same elements, give other results in another "order", or one "reads" what another writes.

    `blocks` is None where only the results tell. Scalar stores to one cache "line" are a race on hardware alone.
    """

    task: int
    arg: int
    how: Literal["write", "same", "order", "reads", "line"]
    blocks: tuple[int, int] | None
    elements: PackedMask | Spans
    places: tuple[Where, Where] | None = None  # in real kernels, whose accesses leave no doubt


def block_races(
    replay: Replay, results: Sequence[Array], touches: Touches | None, buffers: Sequence[Buffer]
) -> tuple[list[BlockRace], bool]:
    """And whether there can be no others, which takes a record of all that the calls touch in what they may write."""
    shared = {replay.views[position].buffer for position in replay.writable}
    unwatched = any(view.buffer in shared for at, view in enumerate(replay.views) if at not in replay.writable)
    if touches is not None and not unwatched and _apart(touches, buffers):
        return [], True
    races, writers = _writes_in_common(replay)
    races = races or _order_matters(replay, results) or _reads_of_others(replay, touches or [], writers)
    return races, touches is not None and not unwatched


def _apart(touches: Touches, buffers: Sequence[Buffer]) -> bool:
    indexes: dict[int, Footprints] = {}
    earlier: dict[View, bool] = {}  # whether an earlier call may have written it
    for of_call in touches:
        parts = [part for of_argument in of_call.values() for part in of_argument]
        for view, writes in parts:
            index = indexes.setdefault(view.buffer, Footprints(buffers[view.buffer]))
            if any(writes or earlier[other] for other in index.overlapping(view)):
                return False
        for view, writes in parts:
            indexes[view.buffer].add(view)
            earlier[view] = writes or earlier.get(view, False)
    return True


def _writes_in_common(replay: Replay) -> tuple[list[BlockRace], dict[int, Array]]:
    """Also, for each argument, the number of the call that wrote each element; -1 for none."""
    writers = {position: np.full(replay.views[position].shape, -1) for position in replay.writable}
    races: dict[int, BlockRace] = {}
    state = replay.before
    for number, call in enumerate(replay.calls):
        step = replace(replay, calls=[call], before=state)
        state = step.run() or state
        for position, mask in step.written(state).items():
            if position not in races and (again := mask & (writers[position] >= 0)).any():
                blocks = replay.calls[writers[position][again][0]][1], call[1]
                races[position] = BlockRace(replay.task.index, position, "write", blocks, PackedMask.of(again))
            writers[position][mask] = number
    return list(races.values()), writers


def _order_matters(replay: Replay, results: Sequence[Array]) -> list[BlockRace]:
    forwards, backwards = replay.run(), replay.backwards().run()
    if forwards is None or any((bits(forwards[at]) != bits(results[at])).any() for at in replay.writable):
        return []  # it is not deterministic
    differing = {at: bits((backwards or replay.before)[at]) != bits(results[at]) for at in replay.writable}
    return [BlockRace(replay.task.index, at, "order", None, PackedMask.of(m)) for at, m in differing.items() if m.any()]


def _reads_of_others(replay: Replay, touches: Touches, writers: dict[int, Array]) -> list[BlockRace]:
    for number, of_call in enumerate(touches):
        for part, _ in (touch for parts in of_call.values() for touch in parts):
            for position, writer in writers.items():
                view = replay.views[position]
                foreign = (
                    (writer >= 0) & (writer != number) & (view.buffer == part.buffer and project(part, None, view))
                )
                if foreign.any():
                    blocks = replay.calls[number][1], replay.calls[writer[foreign][0]][1]
                    return [BlockRace(replay.task.index, position, "reads", blocks, PackedMask.of(foreign))]
    return []
