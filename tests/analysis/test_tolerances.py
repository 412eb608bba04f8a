"""Which tolerance a comparison uses, how it says so, and what it concludes from a small difference."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import Input, New, Output
from simpler_nb.cli import main
from simpler_nb.examples.real_scenes import SAVED

SCENE = Path(__file__).parents[1] / "formats" / "scene_v1"
convert = snb.kernel("aiv", name="convert")(lambda x, y: np.copyto(y, x.astype(y.dtype)))
VALUES = np.random.default_rng(0).standard_normal(256).astype("float32")


def graph_of(values, *dtypes):
    """Converts the values to each type in turn, and leaves the result in `out`."""
    g = snb.Graph()
    x = g.tensor(values)
    for dtype in dtypes[:-1]:
        x = g.submit(convert, Input(x), New(values.shape, dtype)).output
    g.submit(convert, Input(x), Output(g.tensor(np.zeros(values.shape, dtypes[-1]), name="out")))
    return g


@pytest.mark.parametrize("golden_type", ["int32", "int64", "uint64", "float64"])
def test_integers_are_compared_exactly_unless_a_tolerance_is_given(golden_type):
    run, golden = graph_of(np.int32([250_001]), "int32").run(), {"out": np.array([250_000], golden_type)}
    first = run.compare(golden).first
    assert (first.cause, first.tolerance.rtol, first.tolerance.atol) == ("kernel", 0, 0)
    assert run.compare(golden, atol=1).ok


def test_large_integers_of_two_types_are_told_apart():
    assert graph_of(np.int64([2**60 + 1]), "int64").run().compare({"out": np.uint64([2**60])}).status == "mismatch"


@pytest.mark.parametrize("scale", [1e-6, 1, 50])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn"])
def test_rounding_to_the_type_of_either_side_matches(dtype, scale):
    values = VALUES * np.float32(scale)
    assert graph_of(values, dtype).run().compare({"out": values}).ok
    assert graph_of(values, "float32").run().compare({"out": values.astype(dtype)}).ok


@pytest.mark.parametrize(("dtype", "factor"), [("float32", 1.0001), ("float16", 1.01), ("bfloat16", 1.04)])
def test_more_than_rounding_blames_the_kernel(dtype, factor):
    first = graph_of(VALUES, dtype).run().compare({"out": VALUES * factor}).first
    assert (first.cause, first.tolerance.dtype) == ("kernel", dtype)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_zeros_do_not_match_small_values(dtype):
    run, golden = graph_of(VALUES * 0, dtype).run(), {"out": VALUES * 1e-6}
    assert run.compare(golden).first.cause == "kernel"
    loose = run.compare(golden, atol=1e-3)
    assert loose.ok
    assert len(loose.unchecked) == 1


def test_rounding_in_a_temporary_blames_no_kernel():
    first = graph_of(VALUES, "float16", "float32").run().compare({"out": VALUES}).first
    assert (first.cause, first.suspects) == ("undecided", ())


def test_one_wrong_element_among_large_values_is_not_rounding():
    golden = VALUES.copy()
    golden[0] = 1e6
    values = golden.copy()
    values[5] += 1
    assert graph_of(values, "bfloat16").run().compare({"out": golden}).first.cause == "kernel"


def test_a_real_difference_comes_before_an_earlier_one_that_is_rounding():
    g = graph_of(VALUES, "float16", "float32")
    wrong = g.submit(convert, Input(g.tensor(VALUES)), New(VALUES.shape))
    first = g.run().compare({"out": VALUES, wrong.output: -VALUES}).first
    assert (first.cause, first.task.id) == ("kernel", wrong.id)


def test_each_limit_says_where_it_came_from(tmp_path, capsys):
    tolerance = graph_of(VALUES, "float32").run().compare({"out": -VALUES}, rtol=0.25).first.tolerance
    assert (tolerance.rtol, tolerance.rtol_from, tolerance.atol, tolerance.atol_from) == (
        0.25,
        "caller",
        1e-5,
        "default",
    )
    np.savez(tmp_path / "other.npz", **{name: values + 1 for name, values in snb.load(SCENE).golden.items()})
    assert main(["compare", str(SCENE), "--golden", str(tmp_path / "other.npz"), "--atol", "0.5", "--json"]) == 1
    told = json.loads(capsys.readouterr().out)["first"]["tolerance"]
    assert (told["rtol_from"], told["atol_from"], told["atol"]) == ("scene file", "caller", 0.5)


def test_the_debugger_takes_tolerances():
    g, golden = graph_of(VALUES, "float32"), {"out": VALUES + 0.1}
    assert g.debug(golden=golden)._session.comparison.status == "mismatch"
    assert g.debug(golden=golden, atol=0.2)._session.comparison.status == "match"
    run = g.run()
    with pytest.raises(ValueError, match="rtol"):
        run.debug(run.compare(golden), atol=0.2)


def test_a_capture_is_compared_with_its_golden_file():
    capture = snb.load(SAVED / "Momentum.zip")
    assert capture.compare().status == capture.debug()._session.comparison.status == "mismatch"


def test_the_capture_of_a_failed_test_never_matches(tmp_path):
    folder = Path(shutil.copytree(SCENE, tmp_path / "failed"))
    record = json.loads((folder / "simpler_nb_scene.json").read_text())
    statuses = []
    for passed in (True, False):
        (folder / "simpler_nb_scene.json").write_text(json.dumps(record | {"finished": True, "passed": passed}))
        capture = snb.load(folder)
        statuses.append((capture.compare(atol=1e9).status, capture.compare(folder).status))
    assert statuses == [("match", "match"), ("mismatch", "unknown")]
