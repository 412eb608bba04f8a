"""Bugs that people really had: each verdict, and that its fix works."""

import numpy as np
import pytest

import simpler_nb as snb
import simpler_nb.examples
from simpler_nb import InOut, Input, New, NoDep, Output
from tests.kernels import accumulate, add, bump, copy, counting, edge_rows, fill, nothing, verdicts, zeros


def staged_copy(after=False, reader=Input):
    g = snb.Graph()
    x, y, staging = counting(g, (2, 8), "x"), zeros(g, (2, 8), "y"), g.alloc(New((1, 8), name="buf")).output
    g.submit(copy, Input(x[0:1]), InOut(staging), name="W0")
    first_read = g.submit(copy, reader(staging), Output(y[0:1]), name="R0")
    g.submit(copy, Input(x[1:2]), InOut(staging), name="W1", after=[first_read] if after else [])
    g.submit(copy, Input(staging), Output(y[1:2]), name="R1")
    return g


def test_write_after_read():
    report = staged_copy().check()
    assert verdicts(report) == verdicts(staged_copy().check(values=False)) == [("war", 2, 3)] and not report.ok
    finding = report.findings[0]
    assert (
        finding.fix.index("after=[first_read]") < finding.fix.index("InOut(staging)")
        and "set_dependencies" not in finding.fix
    )
    assert "test_check.py:" in str(finding) and "8 elements" in str(finding) and "keeps no record" in str(finding)
    witness = finding.witness()
    assert (witness["y"][0] == witness["x"][1]).all()
    assert (witness.compare().first.task.name, witness.compare().first.cause) == ("R0", "race")
    assert witness.debug().narration.startswith("`R0` r0t2 completes")
    assert staged_copy(after=True).check().groups == staged_copy(reader=InOut).check().groups == []


def two_writers(first, second, values=(1, 2)):
    g = snb.Graph()
    t = g.alloc(New(8, name="t")).output
    g.submit(fill, first(t), values[0], name="A")
    g.submit(fill, second(t), values[1], name="B")
    g.submit(copy, Input(t), Output(zeros(g, 8, "y")))
    return g


def test_write_after_write():
    (finding,) = two_writers(Output, Output).check().findings
    assert (finding.kind, finding.severity) == ("waw", "error") and finding.fix.startswith(
        "Change the tag of argument 0 of `B` r0t2 to InOut"
    )
    assert "of `A`" not in finding.fix and finding.witness()["y"][0] == 1
    assert two_writers(Output, InOut).check().groups == []
    assert verdicts(two_writers(InOut, Output).check()) == [("waw", 1, 2)]
    assert two_writers(lambda t: Output(t[0:4]), lambda t: Output(t[4:8])).check().groups == []


def test_a_witness_says_when_no_wrong_value_results():
    assert "gives no wrong value" in repr(two_writers(Output, Output, (1, 1)).check().findings[0].witness())


@pytest.mark.parametrize("dtype", ["float32", "uint8", "bool"])
def test_halves_written_to_two_new_tensors(dtype):
    half = snb.kernel("aiv")(lambda out, start: out[:, start : start + 4].fill(1))
    sums = snb.kernel("aiv")(lambda t, y: np.copyto(y, t.astype("float32").sum(axis=1)))

    def build(**options):
        g = snb.Graph()
        g.submit(half, New((2, 8), dtype, name="t0"), 0)
        g.submit(
            sums, Input(g.submit(half, New((2, 8), dtype, name="t1", **options), 4).output), Output(zeros(g, 2, "y"))
        )
        return g

    report = build().check()
    assert verdicts(report) == [("unwritten_read", 2)] and verdicts(report, "note") == [("unread_output", 0)]
    assert "columns 0:4 of t1" in str(report.findings[0]) and "allocate it once" in report.findings[0].fix
    assert build().run().compare({"y": [4, 4]}).first.cause == "unwritten"
    assert verdicts(build(fill=0).check()) == []


def test_writing_the_value_that_was_there_still_counts_as_a_write():
    g = snb.Graph()
    t = g.submit(fill, New(4, "uint8"), 0xA5).output
    g.submit(copy, Input(t), Output(zeros(g, 4, "y", "uint8")))
    assert g.check().groups == [] and g.run().compare({t: [0xA5] * 4}).ok


def test_an_inout_is_convicted_only_if_it_uses_the_unwritten_values():
    g = snb.Graph()
    g.submit(accumulate, Input(counting(g, 4)), InOut(g.alloc(New(4)).output))
    assert verdicts(g.check()) == [("unwritten_read", 1)] and g.check(values=False).ok


def test_a_kernel_that_writes_an_input():
    def build(tag):
        g = snb.Graph()
        window = zeros(g, 4, "win")
        g.submit(copy, Input(counting(g, 4)), tag(window), name="Push")
        g.submit(copy, Input(window), Output(zeros(g, 4)), name="Reduce")
        return g

    report = build(Input).check()
    assert verdicts(report) == [("input_write", 0), ("raw", 0, 1)]
    assert "`Reduce`" in str(report.findings[0]) and "InOut(window)" in report.findings[0].fix
    declared = build(Input).check(values=False)
    assert declared.ok and "The tags are right" in str(declared)
    assert build(InOut).check().groups == []


def test_a_manual_scope_without_after():
    def build(manual, ordered=False):
        g = snb.Graph()
        x = g.alloc(New((2, 4, 8))).output
        writer = g.submit(fill, Output(x.reshape(8, 8)), 1)
        with g.scope(manual=manual):
            g.submit(copy, Input(x[0:1]), Output(zeros(g, (1, 4, 8))), after=[writer] if ordered else [])
        return g

    assert (
        verdicts(build(True).check(), "error")
        == verdicts(build(True).check(values=False), "warning")
        == [("raw", 1, 2)]
    )
    assert "manual scope" in str(build(True).check().findings[0]) and "manual scope" in build(True).why(1, "r1t0")
    assert (1, 2, 0, "tensormap", "other") in edge_rows(build(False))
    assert build(True, ordered=True).check().groups == []


def rows_of_a_whole(manual=False, narrow=False):
    g = snb.Graph()
    o = zeros(g, (4, 8), "o")
    touch = snb.kernel("aiv")(lambda o, row: o[row].__iadd__(1))
    with g.scope(manual=manual):
        for i in range(4):
            g.submit(touch, InOut(o[i : i + 1] if narrow else o), 0 if narrow else i)
    return g


def test_whole_views_make_a_correct_program_serial():
    report = rows_of_a_whole().check()
    assert report.ok and [f.kind for f in report.findings] == ["false_edge"] * 3
    assert "is 4 modelled ticks, or 1 without" in str(report) and "InOut(o[1:2])" in str(report)
    assert rows_of_a_whole().check(values=False).groups == rows_of_a_whole(narrow=True).check().groups == []


def test_kernels_that_touch_different_elements_lower_a_warning_to_a_note():
    g = rows_of_a_whole(manual=True)
    assert [group.severity for group in (*g.check(values=False).groups, *g.check().groups)] == ["warning", "note"]
    assert all(g.run(seed=seed).compare().ok for seed in range(5))


def test_false_edges_name_the_rule_and_the_costly_one_comes_first():
    def build(choose):
        g = snb.Graph()
        x = zeros(g, (16, 16), "x")
        g.submit(bump, InOut(x[:, 0:4]))
        g.submit(snb.kernel("aiv", cost=5)(bump.function), InOut(x[:, 8:12]))
        g.submit(nothing, Input(choose(x)))
        return g

    report = build(lambda x: x.reshape(256)[20:24]).check()
    assert verdicts(report, "note") == [("false_edge", 1, 2), ("false_edge", 0, 2)]
    assert "strides differ" in str(report.findings[0]) and "Input(x[1:2, 4:8])" in report.findings[0].fix
    assert build(lambda x: x[1:2, 4:8]).edges == ()


def test_use_after_scope_is_reported_even_when_the_heap_is_large():
    def build(allocate_outside):
        g = snb.Graph()
        t = g.alloc(New(256, name="t")).output if allocate_outside else None
        with g.scope():
            task = g.submit(fill, Output(t) if t else New(256, name="t"), 1)
        with g.scope():
            g.submit(fill, New(256, name="u"), 2)
        g.submit(copy, Input(t or task.output), Output(zeros(g, 256, "y")))
        return g

    g = build(False)
    assert verdicts(g.check()) == [("use_after_scope", 0, 2)] and (g.run()["y"] == 1).all()
    for run in (g.run(snb.Machine(heap_bytes=1536)), g.check().findings[0].witness()):
        assert (run["y"] == 2).all() and (run["t"] == 1).all()
        assert run.compare().first.cause == run.compare({"y": np.ones(256)}).first.cause == "stale"
    assert "g.alloc" in g.check().findings[0].fix and verdicts(build(True).check()) == []


@pytest.mark.parametrize("keyword", ["after", "after_wait"])
def test_a_manual_scope_must_retain_what_it_uses(keyword):
    g = snb.Graph()
    y = zeros(g, (2, 256))
    for row in range(2):
        with g.scope(manual=True):
            made = g.submit(fill, New(256), row + 1)
            g.submit(copy, Input(made.output), Output(y[row]), **{keyword: made})
    assert verdicts(g.check(), "error") == ([] if keyword == "after" else [("unretained", 0, 1)])


def test_an_edge_that_keeps_memory_alive_is_never_called_redundant():
    g = snb.Graph()
    with g.scope():
        t = g.submit(fill, New(4), 1, name="A").output
        u = g.submit(copy, Input(t), New(4), name="B").output
        g.submit(add, Input(t), Input(u), Output(zeros(g, 4)), name="C")
    assert g.check().groups == [] and "needed to keep the memory" in g.why("A", "C")


def test_blocks_race_only_by_what_they_write():
    def build(place):
        g = snb.Graph()
        g.submit(
            snb.kernel("aiv")(lambda out, *, block: out[place(block.index)].fill(block.index)),
            Output(zeros(g, 4, "out")),
            blocks=4,
        )
        return g

    report = build(lambda index: np.s_[0:1]).check()
    assert verdicts(report) == [("block_race", 0)] and report.findings[0].witness()["out"][0] == 0
    assert build(lambda index: np.s_[index : index + 1]).check().groups == []


def test_a_predicate_needs_an_edge_from_its_writer():
    def build(ordered):
        g = snb.Graph()
        gate, x = zeros(g, 1, "gate", "int32"), zeros(g, 1, "x")
        writer = g.submit(fill, Output(gate), 1)
        g.submit(bump, InOut(x), when=(gate, 0, ">", 0), after=[writer] if ordered else [])
        g.submit(fill, InOut(gate), 0)
        return g

    assert verdicts(build(False).check()) == [("raw", 0, 1)] and "reproduces the problem" in repr(
        build(False).check().findings[0].witness()
    )
    assert build(True).check().groups == []


def test_a_host_write_does_not_wait_for_readers_of_an_external_tensor():
    def build(barrier):
        g = snb.Graph()
        x = zeros(g, 2, "x")
        reader = g.submit(copy, Input(x), Output(zeros(g, 2, "y")), name="reader")
        if barrier:
            g.dummy(InOut(x[0:1]), after=[reader])
        g.write(x, 0, 9)
        return g

    (finding,) = build(False).check().findings
    assert finding.kind == "host_race" and "g.dummy(InOut(x[0:1]), after=[reader])" in finding.fix
    assert finding.witness()["y"].tolist() == [9, 0] and build(True).check().groups == []


def test_a_blocking_read_orders_what_follows_it():
    g = snb.Graph()
    x, y = zeros(g, 2), zeros(g, 2)
    g.submit(copy, Input(x), Output(y))
    g.read(y, 0)
    g.submit(fill, Output(x), 1)
    assert g.check().groups == [] and g.why(0, 1).ordered and "makes the orchestrator wait" in g.why(0, 1)


def test_no_dep_is_unchecked_but_its_writes_are_seen():
    g = snb.Graph()
    x = zeros(g, 2)
    g.submit(bump, NoDep(x))
    g.submit(copy, Input(x), Output(zeros(g, 2)))
    assert g.check(values=False).ok and "NoDep" in g.check(values=False).unchecked[0]
    assert verdicts(g.check(), "error") == [("raw", 0, 1)]


def test_an_acknowledged_group_no_longer_fails_the_check():
    key = staged_copy().check().groups[0].key
    assert key == staged_copy().check(values=False).groups[0].key
    assert staged_copy().check(acknowledge=[key]).ok and "1 acknowledged" in repr(
        staged_copy().check(acknowledge=[key])
    )
    mistyped = staged_copy().check(acknowledge=[key + "x"])
    assert not mistyped.ok and f"Did you mean {key!r}" in mistyped.unchecked[-1]


@pytest.mark.parametrize("scoped", [False, True])
def test_a_bug_in_each_of_40_layers_is_one_entry(scoped):
    g = snb.Graph()
    state = zeros(g, 274)
    for layer in range(40):
        scoped and g.begin_scope()
        t = g.submit(copy, Input(state), New(274, name=f"t{layer}")).output
        for n in range(274):
            g.submit(accumulate, Input(t[n : n + 1]), InOut(state[n : n + 1]))
        g.submit(nothing, Input(t)), g.submit(bump, InOut(t), after=g.tasks[-275:-1])
        scoped and g.end_scope()
    (group,) = g.check(values=False).groups
    assert len(group.findings) == 40 and "40 times" in str(group)
    assert "40 × layer" in g.to_svg()


def test_why_accepts_every_spelling_and_critical_path_is_labelled():
    g = snb.examples.vector().graph
    answers = {
        g.why(g.tasks[0], name) for name in ("r1t1", 4294967297, "4294967297", "0x0000000100000001", (1, 1), "(1, 1)")
    }
    assert len(answers) == 1 and "Creator edge" in answers.pop()
    assert "→ `mul` r1t2" in g.why("mul", 0) and "Both only read `c`" in g.why("r1t0", "r1t1")
    with pytest.raises(ValueError, match="2 tasks are called 'add': r0t0 and r1t3"):
        g.why("add", "mul")
    g.submit(nothing)
    path = g.critical_path()
    assert (path.length, len(path.tasks), path.slack("mul"), path.slack("nothing")) == (
        4,
        4,
        0,
        3,
    ) and "modelled" in repr(path)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_unwritten_reads_that_could_hide(dtype):
    g = snb.Graph()
    both = g.alloc(New(4, dtype), New(4, dtype)).outputs
    g.submit(add, *map(Input, both), Output(zeros(g, 4, dtype=dtype)))
    g.submit(accumulate, Input(counting(g, 4, dtype=dtype)), New(4, dtype))
    assert set(verdicts(g.check())) == {("unwritten_read", 1), ("unwritten_read", 2)}


def test_a_random_kernel_is_not_accused_of_reading_its_output():
    g = snb.Graph()
    g.submit(snb.kernel("aiv")(lambda out: np.copyto(out, np.random.default_rng().random(4, "float32"))), New(4))
    assert g.check().ok


def test_an_input_is_written_even_if_its_value_stays():
    g = snb.Graph()
    g.submit(copy, Input(zeros(g, 4)), Input(zeros(g, 4, "win")))
    assert verdicts(g.check()) == [("input_write", 0)] and "`win`" in str(g.check())


def test_lanes_that_write_the_same_elements_race():
    g = snb.Graph()
    lane = snb.kernel("aiv")(lambda out, *, block: out.fill(block.lane))
    g.submit(snb.Mix(aiv0=lane, aiv1=lane), Output(zeros(g, 2)))
    (finding,) = g.check().findings
    assert (
        finding.kind == "block_race"
        and "Two kernels" in str(finding)
        and "reproduces the problem" in repr(finding.witness())
    )


def test_a_nan_that_every_order_gives_proves_no_race():
    g = snb.Graph()
    x = zeros(g, 2)
    with g.scope(manual=True):
        g.submit(fill, Output(x), np.nan), g.submit(fill, Output(x), np.nan)
    assert verdicts(g.check(), "warning") == [("waw", 0, 1)]


def test_a_result_in_an_input_only_tensor_is_lost():
    g = snb.Graph()
    g.submit(bump, InOut(g.tensor(np.zeros(2, "float32"), direction="in")))
    assert verdicts(g.check(), "warning") == [("lost_write", 0)]
