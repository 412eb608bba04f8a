"""A graph as a still picture, and as DOT."""

from collections.abc import Collection, Iterable

import graphviz

from simpler_nb.model.ids import id_label
from simpler_nb.model.program import Program
from simpler_nb.model.reachability import Link
from simpler_nb.render import markup
from simpler_nb.render.graph.diagram import Diagram
from simpler_nb.render.graph.drawing import legend_svg, svg_of
from simpler_nb.render.graph.folding import Folding

_DOT_SHAPES = {"aic": "box", "aiv": "ellipse", "mix": "hexagon", "alloc": "parallelogram", "dummy": "invtrapezium"}
_DOT_STYLES = {"creator": "solid", "tensormap": "dashed", "explicit": "dotted"}


def graph_svg(program: Program) -> str:
    """Draw the graph as plain SVG, which has no style sheet. Its repeated parts are folded if it is large."""
    return svg_of(Folding(program).view(), as_file=True)


def graph_card(
    program: Program,
    headline: str,
    notes: Iterable[str] = (),
    highlight: range = range(0),
    stale_note: str = "",
    lead: str = "",
    signals: Collection[Link] = (),
) -> str:
    """Show a picture of the graph. `stale_note` is a sentence that says why the graph is out of date, if it is."""
    notes, tone = [*filter(None, [stale_note]), *notes], "warning" if stale_note else "plain"
    if not program.tasks:
        return markup.card(headline, notes, tone=tone, lead=lead)
    diagram = Folding(program, signals=signals).view()
    picture = markup.image(_svg(diagram, highlight), f"Graph{headline}" if lead else headline)
    legend = markup.image(legend_svg(diagram, markup.picture_style(), cores=not program.lanes), "Legend")
    remarks = ["Tasks from this cell are highlighted."] if highlight else []
    remarks += ["Repeated parts are folded; debug() opens them."] if any(n.task < 0 for n in diagram.nodes) else []
    return markup.card(
        headline, notes, f'<div class="snb-scroll">{picture}</div>{legend}', tone, after=[" ".join(remarks)], lead=lead
    )


def whole_dot(program: Program) -> str:
    """Write every task and edge as Graphviz source."""
    scopes = [graphviz.Digraph(f"cluster{scope.index}" if scope.index else "tasks") for scope in program.scopes]
    for task in program.tasks:
        name = "".join(letter if letter.isprintable() else " " for letter in task.name).replace("&", "&amp;")
        label = graphviz.nohtml(f"{graphviz.escape(name)}\\n{id_label(task.id)}")
        scopes[task.scope].node(id_label(task.id), label, shape=_DOT_SHAPES[task.kind])
    for scope in reversed(program.scopes[1:]):
        scopes[scope.index].attr(label="manual scope" if scope.manual else "scope")
        scopes[scope.parent].subgraph(scopes[scope.index])
    for edge in program.edges:
        ends = (id_label(program.tasks[task].id) for task in (edge.pred, edge.succ))
        scopes[0].edge(*ends, style=_DOT_STYLES[edge.source])
    return str(scopes[0].source)


def _svg(diagram: Diagram, highlight: range) -> str:
    return svg_of(diagram, set(diagram.node_of[highlight.start : highlight.stop].tolist()), markup.picture_style())
