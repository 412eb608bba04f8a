"""Makes a random program from a seed. It has loops, so that the C++ which is written for it has some too."""

import random
from math import prod

RUNTIMES = ("tensormap_and_ringbuffer", "host_build_graph")
_SHAPES = {"x0": (8, 8), "x1": (4, 6, 8), "x2": (64,)}
_FLAGS = "x3"  # which only predicates read
_TAGS = ("in", "in", "inout", "out", "nodep", "new")
_SMALL_RINGS = ({"task_window": 4}, {"task_window": 8}, {"task_window": 16}, {"heap_bytes": 4096}, {"dep_pool": 4})


def generate(seed):
    """Even seeds are for the runtime with rings. Two programs in five have a ring that may be too small."""
    maker = _Maker(random.Random(seed), has_rings=seed % 2 == 0, shapes=_SHAPES)
    config = maker.dice.choice(_SMALL_RINGS) if seed % 5 < 2 else {}
    maker.fill(maker.dice.randint(4, 16), depth=0, manual=False)
    if "dep_pool" in config:
        maker.fan_in(maker.dice.choice([60, 66, 70, 130]))
    tensors = [{"shape": shape, "dtype": "float32"} for shape in _SHAPES.values()]
    tensors.append({"shape": [4], "dtype": "int32", "values": [-1, 0, 1, 2]})
    program = {"name": f"scene-{seed}", "runtime": RUNTIMES[seed % 2], "config": config, "tensors": tensors}
    return program | {"graphs": maker.graphs, "ops": maker.ops}


class _Maker:
    def __init__(self, dice, has_rings, shapes):
        self.dice, self.has_rings, self.ops, self.graphs = dice, has_rings, [], []
        self.shapes, self.tasks, self.nameable = dict(shapes), 0, []

    def fill(self, number, depth, manual):
        for _ in range(number):
            kind = self.dice.choice(["task"] * 6 + ["scope", "loop", "alloc", "graph"])
            if kind == "scope" and depth < 3:
                self.scope(depth, manual or self.dice.random() < 0.3)
            elif kind == "loop":
                self.loop()
            elif kind == "alloc":
                self.add({"op": "alloc", "args": [self.new()]})
            elif kind == "graph" and not self.has_rings:
                self.graph()
            else:
                self.add(self.task())

    def scope(self, depth, manual):
        """What a scope makes is not used after it, since upstream's answer would then depend on timing."""
        shapes, nameable = dict(self.shapes), list(self.nameable)
        self.ops.append({"op": "begin", "manual": manual})
        self.fill(self.dice.randint(1, 4), depth + 1, manual)
        self.ops.append({"op": "end"})
        self.shapes, self.nameable = shapes, nameable

    def loop(self):
        tag, width = self.dice.choice(["inout", "out"]), self.dice.randint(1, 3)
        for row in range(self.dice.randint(2, 5)):
            view = [["slice", [[row, row + width, 1], [0, 8, 1]]]]
            self.add({"op": "aiv", "args": [{"tag": "in", "of": "x0", "view": view}, self.new((8,))]})
            made = {"tag": "in", "of": f"t{self.tasks - 1}.0"}
            self.add({"op": "aic", "args": [made, {"tag": tag, "of": "x0", "view": view}]})

    def graph(self):
        if not self.graphs or (len(self.graphs) < 3 and self.dice.random() < 0.4):
            inner = _Maker(self.dice, False, {"p0": (8, 8), "p1": (8,)})
            for _ in range(self.dice.randint(1, 3)):
                inner.add({"op": "aiv", "args": [inner.argument(), inner.argument()]})
            self.graphs.append(inner.ops)
        start = 8 * self.dice.randrange(8)
        part = {"tag": "inout", "of": "x2", "view": [["slice", [[start, start + 8, 1]]]]}
        body = self.dice.randrange(len(self.graphs))
        self.add({"op": "graph", "body": body, "args": [{"tag": "inout", "of": "x0"}, part]})

    def fan_in(self, number):
        for _ in range(number):
            self.add({"op": "alloc", "args": [self.new((8,))]})
        self.add({"op": "dummy", "args": [], "after": self.nameable[-number:]})

    def task(self):
        dice = self.dice
        op = {"op": dice.choice(["aiv", "aiv", "aic", "mix", "dummy"])}
        op["args"] = [self.argument() for _ in range(dice.randint(1, 4))]
        if self.nameable and dice.random() < 0.3:
            op[dice.choice(["after", "after_wait"]) if self.has_rings else "after"] = [dice.choice(self.nameable)]
        if op["op"] != "dummy" and dice.random() < 0.2:
            op |= {"blocks": dice.randint(2, 4), "sync_start": dice.random() < 0.5}
        if op["op"] != "dummy" and dice.random() < 0.25:
            op["when"] = [
                _FLAGS,
                dice.randrange(4),
                dice.choice(["==", "!=", "<", "<=", ">", ">="]),
                dice.randint(0, 1),
            ]
        return op

    def add(self, op):
        made = [arg for arg in op["args"] if arg["tag"] == "new"]
        self.shapes |= {f"t{self.tasks}.{n}": tuple(arg["shape"]) for n, arg in enumerate(made)}
        self.ops.append(op)
        self.nameable.append(self.tasks)
        self.tasks += 1

    def new(self, shape=None):
        return {"tag": "new", "shape": shape or self.dice.choice([(32,), (8, 8), (2, 4, 8)]), "dtype": "float32"}

    def argument(self):
        dice = self.dice
        if (tag := dice.choice(_TAGS)) == "new":
            return self.new()
        name, view = dice.choice(list(self.shapes)), []
        shape = self.shapes[name]
        if dice.random() < 0.15:
            shape = dice.choice([(prod(shape),), (2, prod(shape) // 2)])
            view.append(["reshape", shape])
        if dice.random() < 0.15:
            order = dice.sample(range(len(shape)), len(shape))
            shape = [shape[axis] for axis in order]
            view.append(["transpose", order])
        if dice.random() < 0.6:
            starts = [dice.randrange(length) for length in shape]
            ends = [dice.randint(start + 1, length) for start, length in zip(starts, shape, strict=True)]
            view.append(["slice", [[*each, dice.choice([1, 1, 1, 2])] for each in zip(starts, ends, strict=True)]])
        return {"tag": tag, "of": name, "view": view, "manual_dep": dice.random() < 0.05}
