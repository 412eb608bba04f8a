"""The facts that a comparison rests on: what a task should have been given, and what differs between two runs."""

import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output
from simpler_nb.analysis.rules.unwritten import _really_read
from simpler_nb.analysis.values.causes.evidence import Judged
from simpler_nb.analysis.values.coverage import Coverage
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.ignored import IgnoredDifferences
from simpler_nb.analysis.values.verdict import FINAL
from simpler_nb.model.accesses import Accesses, ArgumentAccess
from simpler_nb.model.geometry.spans import Spans
from tests.analysis.planted import in_form
from tests.kernels import bump, copy, counting, fill, nothing, verdicts, zeros


def test_an_input_that_a_later_task_overwrote_deviates_from_its_first_value():
    g = snb.Graph()
    x = counting(g, 4)
    g.submit(copy, Input(x), Output(zeros(g, 4)))
    writer = g.submit(fill, Output(x[:1]), 9.0)
    assert Dataflow(g.run(order=[writer])._execution).deviation(0, 0).tolist() == [True, False, False, False]


def test_a_changed_edge_is_told_from_each_side():
    def run(linked):
        g = snb.Graph()
        first = g.submit(bump, InOut(zeros(g, 4)))
        g.submit(fill, Output(zeros(g, 4)), 1.0, after=[first] * linked)
        return g.run()

    assert run(True).compare(run(False)).edge_changes == ["The edge `bump` r0t0 → `fill` r0t1 exists only in this run."]
    assert run(False).compare(run(True)).edge_changes == [
        "The edge `bump` r0t0 → `fill` r0t1 exists only in the other run."
    ]
    assert run(True).compare(run(True)).edge_changes == []


def test_poison_in_a_saved_bool_is_no_value(tmp_path):
    g = snb.Graph()
    g.submit(snb.kernel("aiv")(lambda out: out[:1].fill(True)), New((2,), "bool", name="flags"))
    assert in_form(g.run(), "upstream", tmp_path / "out").compare({("r0t0", 0): [True, True]}).status == "unknown"


@pytest.mark.parametrize(("form", "severity"), [("live", "error"), ("upstream", "warning")])
def test_use_after_scope_is_an_error_unless_a_capture_shows_that_it_survived(form, severity, tmp_path):
    g = snb.Graph()
    with g.scope():
        stale = g.submit(fill, New((4,)), 1.0).output
    g.submit(copy, Input(stale), Output(zeros(g, 4)))
    assert verdicts(in_form(g.run(), form, tmp_path / "out").check(values=False), severity) == [
        ("use_after_scope", 0, 1)
    ]


def test_a_wrong_result_too_large_to_map_clears_no_writer(monkeypatch):
    g = snb.Graph()
    x = zeros(g, 4, "x")
    for half in (x[:2], x[2:]):
        g.submit(fill, Output(half), 1.0)
    run = g.run()
    flow = Dataflow(run._execution)
    (item,) = run.compare({"x": [1, 1, 1, 5]})._result.items
    assert Judged(flow, [item], IgnoredDifferences({})).outputs == {(0, 0)}
    monkeypatch.setattr("simpler_nb.analysis.values.causes.evidence.fits_canvas", lambda *views: False)
    assert Judged(flow, [item], IgnoredDifferences({})).outputs == set()


@pytest.mark.filterwarnings("ignore:Kernel `fill`")
def test_an_output_that_only_the_other_run_dumped_is_compared_in_the_end():
    def run(value, signature):
        g = snb.Graph()
        g.submit(snb.kernel("aiv", signature=signature)(fill.function), Output(zeros(g, 4)), value)
        return g.run()

    assert [item.stage for item in run(1.0, []).compare(run(1.0, ["out"]))._result.items][-1] == FINAL


def test_a_mismatch_is_told_where_submission_order_fails():
    @snb.kernel("aiv")
    def picky(x, out):
        out[...] = 1 // int(x[0])

    g = snb.Graph()
    x = zeros(g, 1)
    out = g.submit(picky, Input(x), New((1,))).output
    writer = g.submit(fill, Output(x), 1.0)
    first = g.run(order=[writer]).compare({(g.tasks[0], 1): [7]}).first
    assert first.cause in ("race", "undecided") and out in first.task.outputs


def test_a_stale_write_over_a_result_is_its_cause():
    g = snb.Graph()
    with g.scope():
        stale = g.submit(fill, New((4,)), 1.0).output
    with g.scope():
        next_occupant = g.submit(fill, New((4,), name="heir"), 2.0)
        g.submit(fill, Output(stale), 9.0, after=next_occupant)
        g.submit(nothing, after=g.tasks[-1])
    assert g.run(snb.Machine(heap_bytes=1024)).compare({"heir": [2] * 4}).first.cause == "stale"


@pytest.mark.parametrize(("read", "reported"), [([0, 8], False), ([4, 12], True), ([], False)])
def test_a_real_kernel_that_reads_only_the_written_half_is_right(read, reported):
    g = snb.Graph()
    t = g.alloc(New((4,))).output
    g.submit(fill, Output(t[:2]), 1.0)
    g.submit(nothing, Input(t))
    (unwritten,) = Coverage(Accesses(g._catalog.program)).unwritten_reads()
    observed = Accesses(g._catalog.program, {2: "recorded"}, {(2, 0): ArgumentAccess("recorded", Spans(read), Spans())})
    assert _really_read(unwritten, observed) == reported


def test_a_stale_write_elsewhere_is_not_the_cause():
    g = snb.Graph()
    with g.scope():
        stale = g.submit(fill, New((4,)), 1.0).output
    g.submit(fill, Output(stale), 9.0)
    wrong = g.submit(fill, Output(zeros(g, 4, "y")), 3.0)
    first = g.run().compare({"y": [2] * 4}).first
    assert (first.cause, first.task) == ("kernel", wrong)


def test_the_one_round_that_lacks_an_edge_comes_first():
    g = snb.Graph()
    for number in range(5):
        x = zeros(g, 4)
        with g.scope(manual=True):
            first, second = (g.submit(bump, InOut(x)) for _ in range(2))
            g.submit(copy, Input(x), Output(zeros(g, 4)), after=[first] if number == 3 else [first, second])
    odd, *_ = (group for group in g.check(values=False).groups if group.key.endswith(":unusual"))
    assert [[task.index for task in finding.tasks] for finding in odd.findings] == [[10, 11]]


def test_each_place_has_its_own_majority_where_no_two_rounds_are_alike():
    g = snb.Graph()
    for number in range(4):
        x = zeros(g, 4)
        with g.scope(manual=True):
            first = g.submit(bump, InOut(x))
            for place in range(4):  # in the last place, half of the rounds lack the edge
                lacks = number >= 2 if place == 3 else number == place
                g.submit(copy, Input(x), Output(zeros(g, 4)), after=[] if lacks else first)
    odd, usual = ([sorted(t.index for t in f.tasks) for f in group.findings] for group in g.check(values=False).groups)
    assert (odd, usual) == ([[0, 1], [5, 7], [10, 13]], [[10, 14], [15, 19]])


@pytest.mark.parametrize("runtime", snb.runtimes())
def test_a_predicate_with_no_producer_is_read_before_a_later_task_writes(runtime):
    g = snb.Graph(runtime)
    flag = zeros(g, 1, dtype="int32")
    g.submit(nothing, when=(flag, 0, ">", 0))
    g.submit(fill, Output(flag), 1)
    assert verdicts(g.check(values=False)) == []
