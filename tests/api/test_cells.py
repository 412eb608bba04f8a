"""Against a real kernel, with cell ids sent as JupyterLab sends them."""

import time

import pytest

FIRST = """
import numpy as np, simpler_nb as snb
from simpler_nb import *
@snb.kernel("aiv")
def fill(out, value): out[...] = value
@snb.kernel("aiv")
def bump(x): x += 1
g = snb.Graph()
"""
MAKE = "t = g.submit(fill, New(2), 1, name='make').output"
USE = "g.submit(bump, InOut(t), name='use');"


@pytest.fixture
def cell(kernel):
    assert kernel(FIRST, "first") == ""
    kernel("snb.frontends.notebook.cells.tracker.unsaid.clear()")
    return kernel


def test_running_a_cell_again_rewinds_and_says_what_it_dropped(cell):
    cell(MAKE, "a"), cell(USE, "b"), cell("run = g.run(); old = t", "c")
    notice = cell(MAKE, "a")
    assert "dropped 2 tasks (make and use)" in notice and "g.submit(bump" in notice
    assert cell.names() == ["make"]
    assert cell("print(len(run.tasks), run[old])") == "2 [2. 2.]"
    assert "(`t = g.submit(fill, New(2), 1, name='make').outp…`) again" in cell("g.submit(bump, InOut(old))", "d")
    cell(USE, "b")
    assert cell.names() == ["make", "use"]


def test_a_graph_that_was_replaced_stays_quiet_and_its_handles_say_what_to_run(cell):
    cell(MAKE, "a"), cell("g"), cell(FIRST, "first")
    assert "another graph. Run cell [" in cell(USE, "b")
    assert cell(MAKE, "a") == ""


def test_a_cell_that_no_longer_submits_loses_its_tasks(cell):
    cell(MAKE, "a"), cell(USE, "b"), cell("pass", "b")
    assert cell.names() == ["make"]


@pytest.mark.parametrize("magic", ["", "%%capture\n", "%%time\n"])
def test_a_cell_that_raises_changes_nothing(cell, magic):
    cell(MAKE, "a"), cell(magic + USE, "b"), cell(magic + USE, "b")
    cell(f"{magic}g.begin_scope(); g.dummy(); 1/0", "c")
    assert cell.names() == ["make", "use"]
    cell(f"{magic}g.dummy(); 1/0", "b")
    assert cell.names() == ["make", "use"]
    assert cell("g.dummy().id") == "2"


def test_without_a_cell_id_calls_append(cell):
    cell(MAKE), cell(USE), cell(USE)
    assert cell.names() == ["make", "use", "use"]


def test_a_scope_can_span_cells(cell):
    cell("g.begin_scope()", "a"), cell(MAKE, "b"), cell("g.end_scope()", "c"), cell(MAKE, "b")
    assert cell("g.dummy().id") == str((1 << 32) + 1)


def test_tasks_remember_their_cell_and_line(cell):
    source = cell("# a comment\n" + MAKE + "\nprint(g.tasks[0].source)", "a")
    assert source.startswith("cell [") and source.endswith(f"line 2: {MAKE}")


def test_run_names_the_cell_to_run_again_when_a_kernel_has_changed(cell):
    cell(MAKE, "a"), cell(USE, "b")
    cell('@snb.kernel("aiv")\ndef bump(x): x += 1', "k")
    assert cell("print(g.run()[t])", "r") == "[2. 2.]"
    cell('@snb.kernel("aiv")\ndef bump(x): x += 5', "k")
    said = cell("print(g.run()[t])", "r")
    assert "`bump` has been redefined" in said and "(`g.submit(bump" in said and "[2. 2.]" in said


def test_a_live_view_follows_later_cells(cell):
    cell("view = g.live()", "v"), cell(MAKE, "a"), cell(USE, "b")
    assert cell("'2 tasks, 1 edge' in view.value") == "True"


def test_the_stop_button_ends_an_endless_kernel(cell):
    cell(
        '@snb.kernel("aiv")\ndef spin():\n    print("spinning", flush=True)\n    while True: pass\ng.submit(spin);', "a"
    )
    cell.send("g.run()", "b")
    cell.output(until="spinning")
    time.sleep(0.1)
    cell.manager.interrupt_kernel()
    cell.output()
    assert (
        cell("import gc, sys; print(gc.isenabled(), len(g.tasks), sys.last_value.__notes__[0][:11])")
        == "True 1 Kernel spin"
    )


def test_explore_on_a_dask_cluster_with_kernels_from_the_notebook(cell):
    cell("t = g.alloc(New(2)).output\nfor n in (1, 2): g.submit(fill, Output(t), n)", "a")
    cell(
        "from dask.distributed import Client\n"
        "with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, host='127.0.0.1') as client:\n"
        "    remote = g.explore(16, client.get_executor())\n"
        "local = g.explore(16)"
    )
    same = "print(len(remote.outcomes), [o.seeds for o in remote.outcomes] == [o.seeds for o in local.outcomes])"
    assert cell(same) == "2 True"
