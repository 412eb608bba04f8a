"""Works out a capture's buffers, and which task allocated each.

deps.json gives only addresses, and a heap hands out the same address many times. Each such use is one `InferredBuffer`.
There are three kinds of evidence for the task that owns it. The strongest is a creator edge. The next is that it lies
next to another output of a producer, because a task's outputs are one heap block and only the first gets an edge. The
weakest is an earlier task with an unmatched OUTPUT argument, because a ring allocates in submission order.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping

from msgspec import Struct

from simpler_nb.building.builder import HEAP_ALIGNMENT
from simpler_nb.formats.recover.scopes import Arrangement
from simpler_nb.formats.upstream.deps import TensorRow
from simpler_nb.model.dtypes import BY_UPSTREAM_NAME
from simpler_nb.model.geometry.view import EXTERNAL, View

UNOWNED = -2
_WIDEST_GAP = 16 << 20  # between two outputs of one task, or two neighbours on one heap
_CANDIDATES_TRIED = 256
SlotFits = Callable[[int, "InferredBuffer"], bool]  # whether the dump allows this task to have allocated this buffer


class InferredBuffer(Struct, eq=False, gc=False):
    """One use of a memory address as a buffer. `view` is its view that reaches furthest, up to element `end`."""

    index: int
    tensor: TensorRow
    address: int
    first_use: int
    only_read: bool  # at that first use
    owner: int = UNOWNED
    view: View | None = None
    end: int = 0
    is_certain: bool = False  # a creator edge names its owner
    reused: bool = False  # the address was used before, so `tensor` describes an earlier buffer
    nbytes: int = 0

    def reach(self, view: View, end: int) -> None:
        """Record a view that reaches further than any before, and update the buffer's size."""
        self.view, self.end, seen = view, end, end * view.dtype.itemsize
        if self.reused:
            self.nbytes = -(-seen // HEAP_ALIGNMENT) * HEAP_ALIGNMENT
        else:
            listed = BY_UPSTREAM_NAME.get(self.tensor.dtype.upper())
            self.nbytes = max(seen, self.tensor.buffer_numel * (listed.itemsize if listed else 1))

    @property
    def could_be_on_heap(self) -> bool:
        return self.address > 0 and (self.address | self.nbytes) % HEAP_ALIGNMENT == 0


class BufferInference:
    """Assigns tensors to buffers and buffers to owners. Give it each task's tensors in submission order.

    `free_slots` is the number of OUTPUT arguments of each task.
    """

    def __init__(
        self, layout: Arrangement, tensors: list[TensorRow], free_slots: list[float], heap_reused: bool, fits: SlotFits
    ) -> None:
        self.all: list[InferredBuffer] = []
        self.owned: dict[int, list[InferredBuffer]] = {}
        self._layout, self._slots, self._heap_reused, self._fits = layout, free_slots, heap_reused, fits
        self._tensors = {tensor.tensor_id: tensor for tensor in tensors}
        self._current: dict[int, InferredBuffer] = {}
        self._by_owner: dict[tuple[int, int], InferredBuffer] = {}  # by tensor id and owner
        self._unowned: list[InferredBuffer] = []  # first used in an auto scope, yet without the creator edge
        self._allocators: dict[int, list[int]] = {}  # by scope
        for task, slots in enumerate(free_slots):
            if slots:
                self._allocators.setdefault(layout.scope_of[task], []).append(task)

    def created_by(self, task: int, tensor_id: int, owner: int) -> InferredBuffer:
        """Return the allocation behind an argument that has a creator edge from the task `owner`."""
        allocation = self._current.get(tensor_id)
        if allocation:
            allocation = self._owned_by(tensor_id, owner) or allocation
        if allocation is None or allocation.owner != owner:
            if allocation is None or allocation.first_use <= owner or allocation.is_certain:
                allocation = self._begin(task, tensor_id, True)
            elif allocation.owner >= 0:  # that was a guess
                self.owned[allocation.owner].remove(allocation)
                self._slots[allocation.owner] += 1
            self._give(allocation, owner)
        allocation.is_certain = True
        return allocation

    def used_by(self, task: int, tensor_id: int, only_read: bool, producers: list[int], manual: bool) -> InferredBuffer:
        """Return the allocation behind an argument that has no creator edge. Pass a new allocation to `attribute`.

        In an automatic scope, the owner's edge then belongs to an earlier argument. `producers` are the sources of
        those edges, in argument order.
        """
        allocation = self._current.get(tensor_id)
        if allocation is None:
            return self._begin(task, tensor_id, only_read)
        if not manual:
            for producer in reversed(producers):
                if found := self._owned_by(tensor_id, producer):
                    return found
        if allocation.owner < 0 or allocation.owner in producers:
            return allocation
        ended = self._heap_reused and self._layout.scope_of[allocation.owner] not in self._open_scopes(task)
        if not manual:
            ended |= any(producer > allocation.owner and self._slots[producer] > 0 for producer in producers)
        return self._begin(task, tensor_id, only_read) if ended else allocation

    def attribute(self, fresh: Mapping[InferredBuffer, list[int]], producers: list[int], manual: bool) -> None:
        """Find the owners of the buffers that a task is the first to use. `fresh` maps each to its likely owners."""
        pending = [allocation for allocation in fresh if allocation.owner == UNOWNED and allocation.could_be_on_heap]
        if manual:
            self._guess(pending, producers)
            return
        for allocation in pending:
            near = [(self._distance(p, allocation), -p) for p in fresh[allocation] if self._has_room(p, allocation)]
            distance, nearest = min(near, default=(math.inf, 0))
            if distance > _WIDEST_GAP:
                self._unowned.append(allocation)
            elif distance > 0 and allocation.only_read and self.owned.get(-nearest):  # its own edge may be missing
                self._guess([allocation], producers, fallback=-nearest)
            else:
                self._give(allocation, -nearest)

    def settle(self) -> None:
        """Guess an owner for each unowned buffer that lies among heap buffers, and mark the rest as external."""
        addresses = (
            sorted(allocation.address for allocation in self.all if allocation.owner >= 0) if self._unowned else []
        )
        for allocation in self._unowned:
            at = bisect_left(addresses, allocation.address - _WIDEST_GAP)
            if (
                allocation.owner == UNOWNED
                and at < len(addresses)
                and addresses[at] <= allocation.address + _WIDEST_GAP
            ):
                self._guess([allocation], [])
        for allocation in self.all:
            allocation.owner = max(allocation.owner, EXTERNAL)

    def _owned_by(self, tensor_id: int, owner: int) -> InferredBuffer | None:
        allocation = self._by_owner.get((tensor_id, owner))
        return allocation if allocation and allocation.owner == owner else None

    def _guess(self, pending: list[InferredBuffer], producers: list[int], fallback: int | None = None) -> None:
        """Guess owners for buffers without a creator edge.

        Later tasks get higher addresses. A buffer that is updated in place most likely came from an alloc task.
        """
        if not pending:
            return
        candidates = self._candidates(pending[0].first_use)
        kernels = [task for task in candidates if self._slots[task] < math.inf]
        pending = sorted(pending, key=lambda allocation: (not allocation.only_read, -allocation.address))
        for task in sorted(kernels, key=lambda task: (not self.owned.get(task), task not in producers)):
            while found := next(
                (allocation for allocation in pending if self._may_own(task, allocation, task in producers)), None
            ):
                self._give(found, task)
                pending.remove(found)
        for allocation in pending:
            near = [(self._distance(task, allocation), -task) for task in candidates if self._slots[task] == math.inf]
            if fallback is not None or (near and min(near)[0] <= _WIDEST_GAP):
                self._give(allocation, -min(near)[1] if fallback is None else fallback)

    def _may_own(self, task: int, allocation: InferredBuffer, is_producer: bool) -> bool:
        if not self._has_room(task, allocation):
            return False
        return self._distance(task, allocation) <= 0 if self.owned.get(task) else allocation.only_read or is_producer

    def _candidates(self, user: int) -> list[int]:
        """Return the earlier tasks of the open scopes that can own another buffer, latest first."""
        found = []
        for scope in self._open_scopes(user):
            tasks = self._allocators.get(scope, [])
            stop = bisect_left(tasks, user)
            found += [
                task for task in reversed(tasks[max(stop - _CANDIDATES_TRIED, 0) : stop]) if self._slots[task] > 0
            ]
        return found

    def _has_room(self, task: int, allocation: InferredBuffer) -> bool:
        return self._slots[task] > 0 and self._fits(task, allocation)

    def _distance(self, task: int, allocation: InferredBuffer) -> float:
        """Return the gap in bytes to the task's nearest known output, or the widest allowed gap if it has none."""
        start, end = allocation.address, allocation.address + allocation.nbytes
        gaps = [max(other.address - end, start - other.address - other.nbytes) for other in self.owned.get(task, ())]
        return min(gaps, default=_WIDEST_GAP)

    def _begin(self, task: int, tensor_id: int, only_read: bool) -> InferredBuffer:
        tensor = self._tensors.get(tensor_id) or TensorRow(tensor_id)
        allocation = InferredBuffer(
            len(self.all), tensor, tensor.buffer_addr, task, only_read, reused=tensor_id in self._current
        )
        self._current[tensor_id] = allocation
        self.all.append(allocation)
        return allocation

    def _give(self, allocation: InferredBuffer, owner: int) -> None:
        allocation.owner = owner
        self._by_owner[allocation.tensor.tensor_id, owner] = allocation
        self.owned.setdefault(owner, []).append(allocation)
        self._slots[owner] -= 1

    def _open_scopes(self, task: int) -> list[int]:
        chain = [self._layout.scope_of[task]]
        while chain[-1]:
            chain.append(self._layout.scopes[chain[-1]].parent)
        return chain
