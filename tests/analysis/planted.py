"""Seeded pipelines that are right, or have one bug of a known cause; and the forms in which a run reaches a user."""

import json
import random
import warnings

import numpy as np

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output

ROWS, WIDTH = 4, 64
BUGS = ("kernel", "input", "view", "race", "stale", "unwritten")
FORMS = ("live", "saved", "upstream", "measured", "untimed")
_STAGES_FOR = {
    "view": ("tiles", "staged"),
    "race": ("staged", "manual", "overwritten"),
    "stale": ("scoped",),
    "unwritten": ("tiles",),
    "kernel": ("whole", "tiles", "staged", "manual", "overwritten", "scoped", "blocks"),
}


def affine(name, slip=False, part=...):
    @snb.kernel("aiv", name=name)
    def kernel(source, out):
        out[...] = source * 1.5 + len(name)
        out[part] += slip

    return kernel


class Pipeline:
    """The bug is in one stage. `culprits` are the tasks at fault, and `order` makes a race strike."""

    def __init__(self, seed, bug=None, planted=True):
        self.kind, rng = bug, random.Random(seed)
        stages = [rng.choice(_STAGES_FOR["kernel"]) for _ in range(rng.randint(1, 4))]
        at = rng.randrange(len(stages))
        stages[at] = rng.choice(_STAGES_FOR.get(bug, stages))
        self.graph, self.culprits, self.order, self.reference = snb.Graph(), [], [], {}
        data = np.random.default_rng(seed).random((ROWS, WIDTH), "float32") + 1
        data[rng.randrange(ROWS), 3] += planted and bug == "input"
        value = self.graph.tensor(data, name="x")
        for number, stage in enumerate(stages):
            self.bug = bug if planted and number == at else None
            name = f"{stage}{'abcd'[number]}"
            self.kernel = affine(name, self.bug == "kernel", rng.choice([..., np.s_[..., 5], np.s_[..., 8:]]))
            self.reference[name] = affine(name).function
            first = len(self.graph.tasks)
            value = getattr(self, stage)(value, rng.randrange(1, ROWS), rng.random() < 0.5)
            if self.bug == "kernel":
                self.culprits = [task for task in self.graph.tasks[first:] if task.name == name]
        out = self.graph.tensor(np.zeros((ROWS, WIDTH), "float32"), name="out")
        self.graph.submit(affine("last"), Input(value), Output(out))
        self.reference["last"] = affine("last").function

    def run(self, **options):
        machine = snb.Machine(heap_bytes=[1 << 20, 1024, 1024, 1024])
        with warnings.catch_warnings(action="ignore"):
            return self.graph.run(machine, **{"order": self.order} | options)

    def temporary(self, rows=ROWS):
        return self.graph.alloc(New((rows, WIDTH))).output

    def whole(self, value, row, coin):
        return self.graph.submit(self.kernel, Input(value), New((ROWS, WIDTH))).output

    def blocks(self, value, row, coin):
        rowwise = snb.kernel("aiv", name=self.kernel.name)(
            lambda source, out, *, block, kernel=self.kernel: kernel(source[block.index], out[block.index])
        )
        return self.graph.submit(rowwise, Input(value), New((ROWS, WIDTH)), blocks=ROWS).output

    def tiles(self, value, row, coin):
        out = self.graph.alloc(New((ROWS, WIDTH), fill=None if self.kind == "unwritten" else 0)).output
        for i in range(ROWS):
            if (self.bug, i) == ("unwritten", row):
                continue
            moved = (self.bug, i) == ("view", row)
            source, target = i - (moved and coin), i - (moved and not coin)
            task = self.graph.submit(self.kernel, Input(value[source : source + 1]), InOut(out[target : target + 1]))
            self.culprits += [task] if moved else []
        return out

    def staged(self, value, row, coin):
        """Each row goes through one staging buffer, whose next writer has to wait for its reader."""
        staging, out, readers = self.temporary(1), self.temporary(), []
        for i in range(ROWS):
            racing, source = (self.bug, i) == ("race", row), i - ((self.bug, i) == ("view", row))
            after = [] if racing else readers[-1:]
            writer = self.graph.submit(self.kernel, Input(value[source : source + 1]), InOut(staging), after=after)
            if racing:
                self.culprits, self.order = [readers[-1], writer], [writer]
            self.culprits += [writer] if source != i else []
            readers.append(self.graph.submit(affine("drain"), Input(staging), Output(out[i : i + 1])))
        self.reference["drain"] = affine("drain").function
        return out

    def manual(self, value, row, coin):
        middle, out = (self.graph.alloc(New((ROWS, WIDTH), fill=0)).output for _ in range(2))
        writer = self.graph.submit(self.kernel, Input(value), Output(middle))
        with self.graph.scope(manual=True):
            after = [] if self.bug == "race" else [writer]
            reader = self.graph.submit(self.kernel, Input(middle), Output(out), after=after)
        if self.bug == "race":
            self.culprits, self.order = [writer, reader], [reader]
        self.graph.dummy(InOut(out), after=[reader])
        return out

    def overwritten(self, value, row, coin):
        out = self.temporary()
        draft = self.graph.submit(affine("draft"), Input(value), Output(out))
        final = self.graph.submit(self.kernel, Input(value), (Output if self.bug == "race" else InOut)(out))
        if self.bug == "race":
            self.culprits, self.order = [draft, final], [final, draft]
        self.reference["draft"] = affine("draft").function
        return out

    def scoped(self, value, row, coin):
        """The inner heap holds one tensor, so the second scope's takes the bytes of the first's."""
        with self.graph.scope():
            inner = self.graph.submit(self.kernel, Input(value), New((ROWS, WIDTH)))
            if self.bug != "stale":
                out = self.graph.tensor(np.zeros((ROWS * 2, WIDTH), "float32"))[:ROWS]
                self.graph.submit(affine("keep"), Input(inner.output), Output(out))
        with self.graph.scope():
            other = self.graph.submit(affine("unrelated"), Input(value), New((ROWS, WIDTH)))
        if self.bug == "stale":
            out = self.graph.tensor(np.zeros((ROWS * 2, WIDTH), "float32"))[:ROWS]
            self.culprits = [self.graph.submit(affine("keep"), Input(inner.output), Output(out), after=[other])]
        self.reference |= {"keep": affine("keep").function, "unrelated": affine("unrelated").function}
        return out


def in_form(run, form, folder):
    """As it ran; as saved; as upstream would have left it; with its timing taken for measured; or with none."""
    if form == "live":
        return run
    run.save(folder)
    timing = folder / "chip_swimlane_records.json"
    if form != "saved":
        (folder / "simpler_nb.json").unlink()
    if form == "measured":
        edit(timing, lambda document: document["metadata"].pop("time_source"))
    if form == "untimed":
        timing.unlink()
    return snb.load(folder)


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
