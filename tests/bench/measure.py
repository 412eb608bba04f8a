"""Timing, memory, and the rows of the benchmark's tables."""

import gc
import multiprocessing
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Row:
    what: str
    measured: str
    value: float | None = None
    limit: float | None = None
    unit: str = "×"

    def __str__(self):
        result = "" if self.value is None else f"{self.value:.{2 if self.value < 20 else 0}f} {self.unit}"
        target, met = (
            ("", "")
            if self.limit is None
            else (f"≤ {self.limit:g} {self.unit}", "yes" if self.value <= self.limit else "**no**")
        )
        return f"| {self.what} | {self.measured} | {result} | {target} | {met} |"


def seconds(work):
    gc.collect()
    began = time.perf_counter()
    result = work()  # noqa: F841 (freeing it is not part of the time)
    return time.perf_counter() - began


def best_times(*works, repeats=3):
    """The least time of each, taking turns so that a busy moment hits them alike."""
    return [min(times) for times in zip(*([seconds(work) for work in works] for _ in range(repeats)), strict=True)]


def ratio(what, ours, theirs, limit=None, repeats=3):
    mine, other = best_times(ours, theirs, repeats=repeats)
    return Row(what, f"{mine:.3g} s against {other:.3g} s", mine / other, limit)


def peak_bytes(function, *args):
    """The peak resident memory of a fresh process that calls the function, and how much of it the call added."""
    return in_a_fresh_process(_peak_around, function, args)


def in_a_fresh_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def _peak_around(function, args):
    before = peak_of()
    function(*args)
    return peak_of(), peak_of() - before


def peak_of(process="self"):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1])


def real_capture(name):
    corpus = os.environ.get("SIMPLER_NB_CORPUS")
    if not corpus:
        print(f"| `{name}` | skipped: SIMPLER_NB_CORPUS is not set | | | |")
    return corpus and Path(corpus, "captures", name)
