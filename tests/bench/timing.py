"""How far `timing()` is from upstream's tool, and its what-ifs from the truth."""

import json
import statistics
import tempfile
from pathlib import Path

import simpler_nb as snb
from tests.analysis.planted import in_form
from tests.bench.measure import Row, real_capture
from tests.timed import layered

SEEDS = range(20)
TWO = snb.Machine(clusters=2)


def error_row(what, pairs, limit=None):
    errors = [100 * abs(ours / theirs - 1) for ours, theirs in pairs]
    return Row(
        what, f"worst of {len(errors)}; the median is {statistics.median(errors):.2f} %", max(errors), limit, "%"
    )


def capture_rows(index):
    listed = json.loads(index.read_text())["captures"]
    theirs = {name: about["critical_path"] for name, about in listed.items() if about.get("critical_path")}
    makespans, replays, differing = [], [], []
    for name, figures in theirs.items():
        timing, ticks = snb.load(index.parent / name).timing(), figures["clock_freq_hz"] / 1e6
        makespans.append((timing.makespan * ticks, figures["makespan"]))
        replays.append((timing.what_if().makespan, timing.makespan))
        if abs((ours := timing.breakdown["kernels"] * ticks) - figures["compute"]) > 1:
            differing.append(f"`{name}` has {ours:,.0f} ticks against {figures['compute']:,}")
    yield error_row("Makespan, against upstream's `critical_path`", makespans, 1)
    yield Row(
        f"Time in kernels: the same to a tick on {len(theirs) - len(differing)} of {len(theirs)}", "; ".join(differing)
    )
    yield error_row("A replay with nothing changed, against the measured makespan", replays, 5)


def what_if_pairs(timing, edges, seed):
    def kept(pred, succ):
        return (pred + succ) % 3

    gone = [edge for edge in edges if not kept(edge.pred.index, edge.succ.index)]
    changes = [
        (timing.what_if({"k0": 2}), layered(seed, {"k0": 2}).run(TWO)),
        (timing.what_if(clusters=4), layered(seed).run(snb.Machine(clusters=4))),
        (timing.what_if(without=gone), layered(seed, kept=kept).run(TWO)),
    ]
    return [(predicted.makespan, really.timing().makespan) for predicted, really in changes]


def rows():
    if index := real_capture("index.json"):
        yield from capture_rows(index)
    modelled, recorded = [], []
    for seed in SEEDS:
        run = layered(seed).run(TWO)
        modelled += what_if_pairs(run.timing(), run.edges, seed)
        with tempfile.TemporaryDirectory() as folder:
            capture = in_form(run, "measured", Path(folder, "run"))
            recorded += what_if_pairs(capture.timing(), capture.edges, seed)
    yield error_row("A what-if on a modelled run, against making the change", modelled, 5)
    yield error_row("The same from that run's recorded times alone", recorded)
