"""Tile kernels as PTO instructions, as far as that can be tested with no compiler."""

import re
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simpler_nb import tile as tl
from simpler_nb.codegen.pto.conditions import condition
from simpler_nb.examples import tiles
from simpler_nb.frontends.tile.language.ir import Loop
from simpler_nb.lowering import compile_incore
from simpler_nb.model.errors import SceneError
from tests.codegen.kernels import calls

X = np.ones((16, 16), "float32")


@pytest.mark.parametrize("chip", ["a2a3", "a5"])
def test_every_example_has_a_real_form_with_its_python_beside_it(chip):
    assert set(calls()) >= {each for each in vars(tiles).values() if isinstance(each, type(tiles.vadd))}
    for kernel, args in calls().items():
        source = compile_incore(kernel, chip).source(*args)
        assert source.level == "generated" and "// tl.store(" in source and "TSTORE(" in source
        flags = [set(re.findall(rf"{call}_flag(\(.*\))", source)) for call in ("set", "wait")]
        assert flags[0] == flags[1] != set() and ("pipe_barrier(PIPE_V)" not in source or chip == "a2a3")


def _counters():
    body, counters = tiles.matmul.trace(*np.ones((3, 48, 48), "float32"))._routine.body, []
    while loop := next((node for node in body if isinstance(node, Loop)), None):
        body, counters = loop.body, [*counters, loop.counter]
    return counters


_COUNTERS = _counters()
_ITERATIONS = list(product(*(counter.values for counter in _COUNTERS)))


@given(st.sets(st.sampled_from(_ITERATIONS), min_size=1), st.booleans())
def test_a_flag_s_condition_holds_in_exactly_its_iterations(chosen, are_exceptions):
    chosen = (set(_ITERATIONS) - chosen if are_exceptions else chosen) or chosen
    text = condition(chosen, _COUNTERS, dict(zip(_COUNTERS, "ijk", strict=True)).get) or "True"
    python = text.replace("&&", "and").replace("||", "or").replace("!(", "not (")
    assert {each for each in _ITERATIONS if eval(python, dict(zip("ijk", each, strict=True)))} == chosen


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda x: tl.store(x, (0, 0), tl.tanh(tl.load(x, (0, 0), (8, 8)))), "tanh"),
        (lambda x: tl.store(x, (0, 0), tl.scan(tl.load(x, (0, 0), (8, 8)), "sum", 1)), "scan"),
        (lambda x: tl.store(x, (0, 0), tl.load(x, (-1, 0), (8, 8))), "start inside"),
        (lambda x: tl.store(x, (0, 0), tl.load(x, (12, 0), (8, 8), pad=3)), "pad only with"),
    ],
)
def test_an_operation_with_no_real_form_is_refused_by_its_line(body, words):
    with pytest.raises(tl.TileError, match=rf"(?s)test_pto.py:\d+.*{words}"):
        compile_incore(tl.kernel(body), "a2a3").source(X)


def test_running_needs_upstream_and_says_so(monkeypatch):
    monkeypatch.delenv("SIMPLER_PYTHON", raising=False)
    with pytest.raises(SceneError, match="SIMPLER_PYTHON"):
        compile_incore(tiles.vadd, "a5").verify(X, X, X.copy())
