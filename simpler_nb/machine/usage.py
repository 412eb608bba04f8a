"""What a task of real kernels did to each argument, over all its calls."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from simpler_nb.machine.native import CallRecord, Edges, Touched, native_code
from simpler_nb.machine.watching import Touch
from simpler_nb.program.geometry.spans import NO_SPANS, Spans
from simpler_nb.program.geometry.view import View
from simpler_nb.program.kernel import Kernel
from simpler_nb.program.records import SourceLine


class CodeSite(Struct, frozen=True, gc=False):
    """A place in a compiled kernel. Its line is looked up only when it is wanted."""

    kernel: Kernel
    address: int

    @property
    def source(self) -> SourceLine | None:
        code = native_code(self.kernel)
        return code.line_at(self.address) if code else None


Where = CodeSite | SourceLine | None


class Usage(Struct, frozen=True, gc=False):
    """Bytes of the argument's buffer; None stands for the whole view. `written` includes `added` and `scalar`."""

    read: Spans | None  # as it was before the call
    written: Spans | None
    added: Spans | None  # atomically, and in no other way
    scalar: Spans | None  # through a raw pointer
    beyond: Spans  # read outside every view of the task
    read_at: Where = None
    write_at: Where = None
    beyond_at: Where = None


def line_of(where: Where) -> SourceLine | None:
    return where.source if isinstance(where, CodeSite) else where


def within(part: Spans | None, view: View) -> Spans:
    return Spans.of(view) if part is None else part


def usage_of(views: Sequence[View], watched: Sequence[CallRecord]) -> tuple[Usage, ...]:
    if len(watched) == 1:
        return _of_one_call(watched[0].call.kernel, watched[0].arguments)
    by_call = [_of_one_call(each.call.kernel, each.arguments) for each in watched]
    return tuple(_merged(view, parts) for view, parts in zip(views, zip(*by_call, strict=True), strict=True))


def parts_of(usage: Usage, view: View) -> list[Touch]:
    """As views, each with whether it is written."""
    if usage.written is None:
        parts = [(view, True)]
    else:
        read = [view] if usage.read is None else (usage.read - usage.written).as_views(view) if usage.read else []
        parts = [(part, False) for part in read]
        parts += [(part, True) for part in usage.written.as_views(view)] if usage.written else []
    return parts + [(part, False) for part in usage.beyond.as_views(view)] if usage.beyond else parts


def spans_of(edges: Edges, view: View) -> Spans:
    return Spans.of(view) if edges is None else Spans(edges) if edges else NO_SPANS


def site_in(kernel: Kernel, site: int) -> Where:
    return CodeSite(kernel, site) if site else None


@lru_cache(maxsize=1024)  # so that tasks that use their views alike share one answer
def _of_one_call(kernel: Kernel, arguments: tuple[Touched, ...]) -> tuple[Usage, ...]:
    def usage(touched: Touched) -> Usage:
        read, written, added, scalar = (
            None if edges is None else Spans(edges) if edges else NO_SPANS
            for edges in (touched.read, touched.written, touched.added, touched.scalar)
        )
        both = None if written is None or added is None else written | added
        only_added = added if written == NO_SPANS and read == NO_SPANS else NO_SPANS
        sites = (site_in(kernel, site) for site in (touched.read_site, touched.write_site, touched.beyond_site))
        return Usage(read, both, only_added, scalar, Spans(touched.beyond), *sites)

    return tuple(map(usage, arguments))


def _merged(view: View, parts: Sequence[Usage]) -> Usage:
    def union(sets: list[Spans | None]) -> Spans | None:
        total = None if None in sets else Spans.union(filter(None, sets))
        return None if total and total == Spans.of(view) else total

    def first(places: list[Where]) -> Where:
        return next(filter(None, places), None)

    only_adds = all(part.added == part.written and part.read == NO_SPANS for part in parts)
    written = union([part.written for part in parts])
    return Usage(
        union([part.read for part in parts]),
        written,
        written if only_adds else NO_SPANS,
        union([part.scalar for part in parts]),
        Spans.union(part.beyond for part in parts),
        first([part.read_at for part in parts]),
        first([part.write_at for part in parts]),
        first([part.beyond_at for part in parts]),
    )
