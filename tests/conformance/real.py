"""Writes a program as a scene, and asks the model, the traced scene and upstream's simulator about it."""

import shutil
import warnings

import simpler_nb as snb
from tests.conformance.programs import edge_rows, graph_of

_EMPTY_KERNEL = '#include <cstdint>\nextern "C" void kernel_entry(int64_t *) {}\n'  # which compiles at once


def modelled(graph, machine):
    """The model's answer: its fault, or else the ids, the edges and the tasks that their predicates skipped."""
    try:
        run = graph.run(machine, dump_level=0)
    except snb.Fault as fault:
        return {"error": fault.code}
    return _answer(graph, run)


def three_answers(program, folder):
    graph, machine = graph_of(program), snb.Machine(**program["config"])
    shutil.rmtree(folder, ignore_errors=True)
    with warnings.catch_warnings(action="ignore"):
        test = graph.to_scene(folder, machine=machine)
        for kernel in folder.glob("kernels/*.cpp"):
            kernel.write_text(_EMPTY_KERNEL)
        scene = snb.scene(test)
        capture = scene.capture(folder / "run")
        failure = capture._execution.failure
        real = {"error": failure.code or failure.message} if failure else _answer(capture, capture)
        return modelled(graph, machine), modelled(scene.graph, scene.machine), real


def _answer(subject, run):
    with_kernels = (task for task in subject.tasks if task._record.kind in ("aic", "aiv", "mix") and not task.nodes)
    on_cores = set(run._execution.trace.spans["task"].tolist())
    ran = [task.id for task in with_kernels if task._record.index in on_cores]
    return {"error": 0, "ids": [task.id for task in subject.tasks], "edges": edge_rows(subject), "ran": ran}
