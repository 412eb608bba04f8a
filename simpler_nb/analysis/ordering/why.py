"""Explains why two tasks are ordered, or why they are not."""

from collections.abc import Iterator

from simpler_nb.analysis.ordering.pairs import RACE_NAMES, Access, Pair, rule_for
from simpler_nb.building.tensormap import is_from_reader
from simpler_nb.model.geometry.elements import shares_element
from simpler_nb.model.geometry.overlap import RULES, classify, place
from simpler_nb.model.labels import format_view
from simpler_nb.model.program import EdgeRecord, Program, Tag, TaskRecord
from simpler_nb.model.reachability import blocking_access, path_between


def why(program: Program, one: int, other: int) -> tuple[bool, list[str]]:
    """Return whether the earlier task must complete before the later one starts, and sentences that say why."""
    if one == other:
        raise ValueError("why() needs two different tasks.")
    first, last = program.tasks[min(one, other)], program.tasks[max(one, other)]
    if not program.known.edges:
        return False, ["The capture has no deps.json, so its edges are not known."]
    if edges := [edge for edge in last.edges if edge.pred == first.index]:
        reasons = [explain_edge(program, edge) for edge in edges]
        return True, [f"{last.label} waits for {first.label}.", *reasons, *_lifetime(program, first, last)]
    if path := path_between(program, first.index, last.index):
        labels = [program.tasks[task].label for task in path]
        shown = labels if len(labels) <= 8 else [*labels[:4], f"({len(labels) - 7:,} more)", *labels[-3:]]
        return True, [f"There is no direct edge, but a path orders them: {' → '.join(shown)}."]
    if access := blocking_access(program, first.index, last.index):
        return True, [
            f"There is no edge, but {access.label} makes the orchestrator wait until {first.label} has completed."
        ]
    if program.chips or any(getattr(kernel.function, "uses_signals", False) for kernel in program.func_ids):
        return False, [
            f"No edge orders {first.label} and {last.label}. Signals may, and check() takes them into account."
        ]
    reasons = list(dict.fromkeys(_why_none(program, first, last))) or ["They use no buffer in common."]
    return False, [f"Nothing orders {first.label} and {last.label}: either may run first.", *reasons]


def explain_edge(program: Program, edge: EdgeRecord) -> str:
    """Explain which rule and which argument made an edge."""
    first, last = program.tasks[edge.pred], program.tasks[edge.succ]
    if first.is_node != last.is_node:
        return "A recorded graph starts once its own arguments are ready, and completes when its last task does."
    if edge.source == "explicit":
        return f"Explicit edge: {last.label} names {first.label} as a dependency."
    view = last.args[edge.arg].view if 0 <= edge.arg < len(last.args) else None
    if view is None:
        return (
            f"This is a {edge.source} edge. The files do not say which of the later task's arguments caused the edge."
        )
    argument = f"argument {edge.arg}, {last.args[edge.arg].tag.spelling}(`{format_view(program, view)}`)"
    if edge.source == "creator":
        return f"Creator edge: {first.label} allocated the buffer of {argument}."
    if edge.producer_view is None:
        return f"TensorMap edge: {first.label} wrote a view that overlaps {argument}."
    verb = "reads" if is_from_reader(first, edge) else "wrote"
    written = f"TensorMap edge: {first.label} {verb} `{format_view(program, edge.producer_view)}`"
    if shares_element(view, edge.producer_view):
        return f"{written}, which {'lies inside' if edge.overlap == 'covered' else 'overlaps'} {argument}."
    nbytes = program.buffers[view.buffer].nbytes
    rule = classify(place(view, nbytes), place(edge.producer_view, nbytes))[1]
    return (
        f"{written}, which shares no element with {argument}. This is a false edge: the runtime's overlap test finds "
        f"that {RULES[rule]}."
    )


def _lifetime(program: Program, first: TaskRecord, last: TaskRecord) -> Iterator[str]:
    if first.index not in last.retained or not first.outputs:
        return
    others = (producer for producer in last.producers if producer > first.index)
    if any(path_between(program, first.index, producer) for producer in others):
        yield "Another path orders them too, but this edge is needed to keep the memory allocated."
    yield f"The edge retains {first.label}: its outputs stay allocated until {last.label} completes."


def _why_none(program: Program, first: TaskRecord, last: TaskRecord) -> Iterator[str]:
    for at, mine in enumerate(first.args):
        for other_at, theirs in enumerate(last.args):
            if mine.view is None or theirs.view is None or mine.view.buffer != theirs.view.buffer:
                continue
            views = [f"`{format_view(program, view)}`" for view in (mine.view, theirs.view)]
            if not shares_element(mine.view, theirs.view):
                yield f"{views[0]} and {views[1]} share no element."
            elif Tag.NO_DEP in (mine.tag, theirs.tag):
                yield f"{views[0]} is passed as NoDep, so the runtime makes no edges for it."
            elif not (mine.tag.writes or theirs.tag.writes):
                yield f"Both only read {views[0]}, and readers do not wait for each other."
            else:
                kind = "war" if not mine.tag.writes else "waw" if theirs.tag.writes else "raw"
                earlier = Access(first.index, at, mine.view, mine.tag.writes)
                later = Access(last.index, other_at, theirs.view, theirs.tag.writes)
                touches = first.runs_kernel and last.runs_kernel
                race = f" This is a {RACE_NAMES[kind]} ({kind.upper()}) race." if touches else ""
                yield f"They share elements of {views[1]}. {rule_for(program, Pair(kind, earlier, later))}{race}"
