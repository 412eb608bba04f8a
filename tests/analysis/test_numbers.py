"""Precision against logic: ties, the first infinity or NaN, and the error along a chain of tasks."""

import math

import numpy as np
import pytest
from msgspec.structs import replace

import simpler_nb as snb
from simpler_nb import Input, New
from simpler_nb.analysis.values.causes.not_finite import not_finite_chain
from simpler_nb.analysis.values.causes.ties import type_of_neighbours
from simpler_nb.analysis.values.growth import error_chain
from simpler_nb.model.dtypes import as_dtype
from simpler_nb.render.cards.error_plot import PLOT_TITLE
from tests.analysis.test_instruction_results import results
from tests.kernels import copy


@pytest.mark.parametrize(
    ("dtype", "got", "want", "between"),
    [
        ("bfloat16", [1, -2], [1 + 2**-7, -2 + 2**-7], "bfloat16"),
        ("bfloat16", [1, 1], [1 + 2**-7, 1 + 2**-6], None),
        ("bfloat16", [1], [1 + 2**-7 + 2**-12], None),
        ("float16", [0], [-(2**-24)], "float16"),
        ("float16", [65504], [math.inf], None),
        ("int8", [2, -4], [3, -5], "int8"),
        ("float32", [1], [1 + 2**-10], "float16"),
        ("float32", [2], [3], "int32"),
        ("int8", [2, 127], [3, -128], None),
    ],
)
def test_only_neighbours_in_a_type_have_a_tie_between_them(dtype, got, want, between):
    found = type_of_neighbours(np.array(got).astype(as_dtype(dtype)), np.array(want))
    assert (None if found is None else found.name) == between


def test_an_infinity_that_is_cured_is_not_on_the_way_to_a_nan():
    steps = [
        ("TEXPANDS", "m", "", math.inf),
        ("TEXP", "m", "m", 0),
        ("TLOAD", "a", "", 0),
        ("TRECIP", "b", "a", math.inf),
        ("TLOG", "d", "a", math.inf),
        ("TMUL", "c", "bm", math.nan),
        ("TSTORE", "", "c", math.nan),
    ]
    marked = [
        replace(result, has_nan=math.isnan(step[3]), has_infinity=math.isinf(step[3]))
        for result, step in zip(results(steps), steps, strict=True)
    ]
    assert [each.name for each in not_finite_chain(marked)] == ["TSTORE", "TMUL", "TRECIP"]
    assert not_finite_chain(marked[:-1]) == []


def drifting(factors):
    """A chain of tasks that each multiply, with a task beside it that is always right."""
    scale = snb.kernel("aiv", name="<scale>")(lambda x, out, factor: np.multiply(x, factor, out=out))
    g = snb.Graph()
    value = g.tensor(np.ones(8, "float32"))
    for factor in factors:
        g.submit(copy, Input(g.tensor(np.ones(8, "float32"))), New((8,)))
        value = g.submit(scale, Input(value), New((8,)), factor).output
    return g.run()


def test_the_chain_shows_where_the_error_jumps_and_leaves_out_other_tasks():
    comparison = drifting([1.0, 1 + 2**-20, 1.5, 1.0, math.inf]).compare(drifting([1.0] * 5))
    chain = error_chain(comparison._catalog.program, comparison._result)
    assert [(each.task, each.is_wrong) for each in chain] == [(1, False), (3, False), (5, True), (7, True), (9, True)]
    assert [each.error for each in chain] == pytest.approx([0, 2**-20, 0.5, 0.5, math.inf], rel=1e-3)
    assert "grows most at `<scale>` r0t5" in str(comparison) and PLOT_TITLE in comparison._repr_html_()


def test_one_compared_task_makes_no_plot():
    assert PLOT_TITLE not in drifting([2.0]).compare(drifting([1.0]))._repr_html_()
