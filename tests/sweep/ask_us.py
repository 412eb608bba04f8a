"""One scene through simpler_nb, beside upstream's answer: `python -m tests.sweep.ask_us TEST FOLDER`."""

import json
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import simpler_nb as snb


def edges_differ(graph, deps):
    """Every row counts: its two tasks, its source, and for the TensorMap its argument and overlap."""

    def row(pred, succ, source, arg, overlap):
        return int(pred), int(succ), source, *((arg, overlap) if source == "tensormap" else ())

    theirs = Counter(row(e["pred"], e["succ"], e["source"], e["arg"], e.get("overlap")) for e in deps["edges"])
    ours = Counter(row(e.pred.id, e.succ.id, e.source, e.arg, e.overlap) for e in graph.edges)
    if ours != theirs:
        return f"{(ours - theirs).total()} edges only here, {(theirs - ours).total()} only in deps.json"
    ids = {task.id for task in graph.tasks}
    missing = sum(int(task["task_id"]) not in ids for task in deps["tasks"])
    return f"{missing} tasks only in deps.json" if missing else ""


def answer(test, folder):
    upstream, began = json.loads((folder / "upstream.json").read_text()), time.monotonic()
    try:
        with warnings.catch_warnings(record=True) as notes:
            scene = snb.scene(test, upstream["case"], platform=upstream["platform"])
    except ValueError as error:
        return {"opens": str(error)}
    result = {"opens": "", "tasks": len(scene.graph.tasks), "notes": [str(note.message) for note in notes]}
    deps = folder / "deps.json"
    result["edges"] = edges_differ(scene.graph, json.loads(deps.read_text())) if deps.exists() else None
    try:
        comparison = scene.verify()
        result["golden"] = "" if comparison.ok else str(comparison)
    except (snb.Fault, snb.KernelError) as error:
        result["golden"] = str(error)
    report = scene.graph.check()
    result["groups"] = [[group.severity, group.key, len(group.findings)] for group in report.groups]
    result["unchecked"] = list(report.unchecked)
    (folder / "report.txt").write_text(str(report))
    return result | {"seconds": round(time.monotonic() - began, 1)}


if __name__ == "__main__":
    Path(sys.argv[2], "ours.json").write_text(json.dumps(answer(Path(sys.argv[1]), Path(sys.argv[2]))))
