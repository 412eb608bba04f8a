"""Describes a batch of the host's tasks: the memory that they use, and each call of a chip."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

from . import binaries
from .host import HostStandIn, HostTask, MemoryBlock, element_size


class Batch:
    """`memories` are the blocks that the tasks use, and `places` describes each of them as a tensor.

    `describe` returns the description of one task's program.
    """

    def __init__(
        self, host: HostStandIn, tasks: list[HostTask], describe: Callable[[HostTask], dict[str, Any]]
    ) -> None:
        self._host, self._uses = host, dict[MemoryBlock, list[tuple[Any, str]]]()
        self.programs: list[dict[str, Any]] = []
        self.calls: list[dict[str, Any]] = []
        numbers: dict[HostTask, range] = {}
        latest: dict[int | None, int] = {}  # the last call of each chip
        for task in tasks:
            if (description := describe(task)) not in self.programs:
                self.programs.append(description)
            after = {number for other in task.after for number in numbers.get(other, ())}
            after.update(latest[member.chip] for member in task.members if member.chip in latest)
            numbers[task] = range(len(self.calls), len(self.calls) + len(task.members))
            latest.update(zip((member.chip for member in task.members), numbers[task], strict=True))
            self._add(task, description, sorted(after))
        domains = {each.window[0] for each in self._uses if each.window}
        for memory in host.on_chips:
            if memory.window and memory.window[0] in domains:
                self._number_of(memory)
        self.memories = list(self._uses)
        self.places: list[dict[str, Any]] = []
        for memory in self.memories:
            self.places.append(self._place(memory))

    def _add(self, task: HostTask, description: dict[str, Any], after: list[int]) -> None:
        signature = binaries.entries_of(task.target)[0]["signature"]
        directions = [each.name.lower() for each in signature if each.name != "SCALAR"]
        for member in task.members:
            tensors = []
            for at, (memory, tensor, _) in enumerate(member.tensors):
                place = {
                    "memory": self._number_of(memory),
                    "start": tensor.byte_offset,
                    "dtype": _name_of(tensor.dtype),
                }
                layout = {"shape": list(tensor.shapes), "strides": list(tensor.strides)}
                tensors.append({**place, **layout, "is_on_chip": memory.chip is not None})
                self._uses[memory].append((tensor, "".join(directions[at : at + 1]) or "inout"))
            call = {"name": task.name or description["case"], "program": self.programs.index(description)}
            call |= {"chip": member.chip, "tensors": tensors, "scalars": list(map(self._scalar, member.scalars))}
            where = {"file": task.frame.filename, "line": task.frame.lineno} if task.frame else {}
            self.calls.append({**call, **where, "after": after})

    def _number_of(self, memory: MemoryBlock) -> int:
        self._uses.setdefault(memory, [])
        return list(self._uses).index(memory)

    def _scalar(self, value: int) -> tuple[int, int]:
        """Return the block that a scalar points into and its offset there, or else -1 and the scalar."""
        memory = next((each for each in self._host.on_chips if 0 <= value - each.address < each.nbytes), None)
        return (self._number_of(memory), value - memory.address) if memory else (-1, value)

    def _place(self, memory: MemoryBlock) -> dict[str, Any]:
        """Describe a block as the tensor that the script has in it, as far as that is known."""
        from simpler.task_interface import DataType

        uses = self._uses[memory]
        dtype = _name_of(uses[0][0].dtype) if uses else memory.dtype
        if not hasattr(DataType, dtype) or memory.nbytes % element_size(getattr(DataType, dtype)):
            dtype = "UINT8"
        size = memory.nbytes // element_size(getattr(DataType, dtype))
        shapes = [memory.shape, *(tuple(tensor.shapes) for tensor, _ in uses)]
        shape = next((each for each in shapes if each and prod(each) == size), (size,))
        directions = {direction for _, direction in uses}
        written = {tensor.byte_offset: prod(tensor.shapes) for tensor, _ in uses}
        is_plain = memory.chip is None and (
            directions == {"in"} or (directions == {"out"} and sum(written.values()) == size)
        )
        direction = "in" if memory.window and memory.window[4] else min(directions) if is_plain else "inout"
        name, taken = memory.name or f"tensor{len(self.places)}", {place["name"] for place in self.places}
        name = f"{name}_{len(self.places)}" if name in taken else name
        window = memory.window and (self._first_of_domain(memory), *memory.window[1:])
        return {"name": name, "dtype": dtype, "shape": list(shape), "direction": direction, "window": window}

    def _first_of_domain(self, memory: MemoryBlock) -> int:
        """Number a domain in a way that is the same when the host repeats this batch with a new domain."""
        domain = memory.window and memory.window[0]
        return next(at for at, each in enumerate(self.memories) if each.window and each.window[0] == domain)


def _name_of(dtype: Any) -> str:
    from simpler.task_interface import DataType

    return str(DataType(getattr(dtype, "value", dtype)).name)
