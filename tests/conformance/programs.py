"""Programs as JSON, one to a line, and the graphs that they describe.

`tensors` are x0, x1, ...; "t3.1" is the second output of the fourth task; and an expected edge is
[pred, succ, arg, source, overlap], by submission index. Inside a recorded graph, p0, p1, ... are its own tensors.
"""

import gzip
import json
from pathlib import Path

import numpy as np

import simpler_nb as snb
from tests.kernels import cube_nothing, nothing

TAGS = {"in": snb.Input, "inout": snb.InOut, "out": snb.Output, "nodep": snb.NoDep}
WORK = {"aiv": nothing, "aic": cube_nothing, "mix": snb.Mix(cube_nothing, nothing, nothing)}


def recorded(name, expected):
    found = [json.loads(line) for line in gzip.decompress(Path(__file__).with_name(name).read_bytes()).splitlines()]
    assert len(found) == expected
    return found


def edge_rows(subject):
    return sorted([e.pred.index, e.succ.index, e.arg, e.source, e.overlap or ""] for e in subject.edges)


def part_of(whole, arg):
    for step, numbers in arg.get("view", ()):
        key = tuple(slice(*each) for each in numbers) if step == "slice" else None
        whole = whole[key] if key else getattr(whole, "reshape" if step == "reshape" else "transpose")(tuple(numbers))
    return whole


def graph_of(program):
    g = snb.Graph(program.get("runtime", "tensormap_and_ringbuffer"))
    named = {}
    for number, tensor in enumerate(program["tensors"]):
        values = np.resize(np.array(tensor.get("values", 0), tensor["dtype"]), tensor["shape"])
        named[f"x{number}"] = g.tensor(values, f"x{number}")

    def body_of(ops):
        return lambda *tensors: _submit(g, ops, {f"p{n}": tensor for n, tensor in enumerate(tensors)}, [])

    _submit(g, program["ops"], named, [body_of(ops) for ops in program.get("graphs", ())])
    return g


def _submit(g, ops, named, bodies):
    tasks = []

    def tagged(arg):
        if arg["tag"] == "new":
            return snb.New(arg["shape"], arg["dtype"])
        options = {"manual_dep": True} if arg.get("manual_dep") and arg["tag"] != "nodep" else {}
        return TAGS[arg["tag"]](part_of(named[arg["of"]], arg), **options)

    for op in ops:
        args = map(tagged, op.get("args", ()))
        waits = {key: [tasks[n] for n in op[key]] for key in ("after", "after_wait") if key in op}
        match op["op"]:
            case "begin":
                g.begin_scope(op["manual"])
            case "end":
                g.end_scope()
            case "alloc":
                tasks.append(g.alloc(*args))
            case "dummy":
                tasks.append(g.dummy(*args, **waits))
            case "graph":
                tasks.append(g.submit_graph(bodies[op["body"]], *args))
            case core:
                launch = {key: op[key] for key in ("blocks", "sync_start") if key in op}
                if "when" in op:
                    launch["when"] = named[op["when"][0]], *op["when"][1:]
                tasks.append(g.submit(WORK[core], *args, **waits, **launch))
        if "args" in op:
            named |= {f"t{len(tasks) - 1}.{n}": output for n, output in enumerate(tasks[-1].outputs)}
