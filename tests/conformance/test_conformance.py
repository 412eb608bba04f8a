"""Generated programs, with the answers that upstream's simulator (a2a3sim, commit 6ebaf77) gave for them.

A line of either file is one program. `tensors` are x0, x1, ...; "t3.1" is the second output of the fourth task; and an
expected edge is [pred, succ, arg, source, overlap], by submission index.
"""

import gzip
import json
from itertools import count, product
from pathlib import Path

import numpy as np

import simpler_nb as snb
from tests.kernels import cube_nothing, nothing

TAGS = {"in": snb.Input, "inout": snb.InOut, "out": snb.Output, "nodep": snb.NoDep}
WORK = {"aiv": nothing, "aic": cube_nothing, "mix": snb.Mix(cube_nothing, nothing, nothing)}
KIND_OF = {"raw": ("write", "read"), "war": ("read", "write"), "waw": ("write", "write")}
DOES = {"in": {"read"}, "inout": {"read", "write"}, "out": {"write"}, "new": {"write"}, "nodep": set()}


def programs(name, expected):
    found = [json.loads(line) for line in gzip.decompress(Path(__file__).with_name(name).read_bytes()).splitlines()]
    assert len(found) == expected
    return found


def part_of(whole, arg):
    for step, numbers in arg.get("view", ()):
        key = tuple(slice(*each) for each in numbers) if step == "slice" else None
        whole = whole[key] if key else getattr(whole, "reshape" if step == "reshape" else "transpose")(tuple(numbers))
    return whole


def graph_of(program):
    g, tasks = snb.Graph(), []
    named = {f"x{n}": g.tensor(np.zeros(t["shape"], t["dtype"])) for n, t in enumerate(program["tensors"])}

    def tagged(arg):
        if arg["tag"] == "new":
            return snb.New(arg["shape"], arg["dtype"])
        options = {"manual_dep": True} if arg.get("manual_dep") and arg["tag"] != "nodep" else {}
        return TAGS[arg["tag"]](part_of(named[arg["of"]], arg), **options)

    for op in program["ops"]:
        args, after = map(tagged, op.get("args", ())), [tasks[n] for n in op.get("after", ())]
        match op["op"]:
            case "begin":
                g.begin_scope(op["manual"])
            case "end":
                g.end_scope()
            case "alloc":
                tasks.append(g.alloc(*args))
            case "dummy":
                tasks.append(g.dummy(*args, after=after))
            case core:
                launch = {key: op[key] for key in ("blocks", "sync_start") if key in op}
                tasks.append(g.submit(WORK[core], *args, after=after, **launch))
        if "args" in op:
            named |= {f"t{len(tasks) - 1}.{n}": output for n, output in enumerate(tasks[-1].outputs)}
    return g


def test_task_ids_and_edges():
    for program in programs("edges.jsonl.gz", 200):
        g = graph_of(program)
        rows = sorted([e.pred.index, e.succ.index, e.arg, e.source, e.overlap or ""] for e in g.edges)
        assert {"ids": [task.id for task in g.tasks], "edges": rows}.items() <= program["expect"].items(), program[
            "name"
        ]


def test_where_the_rings_run_out():
    for program in programs("rings.jsonl.gz", 78):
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
    for program in programs("edges.jsonl.gz", 200):
        links, size = [edge[:2] for edge in program["expect"]["edges"]], len(program["expect"]["ids"])
        real = without_path(conflicting(program), links, size)
        findings = graph_of(program).check(values=False).findings
        reported = {(f.kind, *(task.index for task in f.tasks)) for f in findings if f.kind in KIND_OF}
        assert reported <= real, program["name"]
        assert not without_path(real, [*links, *(race[1:] for race in reported)], size), program["name"]
