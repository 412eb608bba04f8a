"""Opening real programs, beside upstream's own test. It needs SIMPLER_ROOT and SIMPLER_PYTHON."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import uuid
import warnings
from pathlib import Path
from unittest import mock

import numpy as np

import simpler_nb as snb
from simpler_nb import InOut, Input, New
from simpler_nb.analysis.sync.problems import diagnose
from simpler_nb.backends.backend import Backend
from simpler_nb.backends.build_cache import Compilation
from simpler_nb.frontends.scene.interpreter import ask
from simpler_nb.frontends.scene.probe import _run_on_simulator, probe_source
from simpler_nb.frontends.scene.toolchain import Toolchain
from simpler_nb.support.text import count
from simpler_nb.targets.target import RING_RUNTIME
from tests.bench.measure import Row, ratio
from tests.kernels import nothing

EXAMPLES = "examples/a2a3/tensormap_and_ringbuffer"
SCALAR = "tests/st/a2a3/tensormap_and_ringbuffer/spmd_paged_attention_highperf"  # all through raw pointers
EXAMPLE, CASE = f"{EXAMPLES}/paged_attention", "CaseVarSeq2"
SMALLEST = "tests/st/a2a3/tensormap_and_ringbuffer/spmd_multiblock_aiv"  # a single small kernel
WORKSHOP, TASKS = Path(__file__).parent.parent / "scenes/workshop/scene.py", 65_000
CHECKED = [
    (f"{EXAMPLES}/benchmark_bgemm/test_benchmark_bgemm.py", "Case0", {"matmul_add_task_num": 16}),
    (f"{EXAMPLES}/paged_attention/test_paged_attention.py", "CaseSmall2", {"batch": 32}),
    (f"{EXAMPLES}/vector_example/test_vector_example.py", None, {}),
    (f"{SCALAR}/test_spmd_paged_attention_highperf.py", None, {"num_heads": 1, "num_kv_heads": 1}),
]


def edit(*sources):
    """A change that defeats both build caches, which go by contents."""
    for source in sources:
        source.write_text(f"{source.read_text()}\n// {uuid.uuid4()}\n")


def upstream_test(test):
    command = [os.environ["SIMPLER_PYTHON"], test, "-p", "a2a3sim", "--case", CASE, "--manual", "include"]
    subprocess.run(command, check=True, capture_output=True)


def verdict(test):
    scene = snb.scene(test, CASE)
    assert scene.graph.check().ok and scene.verify().ok


def from_cold(test, cache):
    """A new process, with nothing built."""
    code = "import sys; from tests.bench.scenes import verdict; verdict(sys.argv[1])"
    environment = os.environ | {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=cache)}
    subprocess.run([sys.executable, "-c", code, test], check=True, env=environment)


def many_from_python():
    g = snb.Graph()
    a, out = (g.tensor(np.zeros((4, 16), "float32")) for _ in range(2))
    for _ in range(TASKS // 2):
        with g.scope():
            made = g.submit(nothing, Input(a), New((4, 16), "float32"), 1.0).output
            g.submit(nothing, Input(made), InOut(out), -1, 0, 0)
    return g


def as_upstream_builds_it(toolchain, kernel):
    """With no probe and no watched access."""
    command = toolchain._checkout.kernels[kernel.core]
    includes = [f"-I{folder}" for folder in (*command.includes, *kernel.includes)]
    return Compilation((command.compiler,), (*command.flags, "-w", *includes), kernel.source)


def probing_against_a_small_test(scratch):
    """Neither finds anything in a cache. The worker is running already, as it is when a scene is opened."""
    folder = shutil.copytree(Path(os.environ["SIMPLER_ROOT"], SMALLEST), Path(scratch, "smallest"))
    python, test = os.environ["SIMPLER_PYTHON"], next(folder.glob("test_*.py"))
    (checkout,) = ask(python, "checkout", chip="a2a3", runtime=RING_RUNTIME)
    command = [python, test, "-p", "a2a3sim", "--manual", "include"]
    return ratio(
        f"Probing one runtime of a checkout, against upstream's `{Path(SMALLEST).name}` from cold",
        lambda: _run_on_simulator(python, checkout, f"{probe_source()}\n// {uuid.uuid4()}"),
        lambda: (edit(*folder.rglob("*.cpp")), subprocess.run(command, check=True, capture_output=True)),
        limit=1,
    )


def checked_against_plain(test, case, params):
    """A check keeps its run, so each turn has a graph of its own."""
    path = Path(os.environ["SIMPLER_ROOT"], test)
    with warnings.catch_warnings(action="ignore"):
        watched = [snb.scene(path, case, params=params).graph for _ in range(3)]
        with mock.patch.object(Toolchain, "kernel", as_upstream_builds_it):
            plain = snb.scene(path, case, params=params).graph
        return ratio(
            f"`check()` of `{path.parent.name}`, {count(len(plain.tasks), 'task')}, against a run of its plain kernels",
            lambda: (diagnose.cache_clear(), watched.pop().check()),
            lambda: plain.run(profile=snb.Profile.NONE),
            limit=4,
        )


def memory_of_pipes(tasks):
    """What the record of the pipes holds: all that pickling it reaches, less the one reference for each task."""
    program = snb.scene(WORKSHOP, "tiles", params={"n": tasks - 1}).graph._catalog.program
    call_traces = Backend(program).observe().call_traces
    assert call_traces.calls.total() == tasks
    return len(pickle.dumps((call_traces.calls, set(call_traces.of_task.values()))))


def rows():
    if not os.environ.get("SIMPLER_ROOT"):
        yield Row("Scenes", "skipped: SIMPLER_ROOT is not set")
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(Path(os.environ["SIMPLER_ROOT"], EXAMPLE), Path(scratch, "example"))
        test, sources = folder / "test_paged_attention.py", list(folder.rglob("*.cpp"))
        orchestration = next(folder.glob("kernels/orchestration/*.cpp"))
        yield ratio(
            "From cold to a verdict, against upstream's test from cold",
            lambda: from_cold(test, scratch),
            lambda: (edit(*sources), upstream_test(test)),
            limit=1,
            repeats=2,
        )
        yield probing_against_a_small_test(scratch)
        verdict(test)
        yield ratio(
            "From an edited orchestration to a verdict, against upstream's test",
            lambda: (edit(orchestration), verdict(test)),
            lambda: (edit(orchestration), upstream_test(test)),
            limit=0.25,
        )
    snb.scene(WORKSHOP, "many")
    yield ratio(
        f"Tracing {TASKS:,} tasks, against building them from Python",
        lambda: snb.scene(WORKSHOP, "many", params={"n": TASKS}),
        many_from_python,
        limit=2,
    )
    for test, case, params in CHECKED:
        yield checked_against_plain(test, case, params)
    few, many = memory_of_pipes(100), memory_of_pipes(10_000)
    yield Row(
        "The record of pipes for 10,000 like calls, against 100", f"{many:,} bytes against {few:,}", many / few, 1.1
    )
