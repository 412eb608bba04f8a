"""TileProgram: the traced operations of a tile kernel, with its flags and barriers."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from simpler_nb.analysis.inner import Inner
from simpler_nb.api.launching import check_on_lanes, start_on_lanes
from simpler_nb.api.results.report import Report
from simpler_nb.api.run import Run
from simpler_nb.api.task import Catalog
from simpler_nb.frontends.tile.language.arguments import copy_values, group_sizes
from simpler_nb.frontends.tile.language.ir import SYNCS, Routine
from simpler_nb.frontends.tile.language.listing import as_text
from simpler_nb.frontends.tile.language.targets import DEFAULT_TARGET
from simpler_nb.frontends.tile.sync import syncs
from simpler_nb.frontends.tile.sync.hazards import unroll_for
from simpler_nb.frontends.tile.sync.placement import synchronise
from simpler_nb.frontends.tile.sync.timeline import PipeProgram
from simpler_nb.model.trace import State
from simpler_nb.simulator.execution import Settings, schedule
from simpler_nb.support.collector import collector_paused
from simpler_nb.support.text import byte_size, count
from simpler_nb.tile.display import listing_card

if TYPE_CHECKING:
    from simpler_nb.render.debugger.widget import Debugger

MAX_KEPT_BYTES = 256 << 20


class TileProgram:
    """The operations of a tile kernel for one set of arguments. `kernel.trace(...)` makes it.

    It never changes: `sync` and `without` return new programs. In every method, `target` defaults to the target of the
    last `sync`, or else to "a2a3".
    """

    def __init__(self, routine: Routine, values: Sequence[Any] | None, target: str) -> None:
        self._routine, self._values, self._target = routine, values, target
        self._catalogs: dict[str, Catalog] = {}

    @classmethod
    def _traced(cls, routine: Routine, values: Sequence[Any]) -> "TileProgram":
        spanned = sum(group_sizes(routine.signature).values())
        shown = [values[tensor.position].nbytes for tensor in routine.tensors]
        small = max(spanned, *shown, 0) <= MAX_KEPT_BYTES
        return cls(routine, copy_values(routine.signature, values) if small else None, DEFAULT_TARGET)

    @cached_property
    def flags(self) -> tuple[syncs.Sync, ...]:
        """The program's flags, each a set together with its wait. A flag in a loop appears once for each iteration."""
        return syncs.flags_of(self._routine)

    @cached_property
    def barriers(self) -> tuple[syncs.Sync, ...]:
        """The program's pipe barriers and block barriers. A barrier in a loop appears only once."""
        return syncs.barriers_of(self._routine)

    @collector_paused()
    def sync(self, target: str | None = None) -> "TileProgram":
        """Return a copy of the program with exactly those flags and barriers added that the target still needs."""
        target = target or self._target
        return TileProgram(synchronise(self._routine, target), self._values, target)

    @property
    def ticks(self) -> int:
        """How long the program takes if every operation takes one tick. This is not an estimate of cycles."""
        program = self._catalog(None).program
        trace = schedule(program, Settings()).trace
        ops = (task for task in program.tasks if task.name != "end")
        return round(max((trace.time_at(trace.step_of(op.index, State.COMPLETED)) for op in ops), default=0))

    def check(self, target: str | None = None, acknowledge: Iterable[str] = ()) -> Report[Run]:
        """Find wrong flags and barriers, and accesses outside a tensor. A finding's tasks are executed operations."""
        return check_on_lanes(self._catalog(target), acknowledge)

    def run(self, target: str | None = None, seed: int | None = None) -> Run:
        """Run the operations on their pipes, on a copy of the traced values. A `seed` picks another legal schedule.

        If a flag is missing and there is no seed, the operation that should wait runs early, so that the wrong values
        show.
        """
        catalog = self._catalog(target)
        if self._values is None:
            raise ValueError(f"A trace keeps at most {byte_size(MAX_KEPT_BYTES)} of values. Trace smaller arrays.")
        return start_on_lanes(catalog, seed)

    def timeline(self, target: str | None = None) -> "Debugger":
        """Step through `run()` in the debugger, with a lane for each pipe."""
        return self.run(target).debug()

    def without(self, sync: syncs.Sync) -> "TileProgram":
        """Return a copy of the program with one of its `.flags` or `.barriers` deleted."""
        if sync not in self.flags and sync not in self.barriers:
            raise ValueError(f"{sync!r} is not one of this program's .flags or .barriers.")
        return TileProgram(syncs.without(self._routine, sync), self._values, self._target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TileProgram) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __str__(self) -> str:
        return as_text(self._routine)

    def __repr__(self) -> str:
        return f"<TileProgram {self._summary()}>"

    def _repr_html_(self) -> str:
        return listing_card(self._routine, self._summary())

    def _summary(self) -> str:
        kinds = Counter(op.kind for op in self._routine.ops if op.kind in SYNCS)
        flags = count(len(self.flags), "flag") if kinds["wait_flag"] else "no flags"
        return f"{self._routine.name}: {flags}, {count(len(self.barriers), 'barrier')}"

    def _catalog(self, target: str | None) -> Catalog:
        target = target or self._target
        if target not in self._catalogs:
            pipes = self._pipes(target)
            self._catalogs[target] = Catalog(pipes.program, inner=pipes)
        return self._catalogs[target]

    @collector_paused()
    def _pipes(self, target: str, notes: Sequence[str] = ()) -> Inner:
        return PipeProgram(unroll_for(self._routine, target), target, self._values, notes)

    def _identity(self) -> tuple[Any, ...]:
        return self._routine.name, self._routine.signature, self._routine.body
