"""Infers buffers from deps.json, which names addresses: who allocated each, and when an address began a new life.

The evidence, strongest first: a creator edge; lying beside another output of one of the task's producers (a task's
outputs are one heap block, and only the first gets an edge); and, for manual scopes, which have no creator edges, the
order of the addresses, since a ring hands them out in submission order.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

from simpler_nb.formats.deps import TensorRow
from simpler_nb.formats.ordering import Layout
from simpler_nb.program.builder import HEAP_ALIGNMENT
from simpler_nb.program.dtypes import BY_UPSTREAM_NAME
from simpler_nb.program.records import EXTERNAL
from simpler_nb.program.view import View

UNOWNED = -2
_WIDEST_GAP = 16 << 20  # between two outputs of one task, or two neighbours on one heap
_CANDIDATES_TRIED = 1024
SlotFits = Callable[[int, "Life"], bool]  # whether the dump allows this task to have allocated this buffer


@dataclass(slots=True, eq=False)
class Life:
    """One buffer. `view` is the one of its views that reaches furthest, to element `end`."""

    index: int
    tensor: TensorRow
    first_use: int
    owner: int = UNOWNED
    view: View | None = None
    end: int = 0
    reused: bool = False  # so `tensor` describes an earlier life

    @property
    def nbytes(self) -> int:
        seen = self.end * self.view.dtype.itemsize if self.view else 0
        if self.reused:
            return -(-seen // HEAP_ALIGNMENT) * HEAP_ALIGNMENT
        listed = BY_UPSTREAM_NAME.get(self.tensor.dtype.upper())
        return max(seen, self.tensor.buffer_numel * (listed.itemsize if listed else 1))

    @property
    def could_be_on_heap(self) -> bool:
        return self.tensor.buffer_addr > 0 and (self.tensor.buffer_addr | self.nbytes) % HEAP_ALIGNMENT == 0


class Lives:
    """Fed each task's tensors in submission order. `free_slots` is how many OUTPUT arguments each task has."""

    def __init__(
        self, layout: Layout, tensors: list[TensorRow], free_slots: list[float], heap_reused: bool, fits: SlotFits
    ) -> None:
        self.all: list[Life] = []
        self.owned: dict[int, list[Life]] = {}
        self._layout, self._slots, self._heap_reused, self._fits = layout, free_slots, heap_reused, fits
        self._tensors = {tensor.tensor_id: tensor for tensor in tensors}
        self._current: dict[int, Life] = {}
        self._orphans: dict[int, list[Life]] = {}  # by the scope that first used them

    def created_by(self, task: int, tensor_id: int, owner: int) -> Life:
        life = self._current.get(tensor_id)
        if life is None or life.owner != owner:
            if life is None or life.owner >= 0 or life.first_use <= owner:
                life = self._begin(task, tensor_id)
            self._give(life, owner)
        return life

    def used_by(self, task: int, tensor_id: int, producers: list[int], manual: bool) -> Life:
        """For an argument without a creator edge of its own. A new Life has yet to be passed to `attribute`."""
        life = self._current.get(tensor_id)
        if life is None:
            return self._begin(task, tensor_id)
        if life.owner == EXTERNAL or life.owner in producers:
            return life
        if manual:
            ended = self._heap_reused and not self._is_open(life.owner if life.owner >= 0 else life.first_use, task)
        else:
            ended = life.owner >= 0 and any(p > life.owner and self._slots[p] > 0 for p in producers)
        return self._begin(task, tensor_id) if ended else life

    def attribute(self, life: Life, producers: list[int], manual: bool) -> None:
        if not life.could_be_on_heap:
            life.owner = EXTERNAL
            return
        if not manual:
            near = [(self._distance(p, life), -p) for p in producers if self._slots[p] > 0 and self._fits(p, life)]
            if near and min(near)[0] <= _WIDEST_GAP:
                self._give(life, -min(near)[1])
                return
        self._orphans.setdefault(self._layout.scope_of[life.first_use], []).append(life)

    def settle(self) -> None:
        """Give out the buffers that no edge accounts for, highest address to latest task. The rest are external."""
        members: dict[int, list[int]] = {}
        for task, slots in enumerate(self._slots if self._orphans else ()):
            if slots > 0 or task in self.owned:
                members.setdefault(self._layout.scope_of[task], []).append(task)
        for scope, orphans in self._orphans.items():
            candidates = sorted(task for enclosing in self._chain(scope) for task in members.get(enclosing, ()))
            for life in sorted(orphans, key=lambda life: -life.tensor.buffer_addr):
                if life.owner == UNOWNED and (owner := self._best(candidates, life)) is not None:
                    self._give(life, owner)
        for life in self.all:
            life.owner = max(life.owner, EXTERNAL)

    def _best(self, candidates: list[int], life: Life) -> int | None:
        """The latest task before the first use that has room, unless the one before it already reaches higher."""
        stop = bisect_left(candidates, life.first_use)
        for at in reversed(range(max(stop - _CANDIDATES_TRIED, 0), stop)):
            task, below = candidates[at], self.owned.get(candidates[at - 1], ()) if at else ()
            overtaken = any(0 < other.tensor.buffer_addr - life.tensor.buffer_addr < _WIDEST_GAP for other in below)
            has_room = self._slots[task] > 0 and self._fits(task, life)
            if has_room and not overtaken and self._distance(task, life) <= _WIDEST_GAP:
                return task
        return None

    def _distance(self, task: int, life: Life) -> float:
        """From the task's known outputs, in bytes; as far as is allowed if it has none."""
        start, end = life.tensor.buffer_addr, life.tensor.buffer_addr + life.nbytes
        others = ((other.tensor.buffer_addr, other.nbytes) for other in self.owned.get(task, ()))
        return min((max(address - end, start - address - size) for address, size in others), default=_WIDEST_GAP)

    def _begin(self, task: int, tensor_id: int) -> Life:
        tensor = self._tensors.get(tensor_id) or TensorRow(tensor_id)
        life = Life(len(self.all), tensor, task, reused=tensor_id in self._current)
        self._current[tensor_id] = life
        self.all.append(life)
        return life

    def _give(self, life: Life, owner: int) -> None:
        life.owner = owner
        self.owned.setdefault(owner, []).append(life)
        self._slots[owner] -= 1

    def _chain(self, scope: int) -> list[int]:
        chain = [scope]
        while chain[-1]:
            chain.append(self._layout.scopes[chain[-1]].parent)
        return chain

    def _is_open(self, member: int, now: int) -> bool:
        return self._layout.scope_of[member] in self._chain(self._layout.scope_of[now])
