import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, NoDep, Output
from tests.kernels import edge_rows, nothing, zeros


@pytest.mark.parametrize(
    ("tag", "looks_up", "registers"),
    [
        (Input, True, False),
        (InOut, True, True),
        (Output, False, True),
        (NoDep, False, False),
        (lambda t: InOut(t, manual_dep=True), False, False),
    ],
)
def test_tag_table(tag, looks_up, registers):
    g = snb.Graph()
    t = g.alloc(New(4)).output
    for argument in (Output(t), tag(t), Input(t)):
        g.submit(nothing, argument)
    pairs = {row[:2] for row in edge_rows(g)}
    assert {(0, 1), (0, 2), (0, 3)} <= pairs
    assert ((1, 2) in pairs, (2, 3) in pairs) == (looks_up, registers)
    assert ((1, 3) in pairs) == (not (looks_up and registers))


def test_a_producer_gets_one_creator_or_explicit_row_but_a_row_for_every_hit():
    g = snb.Graph()
    x = zeros(g, 8)
    first = g.submit(nothing, New(4), New(4), Output(x[:4]), Output(x[4:]))
    g.submit(nothing, *map(Input, first.outputs), Input(x))
    g.submit(nothing, Input(first.outputs[0]), after=[first, first])
    hit = (0, 1, 2, "tensormap", "covered")
    assert edge_rows(g) == [(0, 1, 0, "creator", None), hit, hit, (0, 2, -1, "explicit", None)]


def test_ids_follow_the_depth_and_manual_scopes_make_only_explicit_edges():
    g = snb.Graph()
    t = g.alloc(New(4)).output
    with g.scope(manual=True):
        first = g.submit(nothing, InOut(t))
        with g.scope(manual=True), g.scope(manual=True), g.scope(manual=True):
            g.submit(nothing, Input(t), after_wait=first)
    assert [task.id for task in g.tasks] == [0, 1 << 32, 3 << 32]
    assert [(edge.source, edge.retain) for edge in g.edges] == [("explicit", False)]
