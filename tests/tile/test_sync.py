"""Placing flags and barriers, and checking them."""

import numpy as np
import pytest

from simpler_nb import tile as tl
from tests.tile.kernels import (
    adder,
    arrays,
    exp_then_reduce,
    is_exposed,
    multiplier,
    problems,
    random_arguments,
    random_kernel,
)

SQUARES = arrays((128, 128), (128, 128), (128, 128))
FACTORS = arrays((16, 64), (64, 16), (16, 16))
TARGETS = ["a2a3", "a5", "cuda"]


def kinds(program, target="a5"):
    return [finding.kind for finding in program.check(target).findings]


def ping_pong(final_waits=True, primed=True):
    @tl.kernel
    def double(a, c):
        if primed:
            tl.set_flag("V", "MTE2", 0)
            tl.set_flag("MTE3", "V", 0)
        for i in tl.range(0, 128, 32):
            tl.wait_flag("V", "MTE2", 0)
            x = tl.load(a, (i, 0), (32, 128))
            tl.set_flag("MTE2", "V", 0)
            tl.wait_flag("MTE2", "V", 0)
            tl.wait_flag("MTE3", "V", 0)
            y = x + x
            tl.set_flag("V", "MTE2", 0)
            tl.set_flag("V", "MTE3", 0)
            tl.wait_flag("V", "MTE3", 0)
            tl.store(c, (i, 0), y)
            tl.set_flag("MTE3", "V", 0)
        if final_waits:
            tl.wait_flag("V", "MTE2", 0)
            tl.wait_flag("MTE3", "V", 0)
        tl.set_flag("MTE3", "S", 7)
        tl.wait_flag("MTE3", "S", 7)

    return double.trace(*SQUARES[:2])


def test_single_tile_add():
    program = adder(slots=1, rows=128).trace(*SQUARES).sync()
    assert [flag.pipes for flag in program.flags] == [("MTE2", "V"), ("V", "MTE3"), ("MTE3", "S")]
    with pytest.raises(tl.TileError, match=r"needs 193.5 KiB .* has 192 KiB"):
        adder(slots=1, rows=129).trace(*SQUARES).sync()


@pytest.mark.parametrize(("slots", "flags", "ticks"), [(2, 13, 10), (1, 15, 13)])
def test_double_buffer_add(slots, flags, ticks):
    program = adder(slots).trace(*SQUARES).sync("a5")
    assert (len(program.flags), program.ticks) == (flags, ticks)
    assert program.sync("cuda").barriers == ()


def test_slots_wait_for_themselves():
    program = adder(slots=3).trace(*SQUARES).sync()
    (flag,) = [flag for flag in program.flags if flag.pipes == ("V", "MTE2")]
    assert [end.iteration for end in flag._instances] == [(0,), (96,)]
    assert "wait_flag(V, MTE2, 0)" in str(program)
    assert "when i is 96" in str(program)


@pytest.mark.parametrize(("slots", "flags", "barriers"), [(2, 20, 1), (1, 23, 2)])
def test_loop_carried_overwrite(slots, flags, barriers):
    program = multiplier(slots).trace(*FACTORS)
    assert len(program.sync("a5").flags) == flags
    assert len(program.sync("cuda").barriers) == barriers


def test_a_target_ignores_the_sync_of_the_others():
    program = multiplier(slots=2).trace(*arrays((32, 48), (48, 32), (32, 32)))
    for_both, for_one = program.sync("a5").sync("cuda"), program.sync("a5")
    assert len(for_both.barriers) - len(for_one.barriers) == len(program.sync("cuda").barriers) == 1
    assert len(program.sync("cuda").sync("a5").flags) == len(program.sync("a5").flags)


def test_same_pipe_chain():
    program = exp_then_reduce.trace(*arrays((8, 64), (8, 1)))
    assert all(flag.pipes != ("V", "V") for flag in program.sync("a5").flags)
    assert program.sync("a5").barriers == ()
    assert [barrier.pipes for barrier in program.sync("a2a3").barriers] == [("V",)]
    assert [barrier.pipes for barrier in program.sync("cuda").barriers] == [()]
    assert kinds(program.sync("a5"), "a2a3") == ["vector_barrier"]


@pytest.mark.parametrize("target", TARGETS)
def test_sync_is_idempotent(target):
    once = multiplier(1).trace(*FACTORS).sync(target)
    assert once != multiplier(1).trace(*FACTORS)
    assert once.sync(target) == once
    assert ping_pong().sync(target) == ping_pong()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("cube", [False, True])
def test_each_sync_is_needed(target, cube):
    deleted = 0
    for seed in range(25):
        program = random_kernel(seed, size=8, cube=cube, on_chip=True).trace(*random_arguments(seed)).sync(target)
        assert problems(program, target) == [], seed
        assert program.sync(target) == program
        for sync in (*program.flags, *program.barriers)[:: 1 + len(program.flags) // 20]:
            assert is_exposed(program.without(sync), target), (seed, sync)
            deleted += 1
    assert deleted > 25


@pytest.mark.parametrize("target", TARGETS)
def test_sync_by_hand_is_honoured_and_completed(target):
    for seed in range(25):
        traced = random_kernel(seed, size=8, by_hand=True, cube=seed % 3 == 0, on_chip=True).trace(
            *random_arguments(seed)
        )
        program = traced.sync(target)
        assert {problem.kind for problem in problems(program, target)} <= {"redundant"}, seed
        for sync in [sync for sync in (*program.flags, *program.barriers) if sync.inserted][:10]:
            assert is_exposed(program.without(sync), target), (seed, sync)


def test_primed_ping_pong():
    assert kinds(ping_pong()) == []
    assert kinds(ping_pong(final_waits=False)) == ["unmatched", "unmatched"]
    assert kinds(ping_pong(primed=False)) == ["unmatched", "unmatched"]
    assert "wait for ever" in ping_pong(primed=False).run().notes[0]
    assert "gives no wrong value" in ping_pong(primed=False).check().findings[0].witness().notes[0]


def test_two_sets_of_one_id_are_unmatched():
    @tl.kernel
    def twice(a):
        tl.set_flag("MTE2", "V", 1)
        tl.set_flag("MTE2", "V", 1)
        tl.wait_flag("MTE2", "V", 1)

    assert [(each.kind, each.cause.problem) for each in problems(twice.trace(SQUARES[0]))] == [
        ("unmatched", "repeated")
    ]


def test_only_one_of_two_flags_that_cover_for_each_other_is_redundant():
    @tl.kernel
    def copy(a, c):
        x = tl.load(a, (0, 0), (8, 8))
        tl.set_flag("MTE2", "MTE3", 0)
        tl.wait_flag("MTE2", "MTE3", 0)
        tl.set_flag("MTE2", "MTE3", 1)
        tl.wait_flag("MTE2", "MTE3", 1)
        tl.store(c, (0, 0), x)
        tl.pipe_barrier("ALL")

    report = copy.trace(*SQUARES[:2]).check()
    assert report.ok
    assert not copy.trace(*SQUARES[:2]).check(acknowledge=[report.groups[0].key]).findings
    assert not copy.trace(*SQUARES[:2]).run().check(acknowledge=[report.groups[0].key]).findings
    assert [(finding.kind, finding.severity) for finding in report.findings] == [("redundant", "note")]


def test_a_missing_flag_is_explained():
    program = adder(slots=1).trace(*SQUARES).sync()
    finding = program.without(next(flag for flag in program.flags if flag.pipes == ("V", "MTE2"))).check().findings[0]
    assert [task.name for task in finding.tasks] == ["add (i=0)", "load a (i=32)"]
    assert [each.source.text.split("(")[0] for each in finding._message.locations] == ["tl.store", "x = tl.load"]
    assert 'tl.set_flag("V", "MTE2", ' in finding.fix


@pytest.mark.parametrize("count", [8, 9, 20])
def test_more_open_flags_than_ids(count):
    @tl.kernel
    def gather(a, c):
        tiles = [tl.load(a, (row, 0), (1, 8)) for row in range(count)]
        for row, tile in enumerate(tiles):
            tl.store(c, (row, 0), tile + 1)

    for program in (gather.trace(*SQUARES[:2]).sync(), adder(count, rows=2).trace(*SQUARES).sync()):
        assert max(flag.id for flag in program.flags) == 7 or count == 8
        assert problems(program) == []
        assert all(problems(program.without(flag)) for flag in program.flags[::7])


def test_inserted_flags_leave_the_ids_in_use_alone():
    def holding(events):
        @tl.kernel
        def held(a, c):
            for event in events:
                tl.set_flag("MTE2", "V", event)
            tl.store(c, (0, 0), tl.load(a, (0, 0), (8, 8)) + 1)
            for event in events:
                tl.wait_flag("MTE2", "V", event)

        return held.trace(*SQUARES[:2])

    assert [flag.id for flag in holding([0, 1]).sync().flags if flag.inserted and flag.pipes == ("MTE2", "V")] == [2]
    with pytest.raises(tl.TileError, match="hold all 8 ids"):
        holding(range(8)).sync()


def test_a_load_of_what_was_stored_waits_only_where_they_overlap():
    def reload(row):
        @tl.kernel
        def kernel(a, c):
            tl.store(c, (0, 0), tl.load(a, (0, 0), (4, 8)))
            tl.store(a, (8, 8), tl.load(c, (row, 0), (4, 8)))

        return [flag.pipes for flag in kernel.trace(*SQUARES[:2]).sync().flags]

    assert ("MTE3", "MTE2") in reload(3)
    assert ("MTE3", "MTE2") not in reload(4)


def test_grid_iterations_that_share_elements_are_refused():
    @tl.kernel
    def shift(a, c):
        for i in tl.grid(0, 16, 4):
            tl.store(c, (i, 0), tl.load(a, (i + 4, 0), (4, 8)))

    assert shift.trace(*SQUARES[:2]).sync().check().ok
    with pytest.raises(tl.TileError, match=r"not independent: the load .*\(i = 0\) and this store \(i = 4\)"):
        shift.trace(SQUARES[0], SQUARES[0]).sync("cuda")


def test_what_no_core_can_run_is_refused_on_ascend_only():
    @tl.kernel
    def mixed(a, c):
        x = tl.load(a, (0, 0), (16, 16))
        tl.store(c, (0, 0), tl.exp(x @ x))

    with pytest.raises(tl.TileError, match="mixes vector work"):
        mixed.trace(*SQUARES[:2]).check()
    assert mixed.trace(*SQUARES[:2]).sync("cuda").check().ok
    with pytest.raises(tl.TileError, match=r"128 KiB .* for left operands"):
        multiplier(2, size=128).trace(*SQUARES).sync()


def test_too_many_instances_and_unknown_targets_are_refused():
    tall = np.broadcast_to(np.float32(0), (10**9, 128))
    with pytest.raises(tl.TileError, match=r"at most 200,000.*smaller shapes"):
        multiplier().trace(tall.T, tall, SQUARES[0]).sync()
    with pytest.raises(ValueError, match="'a2a3', 'a5', 'cuda'; got"):
        adder().trace(*SQUARES).sync("ascend")
