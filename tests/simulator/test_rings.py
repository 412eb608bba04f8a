import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output
from simpler_nb.model.trace import RingSizes
from simpler_nb.simulator.rings import Ring
from tests.kernels import accumulate, bump, copy, cube_nothing, fill, nothing, steps_of, zeros

HOST = "host_build_graph"


def fault_of(g, **sizes):
    with pytest.raises(snb.Fault) as caught:
        g.run(snb.Machine(**sizes))
    return caught.value


def test_the_heap_wraps_only_with_room_to_spare_and_rebases_when_empty():
    ring = Ring(RingSizes(100, 4096, 4))
    assert [ring.allocate(n, 1024) for n in range(5)] == [0, 1024, 2048, 3072, None]
    ring.reclaim_oldest()
    assert ring.allocate(4, 1024) is None
    ring.reclaim_oldest()
    assert [ring.allocate(4, 1024), ring.allocate(5, 1024)] == [0, None]
    for _ in range(3):
        ring.reclaim_oldest()
    assert (ring.allocate(5, 4096), ring.tail) == (0, 0)


def test_a_wide_view_overflows_a_small_pool_but_no_edge_is_dropped():
    g = snb.Graph()
    q = zeros(g, (130, 8), "q")
    with g.scope():
        for row in range(130):
            g.submit(fill, Output(q[row : row + 1]), row)
        reader = g.submit(nothing, Input(q))
    fault = fault_of(g, dep_pool=4)
    assert (fault.code, fault.task) == (4, reader)
    assert "`q` (argument 0) gives the task 130 producers" in str(fault) and "smaller view" in str(fault)
    assert len(g.run().edges) == 130


def test_deep_scopes_share_a_ring():
    g = snb.Graph()
    with g.scope(), g.scope(), g.scope():
        g.submit(nothing, name="T0"), g.submit(nothing)
        with g.scope():
            g.submit(nothing), g.submit(nothing)
    fault = fault_of(g, task_window=4)
    assert (fault.code, fault.name, fault.task.index) == (3, "FLOW_CONTROL_DEADLOCK", 3)
    for part in (
        "ring 3",
        "The tail of ring 3 is `T0`",
        "(depth 3), which is still open",
        "g.submit(nothing)",
        "task_window=8",
    ):
        assert part in str(fault)
    assert fault.run.events[-1].kind == "fault"
    assert g.smallest_machine().task_window == (8,) * 4
    assert g.run(g.smallest_machine()).error is None


@pytest.mark.parametrize("one_scope", [False, True])
def test_back_pressure_against_deadlock(one_scope):
    g = snb.Graph()
    y = zeros(g, (1024, 256))
    g.begin_scope()
    for value in (1, 2):
        g.submit(accumulate, Input(g.submit(fill, New((1024, 256)), value).output), InOut(y))
        if not one_scope:
            g.end_scope(), g.begin_scope()
    if one_scope:
        fault = fault_of(g, heap_bytes=3 << 19)
        assert (fault.code, fault.task.index) == (2, 2) and f"heap_bytes={2 << 20}" in str(fault)
        return
    run = g.run(snb.Machine(heap_bytes=3 << 19))
    assert steps_of(run, "blocked")[2] < steps_of(run, "reclaim")[0] < steps_of(run, "submit")[2]
    assert (run[y] == 3).all() and (run[g.tasks[0].output] == 1).all()


@pytest.mark.parametrize(("keyword", "consumed_first"), [("after", False), ("after_wait", True)])
def test_only_a_retaining_edge_delays_consumption(keyword, consumed_first):
    g = snb.Graph()
    with g.scope():
        producer = g.submit(nothing)
        g.submit(nothing, **{keyword: [producer]})
    run = g.run()
    assert steps_of(run, "complete")[0] < steps_of(run, "start")[1]
    assert (steps_of(run, "consumed")[0] < steps_of(run, "complete")[1]) == consumed_first


def test_dep_pool_links_come_back_only_after_64_tasks():
    g = snb.Graph()
    x = zeros(g, 1)
    for _ in range(40):
        with g.scope():
            g.submit(bump, InOut(x))
    assert fault_of(g, dep_pool=8).code == 4
    assert g.run(g.smallest_machine())[x] == 40


def test_the_tensormap_can_overflow():
    g = snb.Graph()
    outputs = [Output(zeros(g, 1)) for _ in range(32)]
    for _ in range(2049):
        g.dummy(*outputs)
    fault = fault_of(g)
    assert (fault.code, fault.task.index) == (11, 2048)


@pytest.mark.parametrize(
    ("kernel", "platform", "most"), [(nothing, "a2a3sim", 16), (cube_nothing, "a2a3", 24), (nothing, "a5", 72)]
)
def test_sync_start_is_limited_by_the_cores(kernel, platform, most):
    g = snb.Graph()
    g.submit(kernel, blocks=most, sync_start=True)
    g.submit(kernel, blocks=most + 1, sync_start=True)
    fault = fault_of(g, platform=platform)
    assert (fault.code, fault.task.index) == (7, 1)


def test_host_build_graph_builds_first_on_one_ring():
    g = snb.Graph(HOST)
    x, y = zeros(g, 1), zeros(g, 1)
    with g.scope():
        g.submit(copy, Input(x), Output(y))
    g.write(x, 0, 5)
    for _ in range(3):
        g.submit(nothing)
    run = g.run(snb.Machine(task_window=4))
    assert [task.id for task in g.tasks] == [0, 1, 2, 3] and snb.runtimes() == ["tensormap_and_ringbuffer", HOST]
    assert max(steps_of(run, "submit").values()) < min(steps_of(run, "start").values())
    assert run[y] == 5 and not steps_of(run, "reclaim")
    assert g.check().findings[0].kind == "host_race"
    g.submit(nothing)
    assert fault_of(g, task_window=4).code == 3


def test_limits_of_host_build_graph():
    g = snb.Graph(HOST)
    x = zeros(g, 1)
    producers = [g.submit(nothing, New(1), Output(x)) for _ in range(129)]
    for attempt, code in (
        (lambda: g.read(x, 0), 8),
        (lambda: g.submit(nothing, blocks=0), 5),
        (lambda: g.read(g.alloc(New(1)).output, 0), 5),
    ):
        with pytest.raises(snb.Fault) as caught:
            attempt()
        assert caught.value.code == code
    with pytest.raises(ValueError, match="no initial values"):
        g.alloc(New(1, fill=0))
    assert fault_of(g, heap_bytes=2048).task.index == 2
    g.dummy(after=producers)
    assert fault_of(g).code == 4
    crowded = snb.Graph(HOST)
    for _ in range(8193):
        crowded.submit(nothing)
    assert fault_of(crowded).code == 104
