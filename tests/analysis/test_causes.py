"""What a comparison may and may not conclude, case by case."""

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, NoDep, Output
from tests.analysis.planted import edit, in_form
from tests.kernels import accumulate, add, bump, copy, counting, fill, nothing, zeros

BEFORE, AFTER = "before_dispatch", "after_completion"
off_by_one = snb.kernel("aiv", name="copy")(lambda source, out: np.add(source, 1, out=out))


@pytest.fixture
def captured(tmp_path):
    """A run as a real capture. `values` maps (task index, argument, stage) to what the dump is to hold there."""
    folders = (tmp_path / str(number) for number in range(99))

    def capture(run, values=(), form="measured", change=lambda folder: None):
        folder = next(folders)
        in_form(run, form, folder)

        def overwrite(document):
            payloads = bytearray((folder / "args_dump/args.bin").read_bytes())
            for row in document["args"]:
                task = [task.id for task in run.tasks].index(int(row["task_id"], 16))
                if (value := dict(values).get((task, row["arg_index"], row["stage"]))) is not None:
                    data = np.broadcast_to(np.array(value, row["dtype"].lower()), row["shape"]).tobytes()
                    payloads[row["bin_offset"] : row["bin_offset"] + len(data)] = data
            (folder / "args_dump/args.bin").write_bytes(payloads)

        if values:
            edit(folder / "args_dump/args_dump.json", overwrite)
        change(folder)
        return snb.load(folder)

    return capture


def blamed(comparison):
    first = comparison.first
    return first.cause, first.task and first.task.index, [task.index for task in first.suspects]


def chain(first=copy, second=copy, **options):
    g = snb.Graph()
    middle = g.submit(first, Input(counting(g, 4, "x")), New(4, name="t")).output
    g.submit(second, Input(middle), Output(zeros(g, 4, "y")))
    return g.run(**options)


def test_sparse_dumps_give_no_match(captured):
    def run(value):
        g = snb.Graph()
        g.submit(
            snb.kernel("aiv", name="put")(lambda x, y: y.fill(value)),
            Input(counting(g, 4)),
            Output(zeros(g, 4)),
            dump=[0],
        )
        return g.run(dump_level=1)

    assert run(2).compare(run(99)).status == "mismatch" and run(2).compare(run(2)).status == "unknown"
    assert captured(run(2)).compare(captured(run(99))).status == "unknown"


def test_lost_records_and_tasks_give_no_match(captured):
    def drop_scalars(folder):
        edit(
            folder / "args_dump/args_dump.json",
            lambda d: d.update(args=[r for r in d["args"] if r["kind"] != "scalar"]),
        )

    def runs(change):
        g = snb.Graph()
        g.submit(fill, Output(zeros(g, 2)), 1)
        g.submit(fill, Output(zeros(g, 2)), 1)
        return [captured(g.run(), change=change) for _ in range(2)]

    for change, reason in (
        (drop_scalars, "counts 2 records that it does not hold"),
        (lambda folder: edit(folder / "deps.json", lambda d: d["tasks"].pop()), "whose task is not in the graph"),
        (lambda folder: (folder / "deps.json").unlink(), "Neither run has deps.json"),
    ):
        one, other = runs(change)
        assert one.compare(other).status == "unknown" and reason in str(one.compare(other))


def test_a_task_that_only_one_run_has_leaves_it_unknown_or_wrong():
    def run(*extra):
        g = snb.Graph()
        x = zeros(g, 2)
        for kernel in (bump, *extra):
            g.submit(kernel, InOut(x))
        return g.run()

    assert "only in this run: `nothing`" in str(run(nothing).compare(run())) and not run().compare(run(nothing)).ok
    assert run(bump).compare(run()).status == run().compare(run(bump)).status == "mismatch"


def test_a_write_through_no_dep_counts_in_a_saved_run(captured):
    g = snb.Graph()
    a = zeros(g, 2, "a")
    g.submit(bump, NoDep(a), after=[g.submit(bump, InOut(a))])
    for form in ("saved", "upstream"):
        capture = captured(g.run(), form=form)
        assert capture.compare({"a": [2, 2]}).ok and capture.compare({"a": [1, 1]}).status == "mismatch"
    unseen = captured(g.run(dump_level=1), form="saved")
    assert unseen.compare({"a": [1, 1]}).status == "unknown"


def two_steps(last=fill):
    """The first task has `out` as InOut and leaves it alone, as real orchestrations often do."""
    g = snb.Graph()
    out, state = zeros(g, 4), g.alloc(New(4, fill=0)).output
    g.submit(snb.kernel("aiv", name="step")(lambda s, out: np.add(s, 1, out=s)), InOut(state), InOut(out))
    g.submit(snb.kernel("aiv", name="end")(lambda s, out: last(out, 7)), InOut(state), InOut(out))
    return g.run()


def garbage(value):
    return {(1, 1, BEFORE): value, (1, 1, AFTER): value, (2, 1, BEFORE): value}


def test_memory_that_no_task_has_written_yet_is_evidence_of_nothing(captured):
    comparison = captured(two_steps(), garbage(3)).compare(captured(two_steps(), garbage(np.nan)))
    assert comparison.ok and "no task had written them yet" in comparison.unchecked[0]
    wrong = captured(two_steps(lambda out, value: out.fill(8)), garbage(3))
    assert blamed(wrong.compare(captured(two_steps(), garbage(4)))) == ("kernel", 2, [2])


@pytest.mark.parametrize("stage", [BEFORE, AFTER])
def test_a_lost_record_does_not_make_garbage_a_mismatch(stage, captured):
    def lose(folder):
        def kept(row):
            return (int(row["task_id"], 16), row["arg_index"], row["stage"]) != (1, 1, stage)

        edit(folder / "args_dump/args_dump.json", lambda d: d.update(args=list(filter(kept, d["args"]))))

    lossy, whole = captured(two_steps(), garbage(3), change=lose), captured(two_steps(), garbage(4))
    assert lossy.compare(whole).status == whole.compare(lossy).status == "unknown"


def test_a_difference_that_no_task_overwrites_is_no_match(captured):
    idle = two_steps(lambda out, value: None)
    runs = [captured(idle, garbage(value) | {(2, 1, AFTER): value}) for value in (2, 99)]
    assert runs[0].compare(runs[1]).status == "unknown" and "leftover bytes" in str(runs[0].compare(runs[1]))


def test_a_kernel_that_adds_to_what_differs_is_not_blamed(captured):
    def run(start):
        g = snb.Graph()
        g.submit(bump, InOut(g.tensor(np.full(2, start, "float32"))))
        return g.run()

    assert blamed(captured(run(1)).compare(captured(run(2)))) == ("undecided", 0, [0])
    assert blamed(run(1).compare(run(2))) == ("input", 0, [])


def test_padding_that_reaches_no_result_is_no_mismatch(captured):
    def run(second):
        g = snb.Graph()
        padded = g.submit(snb.kernel("aiv", name="half")(lambda t: t[:2].fill(1)), New(4)).output
        g.submit(second, Input(padded), Output(zeros(g, 2)))
        return g.run()

    def padded(second, pad):
        return captured(run(second), dict.fromkeys([(0, 0, AFTER), (1, 0, BEFORE)], (1, 1, pad, pad)))

    masks = snb.kernel("aiv", name="use")(lambda t, y: np.copyto(y, t[:2]))
    slips = snb.kernel("aiv", name="use")(lambda t, y: np.copyto(y, t[:2] + 1))
    assert padded(masks, 5).compare(padded(masks, 1e30)).status == "unknown"
    assert blamed(padded(slips, 5).compare(padded(masks, 1e30))) == ("undecided", 0, [0, 1])
    assert run(masks).compare(run(masks)).ok


def test_what_only_one_run_writes_is_a_difference():
    def run(stop):
        g = snb.Graph()
        g.submit(snb.kernel("aiv", name="put")(lambda t: t[:stop].fill(1)), New(4))
        return g.run()

    assert run(2).compare(run(3)).status == run(3).compare(run(2)).status == "mismatch" and run(2).compare(run(2)).ok


def tiles(rows, direction="inout"):
    g = snb.Graph()
    x, out = counting(g, (4, 2), "x"), g.tensor(np.zeros((4, 2), "float32"), "out", direction)
    for source, target in zip((0, 2), rows, strict=True):
        g.submit(copy, Input(x[source : source + 2]), InOut(out[target : target + 2]))
    return g.run()


@pytest.mark.parametrize("direction", ["inout", "out"])
def test_a_view_that_moved_and_the_elements_that_it_leaves(direction, captured):
    bad, good = tiles((0, 1), direction), tiles((0, 2), direction)
    comparison = bad.compare(good)
    assert comparison.view_changes == ["Argument 1 of `copy` r0t1 is `out[1:3]` here, but `out[2:4]` in the other run."]
    assert blamed(comparison) == ("view", 1, [1]) and "`out[1:3]` here" in str(comparison)
    real = captured(bad).compare(captured(good))
    assert blamed(real) == ("view", 1, [1]) and "No task writes rows 3:4" in str(real)
    assert real.first.difference.wrong == 6
    assert blamed(captured(bad).compare({"out": good["out"]}))[:2] == ("view", 1)


def test_another_tensor_is_another_view():
    def run(pick):
        g = snb.Graph()
        a, b = counting(g, 2, "a"), zeros(g, 2, "b")
        g.submit(add, Input(a), Input(pick(a, b)), Output(zeros(g, 2, "y")))
        g.submit(nothing, Input(b))
        return g.run()

    comparison = run(lambda a, b: a).compare(run(lambda a, b: b))
    assert blamed(comparison) == ("view", 0, [0]) and "`a` here, but `b`" in str(comparison)


def test_wrong_elements_that_no_task_writes():
    g = snb.Graph()
    g.submit(fill, Output(zeros(g, 4, "y")[:2]), 1)
    comparison = g.run().compare({"y": [1] * 4})
    assert blamed(comparison) == ("view", None, []) and "No task writes elements 2:4" in str(comparison)


def test_a_kernel_is_blamed_only_when_its_inputs_were_seen_and_right(captured):
    bad, golden = chain(second=off_by_one), {"y": [1, 2, 3, 4]}
    assert blamed(bad.compare(golden)) == ("undecided", 1, [0, 1])
    assert blamed(bad.compare(golden | {"t": golden["y"]})) == ("kernel", 1, [1])
    assert blamed(captured(bad).compare(captured(chain()))) == ("kernel", 1, [1])
    graphless = captured(bad, change=lambda folder: (folder / "deps.json").unlink())
    assert blamed(graphless.compare(captured(chain()))) == ("undecided", 1, [1])
    assert "--enable-dep-gen" in str(graphless.compare({("r0t1", 1): golden["y"]}))

    def without_inputs(folder):
        edit(
            folder / "args_dump/args_dump.json", lambda d: d.update(args=[r for r in d["args"] if r["stage"] == AFTER])
        )

    unseen = captured(chain(first=off_by_one), change=without_inputs).compare(captured(chain()))
    assert blamed(unseen) == ("undecided", 0, [0]) and "no before_dispatch record" in str(unseen)


def test_golden_values_cannot_tell_a_wrong_part_from_a_wrong_kernel():
    g = snb.Graph()
    g.submit(copy, Input(counting(g, 4, "x")[1:3]), Output(zeros(g, 2, "y")))
    comparison = g.run().compare({"y": [1, 2]})
    assert blamed(comparison) == ("undecided", 0, [0]) and "`x[1:3]`, which may be the wrong part" in str(comparison)


def test_a_right_tile_clears_its_writer():
    g = snb.Graph()
    out = zeros(g, 4, "out")
    g.submit(fill, Output(out[:2]), 1)
    g.submit(off_by_one, Input(out[:2]), Output(out[2:]))
    assert blamed(g.run().compare({"out": [1] * 4}))[1:] == (1, [1])


def test_a_golden_file_from_other_inputs_blames_no_kernel():
    golden = {"t": [2, 4, 6, 8], "y": [2, 4, 6, 8]}
    comparison = chain().compare(golden | {"in__x": [2, 4, 6, 8]})
    assert comparison.first.cause == "undecided" and "none of the inputs in the golden file" in str(comparison)
    assert chain().compare(golden | {"in__x": [1, 2, 3, 4]}).first.cause == "kernel"


def test_a_nan_that_came_in_is_not_the_kernel_s(captured):
    def run(data, kernel=copy):
        g = snb.Graph()
        g.submit(kernel, Input(g.tensor(np.array(data, "float32"), name="x")), Output(zeros(g, 2, "y")))
        return g.run()

    given = run([1, np.nan])
    for comparison in (given.compare(), given.compare({"y": [1, 2]}), given.compare(reference={copy: copy})):
        assert comparison.first.cause == "input"
    assert captured(given).compare({"y": [1, np.nan]}).first.cause == "input"
    assert captured(given).compare({"y": [1, 2]}).first.cause == "undecided"
    assert run([1, np.nan], snb.kernel("aiv")(lambda x, y: y.fill(np.nan))).compare().first.cause == "kernel"


def test_a_nan_in_a_temporary_counts_only_if_it_reaches_a_result():
    def run(rows):
        g = snb.Graph()
        t = g.submit(snb.kernel("aiv")(lambda t: np.copyto(t, [1, np.nan], casting="unsafe")), New(2)).output
        g.submit(copy, Input(t[rows]), Output(zeros(g, 1)))
        return g.run()

    assert run(np.s_[:1]).compare().ok and blamed(run(np.s_[1:]).compare()) == ("kernel", 0, [0])


def test_unwritten_padding_does_not_take_a_kernel_s_blame():
    g = snb.Graph()
    t = g.submit(snb.kernel("aiv")(lambda t: t[:2].fill(1)), New(4)).output
    g.submit(snb.kernel("aiv")(lambda t, y: np.add(t, 1, out=y)), Input(t), Output(zeros(g, 4, "y")))
    y = g.tasks[1].args[1].tensor
    assert g.run().compare({y[:2]: [5, 5]}).first.cause != "unwritten"
    assert g.run().compare({y[2:]: [5, 5]}).first.cause == "unwritten"


def test_a_changed_variable_does_not_make_a_kernel_non_deterministic():
    settings, g = {"value": 1}, snb.Graph()
    g.submit(snb.kernel("aiv")(lambda out: out.fill(settings["value"])), Output(zeros(g, 2, "y")))
    run = g.run()
    settings["value"] = 2
    assert run.compare().status == "unknown" and "may have changed" in str(run.compare())
    assert run.compare({"y": [1, 1]}).ok and "deterministic" not in str(run.compare({"y": [3, 3]}))

    turns = iter(range(99))
    g.submit(snb.kernel("aiv")(lambda out: out.fill(next(turns))), New(2))
    assert blamed(g.run().compare()) == ("kernel", 1, [1]) and "not deterministic" in str(g.run().compare())


def test_an_input_dumped_before_its_producer_finished_is_not_evidence(captured):
    def early(folder):
        edit(folder / "deps.json", lambda d: d["tasks"][0].update(early_dispatch=True))

    good, stale = captured(chain()), {(1, 0, BEFORE): 0}
    assert captured(chain(), stale, change=early).compare(good).ok
    assert captured(chain(), stale, change=early).compare(reference={"copy": copy}).ok
    assert blamed(captured(chain(), stale).compare(good)) == ("undecided", 1, [0, 1])


def test_the_earliest_of_several_blocks_records_is_the_input(captured):
    g = snb.Graph()
    g.submit(snb.kernel("aiv")(lambda x, *, block: x[block.index :][:1].fill(1)), InOut(zeros(g, 3)), blocks=3)
    shuffled = captured(g.run(), change=lambda f: edit(f / "args_dump/args_dump.json", lambda d: d["args"].reverse()))
    assert not shuffled.dump.find(0, 0, BEFORE).value.any() and shuffled.compare(captured(g.run())).ok


def test_a_write_outside_a_view_makes_both_tasks_suspects(captured):
    g = snb.Graph()
    x, out = counting(g, 2), zeros(g, 4)
    for part in (out[:2], out[2:]):
        g.submit(accumulate, Input(x), InOut(part))
    good = captured(g.run())
    strayed = captured(g.run(), {(0, 1, AFTER): (2, 4), (1, 1, AFTER): 0})
    assert blamed(strayed.compare(good)) == ("undecided", 0, [0, 1]) and "outside its view" in str(
        strayed.compare(good)
    )
    assert blamed(captured(g.run(), {(0, 1, AFTER): 0, (1, 1, AFTER): (2, 4)}).compare(good)) == (
        "undecided",
        0,
        [0, 1],
    )
    assert blamed(captured(g.run(), {(0, 1, AFTER): 7, (1, 1, AFTER): 7}).compare(good)) == ("kernel", 0, [0])
    assert blamed(captured(g.run(), {(1, 1, AFTER): 7}).compare(good)) == ("kernel", 1, [1])


def racing(reader=copy, **options):
    g = snb.Graph()
    t, y = zeros(g, 2, "t"), zeros(g, 2, "y")
    with g.scope(manual=True):
        g.submit(fill, Output(t), 1, name="writer")
        g.submit(reader, Input(t), Output(y), name="reader")
    return g.run(**options)


@pytest.mark.parametrize("form", ["live", "saved", "measured"])
def test_a_race_is_the_cause_only_if_it_struck(form, captured):
    def compared(run):
        capture = run if form == "live" else captured(run, form=form)
        return capture.compare({("reader" if form != "measured" else "r1t1", 1): [1, 1], ("r1t0", 0): [1, 1]})

    assert blamed(compared(racing(order=["reader"]))) == ("race", 1, [0, 1])
    assert blamed(compared(racing(off_by_one, order=["writer"]))) == ("kernel", 1, [1])


def test_a_race_that_cannot_be_ruled_out_keeps_the_kernel_from_being_blamed(captured):
    untimed = captured(racing(off_by_one, order=["writer"]), form="untimed")
    assert blamed(untimed.compare(reference={"copy": copy})) == ("undecided", 1, [0, 1])


def test_a_race_that_struck_only_in_the_other_run():
    assert racing(order=["writer"]).compare(racing(order=["reader"])).first.cause == "race"


def test_timing_from_another_run_does_not_say_which_writer_came_last(tmp_path):
    g = snb.Graph()
    x = zeros(g, 2)
    tasks = [g.submit(fill, Output(x), value) for value in (1, 2)]
    in_form(g.run(order=tasks[::-1]), "untimed", tmp_path / "values")
    in_form(g.run(order=tasks), "measured", tmp_path / "timing")
    assert snb.load(tmp_path / "values", tmp_path / "timing").compare({"x": [2, 2]}).status == "unknown"
    assert snb.load(tmp_path / "timing").compare({"x": [2, 2]}).ok


def test_a_reference_works_without_an_argument_that_was_not_dumped(captured):
    g = snb.Graph()
    short = snb.kernel("aiv", name="k", signature=["in", "out"])(lambda x, y, config: np.add(x, 1, out=y))
    g.submit(short, Input(counting(g, 2)), Output(zeros(g, 2)), Input(zeros(g, 1)))
    with pytest.warns(UserWarning, match="does not describe argument 2"):
        capture = captured(g.run())
    for function in (short.function, lambda x, y: np.add(x, 1, out=y), lambda x: x + 1):
        assert capture.compare(reference={"k": function}).ok
    assert capture.compare(reference={"k": lambda x: x + 2}).first.cause == "kernel"
    for function in (lambda x, y, config: np.add(x, config[0], out=y), lambda x, config: x + config[0]):
        needy = capture.compare(reference={"k": function})
        assert needy.status == "unknown" and "argument 2, which is not in the dump" in str(needy)


def test_a_lost_record_of_a_last_writer_is_no_mismatch(captured):
    def lose(folder):
        edit(folder / "args_dump/args_dump.json", lambda d: d.update(args=d["args"][:-1]))

    assert captured(chain(), change=lose).compare(captured(chain())).status == "unknown"


@pytest.mark.parametrize("tolerance", [{"rtol": -1}, {"atol": -1}])
def test_a_negative_tolerance_is_refused(tolerance):
    with pytest.raises(ValueError, match="tol"):
        chain().compare(**tolerance)
