"""The Python side of a scene, on recorded traces and with a numpy kernel in place of the real one."""

import numpy as np
import pytest

import simpler_nb as snb
from tests.scenes import recording
from tests.scenes.lines import at, kinds, only
from tests.scenes.recording import A

ADD = snb.kernel("aiv", name="ADD", func_id=0)(lambda source, out, amount: np.add(source, amount, out=out))


def graph_of(name):
    return recording.replay(name, {0: ADD})[0]


@pytest.mark.parametrize("name", recording.CASES)
def test_the_recordings_are_what_the_tracer_says_today(upstream, name):
    assert recording.record(name) == recording.recorded(name)


@pytest.mark.parametrize("name", ["chain", "manual", "predicated", "blocking", "raw_pointers", "own_memory"])
def test_a_right_program_gives_the_right_values(name):
    graph = graph_of(name)
    assert graph.check().ok and graph.run(seed=1).compare({"out": A + 3}).ok


def test_tasks_have_their_ids_views_names_and_lines():
    graph = graph_of("chain")
    assert [task.id for task in graph.tasks] == [1 << 32 | local for local in range(4)]
    assert [(edge.pred.index, edge.succ.index) for edge in graph.edges] == [(0, 1), (0, 2), (1, 2), (0, 3), (1, 3)]
    last = graph.tasks[-1]
    assert (last.args[0].tensor.name, last.args[0].tensor.offset, last.args[2].value) == ("middle", 32, 2.0)
    assert last.source.startswith(at("orchestration.cpp", "// in the helper"))


def test_explicit_dependencies_keep_their_kind():
    assert [graph_of(name).edges[0].retain for name in ("manual", "manual 1")] == [True, False]


def test_the_orchestration_is_sent_what_submission_order_gives():
    replies = recording.replay("blocking", {0: ADD})[1]
    sent = [np.frombuffer(reply, "float32")[:64].tolist() for reply in replies if len(reply) >= 256]
    assert sorted(sent) == [(A + amount).reshape(-1).tolist() for amount in (0, 1, 3)]


def test_a_race_is_found_with_a_witness_and_a_fix():
    race = only(graph_of("race").check(), "war")
    assert not race.witness().compare().ok and "set_dependencies" in race.fix


def test_a_tensor_that_starts_inside_another_gets_no_edge_to_it():
    graph = graph_of("aliased")
    assert [(edge.pred.index, edge.succ.index) for edge in graph.edges] == [(0, 1)]
    assert kinds(graph.check()) == {"raw", "waw"}


@pytest.mark.parametrize(("name", "code"), [("giving_up", 9), ("giving_up 4", 5), ("giving_up 6", 5)])
def test_a_fatal_report_stops_the_run_with_its_code(name, code, tmp_path):
    graph = graph_of(name)
    with pytest.raises(snb.Fault) as raised:
        graph.run()
    assert raised.value.code == code and raised.value.task.source.startswith("orchestration.cpp")
    assert kinds(graph.check()) == kinds(snb.load(raised.value.run.save(tmp_path / "run")).check()) == {"fault"}


@pytest.mark.parametrize(("name", "words"), [("giving_up 1", "segmentation fault"), ("giving_up 5", "func_id 99")])
def test_an_end_that_has_no_code_is_a_finding_too(name, words):
    assert words in str(only(graph_of(name).check(), "fault"))
