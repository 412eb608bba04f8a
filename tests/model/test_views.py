import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simpler_nb as snb
from simpler_nb.building.tensormap import EntryTable
from simpler_nb.model.geometry.footprints import Footprints
from simpler_nb.model.geometry.overlap import classify, place
from simpler_nb.model.labels import format_region
from tests.kernels import counting, zeros
from tests.programs import _VIEWS, SHAPE, viewed

KEYS = [
    np.s_[1],
    np.s_[-1],
    np.s_[1:3, ::2],
    np.s_[..., 2:99],
    np.s_[None],
    np.s_[2:2],
    np.s_[1, 2:3],
    np.s_[1, 2, ::2],
]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_indexing_follows_numpy(key):
    g = snb.Graph()
    x = counting(g, (3, 4, 5))
    np.testing.assert_array_equal(g.run()[x[key]], g.run()[x][key], strict=True)


def test_reshape_and_transpose_follow_numpy():
    g = snb.Graph()
    x = counting(g, (3, 4, 5))
    values = g.run()[x]
    for change in (
        lambda t: t.T,
        lambda t: t.transpose((1, 0, 2)),
        lambda t: t[1:].reshape(-1, 10),
        lambda t: t.transpose(2, 0, 1),
    ):
        np.testing.assert_array_equal(g.run()[change(x)], change(values), strict=True)


@pytest.mark.parametrize(
    ("attempt", "reason"),
    [
        (lambda x: x[::-1], "strides are positive"),
        (lambda x: x[:, 0:4].reshape(32), "strided view"),
        (lambda x: x[:, 3], "Keep the axis with a slice"),
        (lambda x: x[[0, 1]], "Gather elements inside a kernel"),
        (lambda x: x.reshape(5, 5), "128 elements"),
        (lambda x: x.reshape(2, 2, 2, 2, 2, 4), "1 to 5 axes"),
        (lambda x: x.transpose(0, 0), "each of the axes"),
        (lambda x: x[8], "outside an axis"),
        (np.asarray, "holds no values"),
    ],
)
def test_what_upstream_cannot_express_is_refused_with_the_reason(attempt, reason):
    with pytest.raises((ValueError, TypeError, IndexError), match=reason):
        attempt(zeros(snb.Graph(), (8, 16)))


@pytest.mark.parametrize(
    ("entry", "probe", "expected"),
    [
        (lambda x: x[0:4], lambda x: x[4:8], (None, 2)),
        (lambda x: x[:, 0:8], lambda x: x[:, 8:16], (None, 7)),
        (lambda x: x[0:4], lambda x: x, ("covered", 8)),
        (lambda x: x, lambda x: x[0:4], ("other", 8)),
        (lambda x: x, lambda x: x.reshape(128), ("other", 3)),
        (lambda x: x.T, lambda x: x.T, ("other", 4)),
        (lambda x: x[:, 0::2], lambda x: x[:, 1::2], ("other", 4)),
        (lambda x: x[0::2], lambda x: x[1::2], (None, 7)),
    ],
)
def test_overlap_rules(entry, probe, expected):
    x = zeros(snb.Graph(), (8, 16))
    assert classify(place(probe(x)._view, 512), place(entry(x)._view, 512)) == expected


def test_padding_makes_the_test_give_up():
    view = zeros(snb.Graph(), (3, 100))._view
    assert classify(place(view, 1200), place(view, 1200)) == ("covered", 8)
    assert classify(place(view, 2048), place(view, 2048)) == ("other", 5)


@given(st.lists(st.tuples(_VIEWS, st.booleans()), min_size=20, max_size=40))
def test_the_indexed_tensormap_answers_as_a_scan_does(accesses):
    x, tensormap, entries = zeros(snb.Graph(), SHAPE), EntryTable(), []
    for task, ((_, *how), removes) in enumerate(accesses):
        view = viewed(x, *how)._view
        hits = [(t, v, o) for t, v in reversed(entries) if (o := classify(place(view, 96), place(v, 96))[0])]
        assert [(h.task, h.view, h.overlap) for h in tensormap.look_up(view, 96, remove_covered=removes)] == hits
        entries = [entry for entry in entries if not (removes and (*entry, "covered") in hits)] + [(task, view)]
        tensormap.register(view, 96, task)


@given(st.lists(_VIEWS, min_size=2, max_size=12))
def test_footprints_are_exact(choices):
    x, cells = zeros(snb.Graph(), SHAPE), np.arange(24).reshape(SHAPE)
    footprints, known = Footprints(x._buffer), {}
    for _, *how in choices:
        view, elements = viewed(x, *how)._view, set(viewed(cells, *how).flat)
        assert set(footprints.add(view)) == {other for other, theirs in known.items() if theirs & elements}
        known[view] = elements


@pytest.mark.parametrize(
    ("key", "text"),
    [
        (np.s_[:, 60:64], "columns 60:64"),
        (np.s_[2:4, 1::2], "rows 2:4, columns 1:64:2"),
        (([0, 5], [3, 9]), "within rows 0:6, columns 3:10"),
    ],
)
def test_regions_are_spelled_as_slices(key, text):
    mask = np.zeros((8, 64), bool)
    mask[key] = True
    assert format_region(mask) == text
