"""Findings about replays that do not do what their body says, because the recording is what runs."""

from collections.abc import Iterator
from functools import partial

from simpler_nb.analysis.check.findings import Details, FindingRecord, Fix
from simpler_nb.analysis.ordering.pairs import Site
from simpler_nb.program.records import Program, Replayed, TaskRecord


def frozen_findings(program: Program) -> Iterator[FindingRecord]:
    for task in program.tasks if program.has_nodes else ():
        if (replayed := task.replayed) and (replayed.frozen or replayed.diverges):
            describe = _describe_scalar if replayed.frozen else _describe_body
            yield FindingRecord("frozen", "error", (task.index,), None, partial(describe, program, task, replayed))


def _describe_scalar(program: Program, node: TaskRecord, replayed: Replayed) -> Details:
    (position, wanted), recorded = replayed.frozen[0], program.tasks[replayed.recorded]
    graph = next(task for task in program.tasks[node.index :] if not task.is_node)
    kept = str(recorded.scalars[position]) if position < len(recorded.scalars) else "another value"
    sites = (
        Site(recorded.label, recorded.source, f"is recorded with {kept}"),
        Site(graph.label, graph.source, f"replays it as {node.label}, whose body gives {wanted!s} this time"),
    )
    rule = "A replay does not run the body. Only a scalar of the graph's that is passed on unchanged can vary."
    fix = Fix(
        "Compute it before the call, give it to the graph as a scalar, and pass that on.",
        "g.submit_graph(body, ..., value)",
        "graph_args.add_scalar(value); and in the body: task_args.add_scalar(args.scalar(i));",
    )
    return Details(
        f"Scalar {position} of {node.label} is frozen at {kept}, and should be {wanted!s}", rule, sites, (fix,)
    )


def _describe_body(program: Program, graph: TaskRecord, replayed: Replayed) -> Details:
    recorded = program.tasks[replayed.recorded]
    sites = Site(recorded.label, recorded.source, "is recorded"), Site(graph.label, graph.source, "replays it")
    rule = "A replay does not run the body, so upstream repeats the recorded tasks. The model runs the body's."
    fixes = (
        Fix("Give each variant a recording of its own: another function, or a constant argument of rt_submit_graph."),
        Fix("If only a view moves, take it before the call, and give it to the graph as an argument."),
    )
    return Details(f"The body of {graph.label} submits other tasks or views than were recorded", rule, sites, fixes)
