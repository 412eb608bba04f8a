"""Plans: what is copied, which stream gets what, which waits there are, and what breaks without one."""

import os
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output
from simpler_nb import tile as tl
from simpler_nb.lowering import compile_incore, offload
from tests.lowering.graphs import add, bump, diamond, external, host_bump, host_copy, host_fill, random_graph, scale
from tests.lowering.tools import needs_gpu, needs_nvcc
from tests.tile.kernels import multiplier


def copies(plan):
    return [(step.kind, step.tensor, step.nbytes) for step in plan.steps if step.nbytes]


def sync_kinds(plan):
    return sorted(sync.kind for sync in plan.syncs)


def named(plan, name):
    return next(step for step in plan.steps if step.name == name)


def assert_sequential(g, plan, tensors, seeds=4):
    expected = g.run()
    assert plan.check().ok, plan.check()
    for seed in (None, *range(seeds)):
        run = plan.run(seed)
        for tensor in tensors:
            np.testing.assert_array_equal(run[tensor], expected[tensor])
    assert run.compare().status == "match"


def round_trip(condition=1):
    """The host writes x, the device updates it if the condition holds, and the host reads it."""
    g = snb.Graph()
    x, y, switch = external(g, "x"), external(g, "y"), g.tensor(np.array([condition], "int32"))
    g.submit(host_fill, Output(x), 5.0)
    g.submit(bump, InOut(x), when=(switch, 0, ">", 0))
    g.submit(host_copy, Input(x), Output(y))
    return g, y


def test_device_chain():
    g = snb.Graph()
    x, y = external(g, "x"), external(g, "y")
    a = g.submit(scale, Input(x), New((4, 8)), 2.0).output
    b = g.submit(add, Input(a), Input(a), New((4, 8))).output
    g.submit(scale, Input(b), Output(y), 3.0)
    for streams in (1, 2):
        plan = offload(g, streams=streams)
        assert copies(plan) == [("upload", "x", 128), ("download", "y", 128)]
        assert sync_kinds(plan) == ["host_wait"]
        assert_sequential(g, plan, [y])


def test_diamond_two_streams():
    plan = offload(diamond(), streams=2)
    assert named(plan, "B").lane != named(plan, "C").lane
    assert sync_kinds(plan) == ["event", "event", "host_wait"]
    assert_sequential(diamond(), plan, ["y"])
    assert "needs x, which is stale on the device" in named(plan, "upload x").why


def test_unrelated_host_task():
    g = snb.Graph()
    g.submit(bump, InOut(external(g, "x")))
    g.submit(host_bump, InOut(external(g, "y")))
    assert [sync.consumer.kind for sync in offload(g).syncs] == ["exit"]


def test_host_overwrites_upload_source():
    g = snb.Graph()
    x, y = external(g, "x"), external(g, "y")
    reader = g.submit(scale, Input(x), Output(y), 2.0)
    with g.scope():
        g.submit(host_fill, Output(x), 7.0, after=[reader])
    assert_sequential(g, offload(g), [x, y])

    g = snb.Graph()  # here no edge of the user's hides the hazard
    x = external(g, "x")
    g.submit(tl.kernel(lambda x, y: scale(x, y, 2.0)), InOut(x), Output(external(g, "y")))
    g.submit(host_fill, InOut(x), 7.0)
    plan = offload(g)
    assert (plan.syncs[0].producer.name, plan.syncs[0].consumer.name) == ("upload x", "host_fill")
    broken = plan.without(plan.syncs[0])
    assert [finding.kind for finding in broken.check().findings] == ["war"]
    assert (broken.run()["y"] == 14).all()


@pytest.mark.parametrize("condition", [0, 1])
def test_skipped_task_keeps_host_value(condition):
    g, y = round_trip(condition)
    plan = offload(g)
    assert copies(plan) == [("upload", "x", 128), ("download", "x", 128)]
    assert (plan.run()[y] == 5 + condition).all()
    assert (plan.verify().values["y"] == 5 + condition).all()


def test_a_predicate_that_the_device_computes_is_downloaded_alone():
    g = snb.Graph()
    counts, x = g.tensor(np.array([-1, 0, -1], "int32"), name="counts"), external(g, "x")
    first = g.submit(bump, InOut(counts))
    for index in (0, 1):
        g.submit(bump, InOut(x), when=(counts, index, ">", 0), after=[first])
    plan = offload(g, streams=2)
    assert copies(plan)[1] == ("download", "counts", 4)
    assert_sequential(g, plan, [x, counts])


def test_undecided_competing_writers():
    g = snb.Graph()
    x, source = external(g, "x", (10_000,)), external(g, "source", (5_000,), seed=1)
    g.submit(scale, Input(source), Output(x[0::2]), 2.0)
    g.submit(host_fill, Output(x[1::2]), 9.0)
    plan = offload(g, streams=2)
    assert [copy for copy in copies(plan) if copy[1] == "x"] == [
        ("upload", "x", 39_996),
        ("download", "x", 39_992),
        ("download", "x", 4),
    ]
    assert_sequential(g, plan, [x])


def test_only_stale_runs_are_copied():
    g = snb.Graph()
    x, fresh = external(g, "x", (8, 8)), g.tensor(np.zeros((8, 8), "float32"), name="fresh", direction="out")
    g.submit(bump, InOut(x[:, :4]))
    g.submit(scale, Input(x[:4]), Output(fresh[:4]), 2.0)
    plan = offload(g)
    assert copies(plan) == [
        ("upload", "x", 128),
        ("upload", "x", 64),
        ("download", "x", 128),
        ("download", "fresh", 128),
    ]
    assert "cudaMemcpy2DAsync(x_device + 16, 32, host[0] + 16, 32, 16, 4," in plan.cuda_source()


@pytest.mark.parametrize("streams", [1, 2, 3])
def test_copy_before_source_reuse(streams):
    g = snb.Graph()
    x, y, z = (external(g, name, seed=seed) for seed, name in enumerate("xyz"))
    first = g.submit(bump, InOut(x))
    g.submit(bump, InOut(z), after=[first])
    reader = g.submit(host_copy, Input(x), Output(y))
    g.submit(scale, Input(z), InOut(x), 2.0, after=[reader], name="overwrite")
    plan = offload(g, streams=streams)
    assert_sequential(g, plan, [x, y])
    assert "waits for" in str(plan.run().why(plan.run().tasks[named(plan, "download x").index], "overwrite"))


def test_device_copy_freed_once():
    plan = offload(diamond(), streams=2)
    allocs, frees = (sorted(step.tensor for step in plan.steps if step.kind == kind) for kind in ("alloc", "free"))
    assert allocs == frees == ["a", "b", "bias", "c", "x", "y"]
    for seed in range(5):
        finished = {span.task.name: span for span in plan.run(seed).swimlane}
        assert finished["free a"].start >= max(finished["B"].end, finished["C"].end)


def test_plan_is_deterministic():
    script = (
        "from simpler_nb.lowering import offload; from tests.lowering.graphs import random_graph;"
        "plan = offload(random_graph(1, 40)[0], streams=3); print(plan, plan.cuda_source())"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}, cwd=Path(__file__).parents[2]
        )
        for seed in "12"
    }
    assert len(outputs) == 1


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs_give_the_sequential_result_and_need_every_sync(seed):
    g, tensors = random_graph(seed)
    plan = offload(g, streams=1 + seed % 3)
    assert_sequential(g, plan, tensors)
    for removed in (*plan.syncs, *(step for step in plan.steps if step.nbytes)):
        assert not plan.without(removed).check().ok, removed


def test_removing_a_sync_gives_a_finding_and_a_witness():
    plan = offload(diamond(), streams=2)
    for sync in plan.syncs:
        broken = plan.without(sync)
        assert any(finding.witness().compare().status == "mismatch" for finding in broken.check().findings), sync
        assert not np.array_equal(broken.run()["y"], plan.run()["y"])
        assert broken.cuda_source().level == "generated"
    assert "make stream 1 wait" in plan.without(plan.syncs[0]).check().findings[0].fix


def test_removing_a_copy_gives_a_stale_read():
    plan = offload(diamond())
    broken = plan.without(named(plan, "upload bias"))
    (finding,) = broken.check().findings
    assert (finding.kind, finding.tasks[0].name) == ("stale", "B")
    assert np.isnan(finding.witness()["y"]).all()
    with pytest.raises(ValueError, match="not one of this plan's"):
        plan.without(named(plan, "A"))


def test_the_users_edges_are_kept_through_dummy_tasks():
    g = snb.Graph()
    first = g.submit(bump, InOut(external(g, "x")))
    g.submit(host_bump, InOut(external(g, "y")), after=[g.dummy(after=[first])])
    plan = offload(g)
    assert plan.syncs[0].consumer.name == "host_bump"
    assert [finding.kind for finding in plan.without(plan.syncs[0]).check().findings] == ["missing"]


def test_placement():
    g = snb.Graph()
    x = external(g, "x")
    tiled = g.submit(compile_incore(bump), InOut(x))
    g.submit(host_bump, InOut(x), name="plain")
    g.submit(tl.kernel(lambda x: None), Input(external(g, "y")), blocks=2, name="wide")
    g.write(x, (0, 0), 3)

    def kinds(place):
        return [step.kind for step in offload(g, place).steps if step.kind in ("kernel", "host")]

    assert kinds("auto") == ["kernel", "host", "host", "host"]
    assert kinds({tiled: "host"}) == kinds("host") == ["host"] * 4
    assert_sequential(g, offload(g), [x])
    with pytest.raises(
        ValueError, match=r"`plain` r0t1 \(its kernel is not a tile kernel\) and `wide` r0t2 \(it has 2"
    ):
        offload(g, place="device")
    with pytest.raises(ValueError, match="`plain`"):
        offload(g, place={"plain": "device"})
    for bad in ({"place": "gpu"}, {"place": {tiled: "gpu"}}, {"streams": 0}, {"streams": 1.5}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            offload(g, **bad)


def test_a_race_is_refused_with_its_tasks_named():
    g = snb.Graph()
    x = external(g, "x")
    g.submit(scale, Input(x), Output(external(g, "y")), 2.0, name="reader")
    g.submit(bump, InOut(x), name="writer")
    with pytest.raises(ValueError, match=r"cannot be offloaded.*`reader` r0t0 and `writer` r0t1"):
        offload(g)


def test_a_store_to_an_input_is_refused():
    g = snb.Graph()
    g.submit(bump, Input(external(g, "x")))
    with pytest.raises(ValueError, match="`bump` r0t0 stores to its argument 0"):
        offload(g)


def test_a_plan_is_compared_with_its_graph_by_tensor_and_not_by_task():
    g = diamond()
    assert offload(g).run().compare({"y": g.run()["y"]}).ok
    with pytest.raises(ValueError, match="task by task"):
        offload(g).run().compare(g.run())


def test_an_empty_graph_has_only_an_exit():
    assert [step.kind for step in offload(snb.Graph()).steps] == ["exit"]


def test_emulator_sees_missing_sync():
    plan = offload(round_trip()[0])
    assert (plan.cuda_source().level, plan.verify().level, plan.cuda_source().level) == (
        "checked",
        "emulated",
        "emulated",
    )
    (wait,) = [sync for sync in plan.syncs if sync.consumer.name == "host_copy"]
    assert "y" in plan.without(wait).verify().mismatches


def test_emulator_sees_a_missing_event():
    plan = offload(diamond(), streams=2)
    result = plan.without(plan.syncs[0]).verify()
    assert (result.status, result.level) == ("mismatch", "generated")
    assert "outside live device memory" in repr(result)


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs_in_the_emulator(seed):
    result = offload(random_graph(seed, 25)[0], streams=3).verify()
    assert result.ok, result


def test_an_error_in_a_host_task_comes_back_from_the_emulator():
    calls = []

    def second_call_fails(x):
        calls.append(1 / (1 - len(calls)))

    g = snb.Graph()
    g.submit(snb.kernel("aiv")(second_call_fails), InOut(external(g, "x")))
    with pytest.raises(snb.KernelError, match="ZeroDivisionError"):
        offload(g).verify()


def test_shared_tile_stays_shared_after_offload():
    g = snb.Graph()
    a, b, c = (external(g, name, (4, 4)) for name in "abc")
    g.submit(multiplier(size=2), Input(a), Input(b), Output(c))
    assert len(re.findall(r"__shared__ .* [ab]_tile\[2\]\[2\]\[2\]", offload(g).cuda_source())) == 2


def awkward_graph():
    g = snb.Graph()
    names = ["int", "threadIdx", "stream", "stream_0", "stream 0", "stream", "*/\n#error \\", "host", "<b>"]
    tensors = [external(g, name, seed=seed) for seed, name in enumerate(names)]
    switch = g.tensor(np.array([200], "uint8"))
    for source, target in pairwise(tensors):
        g.submit(add, Input(source), Input(target[:, :8]), InOut(target), name=f"{source.name}\\")
    g.submit(host_bump, InOut(tensors[-1][:, 2:4]), when=(switch, 0, "<", 0))
    g.submit(scale, Input(tensors[-1]), New((4, 8)), float("inf"))
    return g


def test_awkward_names():
    plan = offload(awkward_graph(), streams=2)
    assert plan.verify().ok
    assert "<b>" not in plan._repr_html_()


def test_no_host_access_to_device_copies():
    source = offload(random_graph(2, 25)[0], streams=2).cuda_source()
    statements = [line.strip() for line in source.split("run_on_device")[1].splitlines() if "//" not in line]
    uses = [line for line in statements if "_device" in line and not line.startswith("held.memory.")]
    assert len(uses) > 20
    allowed = (
        r"char \*\w+_device\w*;|CHECK\(cuda(Malloc|Free|Memcpy|Memcpy2D)Async\(.*|.* \*argument\d+ = reinterpret_cast.*"
    )
    assert [line for line in uses if not re.fullmatch(allowed, line)] == []
    assert [line for line in statements if re.search(r"cuda\w+\(", line) and not line.startswith("CHECK(")] == []


@needs_nvcc
def test_nvcc_compiles_the_host_program():
    assert offload(awkward_graph(), streams=2).build().level == "compiled"


@needs_gpu
def test_on_a_gpu():
    for g in (awkward_graph(), random_graph(0, 25)[0]):
        assert offload(g, streams=3).verify("cuda").level == "ran on GPU"


def test_the_debugger_shades_what_is_stale():
    g = snb.Graph()
    g.submit(bump, InOut(external(g, "x")[:2]))
    debugger = offload(g).debug()
    pane = debugger._session.scene.inner
    halves = [[strip[::24] for strip in sides] for sides in pane.buffers[0].sides]
    assert halves == [["cc", ""], ["cc", "ss"], ["cc", "cs"], ["sc", "cs"], ["cc", "cs"], ["cc", ""]]
    assert "needs x[0:2], which is stale on the device" in pane.reasons[1]
