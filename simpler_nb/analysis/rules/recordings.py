"""The rule about recorded graphs, which host_build_graph runs again without calling their bodies."""

from collections.abc import Iterator

from simpler_nb.analysis.findings.diagnostic import Diagnostic
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import GraphPart, Program


class Frozen(Diagnostic, frozen=True, kw_only=True):
    """A recorded graph is run again, but its body would now give another scalar, another view or other tasks.

    The runtime records a graph's body the first time, and repeats the recording afterwards. Only the graph's own
    arguments can vary. Pass whatever changes as an argument of the graph.
    """

    name = "frozen"
    example = RuleExample("""
          g = snb.Graph("host_build_graph")
          x = g.tensor(np.zeros(4, "float32"), name="x")

          def body(out, value):
        -     g.submit(fill, Output(out), value * 2)
        +     g.submit(fill, Output(out), value)

          for value in (1, 2):
        -     g.submit_graph(body, InOut(x), value)
        +     g.submit_graph(body, InOut(x), value * 2)
    """)

    replayed: GraphPart

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        for task in facts.program.tasks:
            if task.replayed and (task.replayed.frozen or task.replayed.diverges):
                yield cls(severity="error", tasks=(task.index,), replayed=task.replayed)

    def describe(self, program: Program) -> Message:
        return self._describe_scalar(program) if self.replayed.frozen else self._describe_body(program)

    def _describe_scalar(self, program: Program) -> Message:
        node, recorded = program.tasks[self.tasks[0]], program.tasks[self.replayed.recorded]
        position, wanted = self.replayed.frozen[0]
        graph = next(task for task in program.tasks[node.index :] if not task.is_node)
        kept = str(recorded.scalars[position]) if position < len(recorded.scalars) else "another value"
        locations = (
            Location(recorded.label, recorded.source, f"is recorded with {kept}"),
            Location(graph.label, graph.source, f"repeats it as {node.label}, where the body would give {wanted!s}"),
        )
        why = "The body runs only once. A scalar can vary only if it is an argument of the graph, passed on unchanged."
        fix = Fix(
            "Compute the value before the call, give it to the graph as a scalar, and pass that scalar to the task.",
            "g.submit_graph(body, ..., value)",
            "graph_args.add_scalar(value); and in the body: task_args.add_scalar(args.scalar(i));",
        )
        headline = f"Scalar {position} of {node.label} is frozen at {kept}, and should be {wanted!s}"
        return Message(headline, why, locations, (fix,))

    def _describe_body(self, program: Program) -> Message:
        graph, recorded = program.tasks[self.tasks[0]], program.tasks[self.replayed.recorded]
        locations = (
            Location(recorded.label, recorded.source, "is recorded"),
            Location(graph.label, graph.source, "repeats the recording"),
        )
        why = "The real runtime repeats the recorded tasks. The run that you see here has the body's new tasks instead."
        fixes = (
            Fix("Record each variant separately: use another function, or a constant argument of rt_submit_graph."),
            Fix("If only a view changes, make the view before the call, and give it to the graph as an argument."),
        )
        headline = f"The body of {graph.label} submits other tasks or views than were recorded"
        return Message(headline, why, locations, fixes)
