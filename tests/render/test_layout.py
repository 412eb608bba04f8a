"""Pictures where there is no pygraphviz: by a system `dot`, or in plain layers."""

import random
import re
import shutil
from itertools import combinations

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import examples
from simpler_nb.render.graph import dot, layout
from simpler_nb.render.graph.folding import Folding
from simpler_nb.render.graph.layers import in_layers
from simpler_nb.render.graph.measures import NODE_HEIGHT, node_width
from tests.kernels import nothing


@pytest.fixture(autouse=True)
def nothing_kept(monkeypatch):
    monkeypatch.setattr(dot, "_kept", {})


def test_a_layout_that_times_out_still_gives_a_picture(monkeypatch):
    monkeypatch.setattr(dot, "TIMEOUT_SECONDS", 1e-4)
    svg = examples.vector().graph.to_svg()
    assert len(set(re.findall(r'data-task="\d" text-anchor="middle" transform="([^"]+)"', svg))) == 5
    assert svg.count('snb-link"') == 6 and not dot._kept


@pytest.mark.skipif(not shutil.which("dot"), reason="there is no dot on PATH")
def test_a_system_dot_lays_out_several_pictures_at_once(monkeypatch):
    monkeypatch.setattr(dot, "find_spec", lambda name: None)
    monkeypatch.setattr(layout, "in_layers", None)
    diagrams = [Folding(each.graph._catalog.program).view() for each in (examples.vector(), examples.decoder(6))]
    layout.lay_out_ahead(diagrams, layout.CELL)
    assert len(dot._kept) == 2
    assert [len(layout.lay_out(each).centres) for each in diagrams] == [
        5,
        len(diagrams[1].nodes),
    ]


def random_diagram(seed):
    rng, g, depth = random.Random(seed), snb.Graph(), 0
    for _ in range(rng.randint(2, 24)):
        if rng.random() < 0.3:
            g.begin_scope()
            depth += 1
        g.submit(nothing, after=rng.sample(list(g.tasks), min(len(g.tasks), rng.randrange(3))))
        if depth and rng.random() < 0.3:
            g.end_scope()
            depth -= 1
    missing = [(*sorted(rng.sample(range(len(g.tasks)), 2)), number) for number in range(2)]
    return Folding(g._catalog.program, missing).view()


@pytest.mark.parametrize("seed", [*range(30), "folded"])
def test_in_plain_layers_nothing_overlaps_and_no_link_passes_behind_a_node(seed):
    diagram = Folding(examples.decoder(6).graph._catalog.program).view() if seed == "folded" else random_diagram(seed)
    placed = in_layers(diagram)
    centres, halves = np.array(placed.centres), np.array([(node_width(n), NODE_HEIGHT) for n in diagram.nodes]) / 2
    assert (centres - halves >= 0).all() and (centres + halves <= placed.size).all()
    for one, other in combinations(range(len(centres)), 2):
        assert (abs(centres[one] - centres[other]) >= halves[one] + halves[other]).any()

    def is_in(box, outer):
        return box == outer or (box >= 0 and is_in(diagram.boxes[box].parent, outer))

    for box, (low, high) in placed.boxes.items():
        members = np.array([is_in(node.box, box) for node in diagram.nodes])
        assert np.array_equal(((centres + halves > low) & (centres - halves < high)).all(axis=1), members)
        assert ((centres - halves > low) & (centres + halves < high))[members].all()
    t = np.linspace(0, 1, 20)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    for route in placed.routes:
        curve = np.vstack([weights @ route.points[at : at + 4] for at in range(0, len(route.points) - 1, 3)])
        assert not (abs(curve[:, None] - centres) < halves - 0.1).all(axis=2).any()
