"""Scripts and pytest tests, run with the model in place of the device."""

import json

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb.cli import main
from simpler_nb.frontends.scene import scripts
from tests.scenes.lines import WORKSHOP, at, kinds

SCRIPT = WORKSHOP / "script.py"
pytestmark = pytest.mark.usefixtures("upstream")


def opened(*steps, platform="a2a3sim", **options):
    return snb.scene(SCRIPT, args=[platform, *steps], **options)


def checked(capsys, *steps):
    status = main(["check", str(SCRIPT), "--json", "--", "a2a3sim", *steps])
    return status, json.loads(capsys.readouterr().out)


def test_a_script_for_the_device_gives_its_inputs_golden_values_and_tolerances():
    scene = opened("chain", platform="a2a3")
    run = scene.graph.run()
    assert scene.machine.platform == "a2a3" and len(scene.graph.tasks) == 4
    np.testing.assert_allclose(scene.golden["arg2"], run["arg0"] + 3)
    assert scene.verify().status == "match" and scene.graph.check().unchecked == []
    assert run.compare(scene.golden)._result.widest_limits == (1e-3, 1e-4)


def test_each_different_dispatch_is_a_case(capsys):
    status, result = checked(capsys, "chain", "race", "chain")
    assert status == 1 and [run["exit_status"] for run in result["runs"]] == [0, 1]
    assert result["runs"][1]["groups"][0]["findings"][0]["kind"] == "war"
    second = opened("chain", "race", case="orchestration#2")
    assert kinds(second.graph.check()) == {"war"} and opened("chain", "race").other_cases == ["orchestration#2"]


def test_another_schedule_is_judged_by_the_script_too():
    scene = opened("race")
    assert {scene._compare(scene.graph.run(order=order)).status for order in ([], ["r0t2"], ["r0t1"])} == {
        "match",
        "mismatch",
    }


@pytest.mark.parametrize(
    "step",
    [
        "assert torch.allclose(dispatch('chain', a), a)",
        "print(torch.allclose(a, dispatch('chain', a)))",
        "torch.testing.assert_close(dispatch('chain', a).double(), a.double())",
        "assert (dispatch('chain', a) - a).abs().max() < 1",
    ],
)
def test_a_failed_comparison_is_an_error_however_it_is_written(step):
    scene = opened(step)
    assert kinds(scene.graph.check()) == {"wrong_output"} and scene.verify().status == "mismatch"


def test_outputs_that_nothing_compares_are_not_called_a_match():
    with pytest.raises(ValueError, match="without dispatching"):
        opened()
    assert opened("dispatch('chain', a)").verify().status == "unknown"


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ("1 / 0", f"{at('script.py', '# the step')} raised ZeroDivisionError"),
        ("while True: pass", f"{at('script.py', '# the step')}. If it is only slow"),
        ("print('last words', flush=True); __import__('os').abort()", "last words"),
        ("Worker(level=4)", "more than one host"),
    ],
)
def test_a_script_that_does_not_get_to_a_dispatch_gives_its_own_error(step, said, capsys, monkeypatch):
    monkeypatch.setenv(scripts.TIME_VARIABLE, "2" if "while" in step else "")
    status, result = checked(capsys, step)
    assert status == 2 and said in result["error"]


def test_an_error_after_a_dispatch_hides_neither(capsys):
    status, result = checked(capsys, "chain", "1 / 0")
    assert status == 2 and [run["exit_status"] for run in result["runs"]] == [0, 2]


def test_a_script_that_dispatches_for_ever_is_stopped(capsys, monkeypatch):
    monkeypatch.setattr(scripts, "MOST_DISPATCHES", 3)
    status, result = checked(capsys, "while True: dispatch('chain', a)")
    assert status == 0 and any("stopped after 3 dispatches" in line for line in result["unchecked"])


def test_a_test_run_of_the_tests_own_is_run_and_its_environment_reaches_the_orchestration(edited):
    edited("orchestration.cpp", "add(g.a, middle, 1);", 'add(g.a, middle, atoi(getenv("AMOUNT")));')
    folder = edited("scene.py", "    RTOL,", '    RUNTIME_ENV = {"AMOUNT": 1}\n    RTOL,')
    assert snb.scene(folder / "scene.py", "chain").verify().ok
    own = (
        "    def test_run(self, st_platform, st_worker, request):\n"
        "        self.CASES, self.RUNTIME_ENV = self.CASES[:1], {'AMOUNT': 2}\n"
        "        super().test_run(st_platform, st_worker, request)\n\n"
    )
    edited("scene.py", "class Workshop", "class TestWorkshop")
    edited("scene.py", "    def generate_args", f"{own}    def generate_args")
    scene = snb.scene(folder / "scene.py", "chain")
    assert scene.verify().status == "mismatch" and list(scene.golden) == ["out"]
