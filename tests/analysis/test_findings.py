"""What a check may and may not conclude, case by case."""

import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simpler_nb as snb
from simpler_nb import InOut, Input, New, NoDep, Output
from simpler_nb.model.reachability import shortest_path
from tests.analysis.planted import edit, in_form
from tests.kernels import accumulate, bump, copy, counting, fill, nothing, verdicts, zeros


def test_a_run_that_stopped_is_not_ok():
    g = snb.Graph()
    with g.scope():
        for _ in range(8):
            g.submit(fill, Output(zeros(g, 1)), 1)
    with pytest.raises(snb.Fault) as caught:
        g.run(snb.Machine(task_window=8))
    assert g.check().ok and verdicts(caught.value.run.check()) == [("fault", 7)]


def test_a_kernel_that_fails_is_one_finding():
    g = snb.Graph()
    g.submit(snb.kernel("aiv")(lambda: 1 / 0))
    with pytest.raises(snb.KernelError) as caught:
        g.run()
    run = caught.value.run
    assert verdicts(run.check()) == [("kernel_error", 0)] and verdicts(run.check(values=False)) == [("fault", 0)]


def test_a_graph_that_no_machine_can_run_is_not_ok():
    def wide(runtime):
        g = snb.Graph(runtime)
        x = zeros(g, 129)
        for i in range(129):
            g.submit(fill, Output(x[i : i + 1]), 1)
        g.submit(nothing, Input(x))
        return g

    assert verdicts(wide("host_build_graph").check(values=False)) == [("fault", 129)]
    assert wide("tensormap_and_ringbuffer").check().ok
    for blocks, ok in ((72, True), (73, False)):
        g = snb.Graph()
        g.submit(nothing, blocks=blocks, sync_start=True)
        assert g.check(values=False).ok == ok


def writers_in_pairs(values):
    g = snb.Graph()
    with g.scope(manual=True):
        for first, second in values:
            x = zeros(g, 1, "x", "int32")
            g.submit(fill, Output(x), first), g.submit(fill, Output(x), second)
    return g


def test_a_witness_compares_bits_and_its_limit_is_not_silent():
    assert verdicts(writers_in_pairs([(1, 1), (200000, 200001)]).check(), "error") == [("waw", 2, 3)]
    report = writers_in_pairs([(1, 1)] * 34).check()
    assert report.ok and report.unchecked == [
        "No run was made to test some of the warnings, so they may be errors: 2 of 'manual:x'."
    ]
    assert writers_in_pairs([(1, 1)] * 34).check(acknowledge="manual:x").unchecked == []


def siblings(*functions, tag=InOut):
    g = snb.Graph()
    x = zeros(g, 4, "x")
    with g.scope(manual=True):
        for function in functions:
            g.submit(snb.kernel("aiv")(function), tag(x))
    return [group.severity for group in g.check().groups]


def test_only_a_recorded_access_shows_that_two_kernels_are_apart():
    def low(x):
        x[0] = x[1] + 1

    def high(x):
        x[2:] = x[1]

    assert (
        siblings(low, high)
        == siblings(lambda x: x.reshape(2, 2).T[:, 1].fill(1), lambda x: x[1::-1].fill(1))
        == ["note"]
    )
    assert siblings(lambda x: x[:1].fill(x[1] if x[1] > 0 else 0), lambda x: x[1:].fill(5)) == ["error"]
    assert siblings(lambda x: x[:1].fill(x[1] * 0 + 1), lambda x: x[1:].fill(5)) == ["warning"]
    assert siblings(lambda x: np.put(x, 0, 1), lambda x: x[1:].fill(5)) == ["warning"]
    assert siblings(lambda x: x.__setitem__([0], 1), lambda x: x[1:].fill(5)) == ["warning"]


def test_an_edge_is_not_false_because_a_value_stayed():
    g = snb.Graph()
    x = zeros(g, 8)
    g.submit(fill, Output(x[:4]), 9)
    g.submit(snb.kernel("aiv")(lambda a: np.maximum(a, 2, out=a)), InOut(x))
    assert g.check().groups == []


@pytest.mark.parametrize("dtype", ["int32", "uint8", "float32", "float16"])
@pytest.mark.parametrize("reduce", [np.fmax.reduce, np.fmin.reduce, np.count_nonzero])
def test_unwritten_memory_that_a_reduction_could_hide_is_an_error(dtype, reduce):
    g = snb.Graph()
    t = g.submit(snb.kernel("aiv")(lambda x: x[:2].fill(1)), New(4, dtype)).output
    g.submit(snb.kernel("aiv")(lambda x, y: y.fill(reduce(x))), Input(t), Output(zeros(g, 1, dtype=dtype)))
    assert verdicts(g.check()) == [("unwritten_read", 1)]


@pytest.mark.parametrize(("rows", "severity"), [(3, "note"), (4, "error")])
def test_unwritten_rows_are_an_error_only_if_they_reach_a_result(rows, severity):
    g = snb.Graph()
    padded = g.submit(snb.kernel("aiv")(lambda t: t[:3].fill(1)), New((8, 2))).output
    twice = g.submit(snb.kernel("aiv")(lambda t, u: np.add(t, t, out=u)), Input(padded), New((8, 2))).output
    g.submit(copy, Input(twice[:rows]), Output(zeros(g, (rows, 2))))
    assert verdicts(g.check(), severity) == [("unwritten_read", 1)] and g.run().compare().ok == (rows == 3)


def blocks_of(function, **options):
    g = snb.Graph()
    g.submit(snb.kernel("aiv")(function), InOut(zeros(g, 4, "x")), blocks=4)
    return g.check()


def test_a_block_that_reads_what_another_writes():
    def shift(x, *, block):
        x[block.index] = x[(block.index + 1) % 4] + 1

    def hidden(x, *, block):
        x[block.index] = (x[(block.index + 1) % 4] == 50) + 1

    def own(x, *, block):
        x[block.index] += 1

    assert verdicts(blocks_of(shift), "error") == verdicts(blocks_of(hidden), "warning") == [("block_race", 0)]
    assert "block 0 reads what block 1 writes" in str(blocks_of(hidden))
    assert (blocks_of(own).groups, blocks_of(own).unchecked) == ([], [])
    unrecorded = blocks_of(lambda x, *, block: np.put(x, block.index, 1))
    assert unrecorded.groups == [] and "could not be recorded" in unrecorded.unchecked[0]


def test_a_block_that_reads_an_input_over_its_own_output():
    g = snb.Graph()
    x = counting(g, 4)
    g.submit(
        snb.kernel("aiv")(lambda a, b, *, block: b[block.index :][:1].fill(a[block.index - 1])),
        Input(x),
        Output(x),
        blocks=4,
    )
    assert verdicts(g.check(), "error") == [("block_race", 0)]


def test_a_write_to_an_input_is_found_where_numpy_allows_it():
    g = snb.Graph()
    x = zeros(g, 4)
    g.submit(snb.kernel("aiv")(lambda x: np.add.at(x, [0], 1)), Input(x))
    g.submit(copy, Input(counting(g, 4)), Output(zeros(g, 4)))
    assert verdicts(g.check()) == [("input_write", 0)]
    in_place = snb.Graph()
    x = counting(in_place, 4)
    in_place.submit(snb.kernel("aiv")(lambda a, b: np.add(a, 1, out=b)), Input(x), Output(x))
    assert in_place.check().groups == []


@pytest.mark.parametrize(
    ("reader", "found"), [(copy, [("raw", 0, 1)]), (snb.kernel("aiv")(lambda x, y: y[:].fill(1)), [])]
)
def test_a_no_dep_argument_races_unless_it_is_untouched(reader, found):
    g = snb.Graph()
    g.submit(fill, Output(x := zeros(g, 2)), 1)
    g.submit(reader, NoDep(x), Output(zeros(g, 2)))
    assert verdicts(g.check()) == found


def test_the_dump_shows_that_an_input_was_written(tmp_path):
    def capture(name, racer):
        g = snb.Graph()
        x = zeros(g, 2)
        g.submit(accumulate, Input(counting(g, 2)), InOut(x))
        racer and g.submit(fill, Output(x), 5)
        in_form(g.run(), "measured", tmp_path / name)
        edit(tmp_path / name / "deps.json", lambda d: d["tasks"][0]["args"][1].update(type="INPUT"))
        return snb.load(tmp_path / name)

    assert verdicts(capture("alone", False).check()) == [("input_write", 0)]
    assert verdicts(capture("racing", True).check()) == [("war", 0, 1)]  # the other task may have made the change


@pytest.mark.parametrize(
    ("shift", "dtype", "found"), [(8, "FLOAT32", True), (12, "INT8", True), (16, "FLOAT32", False)]
)
def test_tensors_overlap_by_address_whatever_their_ids(shift, dtype, found, tmp_path):
    g = snb.Graph()
    g.submit(fill, Output(zeros(g, 4)), 1)
    g.submit(nothing, Input(zeros(g, 4, dtype=dtype.lower())))
    in_form(g.run(), "measured", tmp_path / "run")
    edit(
        tmp_path / "run/deps.json",
        lambda d: d["tensors"][1].update(buffer_addr=int(d["tensors"][0]["buffer_addr"]) + shift),
    )
    report = snb.load(tmp_path / "run").check()
    assert verdicts(report) == [("raw", 0, 1)] * found and ("made separately" in str(report)) == found


@pytest.mark.parametrize("runtime", snb.runtimes())
@pytest.mark.parametrize("user", [1, 2])
def test_a_missing_edge_from_an_alloc_in_a_capture(runtime, user, tmp_path):
    g = snb.Graph(runtime)
    t = g.alloc(New(4)).output
    g.submit(fill, Output(t), 1)
    g.submit(copy, Input(t), Output(zeros(g, 4)))
    assert in_form(g.run(), "upstream", tmp_path / "run").check().groups == []
    edit(
        tmp_path / "run/deps.json",
        lambda d: d.update(edges=[e for e in d["edges"] if (e["pred"], e["succ"]) != ("0", str(user))]),
    )
    assert verdicts(snb.load(tmp_path / "run").check()) == [("unretained", 0, user)]


def test_a_missing_edge_from_an_alloc_in_a_manual_scope():
    g = snb.Graph()
    with g.scope(manual=True):
        made = g.alloc(New(4, fill=0))
        g.submit(bump, InOut(made.output))
    (finding,) = g.check().findings
    assert (finding.kind, finding.severity) == ("unretained", "note") and not finding.fix


@pytest.mark.parametrize("allocs", [1, 12])
def test_only_the_users_without_a_path_from_their_alloc_get_a_note(allocs):
    g = snb.Graph()
    with g.scope(manual=True):
        made = [g.alloc(New(4, fill=0)) for _ in range(allocs)]
        gate = g.dummy(after_wait=[g.dummy(after_wait=made[-1])])
        for each in made:
            g.submit(nothing, Input(each.output), after_wait=gate)
        last = g.submit(nothing, Input(made[-1].output))
    unconnected = [(at, allocs + 2 + at) for at in range(allocs - 1)] + [(allocs - 1, last.index)]
    assert verdicts(g.check(), "note") == [("unretained", *pair) for pair in unconnected]


def test_a_compiler_s_copies_of_a_kernel_are_one_group():
    g = snb.Graph()
    for name in ("quant", "quant_0", "quant_1", "other_0"):
        kernel, x = snb.kernel("aiv", name=name)(nothing.function), zeros(g, 2)
        with g.scope(manual=True):
            g.submit(kernel, InOut(x)), g.submit(kernel, InOut(x))

    def sizes(*keys):
        report = g.check(values=False, acknowledge=keys)
        assert not any("You acknowledged" in line for line in report.unchecked)
        return {group.key: len(group.findings) for group in report.groups}

    assert sizes() == {"manual:quant.arg0": 3, "manual:other_0.arg0": 1}
    assert sizes("manual:quant_0.arg0", "manual:other_0.arg0") == {"manual:quant.arg0": 2}
    assert sizes("manual:quant.arg0") == {"manual:other_0.arg0": 1}


def test_one_key_names_the_tensors_of_every_iteration():
    g = snb.Graph()
    for layer in range(3):
        t = zeros(g, 2, f"t{layer}")
        g.submit(snb.kernel("aiv", name=f"read_{layer}")(nothing.function), Input(t)), g.submit(fill, Output(t), 1)
    assert [group.key for group in g.check(values=False).groups] == ["war:fill:t#"]
    assert g.check(values=False, acknowledge=["war:fill:t#"]).ok


def test_a_fix_names_the_user_s_variables_or_says_what_to_keep():
    g = snb.Graph()
    rows, readers = zeros(g, (2, 2), "x"), []
    for i in range(2):
        reader = g.submit(nothing, Input(rows[i : i + 1]))
        readers.append(reader)
    g.submit(fill, InOut(rows), 1)
    latest, first = (finding.fix for finding in sorted(g.check().findings, key=lambda f: -f.tasks[0].index))
    assert "after=[reader]" in latest and "InOut(rows[i:i + 1])" in latest and "keep" not in latest
    assert "nothing_r0t0 = g.submit(...); g.submit(..., after=[nothing_r0t0])" in first and "store the result" in first


_STEP = st.sampled_from(
    ["T", "(2, 12)", "(6, 2, 2)", "(-1)", "[1:]", "[::2]", "[..., 1:3]", "[..., ::2]", "[1]", "swap"]
)


@given(st.lists(_STEP, max_size=4))
def test_a_view_is_spelled_as_python_for_the_same_elements(steps):
    tensor, array = zeros(snb.Graph(), (4, 6), "x"), np.arange(24).reshape(4, 6)
    code = "x"
    for step in steps:
        longer = code + {"T": ".T", "swap": ".transpose(1, 0, 2)"}.get(
            step, step if step[0] == "[" else f".reshape{step}"
        )
        try:
            eval(longer, {"x": tensor})
            code = longer
        except (ValueError, IndexError):
            pass
    formatted, wanted = (
        re.fullmatch(r"<Tensor (.*): float.*", repr(eval(code, {"x": tensor})))[1],
        eval(code, {"x": array}),
    )
    if wanted.size:
        assert eval(formatted, {"x": tensor}).shape == wanted.shape, (code, formatted)
        np.testing.assert_array_equal(eval(formatted, {"x": array}), wanted)


def test_the_debugger_of_a_large_run_agrees_with_its_check():
    g = snb.Graph()
    for _ in range(2001):
        g.dummy()
    g.submit(accumulate, Input(counting(g, 2)), InOut(g.alloc(New(2)).output))
    run = g.run()
    assert not run.check().ok and not run.debug()._session.report.ok


def test_a_wrong_tag_is_not_blamed_on_a_right_signature():
    g = snb.Graph()
    g.submit(snb.kernel("aiv", signature=["inout"])(bump.function), Input(zeros(g, 4)))
    assert [finding.kind for finding in g.check().findings] == ["input_write"]


def test_a_race_through_no_dep_is_mended_by_its_tag():
    g = snb.Graph()
    x = zeros(g, 4)
    g.submit(bump, InOut(x))
    g.submit(bump, snb.NoDep(x))
    assert "InOut, since its kernel uses it" in g.check().findings[0].fix


@pytest.mark.parametrize("seed", range(40))
def test_a_large_graph_gets_the_findings_of_a_small_one(seed, monkeypatch):
    """Large ones are screened by a search for paths."""
    rng, g = random.Random(seed), snb.Graph()
    tensors, tasks = [zeros(g, 8, dtype="int32")], []
    with g.scope(manual=seed % 2):
        for _ in range(25):
            views = [rng.choice(tensors)[(start := rng.randrange(6)) : start + rng.randint(1, 3)] for _ in range(2)]
            args = [rng.choice([Input, Input, InOut, InOut, Output])(view) for view in views]
            when = (views[0], 0, ">", 0) if rng.random() < 0.1 else None
            after = rng.sample(tasks[-3:], min(len(tasks), rng.randint(0, 2)))
            tasks.append(g.submit(nothing, *args, New(8, "int32", fill=0), after=after, when=when))
            tensors += tasks[-1].outputs[: rng.random() < 0.3]
            if rng.random() < 0.1:
                g.write(views[0], 0, 1)
    small = verdicts(g.check(values=False))
    monkeypatch.setattr("simpler_nb.model.reachability._BITS_AT_ONCE", 3)
    assert small and verdicts(g.check(values=False)) == small


def test_a_graph_too_wide_to_follow_is_refused(monkeypatch):
    monkeypatch.setattr("simpler_nb.model.reachability.MAX_SET_BYTES", 100)
    g = snb.Graph()
    x, first = zeros(g, 4), g.dummy()
    g.dummy(after=[g.submit(nothing, Output(x), after=g.dummy(after=first)) for _ in range(300)])
    g.submit(nothing, Output(x), after=[g.dummy(after=task) for task in g.tasks[-200:]])
    with pytest.raises(ValueError, match="Check a smaller case"):
        g.check(values=False)


def test_a_fix_keeps_the_dependencies_that_the_task_has():
    g = snb.Graph()
    x = zeros(g, 2)
    one = g.submit(nothing, Input(x))
    other = g.submit(nothing, Input(x))
    g.submit(fill, Output(x), 1, after=[one])
    g.submit(fill, Output(x), 1, after=[g.dummy(after=[other, g.tasks[2]]), g.dummy()])
    (finding,) = g.check().findings
    assert (
        "after=[one, other]" in finding.fix
        and "{one.task_id(), other.task_id()}" in finding._record.describe(g._catalog.program).fixes[0].cpp
    )
    g.submit(fill, Output(x), 1, after=[g.dummy(), g.dummy()])
    assert any(
        "after=[..., other]" in each.fix and "_deps, 3)" in each._record.describe(g._catalog.program).fixes[0].cpp
        for each in g.check().findings
    )


def test_a_race_does_not_stand_witness_for_an_unretained_tensor():
    g = snb.Graph()
    total = zeros(g, 4)
    with g.scope(manual=True):
        made = g.submit(fill, New(4), 1.0)
        g.submit(copy, Input(made.output), Output(total), after_wait=[made])
        g.submit(fill, Output(total), 7.0)
    with g.scope():
        g.submit(fill, New(4), 1.0)  # it takes the bytes, and leaves the same values in them
    found = {finding.kind: finding for finding in g.check().findings}
    assert (found["waw"].severity, found["unretained"].severity) == ("error", "warning")
    assert "a race instead" in found["unretained"].witness().notes[0]


def test_a_witness_follows_a_race_through_unordered_writers():
    g = snb.Graph()
    x, total = counting(g, 4), zeros(g, 4)
    g.submit(accumulate, Input(x), InOut(total))
    with g.scope(manual=True):
        g.submit(fill, Output(x), 5.0, after=g.tasks[0])
        g.submit(accumulate, Input(x), InOut(total), after=g.tasks[0])
        g.submit(bump, InOut(total), after=g.tasks[:2])
    race = next(finding for finding in g.check().findings if finding.tasks == (g.tasks[1], g.tasks[2]))
    assert race.severity == "error" and "reproduces the problem" in race.witness().notes[0]


def test_of_two_false_edges_on_the_critical_path_the_costlier_comes_first():
    g = snb.Graph()
    x = zeros(g, 3)
    for at, cost in enumerate([1, 5, 5]):
        g.submit(snb.kernel("aiv", cost=cost)(lambda x, at: x[at : at + 1].fill(1)), InOut(x), at)
    assert verdicts(g.check(), "note") == [("false_edge", 1, 2), ("false_edge", 0, 1)]


def test_the_path_between_two_tasks_is_a_shortest_one():
    producers = [(), (0,), (1,), (1,), (2, 3), (4, 1)]
    assert shortest_path(producers.__getitem__, 0, 5) == [0, 1, 5]
    assert shortest_path([(), (0,), (1,), (2, 1)].__getitem__, 0, 3) == [0, 1, 3]
