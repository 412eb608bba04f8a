"""Recorded graphs: groups of tasks that host_build_graph records once, and then submits as a single task.

The first call records the body. Later calls repeat the recording with other buffers, and with new values for the
scalars that the body passes on unchanged. Every other scalar keeps its recorded value, and every view keeps its
recorded place in its tensor. The tasks inside a recorded graph are called its nodes.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from simpler_nb.building.tensormap import TensorMap, infer_edges
from simpler_nb.model.errors import RuntimeFault
from simpler_nb.model.geometry.view import Buffer
from simpler_nb.model.ids import MAX_NODES
from simpler_nb.model.kernel import Slots
from simpler_nb.model.program import Allocation, Arg, EdgeRecord, GraphPart, Launch, SourceLine, Tag, TaskRecord


def fits(boundary: Sequence[Arg], scalars: Sequence[Any], recorded: TaskRecord) -> bool:
    """Whether a recording can be repeated on these arguments. If not, the body runs as ordinary tasks."""

    def layout(args: Sequence[Arg]) -> object:
        views = [arg.view for arg in args if arg.view]
        buffers = [view.buffer for view in views]
        return [arg.tag for arg in args], [(v.shape, v.strides, v.dtype, buffers.index(v.buffer)) for v in views]

    return layout(boundary) == layout(recorded.args) and len(scalars) == len(recorded.scalars)


class OpenGraph(Struct):
    """A recorded graph whose body is being submitted.

    `boundary` has the graph's tensor arguments, and `waits` the tasks that the whole graph waits for. `first` is the
    index of its first node.
    """

    name: str
    key: Hashable
    boundary: tuple[Arg, ...]
    scalars: tuple[Any, ...]
    source: SourceLine | None
    first: int
    waits: Sequence[int]
    recording: Sequence[TaskRecord] | None
    recorded_boundary: Sequence[Arg]
    tensormap: TensorMap
    diverges: bool = False
    handed_out: tuple[Any, ...] = ()  # the objects that a body in Python gets for the scalars

    def check_node(self, index: int, tensors: Sequence[Arg | Allocation], buffers: Sequence[Buffer]) -> None:
        """Reject a node that exceeds the limit, or that uses a tensor which the graph was not given."""
        if index - self.first >= MAX_NODES:
            raise RuntimeFault(5, f"a recorded graph holds at most {MAX_NODES:,} tasks.")
        given = {arg.view.buffer for arg in self.boundary if arg.view}
        for position, arg in enumerate(tensors):
            view = arg.view if isinstance(arg, Arg) else None
            if view and view.buffer not in given and buffers[view.buffer].owner < self.first:
                raise RuntimeFault(
                    5, f"argument {position} is neither an argument of the recorded graph nor made inside it."
                )

    def node_edges(
        self, index: int, args: Sequence[Arg], buffers: Sequence[Buffer], explicit: list[EdgeRecord], manual: bool
    ) -> list[EdgeRecord]:
        """Return a node's edges. A node that waits for no other node waits for the graph's producers.

        Nodes keep their creator edges even in a manual scope.
        """
        edges = list(explicit)
        producers = {edge.pred: False for edge in edges}
        tensormap = TensorMap(self.tensormap.rules) if manual else self.tensormap
        infer_edges(index, args, buffers, tensormap, edges, producers, False)
        inside = [edge for edge in edges if edge.pred >= self.first]
        return inside or [EdgeRecord(task, index, -1, "explicit", False) for task in self.waits]

    def node_scalars(
        self,
        index: int,
        kernels: Slots,
        args: Sequence[Arg],
        scalars: tuple[Any, ...],
        launch: Launch,
        buffers: Sequence[Buffer],
    ) -> tuple[tuple[Any, ...], GraphPart]:
        """Return the scalars that a node really gets, which may be the recorded ones, and its part in the graph."""
        if self.recording is None or self.diverges:
            return scalars, GraphPart(True)
        number = index - self.first
        recorded = self.recording[number] if number < len(self.recording) else None
        if (
            recorded is None
            or _outline(kernels, args, scalars, launch.blocks)
            != _outline(recorded.kernels, recorded.args, recorded.scalars, recorded.blocks)
            or self._moves_a_view(index, args, recorded, buffers)
        ):
            self.diverges = True
            return scalars, GraphPart(True)
        frozen = {
            position: value
            for position, (value, then) in enumerate(zip(scalars, recorded.scalars, strict=True))
            if position not in launch.forwarded and np.asarray(value).tobytes() != np.asarray(then).tobytes()
        }
        kept = tuple(recorded.scalars[at] if at in frozen else value for at, value in enumerate(scalars))
        return kept, GraphPart(True, recorded=recorded.index, frozen=tuple(frozen.items()))

    def _moves_a_view(self, index: int, args: Sequence[Arg], recorded: TaskRecord, buffers: Sequence[Buffer]) -> bool:
        """Whether one of a node's views starts somewhere else than it did in the recording."""
        for now, then in zip(args, recorded.args, strict=True):
            if now.tag is not Tag.NEW:
                as_recorded = _origins(then, self.recorded_boundary, recorded.index, buffers)
                if as_recorded.isdisjoint(_origins(now, self.boundary, index, buffers)):
                    return True
        return False

    def closed(self, nodes: Sequence[TaskRecord], recorded: int) -> tuple[list[EdgeRecord], GraphPart]:
        """Return the edges that make the graph's own task wait for its last nodes, and that task's part."""
        awaited, index = {task for node in nodes for task in node.producers}, self.first + len(nodes)
        edges = [EdgeRecord(node.index, index, -1, "explicit", False) for node in nodes if node.index not in awaited]
        diverges = self.diverges or (self.recording is not None and len(self.recording) != len(nodes))
        return edges, GraphPart(False, len(nodes), self.key, recorded, diverges=diverges)


def _outline(kernels: Slots, args: Sequence[Arg], scalars: Sequence[Any], blocks: int) -> object:
    """Return the properties of a node that must be the same as in the recording."""
    layouts = [(arg.tag, arg.view and (arg.view.shape, arg.view.strides, arg.view.dtype)) for arg in args]
    return kernels, layouts, len(scalars), blocks


def _origins(arg: Arg, boundary: Sequence[Arg], node: int, buffers: Sequence[Buffer]) -> set[tuple[int, int]]:
    """Return where a node's view starts, relative to the graph's arguments or to an earlier node's output."""
    assert arg.view is not None
    given = ((at, each.view) for at, each in enumerate(boundary) if each.view and each.view.buffer == arg.view.buffer)
    from_boundary = {(at, arg.view.offset - view.offset) for at, view in given}
    return from_boundary or {(buffers[arg.view.buffer].owner - node, arg.view.offset)}
