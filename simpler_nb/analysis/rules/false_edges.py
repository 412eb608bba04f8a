"""Edges between tasks that share no element, ranked by what they add to the critical path."""

from functools import cache

import numpy as np

from simpler_nb.analysis.findings.buffer_names import BufferNames
from simpler_nb.analysis.findings.diagnostic import Diagnostic, GroupRecord
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.fixes import cpp_name
from simpler_nb.analysis.findings.variables import argument_code, view_code
from simpler_nb.analysis.ordering.pairs import Access, location_of
from simpler_nb.analysis.timing.critical_path import length_without, timing_of
from simpler_nb.model.accesses import Accesses, Part
from simpler_nb.model.dtypes import Mask
from simpler_nb.model.geometry.elements import bounding_box, project, shares_element
from simpler_nb.model.geometry.overlap import RULES, classify, place
from simpler_nb.model.geometry.view import View, subscript
from simpler_nb.model.labels import format_view
from simpler_nb.model.message import Fix, Message
from simpler_nb.model.program import EdgeRecord, Program, TaskRecord

_PRICING_EFFORT = 300_000  # tasks visited to price groups, and again to price single edges


class FalseEdge(Diagnostic, frozen=True, kw_only=True):
    """A task waits for another task, although they share no element.

    The runtime adds an edge whenever it cannot prove that two views are apart, or when a view is wider than what the
    kernel uses. The results are right, but the run may be slower. Pass narrower views. The costliest edges come first.
    """

    name, usual_severity = "false_edge", "note"
    example = RuleExample("""
          @snb.kernel("aiv")
          def bump(values, index):
              values[index] += 1

          for index in range(4):
        -     g.submit(bump, InOut(x), index)
        +     g.submit(bump, InOut(x[index : index + 1]), 0)
    """)

    edge: EdgeRecord
    accesses: Accesses

    @classmethod
    def groups(cls, facts: Facts) -> list[GroupRecord]:
        program, accesses = facts.program, facts.accesses
        if not (by_key := false_edges_by_key(program, accesses, facts.buffer_names)):
            return []

        timing, affordable = timing_of(program), max(_PRICING_EFFORT // len(program.tasks), 1)
        on_path = set(zip(timing.path, timing.path[1:], strict=False))
        critical = [pair for edges in by_key.values() for pair in edges if pair in on_path]
        gains = {pair: timing.length - length_without(program, {pair}) for pair in critical[:affordable]}
        groups = []
        for key, edges in by_key.items():
            gain, remark = 0.0, "" if on_path & edges.keys() else "These edges do not lengthen the critical path."
            if not remark and (affordable := affordable - 1) >= 0:
                shorter = length_without(program, edges)
                gain = timing.length - shorter
                remark = f"The critical path is {timing.length:g} modelled ticks, or {shorter:g} without these edges."
            ranked = sorted(edges, key=lambda pair: (-gains.get(pair, 0.0), timing.slack[pair[1]]))
            findings = [
                cls(
                    severity="note",
                    tasks=pair,
                    buffer=program.view_of(pair[1], edges[pair].arg).buffer,
                    edge=edges[pair],
                    accesses=accesses,
                )
                for pair in ranked
            ]
            groups.append(
                GroupRecord(key, "note", findings, None, len({f.buffer for f in findings}), remark, (0, -gain))
            )
        return groups

    def describe(self, program: Program) -> Message:
        edge, accesses = self.edge, self.accesses
        first, last = program.tasks[edge.pred], program.tasks[edge.succ]
        later = Access(edge.succ, edge.arg, program.view_of(edge.succ, edge.arg), last.args[edge.arg].tag.writes)
        on_buffer = [access for access in _accesses(first) if access.view.buffer == later.view.buffer]
        earlier = max(on_buffer, key=lambda access: (access.view == edge.producer_view, access.writes))
        nbytes = program.buffers[later.view.buffer].nbytes
        touched = [_touched(access, accesses) for access in (earlier, later)]
        if shares_element(earlier.view, later.view):
            why = "The views overlap, but with these inputs the kernels were recorded touching different parts of them."
        else:
            number = classify(place(later.view, nbytes), place(earlier.view, nbytes))[1]
            why = f"The views share no element, but the runtime's overlap test finds that {RULES[number]}."
        locations = tuple(
            location_of(program, access, mask) for access, mask in zip((earlier, later), touched, strict=True)
        )

        fixes = []
        boxes = [_as_box(program, access.view, mask) for access, mask in zip((earlier, later), touched, strict=True)]
        if classify(place(boxes[1], nbytes), place(boxes[0], nbytes))[0] is None:
            changes = [(access, box) for access, box in zip((earlier, later), boxes, strict=True) if box != access.view]
            advice = " and ".join(
                f"`{format_view(program, box)}` to {program.tasks[a.who].label}" for a, box in changes
            )
            tags = [(program.tasks[access.who].args[access.arg].tag, box) for access, box in changes]
            python = "; ".join(f"{tag.spelling}({view_code(program, box)})" for tag, box in tags)
            if any(box.offset != access.view.offset for access, box in changes):
                advice += ". The view then starts elsewhere, so shift the kernel's own indices to match"
            fixes.append(Fix(f"Pass {advice}.", python, " ".join(_cpp_view(program, box) for _, box in changes)))
        else:
            advice = f"Set manual_dep on argument {edge.arg} of {last.label}, and name its real producers with after=."
            python = f"{last.args[edge.arg].tag.spelling}({argument_code(program, later)}, manual_dep=True)"
            fixes.append(Fix(advice, python, f"{cpp_name(program, later.view)} = ....view(shapes, offsets, true);"))
        headline = f"False edge on `{program.buffer_name(later.view.buffer)}`: {last.label} waits for {first.label}"
        return Message(headline, why, locations, tuple(fixes))


def false_edges_by_key(
    program: Program, accesses: Accesses, buffer_names: BufferNames
) -> dict[tuple[str, ...], dict[tuple[int, int], EdgeRecord]]:
    """Find the edges between tasks that share no element, grouped by their cause and their buffer."""
    shares = cache(shares_element)
    pausing = {log.key[0] for log in accesses.signals.calls}  # an edge may be what orders their signals
    narrow = {task for task, _ in accesses.touched}
    by_key: dict[tuple[str, ...], dict[tuple[int, int], EdgeRecord]] = {}
    for task in program.tasks:
        for edge in task.edges:
            if edge.producer_view is None or not (
                edge.overlap == "other" or edge.pred in narrow or edge.succ in narrow
            ):
                continue
            if edge.pred in pausing or edge.succ in pausing:
                continue
            declared_apart = not shares(edge.producer_view, program.view_of(edge.succ, edge.arg))
            if (declared_apart or narrow) and _needs_no_order(program, edge, accesses):
                key = FalseEdge.name, "rule" if declared_apart else "wide", buffer_names.of(edge.producer_view.buffer)
                by_key.setdefault(key, {}).setdefault((edge.pred, edge.succ), edge)
    return by_key


def _needs_no_order(program: Program, edge: EdgeRecord, accesses: Accesses) -> bool:
    first, last = program.tasks[edge.pred], program.tasks[edge.succ]
    if not (first.runs_kernel and last.runs_kernel) or (first.outputs and edge.pred in last.retained):
        return False
    if any(other.pred == edge.pred and other.source != "tensormap" for other in last.edges):
        return False
    return not any(
        (wrote or writes) and shares_element(earlier, later)
        for earlier, wrote in [part for access in _accesses(first) for part in _parts(access, accesses)]
        for access in _accesses(last)
        for later, writes in _parts(access, accesses)
    )


def _parts(access: Access, accesses: Accesses) -> list[Part]:
    """Return the parts of a view that were touched. Without a recording, that is the whole view."""
    declared = [(access.view, access.writes)]
    return accesses.touched.get((access.who, access.arg), declared)


def _accesses(task: TaskRecord) -> list[Access]:
    """List a task's accesses. NoDep arguments and predicates count, since an edge may be all that protects them."""
    args = [Access(task.index, at, a.view, a.tag.writes or not a.tag.reads) for at, a in enumerate(task.args) if a.view]
    return [*args, Access(task.index, -2, task.predicate.view, False)] if task.predicate else args


def _touched(access: Access, accesses: Accesses) -> Mask | None:
    parts = [part for part, _ in _parts(access, accesses)]
    if parts == [access.view]:
        return None
    masks = [np.zeros(access.view.shape, bool), *(project(part, None, access.view) for part in parts)]
    return np.asarray(np.logical_or.reduce(masks))


def _as_box(program: Program, view: View, touched: Mask | None) -> View:
    """The smallest plain slice of the buffer that holds the touched elements."""
    if touched is not None and touched.any():
        view = subscript(view, tuple(slice(at.min(), at.max() + 1) for at in np.nonzero(touched)))
    buffer = program.buffers[view.buffer]
    corner, shape = bounding_box(view, buffer)
    return subscript(buffer.whole, tuple(slice(at, at + length) for at, length in zip(corner, shape, strict=True)))


def _cpp_view(program: Program, box: View) -> str:
    buffer = program.buffers[box.buffer]
    offsets, shapes = (", ".join(map(str, numbers)) for numbers in bounding_box(box, buffer))
    name = cpp_name(program, buffer.whole)
    return f"{{ uint32_t shapes[] = {{{shapes}}}, offsets[] = {{{offsets}}}; part = {name}.view(shapes, offsets); }}"
