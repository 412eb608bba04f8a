"""Programs for several chips, beside upstream's own test. It needs SIMPLER_ROOT and SIMPLER_PYTHON."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import simpler_nb as snb
from simpler_nb.examples.real_scenes import CHIPS_TEST
from tests.bench.measure import Row, ratio, seconds
from tests.bench.scenes import edit
from tests.real_scenes import mended_all_reduce

COLLECTIVES, CASE = "tests/st/worker/collectives", "TestAllreduceOnephaseP2::onephase"


def check(test, case, cache=None):
    environment = os.environ | ({"XDG_CACHE_HOME": tempfile.mkdtemp(dir=cache)} if cache else {})
    command = [sys.executable, "-m", "simpler_nb", "check", test, "--case", case]
    return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)


def finish(child):
    assert child.wait() == 0


def upstream_test(test):
    """Its relative imports need it to be run as a module."""
    module = ".".join(test.with_suffix("").parts[-3:])
    command = [os.environ["SIMPLER_PYTHON"], "-m", module, "-p", "a2a3sim", "-d", "0-1", "--case", CASE]
    environment = os.environ | {"PYTHONPATH": str(test.parents[2])}
    subprocess.run(
        [*command, "--runtime", "tensormap_and_ringbuffer", "--level", "3"],
        check=True,
        capture_output=True,
        env=environment,
    )


def peak_of_family(child):
    peak = 0
    while child.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [psutil.Process(child.pid), *psutil.Process(child.pid).children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.05)
    finish(child)
    return peak


def seconds_for_each_signal(test, chips):
    def once():
        scene = snb.scene(test, "Sixteen", params={"chips": chips})
        return seconds(lambda: (scene.graph.check(), scene.graph.run()))

    return min(once() for _ in range(2)) / (chips * (chips - 1))


def growth(test):
    test.write_text(test.read_text().replace('"device_count": 16', '"device_count": 64'))
    few, many = (seconds_for_each_signal(test, chips) for chips in (16, 64))
    measured = f"{1000 * many:.3g} ms against {1000 * few:.3g} ms"
    return Row("Checking and running 64 chips, for each signal, against 16 chips", measured, many / few, 1.25)


def rows():
    if not os.environ.get("SIMPLER_ROOT"):
        yield Row("Several chips", "skipped: SIMPLER_ROOT is not set")
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(Path(os.environ["SIMPLER_ROOT"], COLLECTIVES), Path(scratch, "collectives"))
        test, sources = folder / "allreduce/test_allreduce.py", sorted(folder.glob("allreduce/kernels/*/*onephase*"))
        for what, cache in (("From cold", scratch), ("From an edit of both sources", None)):
            yield ratio(
                f"{what} to a verdict on two chips, against upstream's test",
                lambda cache=cache: (edit(*sources), finish(check(test, CASE, cache))),
                lambda: (edit(*sources), upstream_test(test)),
                1,
                repeats=1 if cache else 2,
            )
        test = mended_all_reduce(Path(scratch, "lesson")) / CHIPS_TEST
        peak = peak_of_family(check(test, "Sixteen"))
        yield Row("The memory of all processes that check 16 chips", f"{peak / 1e6:,.0f} MB", peak / 1e9, 4, "GB")
        yield growth(test)
