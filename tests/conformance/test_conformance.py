"""The model against the answers that upstream's simulator (a2a3sim, commit 6ebaf77) gave for generated programs."""

from itertools import count, product

import numpy as np

import simpler_nb as snb
from tests.conformance.programs import WORK, edge_rows, graph_of, part_of, recorded
from tests.conformance.real import modelled

KIND_OF = {"raw": ("write", "read"), "war": ("read", "write"), "waw": ("write", "write")}
DOES = {"in": {"read"}, "inout": {"read", "write"}, "out": {"write"}, "new": {"write"}, "nodep": set()}


def test_task_ids_and_edges():
    for program in recorded("edges.jsonl.gz", 200):
        g = graph_of(program)
        ours = {"ids": [task.id for task in g.tasks], "edges": edge_rows(g)}
        assert ours.items() <= program["expect"].items(), program["name"]


def test_where_the_rings_run_out():
    for program in recorded("rings.jsonl.gz", 78):
        expected, code, at = program["expect"], 0, None
        try:
            graph_of(program).run(snb.Machine(**program["config"]))
        except snb.Fault as fault:
            code, at = fault.code, fault.task and fault.task.index
        assert code == (expected["error"] or 0), program["name"]
        assert code not in (1, 2, 3) or at == expected["submitted"], program["name"]


def conflicting(program):
    """By brute force: every element of every tensor gets a number of its own."""
    numbers, touches = count(), []

    def fresh(shape):
        return np.fromiter(numbers, int, int(np.prod(shape))).reshape(shape)

    named = {f"x{n}": fresh(tensor["shape"]) for n, tensor in enumerate(program["tensors"])}
    for index, op in enumerate(op for op in program["ops"] if "args" in op):
        outputs = count()
        for arg in op["args"]:
            if arg["tag"] == "new":
                elements = named[f"t{index}.{next(outputs)}"] = fresh(arg["shape"])
            else:
                elements = part_of(named[arg["of"]], arg)
            touches += [(index, DOES[arg["tag"]], set(elements.flat))] if op["op"] in WORK else []
    return {
        (kind, first, last)
        for (first, did, some), (last, does, others) in product(touches, repeat=2)
        if first < last and some & others
        for kind, (before, after) in KIND_OF.items()
        if before in did and after in does
    }


def without_path(pairs, links, size):
    reaches = np.zeros((size, size), bool)
    for first, last in sorted(links, key=lambda link: link[1]):
        reaches[:, last] |= reaches[:, first]
        reaches[first, last] = True
    return {(kind, first, last) for kind, first, last in pairs if not reaches[first, last]}


def test_every_reported_race_is_real_and_none_is_left_once_they_are_ordered():
    for program in recorded("edges.jsonl.gz", 200):
        links, size = [edge[:2] for edge in program["expect"]["edges"]], len(program["expect"]["ids"])
        real = without_path(conflicting(program), links, size)
        findings = graph_of(program).check(values=False).findings
        reported = {(f.kind, *(task.index for task in f.tasks)) for f in findings if f.kind in KIND_OF}
        assert reported <= real, program["name"]
        assert not without_path(real, [*links, *(race[1:] for race in reported)], size), program["name"]


def test_both_runtimes_with_predicates_recorded_graphs_and_small_rings():
    """These answers come from scenes that `to_scene` wrote."""
    for program in recorded("scenes.jsonl.gz", 200):
        assert modelled(graph_of(program), snb.Machine(**program["config"])) == program["expect"], program["name"]
