"""Early dispatch, tensors over memory in use, and recorded graphs."""

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output
from tests.analysis.planted import in_form
from tests.kernels import bump, copy, counting, edge_rows, fill, steps_of, verdicts, zeros


@snb.kernel("aiv")
def shift(x, out, amount):
    out[...] = x + amount


def producer_and_consumer(early):
    g = snb.Graph()
    middle, out = zeros(g, 4, "middle"), zeros(g, 4, "out")
    g.submit(fill, Output(middle), 7.0, early=early)
    g.submit(copy, Input(middle), Output(out))
    return g


@pytest.mark.parametrize("early", [False, True])
def test_an_early_consumer_is_dumped_before_its_input_is_written(early):
    run = producer_and_consumer(early).run()
    assert np.all(run["out"] == 7) and run.compare().ok and run.check().ok
    assert np.all(run.dump.find(run.tasks[1], 0, "before_dispatch").value == (0 if early else 7))
    assert bool(steps_of(run, "stage")) == early
    first, second = run.swimlane
    assert second.start >= first.end and (second.core != first.core or not early)


@pytest.mark.parametrize("form", ["saved", "measured"])
def test_that_dump_is_evidence_of_nothing(form, tmp_path):
    early, plain = (in_form(producer_and_consumer(flag).run(), form, tmp_path / str(flag)) for flag in (True, False))
    assert early.check().ok and early.compare(plain).status != "mismatch"


@pytest.mark.parametrize("manual_dep", [False, True])
def test_a_new_tensor_with_manual_dep_keeps_only_its_creator_edges(manual_dep):
    g = snb.Graph()
    t = g.submit(fill, New((4,), manual_dep=manual_dep), 1.0).output
    g.submit(bump, InOut(t))
    g.submit(copy, Input(t), Output(zeros(g, 4)))
    assert [row[:2] for row in edge_rows(g)] == [(0, 1), (0, 2)] + [(1, 2)] * (not manual_dep)
    assert g.check().ok != manual_dep


def test_a_tensor_over_memory_in_use_is_known_by_its_address():
    g = snb.Graph()
    x = counting(g, 8)
    g.submit(bump, InOut(x))
    g.submit(copy, Input(g.tensor(x[:4])), Output(zeros(g, 4)))
    g.submit(copy, Input(g.tensor(x[4:])), Output(zeros(g, 4)))
    assert [row[:2] for row in edge_rows(g)] == [(0, 1)] and verdicts(g.check()) == [("raw", 0, 2)]


@pytest.mark.parametrize(("version", "edges"), [(0, 0), (1, 1)])
def test_a_higher_version_waits_even_for_other_elements(version, edges, tmp_path):
    g = snb.Graph()
    x = counting(g, 8)
    g.submit(bump, InOut(x[:4]))
    g.submit(bump, InOut(g.tensor(x, version=version)[4:]))
    assert len(g.edges) == edges and edge_rows(snb.load(g.run().save(tmp_path / "out"))) == edge_rows(g)


def layers(amount_of):
    g = snb.Graph("host_build_graph")

    def layer(x, out, amount):
        middle = g.submit(shift, Input(x), New((4,)), amount_of(amount), name="inner").output
        g.submit(copy, Input(middle), Output(out))

    x, y, z = counting(g, 4, "x"), zeros(g, 4, "y"), zeros(g, 4, "z")
    g.submit_graph(layer, Input(x), Output(y), 10)
    g.submit_graph(layer, Input(y), Output(z), 100)
    return g


def test_a_replayed_graph_is_one_task_that_holds_its_nodes():
    g = layers(lambda amount: amount)
    assert [(task.id, task.name) for task in g.tasks] == [(0, "layer"), (1, "layer")]
    assert [row[:2] for row in edge_rows(g)] == [(0, 1)] and g.check().ok
    assert [node.name for node in g.tasks[1].nodes] == ["inner", "copy"]
    run, node = g.run(), g.tasks[1].nodes[0]
    assert run["z"].tolist() == [111, 112, 113, 114]
    assert run.dump.find(node, 1, "after_completion").value.tolist() == [111, 112, 113, 114]
    assert run.compare({(node, 1): [0, 0, 0, 0]}).first.task is node


def test_a_scalar_computed_in_the_body_is_frozen():
    g = layers(lambda amount: amount * 2)
    (finding,) = g.check().findings
    assert finding.kind == "frozen" and "frozen at 20, and should be 200" in str(finding)
    assert g.run()["z"].tolist() == [41, 42, 43, 44]
    assert g.run().compare({"z": [221, 222, 223, 224]}).first.cause != "kernel"


@pytest.mark.parametrize("form", ["saved", "measured"])
def test_nodes_survive_in_files(form, tmp_path):
    capture = in_form(layers(lambda amount: amount).run(), form, tmp_path / "out")
    assert [len(task.nodes) for task in capture.tasks] == [2, 2] and len(capture.edges) == 1 and capture.check().ok
    assert capture.compare({(capture.tasks[1].nodes[1], 1): [111, 112, 113, 114]}).ok


def test_a_body_that_fails_leaves_the_graph_as_it_was():
    g = snb.Graph("host_build_graph")
    given, other = zeros(g, 4), zeros(g, 4)

    def body(x):
        g.submit(bump, InOut(x))
        g.submit(bump, InOut(other))

    with pytest.raises(snb.Fault, match="neither an argument"):
        g.submit_graph(body, InOut(given))
    assert not g.tasks and g.submit(bump, InOut(given)).id == 0


def test_the_other_runtime_has_no_recorded_graphs():
    g = snb.Graph()
    with pytest.raises(ValueError, match="host_build_graph"):
        g.submit_graph(lambda x: g.submit(bump, InOut(x)), InOut(zeros(g, 4)))


@pytest.mark.parametrize("inside", [True, False])
@pytest.mark.parametrize("of_a_new_tensor", [False, True])
def test_a_view_that_the_body_moves_is_frozen(of_a_new_tensor, inside):
    def body(given, start):
        tensor = g.submit(copy, Input(given), New(4)).output if of_a_new_tensor else given
        g.submit(bump, InOut(tensor[start : start + 2]))

    g = snb.Graph("host_build_graph")
    x = zeros(g, 8)
    g.submit_graph(body, InOut(x[:4]), 0)
    g.submit_graph(body, InOut(x[4:]), 2 if inside else 0)
    assert [f.kind for f in g.check().findings if f.severity == "error"] == ["frozen"] * inside
