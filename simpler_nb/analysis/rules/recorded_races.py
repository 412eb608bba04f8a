"""Judges the unordered pairs of real kernels by what they were recorded touching, whatever their tags say."""

from typing import Literal

from msgspec.structs import replace

from simpler_nb.analysis.ordering.hazards import Conflict, TaskSet
from simpler_nb.model.accesses import Accesses
from simpler_nb.model.geometry.spans import NO_SPANS
from simpler_nb.model.program import Program

Meeting = Literal["meet", "apart", "commute", "beyond"]


class RecordedTasks:
    """Sets of tasks are the bits of an integer."""

    def __init__(self, program: Program, accesses: Accesses) -> None:
        self._program, self._accesses = program, accesses
        self._all = _as_bits(list(filter(accesses.is_recorded, accesses.ran)))
        self._adders: dict[int, int] = {}

    def __contains__(self, task: int) -> bool:
        return self._accesses.is_recorded(task)

    def split(
        self, conflict: Conflict, meeting: dict[tuple[int, int], int] | None
    ) -> tuple[list[tuple[Conflict, Meeting]], Conflict]:
        """The pairs whose earlier task was recorded too, by how they meet; and the rest."""
        base, bits = conflict.earlier.base, conflict.earlier.bits
        known = bits & self._all >> base
        met = known if meeting is None else known & meeting.get((conflict.later, conflict.arg), 0) >> base
        adders = self._adders_of(conflict.view.buffer)
        commuting = met & adders >> base if adders >> conflict.later & 1 else 0
        parts: list[tuple[int, Meeting]] = [(known ^ met, "apart"), (commuting, "commute")]
        if met := met ^ commuting:
            parts.append((met, "meet" if self._is_declared(conflict, base + met.bit_length() - 1) else "beyond"))
        judged = [(replace(conflict, earlier=TaskSet(base, part)), how) for part, how in parts if part]
        return judged, replace(conflict, earlier=TaskSet(base, bits ^ known))

    def _is_declared(self, conflict: Conflict, earlier: int) -> bool:
        """A load outside the view is often of padding that is then masked, so only a witness can convict it."""
        if conflict.kind == "waw":
            return True
        reader, view = (conflict.later, conflict.view) if conflict.kind == "raw" else (earlier, conflict.earlier_view)
        return any(arg.view == view for arg in self._program.tasks[reader].args)

    def _adders_of(self, buffer: int) -> int:
        """The tasks that do nothing to the buffer but add to it atomically."""
        if buffer not in self._adders:
            only_adds: dict[int, bool] = {}
            for task, position in self._program.uses[buffer]:
                usage = self._accesses.recorded.get((task, position))
                adds = usage is not None and usage.added == usage.written and usage.read == usage.beyond == NO_SPANS
                only_adds[task] = adds and only_adds.get(task, True)
            self._adders[buffer] = _as_bits([task for task, adds in only_adds.items() if adds])
        return self._adders[buffer]


def _as_bits(tasks: list[int]) -> int:
    packed = bytearray(max(tasks, default=0) // 8 + 1)
    for task in tasks:
        packed[task >> 3] |= 1 << (task & 7)
    return int.from_bytes(packed, "little")
