"""Rules about the core's data cache, which holds stores through a pointer until a dcci writes them back."""

from bisect import bisect_right
from collections.abc import Iterator

from simpler_nb.analysis.evidence import Check, not_checked
from simpler_nb.analysis.findings.diagnostic import Diagnostic
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.rules.kernel.finding import BreachFinding, location_of_step, place_of
from simpler_nb.backends.block_races import CACHE_LINE
from simpler_nb.model.accesses import Accesses, ArgumentAccess, line_of, within
from simpler_nb.model.geometry.spans import Spans
from simpler_nb.model.geometry.view import EXTERNAL
from simpler_nb.model.labels import format_region
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program, SourceLine, Use
from simpler_nb.support.text import listing

_WRITE_BACK = "dcci(pointer, cache_line_t::SINGLE_CACHE_LINE); dsb(DSB_DDR);"
_MOST_READERS = 64  # later uses of a buffer that are looked at for each store


class NoWriteback(Diagnostic, frozen=True, kw_only=True):
    """A kernel stores through a pointer, and returns without a `dcci` of that cache line.

    Such a store stays in the core's data cache, where no other core sees it. Upstream's
    `docs/hardware/cache-coherency.md` requires a `dcci` after every store that another core or the AICPU must read, so
    this is an error if a later task or the orchestration reads the value. It is a warning if only the host does. The
    simulator has no cache, and never shows this.
    """

    name, is_compilers_choice = "no_writeback", True
    example = RuleExample.in_kernel("""
          values[0] = 1;
        + dcci(values, cache_line_t::SINGLE_CACHE_LINE);
        + dsb(DSB_DDR);
    """)

    buffer: int
    use: Use
    access: ArgumentAccess
    reader: tuple[str, SourceLine | None] | None  # who reads the value later, and where

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        program, accesses = facts.program, facts.accesses
        for use, access in accesses.recorded.items():
            if not access.cached or _may_write_back_unseen(accesses, use[0], access):
                continue
            buffer, reader = program.view_of(*use).buffer, _reader_of(accesses, use, access.cached)
            if reader or program.buffers[buffer].owner == EXTERNAL:
                details = {"use": use, "access": access, "reader": reader}
                yield cls(severity="error" if reader else "warning", tasks=use[:1], buffer=buffer, **details)  # type: ignore[arg-type]

    def describe(self, program: Program) -> Message:
        task, view = program.tasks[self.use[0]], program.view_of(*self.use)
        mask, name = self.access.cached.over(view), f"`{program.buffer_name(self.buffer)}`"
        part = name if mask.all() else f"{name} ({format_region(mask)})"
        locations = [
            Location(
                f"kernel `{task.kernel_name}`", line_of(self.access.cached_at), f"stores to {part} through a pointer"
            ),
            Location(task.label, task.source, "runs this kernel"),
        ]
        if self.reader:
            locations.append(Location(*self.reader, "reads those elements"))
        who = self.reader[0] if self.reader else "the host"
        why = f"The store stays in the core's data cache, so {who} may read the old value. The simulator has no cache."
        fix = Fix(
            f"After the stores, write back each line of {CACHE_LINE} bytes. Or store with TSTORE.", cpp=_WRITE_BACK
        )
        return Message(f"{task.label} returns without a `dcci` for its stores to {part}", why, tuple(locations), (fix,))


class MixedStores(BreachFinding, frozen=True, kw_only=True):
    """A store through a pointer and a tile instruction use one cache line, with no `dcci` of that line between them.

    A store through a pointer goes through the core's data cache, and tile loads and stores go past it. A `dcci` writes
    back all 64 bytes of a line (upstream's `docs/hardware/cache-coherency.md`; PyPTO's issue 2005). So a tile load
    misses a store that is still in the cache, and the write-back undoes a tile store to the same line. If the tile
    store comes first, that happens only when the line was in the cache already, so it is a warning.
    """

    name = "mixed_stores"
    example = RuleExample.in_kernel("""
          GlobalTensor<float, Shape<1, 1, 1, 1, 8>, Stride<1, 1, 1, 8, 1>> out(values + 8);
          Tile<TileType::Vec, float, 1, 8> tile;
          TASSIGN(tile, 0);
          TEXPANDS(tile, 1.0f);
        - values[0] = 2;
        + values[16] = 2;
          pipe_barrier(PIPE_ALL);
          TSTORE(out, tile);
          pipe_barrier(PIPE_ALL);
          dcci(values, cache_line_t::ENTIRE_DATA_CACHE);
    """)

    def describe_call(self) -> Message:
        steps = self.steps
        (pointer,), (tile,) = ([s for s in steps if (s.name == "scalar store") == wanted] for wanted in (True, False))
        tensor = f"`{tile.tensor}`" if tile.tensor else "global memory"
        locations = tuple(
            Location("the kernel", step.source, "stores through a pointer")
            if step is pointer
            else location_of_step(step, f"{'writes' if step.stores else 'reads'} {tensor}")
            for step in steps
        )
        where = f" at line {pointer.source.line}" if pointer.source else ""
        advice = "Write the line back between the two, and wait for the earlier one."
        if self.breach.kind == "load past the cache":
            headline = f"{place_of(tile)} misses the pointer store{where}, which is still in the data cache"
            why = "A tile load reads global memory, and not the cache."
        else:
            headline = f"the pointer store{where} and {place_of(tile)} share a cache line"
            why = f"The cache writes back all {CACHE_LINE} bytes of the line, which can undo the tile store."
            advice = f"Keep the two in different lines, or make both with tiles. Or {advice[0].lower()}{advice[1:]}"
        return Message(headline, f"{why} The simulator has no cache.", locations, (Fix(advice, cpp=_WRITE_BACK),))


def cache_checks(accesses: Accesses) -> Iterator[Check]:
    """Say where pointer stores could not be checked, because the kernel's `dcci` does nothing on the CPU."""
    traces = accesses.call_traces.calls
    hidden = (
        each
        for each in traces
        if each.branches.hides_dcci and any(s.name == "scalar store" and s.stores for s in each.steps)
    )
    if kernels := listing(list(dict.fromkeys(each.kernel for each in hidden))):
        yield from not_checked(
            f"The `dcci` of {kernels} is compiled away on the CPU, so the data cache was not checked there."
        )


def _may_write_back_unseen(accesses: Accesses, task: int, access: ArgumentAccess) -> bool:
    branches = [each.branches for each in accesses.call_traces.of_task.get(task, ())]
    branching = (each for each in branches if each.simulator_only or each.device_only)
    return any(each.hides_dcci for each in branches) or any(b.may_cure([line_of(access.cached_at)]) for b in branching)


def _reader_of(accesses: Accesses, use: Use, cached: Spans) -> tuple[str, SourceLine | None] | None:
    """Return the first later task that reads some of these bytes, or else the orchestration's read of them."""
    program = accesses.program
    buffer = program.view_of(*use).buffer
    uses = program.uses[buffer]
    start = bisect_right(uses, use[0], key=lambda other: other[0])
    for later in uses[start : start + _MOST_READERS]:
        task, view = program.tasks[later[0]], program.view_of(*later)
        if access := accesses.recorded.get(later):
            if (within(access.read, view) | within(access.added, view)) & cached:
                return task.label, line_of(access.read_at) or task.source
        elif task.runs_kernel and task.args[later[1]].tag.reads and Spans.of(view) & cached:
            return task.label, task.source
    for read in program.host_accesses.values():
        if (
            not read.writes
            and read.tasks_before > use[0]
            and read.view.buffer == buffer
            and Spans.of(read.view) & cached
        ):
            return "the orchestration", read.source
    return None
