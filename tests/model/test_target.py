"""A Program's limits and dependency rules come from its Target, and its source locations have frames."""

import numpy as np
import pytest
from msgspec.structs import replace

import simpler_nb as snb
from simpler_nb.building.builder import Builder
from simpler_nb.model.errors import RuntimeFault
from simpler_nb.model.kernel import NO_KERNELS
from simpler_nb.model.program import PLAIN_LAUNCH, Arg, Place, SourceLine, Tag
from simpler_nb.targets.target import DEFAULT_TARGET, RING_RUNTIME, DependencyRules, Limits
from tests.kernels import fill, zeros


def dummies(target, *tag_lists, source=None):
    builder = Builder(RING_RUNTIME, target)
    x = builder.add_external((4,), np.dtype("float32"), "x", None).whole
    for tags in tag_lists:
        builder.submit("t", "dummy", NO_KERNELS, [Arg(tag, x) for tag in tags], (), PLAIN_LAUNCH, source)
    return builder


def test_edges_follow_the_rules_of_the_target():
    ordered_writes = replace(DEFAULT_TARGET, dependencies=DependencyRules(frozenset({"Input", "InOut", "Output"})))
    assert dummies(DEFAULT_TARGET, [Tag.OUTPUT], [Tag.OUTPUT]).program.tasks[1].producers == ()
    assert dummies(ordered_writes, [Tag.OUTPUT], [Tag.OUTPUT]).program.tasks[1].producers == (0,)


def test_limits_and_fault_names_come_from_the_target():
    with pytest.raises(RuntimeFault):
        dummies(replace(DEFAULT_TARGET, limits=Limits(tensors=1)), [Tag.INPUT] * 2)
    small = replace(DEFAULT_TARGET, limits=Limits(tensormap_entries=1), fault_names={11: "MAP_FULL"})
    with pytest.raises(snb.Fault, match="MAP_FULL") as raised:
        snb.Graph._of(dummies(small, [Tag.OUTPUT], [Tag.OUTPUT]), snb.Machine(), ()).run()
    assert raised.value.code == 11


def test_a_task_is_placed_on_its_kind_of_core():
    g = snb.Graph()
    assert g.submit(fill, snb.Output(zeros(g, 4)), 1.0)._record.place == Place(chip=0, core="aiv")
    assert g.dummy()._record.place.core is None


def test_a_saved_run_keeps_the_frames_and_the_chip(tmp_path):
    own, generated = SourceLine("model.py", 3, "y = f(x)"), SourceLine("orch.cpp", 40, "submit(f);")
    builder = dummies(replace(DEFAULT_TARGET, chip="a5"), [Tag.INPUT], source=replace(own, generated=(generated,)))
    program = snb.load(snb.Graph._of(builder, snb.Machine(), ()).run().save(tmp_path / "run"))._execution.program
    assert program.tasks[0].source.frames == (own, generated)
    assert program.target.chip == "a5"
