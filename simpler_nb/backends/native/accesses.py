"""Turns what the instrumented calls of real kernels reported into entries of the Accesses record."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec.structs import replace

from simpler_nb.backends.block_races import CallAccesses
from simpler_nb.backends.native.interface import CallRecord, Edges, Touched, native_code
from simpler_nb.model.accesses import ArgumentAccess, CodeAddress, Where, within
from simpler_nb.model.geometry.spans import NO_SPANS, Spans
from simpler_nb.model.geometry.view import View
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import SourceLine


class _KernelAddress(CodeAddress, frozen=True, gc=False):
    kernel: Kernel
    address: int

    def source_line(self) -> SourceLine | None:
        code = native_code(self.kernel)
        return code.line_at(self.address) if code else None


def task_accesses(views: Sequence[View], records: Sequence[CallRecord]) -> tuple[ArgumentAccess, ...]:
    """What all the calls of a task together did to each argument."""
    by_call = [_of_one_call(record.call.kernel, record.arguments) for record in records]
    if len(by_call) == 1:
        return by_call[0]
    return tuple(_merged(view, parts) for view, parts in zip(views, zip(*by_call, strict=True), strict=True))


def call_accesses(views: Sequence[View], records: Sequence[CallRecord]) -> list[CallAccesses]:
    """What each call did. Writes to the slots of a FIFO are left out, since the FIFO orders their use."""
    calls = []
    for record in records:
        arguments = dict(enumerate(_of_one_call(record.call.kernel, record.arguments)))
        for position, (view, touched) in enumerate(zip(views, record.arguments, strict=True)):
            written = within(_spans(touched.written), view) - within(_spans(touched.queued), view)
            arguments[position] = replace(arguments[position], written=written, added=_spans(touched.added))
        calls.append(CallAccesses(record.call.block, arguments))
    return calls


def _spans(edges: Edges) -> Spans | None:
    return None if edges is None else Spans(edges)


@lru_cache(maxsize=1024)  # so that tasks that use their views alike share one answer
def _of_one_call(kernel: Kernel, arguments: tuple[Touched, ...]) -> tuple[ArgumentAccess, ...]:
    def place(address: int) -> Where:
        return _KernelAddress(kernel, address) if address else None

    def access(touched: Touched) -> ArgumentAccess:
        read, stored, added = _spans(touched.read), _spans(touched.written), _spans(touched.added)
        return ArgumentAccess(
            "recorded",
            read,
            written=None if stored is None or added is None else stored | added,
            added=added if stored == read == NO_SPANS else NO_SPANS,
            scalar=_spans(touched.scalar),
            beyond=Spans(touched.beyond),
            read_at=place(touched.read_site),
            write_at=place(touched.write_site),
            beyond_at=place(touched.beyond_site),
        )

    return tuple(map(access, arguments))


def _merged(view: View, parts: Sequence[ArgumentAccess]) -> ArgumentAccess:
    def union(sets: list[Spans | None]) -> Spans | None:
        total = None if None in sets else Spans.union(filter(None, sets))
        return None if total and total == Spans.of(view) else total

    def first(places: Iterable[Where]) -> Where:
        return next(filter(None, places), None)

    only_adds = all(part.added == part.written and part.read == NO_SPANS for part in parts)
    written = union([part.written for part in parts])
    return ArgumentAccess(
        "recorded",
        read=union([part.read for part in parts]),
        written=written,
        added=written if only_adds else NO_SPANS,
        scalar=union([part.scalar for part in parts]),
        beyond=Spans.union(part.beyond for part in parts),
        read_at=first(part.read_at for part in parts),
        write_at=first(part.write_at for part in parts),
        beyond_at=first(part.beyond_at for part in parts),
    )
