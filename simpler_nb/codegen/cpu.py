"""Generates a tile kernel as one C++17 function, which a single thread runs in program order."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from simpler_nb.codegen.arithmetic import Arithmetic
from simpler_nb.codegen.code import Code, Identifiers
from simpler_nb.codegen.emitter import ALIGNMENT, Emitter, Options, RowAndColumn, preamble
from simpler_nb.frontends.tile.language.ir import Pair, Routine, TileOp
from simpler_nb.frontends.tile.language.listing import format_sync

MAX_STACK_TILE_BYTES = 16 << 10
MAX_STACK_BYTES = 256 << 10
_TOTALS_IN_REGISTERS = 16


def cpu_source(routine: Routine, options: Options) -> tuple[Code, str]:
    """Return the C++ source of a routine, and the name of its function."""
    arithmetic = Arithmetic(device=False)
    kernel = _CpuEmitter(routine, options, arithmetic)
    code = preamble(options, arithmetic, "cstring", "new")
    code.extend(kernel.code)
    return code, kernel.function


class _CpuEmitter(Emitter):
    inline = "static inline"

    def __init__(self, routine: Routine, options: Options, arithmetic: Arithmetic) -> None:
        super().__init__(routine, options, arithmetic, Identifiers().claim(f"{routine.name}_kernel"))
        self._axes = self.identifiers.claim("row"), self.identifiers.claim("col")
        self.write_locators()
        with self.function_body('extern "C" void'):
            on_heap = self._write_tiles()
            self.write_body(self.routine.body)
            self.code.add(*(f"::operator delete[]({name}, std::align_val_t{{{ALIGNMENT}}});" for name in on_heap))

    @contextmanager
    def each_element(self, shape: Pair) -> Iterator[RowAndColumn]:
        with ExitStack() as loops:
            for axis, length in zip(self._axes, shape, strict=True):
                if length > 1:
                    loops.enter_context(self.code.under(f"for (index_t {axis} = 0; {axis} < {length}; ++{axis})"))
            yield self._axes[0] if shape[0] > 1 else "0", self._axes[1] if shape[1] > 1 else "0"

    def each_line(self, shape: Pair) -> AbstractContextManager[RowAndColumn]:
        if 1 < shape[0] <= _TOTALS_IN_REGISTERS:
            self.code.add(f"#pragma GCC unroll {shape[0]}  // keeps the totals in registers")
        return self.each_element(shape)

    def write_sync(self, op: TileOp) -> None:
        self.code.comment(f"line {op.source.line}: {format_sync(op)} does nothing on one thread")

    def _write_tiles(self) -> list[str]:
        on_heap, stack_bytes = [], 0
        for tile in self.variables:
            name = self.names[tile]
            if tile.nbytes <= MAX_STACK_TILE_BYTES and stack_bytes + tile.nbytes <= MAX_STACK_BYTES:
                stack_bytes += max(tile.nbytes, ALIGNMENT)
                element = self.arithmetic.type(tile.dtype)
                self.code.add(f"alignas({ALIGNMENT}) {element} {name}{''.join(self.dimensions(tile))};")
            else:
                on_heap.append(name)
                memory = f"::operator new[]({tile.nbytes}, std::align_val_t{{{ALIGNMENT}}})"
                self.code.add(f"auto {name} = static_cast<{self.pointer_type(tile)}>({memory});")
        return on_heap
