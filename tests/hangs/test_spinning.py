"""Kernels that do not return, and blocks that wait for each other."""

import os
import signal
import subprocess
import threading
import time

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, Output
from tests.kernels import fill, verdicts, zeros


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setenv("SIMPLER_SCHEDULER_TIMEOUT_MS", "400")


@snb.kernel("aiv")
def wait_for(flag, out):
    while not flag[0]:
        pass
    out[...] = 1


def barrier_of(blocks, **launch):
    @snb.kernel("aiv")
    def barrier(arrived, *, block):
        arrived[block.index] = 1
        while not arrived.all():
            pass

    g = snb.Graph()
    g.submit(barrier, InOut(zeros(g, blocks, "arrived")), blocks=blocks, **launch)
    return g


def test_a_kernel_that_spins_in_a_check_is_stopped():
    g = snb.Graph()
    g.submit(wait_for, Input(zeros(g, 1)), Output(zeros(g, 1)))
    report = g.check()
    assert verdicts(report) == [("unfinished", 0)] and "code 100" in str(report)


def test_a_kernel_that_spins_only_in_a_witness_is_stopped():
    g = snb.Graph()
    flag = zeros(g, 1)
    with g.scope(manual=True):
        g.submit(fill, Output(flag), 1.0)
        g.submit(wait_for, Input(flag), Output(zeros(g, 1)))
    (finding,) = g.check().findings
    assert (finding.kind, finding.severity) == ("raw", "error") and "100" in str(finding.witness().error)


def test_blocks_that_wait_for_each_other_run_and_need_sync_start():
    g = barrier_of(3)
    assert verdicts(g.check(), "error", "warning").count(("block_wait", 0)) == 1 and "sync_start" in str(g.check())
    assert np.all(g.run()["arrived"] == 1)
    assert ("block_wait", 0) not in verdicts(barrier_of(3, sync_start=True).check())


def test_more_waiting_blocks_than_cores_is_an_error():
    assert ("block_wait", 0) in verdicts(barrier_of(17).check(), "error")


def test_a_kernel_is_stopped_whatever_its_module_is_called():
    class Spinner:
        __module__ = "simpler_nb.mine"

        def __call__(self, flag):
            while not flag[0]:
                pass

    g = snb.Graph()
    g.submit(snb.kernel("aiv")(Spinner()), Input(zeros(g, 1)))
    assert verdicts(g.check()) == [("unfinished", 0)]


def test_blocks_that_are_only_slow_do_not_count_as_waiting():
    @snb.kernel("aiv")
    def slow(out, *, block):
        for _ in range(130):
            time.sleep(0.01)
        out[block.index] = 1

    g = snb.Graph()
    g.submit(slow, Output(zeros(g, 2, "out")), blocks=2)
    assert g.run()["out"].tolist() == [1, 1]
    assert not g._cell_history.history.waiting


@pytest.fixture
def _as_in_pyodide(monkeypatch):
    def refuse(*args, **options):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr(subprocess, "Popen", refuse)
    for module, name in ((os, "fork"), (signal, "setitimer"), (signal, "alarm")):
        monkeypatch.delattr(module, name)


@pytest.mark.usefixtures("_as_in_pyodide")
def test_a_race_is_found_and_shown_without_threads():
    g = snb.Graph()
    out = zeros(g, 4, "out")
    with g.scope(manual=True):
        g.submit(fill, Output(out), 1.0, blocks=2)
        g.submit(fill, Output(out), 2.0)
    assert g.run()["out"].any() and len(g.explore(8).outcomes) == 2
    assert ("waw", 0, 1) in verdicts(g.check(), "error")


@pytest.mark.usefixtures("_as_in_pyodide")
def test_spinning_kernels_are_stopped_without_threads():
    test_a_kernel_that_spins_in_a_check_is_stopped()
    test_a_kernel_that_spins_only_in_a_witness_is_stopped()
    with pytest.raises(snb.KernelError, match="cannot start threads"):
        barrier_of(2).run()
