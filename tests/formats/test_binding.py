"""How a golden name finds its buffer in a capture, which has no names."""

import shlex

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, Output
from simpler_nb.cli import main
from tests.kernels import copy, fill, zeros


@pytest.fixture
def three(as_upstream):
    """x, y and z, written in another order than they lie in."""
    g = snb.Graph()
    tensors = [zeros(g, 4) for _ in range(3)]
    for value in (3, 1, 2):
        g.submit(fill, Output(tensors[value - 1]), value)
    return as_upstream(g.run()).path


def test_every_ambiguous_name_is_listed_with_a_line_that_works(three, capsys):
    np.savez(three / "golden.npz", **{"x": [1] * 4, "my y": [2] * 4, "-z": [3] * 4})
    assert main(["compare", str(three), "--bind", "x=r0t1:0"]) == 2
    said = capsys.readouterr().err
    assert "'my y' and '-z'" in said
    line = next(line for line in said.splitlines() if line.strip().startswith("--bind"))
    assert main(["compare", str(three), *shlex.split(line)]) == 0
    assert main(["report", str(three), "-o", str(three / "page.html")]) == 0
    assert "does not use the golden file" in capsys.readouterr().err


def test_a_name_is_never_bound_by_the_output_that_agrees_with_it(three):
    with pytest.raises(ValueError, match="--bind x=r0t1:0 --bind y=r0t2:0"):
        snb.load(three).compare({"x": [3] * 4, "y": [1] * 4})


def test_the_last_name_gets_the_last_buffer_and_no_two_share_one(three):
    golden, capture = {"x": [1] * 4, "y": [2] * 4, "z": [3] * 4}, snb.load(three)
    assert capture.compare(golden, bind={"x": ("r0t1", 0), "y": ("r0t2", 0)}).ok
    with pytest.raises(ValueError, match="'x' and 'y' are bound to the same tensor"):
        capture.compare(golden, bind=dict.fromkeys("xy", ("r0t1", 0)))


def test_types_and_inputs_narrow_the_choice(as_upstream):
    g = snb.Graph()
    given = g.tensor(np.arange(4, dtype="float32"))
    g.submit(fill, Output(zeros(g, 4, dtype="int32")), 1)
    g.submit(fill, InOut(given), 5, after=g.submit(copy, Input(given), Output(zeros(g, 4))))
    capture, values = snb.load(as_upstream(g.run()).path), np.arange(4, dtype="float32")
    assert capture.compare({"gate": np.ones(4, "int32")}).ok
    assert capture.compare({"in__a": values, "in__y": values * 0, "out__y": values}).ok
    with pytest.raises(ValueError, match="The guess below"):
        capture.compare({"y": values})


def test_without_deps_json_that_is_the_reason(three):
    (three / "deps.json").unlink()
    with pytest.raises(ValueError, match=r"Without deps\.json"):
        snb.load(three).compare({"x": [1] * 4})
