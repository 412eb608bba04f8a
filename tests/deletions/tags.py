"""Deletes each tag of an orchestration, by making it NoDep; and turns it round, a read into a write and back."""

import re
from pathlib import Path

from tests.deletions.trial import Trial, edited, errors

_TAG = re.compile(r"^(?!\s*(?://|\*)).*?\.add_(input|inout|output)\(", re.MULTILINE)


def trials(open_scene, reverse):
    """A line that allocates does not compile with another tag. It is left out, and so is one that does not run."""
    intact = open_scene().graph
    assert not errors(intact.check())
    path = Path(intact._catalog.program.tasks[0].source.path)
    text = path.read_text()
    for match in _TAG.finditer(text):
        tag = ("output" if match[1] == "input" else "input") if reverse else "no_dep"
        with edited({path: text[: match.start(1)] + tag + text[match.end(1) :]}):
            try:
                graph = open_scene().graph
            except ValueError as error:
                assert "does not compile" in str(error)
                continue
        if _tags(graph) != _tags(intact):
            where = f"{path.name}, line {text.count(chr(10), 0, match.end()) + 1}, add_{match[1]}"
            found, reason = bool(errors(graph.check())), "" if reverse else _proof(intact, graph)
            assert not (found and reason), f"a false error in {where}"
            yield Trial(str(path), where, found, reason)


def _tags(graph):
    return [arg.tag for task in graph.tasks for arg in task.args]


def _proof(intact, graph):
    """Every edge of the intact graph is still an edge, or a path."""
    before, after = ({(edge.pred.index, edge.succ.index) for edge in each.edges} for each in (intact, graph))
    ancestors = {task.index: set() for task in graph.tasks}
    for pred, succ in sorted(after, key=lambda edge: edge[1]):
        ancestors[succ] |= ancestors[pred] | {pred}
    if before <= after:
        return "the same tasks are still joined by edges"
    return "other edges imply those that are lost" if all(pred in ancestors[succ] for pred, succ in before) else ""
