"""Generates a tile kernel as a CUDA kernel. Element e of a tile belongs to thread e mod 128 of its block."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from simpler_nb.codegen.arithmetic import Arithmetic
from simpler_nb.codegen.emitter import ALIGNMENT, Emitter, Options, RowAndColumn
from simpler_nb.frontends.tile.language.ir import Counter, GlobalTensor, LocalTile, Pair, Routine, TileError, TileOp
from simpler_nb.frontends.tile.language.targets import keeps_layout, launch_loops
from simpler_nb.frontends.tile.sync.hazards import TileHazard, Unrolled, unroll_for
from simpler_nb.frontends.tile.sync.placement import synchronise
from simpler_nb.support.text import byte_size

THREADS = 128
MAX_ELEMENTS_PER_THREAD = 16
MAX_STATIC_SHARED_BYTES = 48 << 10
MAX_SHARED_BYTES = 227 << 10  # the most that any device gives one block


class CudaKernel(Emitter):
    """The CUDA code of one routine. `blocks` is its launch grid, and `dynamic_bytes` its dynamic shared memory."""

    inline = "__device__ inline"

    def __init__(self, routine: Routine, options: Options, arithmetic: Arithmetic, function: str) -> None:
        routine = synchronise(routine, "cuda")
        super().__init__(routine, options, arithmetic, function)
        self._turn, self._element = self.identifiers.claim("turn"), self.identifiers.claim("e")
        unrolled = unroll_for(routine, "cuda")
        self._reasons = _barrier_reasons(unrolled)
        for storage in {hazard.storage for hazard in unrolled.hazards}:
            # With restrict, the compiler could move the tensor's accesses past a barrier.
            if isinstance(storage, GlobalTensor) and self.restricted[storage][0]:
                self.restricted[storage] = False, "not restrict: several threads access the same elements"
        # Only the x axis may be longer than 65,535.
        counters = sorted((loop.counter for loop in launch_loops(routine)), key=lambda counter: -len(counter.values))
        self._axes = dict(zip(counters, "xyz", strict=False))
        self.blocks = [len(counter.values) for counter in counters] or [1]
        self._shared = self._plan_shared()
        total = sum(map(_padded, self._shared))
        if total > MAX_SHARED_BYTES:
            raise TileError(
                f"`{routine.name}` needs {byte_size(total)} of shared memory, and no CUDA device gives a block more "
                f"than {byte_size(MAX_SHARED_BYTES)}. Use smaller tiles or fewer slots."
            )
        self.dynamic_bytes = total if total > MAX_STATIC_SHARED_BYTES else 0
        self.write_locators()
        with self.function_body(f"__global__ void __launch_bounds__({THREADS})"):
            self._write_tiles()
            self.write_body(self.routine.body)

    @contextmanager
    def each_element(self, shape: Pair) -> Iterator[RowAndColumn]:
        """Open a loop in which each thread visits its own elements, and yield their row and column."""
        (rows, columns), turn, e = shape, self._turn, self._element
        ragged = f" && {e} < {rows * columns}" if rows * columns % THREADS else ""
        limit = f"{turn} < {_turns(rows * columns)}{ragged}"
        with self.code.under(f"for (index_t {turn} = 0, {e} = threadIdx.x; {limit}; ++{turn}, {e} += {THREADS})"):
            yield ("0", e) if rows == 1 else (e, "0") if columns == 1 else (f"{e} / {columns}", f"{e} % {columns}")

    def storage(self, tile: LocalTile, row: str, column: str) -> str:
        """Return the expression for a tile's element, in shared memory or in this thread's registers."""
        return super().storage(tile, row, column) if tile in self._shared else f"{self.slot(tile)}[{self._turn}]"

    def write_sync(self, op: TileOp) -> None:
        """Write `__syncthreads()` for a barrier, with its reason. Flags need no code on CUDA."""
        if op.kind == "barrier":
            self.code.comment(
                self._reasons.get(op.id, f"line {op.source.line}: written by hand"), after="__syncthreads();"
            )

    def loop(self, counter: Counter) -> AbstractContextManager[None]:
        """Open a loop. A loop that is an axis of the launch grid takes its value from `blockIdx` instead."""
        if counter not in self._axes:
            return super().loop(counter)
        start = f"{counter.start} + " if counter.start else ""
        position = f"index_t(blockIdx.{self._axes[counter]}) * {counter.step}"
        self.code.add(f"const index_t {self.names[counter]} = {start}{position};")
        return nullcontext()

    def _plan_shared(self) -> dict[LocalTile, None]:
        """Return the tiles that need shared memory, because threads exchange their elements or they are too large."""
        crossed = {
            tile
            for op in self.routine.ops
            for writes, tiles in ((False, op.tiles_read), (True, [op.out] if op.out else []))
            for tile in tiles
            if not keeps_layout(op, tile, writes)
        }
        return {
            tile: None
            for tile in self.variables
            if tile in crossed or _turns(tile.size) * tile.slots > MAX_ELEMENTS_PER_THREAD
        }

    def _write_tiles(self) -> None:
        offset = 0
        for tile in self.variables:
            element, name, dimensions = self.arithmetic.type(tile.dtype), self.names[tile], self.dimensions(tile)
            if tile not in self._shared:
                self.code.add(
                    f"{element} {name}{''.join(dimensions[:-2])}[{_turns(tile.size)}];  // this thread's part"
                )
            elif self.dynamic_bytes:
                self.code.add(f"auto {name} = reinterpret_cast<{self.pointer_type(tile)}>(dynamic_shared + {offset});")
                offset += _padded(tile)
            else:
                self.code.add(f"__shared__ __align__({ALIGNMENT}) {element} {name}{''.join(dimensions)};")


def _turns(elements: int) -> int:
    return -(-elements // THREADS)


def _padded(tile: LocalTile) -> int:
    return -(-tile.nbytes // ALIGNMENT) * ALIGNMENT


def _barrier_reasons(unrolled: Unrolled) -> dict[int, str]:
    """Describe, for each barrier, a hazard that needs it. Prefer hazards that cross the fewest other barriers."""
    passed, barriers = [], list[int]()
    for instance in unrolled.instances:
        if instance.op.kind == "barrier":
            barriers.append(instance.op.id)
        passed.append(len(barriers))
    chosen: dict[int, TileHazard] = {}
    for hazard in sorted(unrolled.hazards, key=lambda hazard: passed[hazard.consumer] - passed[hazard.producer]):
        chosen.setdefault(barriers[passed[hazard.consumer] - 1], hazard)
    reasons = {}
    for barrier, hazard in chosen.items():
        first, second = (unrolled.instances[position].op for position in (hazard.producer, hazard.consumer))
        between = " to ".join(f"{op.kind} (line {op.source.line})" for op in (first, second))
        reasons[barrier] = f"{hazard.kind.upper()} on {hazard.name}, from {between}"
    return reasons
