"""Where the time went, and what a change would gain."""

import json
import random

import pytest
from pytest import approx

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output, examples
from simpler_nb.cli import main
from tests.analysis.planted import in_form
from tests.kernels import zeros
from tests.timed import layered, taking, with_overhead

PMU = """thread_id,core_id,task_id,func_id,core_type,pmu_total_cycles,vec_busy_cycles,event_type
0,8,0x0000000000000000,0,1,12000,3000,2
0,8,0x0000000000000001,0,1,14000,5000,2
"""


def independent(tasks, kernel, *args):
    g = snb.Graph()
    for _ in range(tasks):
        with g.scope():
            g.submit(kernel, *args)
    return g


def in_a_row(*kernels):
    g = snb.Graph()
    x = zeros(g, 4, "x")
    for kernel in kernels:
        g.submit(kernel, InOut(x))
    return g


def nonzero(timing):
    return {part: time for part, time in timing.breakdown.items() if time}


def test_a_chain_is_all_kernels():
    short, long = taking(2, "short"), taking(6, "long")
    timing = in_a_row(short, long, short).run().timing()
    assert (timing.makespan, timing.measured, nonzero(timing)) == (10, False, {"kernels": 10})
    assert [(name, row.calls, row.total, row.share) for name, row in timing.by_kernel.items()] == [
        ("long", 1, 6, 0.6),
        ("short", 2, 4, 0.4),
    ]
    assert [(each.text, each.gain) for each in timing.suggestions[:2]] == [
        ("`long` twice as fast", 3),
        ("`short` twice as fast", 2),
    ]
    assert "test_timing.py:" in timing.suggestions[0].source and "modelled" in repr(timing)


def test_too_few_cores():
    timing = independent(4, taking(10, core="aic")).run(snb.Machine(clusters=1)).timing()
    assert nonzero(timing) == {"kernels": 10, "cores": 29.875, "orchestrator": 0.125}
    assert timing.what_if(clusters=4).makespan == 10.375


def test_a_full_ring_is_a_wait_for_the_orchestrator():
    timing = independent(4, taking(10), New((256,))).run(snb.Machine(heap_bytes=1024)).timing()
    assert nonzero(timing) == {"kernels": 10, "orchestrator": 30}
    assert (timing.suggestions[0].text, timing.suggestions[0].gain) == ("rings that never fill", 29.625)


def test_kernels_shorter_than_a_submit_wait_for_the_orchestrator():
    timing = independent(20, taking(0.1)).run().timing()
    assert timing.breakdown["kernels"] == approx(0.1) and timing.what_if({"work": 2}).makespan == approx(2.425)


def test_the_chain_goes_through_a_dummy():
    g = snb.Graph()
    first = g.submit(taking(5, "first", "aic"))
    last = g.submit(taking(1), after=g.dummy(after=first))
    assert g.run().timing().chain == (first, last)


def test_a_mix_counts_each_kernel_and_is_sped_up_whole():
    g = snb.Graph()
    g.submit(snb.Mix(taking(4, "cube", "aic"), taking(4, "left"), taking(3, "right")), blocks=2)
    timing = g.run().timing()
    assert {name: row.total for name, row in timing.by_kernel.items()} == {"cube": 8, "left": 8, "right": 6}
    assert timing.suggestions[0].gain == 2 and timing.what_if({"cube": 2}).makespan == 4


def test_a_false_edge_gets_its_cost():
    g, work = snb.Graph(), taking(4)
    x = zeros(g, (16, 16), "x")
    g.submit(work, Output(x[:, 0:16:2]))
    g.submit(work, Input(x[:, 1:16:2]))
    timing, (group,) = g.run().timing(), [group for group in g.check(False).groups if "false_edge" in group.key]
    assert any(each.text == "without 1 false edge on `x`" and each.gain == 3.875 for each in timing.suggestions)
    for without in (g.edges, g.edges[0], [group], group.findings, [("r0t0", "r0t1")]):
        assert timing.what_if(without=without).makespan == 4.125


def test_a_skipped_task_stays_skipped():
    g = snb.Graph()
    g.submit(taking(9, "skipped"), when=(zeros(g, 1, dtype="int32"), 0, ">", 0))
    g.submit(taking(2))
    assert g.run().timing().what_if({"work": 2}).makespan == 1


@pytest.mark.parametrize("seed", range(6))
def test_the_parts_sum_and_a_what_if_is_the_change_itself(seed):
    rng = random.Random(seed)
    machine, schedule = snb.Machine(clusters=rng.randint(1, 3)), rng.choice([None, seed])
    timing = layered(seed).run(machine, schedule).timing()
    assert sum(timing.breakdown.values()) == approx(timing.makespan)
    assert sum(row.share for row in timing.by_kernel.values()) * timing.makespan == approx(timing.breakdown["kernels"])
    changed = timing.what_if({"k0": 3}).what_if(clusters=5)
    assert changed.makespan == approx(layered(seed, {"k0": 3}).run(snb.Machine(clusters=5), schedule).timing().makespan)
    assert not changed.measured and sum(changed.breakdown.values()) == approx(changed.makespan)


@pytest.mark.parametrize("seed", range(4))
def test_a_replay_of_recorded_times_predicts_the_change(seed, tmp_path):
    timing = in_form(layered(seed).run(snb.Machine(clusters=2)), "measured", tmp_path / "out").timing()
    assert timing.measured and timing.what_if().makespan == approx(timing.makespan)
    really = layered(seed, {"k0": 2}).run(snb.Machine(clusters=3)).timing().makespan
    changed = timing.what_if({"k0": 2}, clusters=3)
    assert changed.makespan == approx(really, rel=0.1) and not changed.measured and "Modelled" in str(changed)


def test_measured_overheads_are_kept(tmp_path):
    timing = with_overhead(in_a_row(*[taking(4)] * 3).run(), 1, tmp_path / "out").timing()
    assert nonzero(timing) == {"kernels": 12, "scheduler": 2} and timing.what_if({"work": 4}).makespan == 5
    assert "in the scheduler or the orchestrator" in str(timing) and "do not predict" in str(timing)
    assert "For 2 µs, a core was idle although" in str(timing)


def test_cores_that_idled_gain_nothing_from_more(tmp_path):
    capture = with_overhead(independent(40, taking(1)).run(snb.Machine(clusters=1)), 3, tmp_path / "out")
    timing = capture.timing()
    assert timing.what_if(clusters=8).makespan == approx(timing.makespan, rel=0.3) and not timing.breakdown["cores"]


def test_two_runs_side_by_side(tmp_path):
    slow, fast = (in_a_row(taking(1, "same"), taking(cost, "changed")).run() for cost in (7, 3))
    gap = slow.timing().against(fast)
    assert (gap.total, gap.kernels, gap.waits) == (4, {"changed": 4, "same": 0}, {})
    assert "7 ticks against 3 ticks" in str(gap) and "changed" in gap._repr_html_()
    with pytest.raises(ValueError, match="measured microseconds and the other modelled"):
        slow.timing().against(in_form(fast, "measured", tmp_path / "out"))


@pytest.mark.parametrize(
    "saved",
    [
        PMU,
        "\ufeff" + PMU.replace("\n", "\r\n"),
        "sep=;\n" + PMU.replace(",", ";").replace("000;", ".000;"),
        PMU.replace("func_id", "Func Id").replace("\n", ",note\n"),
        PMU.upper().replace(",", ", ") + ",,,\n",
    ],
)
def test_counters_by_kernel(saved, tmp_path):
    in_a_row(*[taking(1)] * 2).run().save(tmp_path / "out")
    (tmp_path / "pmu.csv").write_text(saved, "utf-8")
    timing = snb.load(tmp_path / "out", tmp_path / "pmu.csv").timing()
    assert timing.by_kernel["work"].counters == {"pmu_total_cycles": 13000, "vec_busy_cycles": 4000}
    assert "13,000" in str(timing)


def test_a_damaged_counter_file_is_named(tmp_path):
    folder = in_a_row(taking(1)).run().save(tmp_path / "out")
    (folder / "pmu.csv").write_text(PMU + "0,8,0x2,0,1,")
    with pytest.warns(UserWarning, match="pmu.csv: ignored 1 row"):
        assert snb.load(folder).timing().by_kernel["work"].counters["pmu_total_cycles"] == 13000


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"speedup": {"wrok": 2}}, "They are work"),
        ({"speedup": {"work": 0}}, "positive number"),
        ({"speedup": 2}, "maps kernels"),
        ({"clusters": 0}, "from 1 to 36"),
        ({"without": [("r0t1", "r0t0")]}, "no edge from"),
        ({"without": ["r0t0"]}, "pairs"),
    ],
)
def test_a_bad_change_is_refused(change, words):
    with pytest.raises((ValueError, TypeError), match=words):
        in_a_row(*[taking(1)] * 2).run().timing().what_if(**change)


def test_what_cannot_be_timed_says_why(tmp_path):
    with pytest.raises(ValueError, match="nothing to time"):
        snb.Graph().run().timing()
    with pytest.raises(RuntimeError, match="CHIP_SWIMLANE"):
        in_a_row(taking(1)).run(profile=snb.Profile.NONE).timing()
    untimed = in_form(in_a_row(taking(1)).run(), "untimed", tmp_path / "untimed").timing()
    assert not untimed.measured and "one tick" in untimed.notes[-1]
    in_form(in_a_row(*[taking(1)] * 2).run(), "measured", tmp_path / "out")
    (tmp_path / "out/deps.json").unlink()
    with pytest.raises(ValueError, match="--enable-dep-gen"):
        snb.load(tmp_path / "out").timing().what_if(clusters=2)


def test_names_stay_text_in_the_card():
    html = in_a_row(taking(1, "<img src=x>")).run().timing()._repr_html_()
    assert "&lt;img src=x&gt;" in html and "<img src=x>" not in html


def test_the_command(tmp_path, capsys):
    run = examples.paged_attention().graph.run()
    folder = str(run.save(tmp_path / "out"))
    assert main(["timing", folder, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["makespan"], printed["unit"], printed["measured"]) == (run.timing().makespan, "ticks", False)
    assert printed["by_kernel"]["qk"]["calls"] == 4 and printed["suggestions"][0]["gain"] > 0
    assert main(["timing", folder, "--speedup", "qk=2", "--against", folder]) == 0
    assert "less than" in capsys.readouterr().out and main(["timing", folder, "--speedup", "qk"]) == 2


def test_real_captures_agree_with_upstreams_tool(corpus):
    """That tool drops the edges of untimed tasks, so its chain is another where ours passes through one."""
    for name, about in json.loads((corpus / "captures/index.json").read_text())["captures"].items():
        if (theirs := about.get("critical_path")) and theirs["timed_tasks"] < 1000:
            capture = snb.load(corpus / "captures" / name)
            timing, ticks = capture.timing(), theirs["clock_freq_hz"] / 1e6
            assert timing.makespan * ticks == approx(theirs["makespan"], rel=1e-4)
            assert sum(timing.breakdown.values()) == approx(timing.makespan)
            assert timing.what_if().makespan == approx(timing.makespan, rel=0.05)
            direct = {(edge.pred, edge.succ) for edge in capture.edges}
            cores = {task: {span.core for span in capture.swimlane if span.task is task} for task in timing.chain}
            if all(
                (a, b) in direct or cores[a] & cores[b] for a, b in zip(timing.chain, timing.chain[1:], strict=False)
            ):
                assert timing.breakdown["kernels"] * ticks == approx(theirs["compute"], abs=10), name


@pytest.mark.parametrize("serial", [False, True])
def test_a_full_ring_is_blamed_for_what_larger_rings_would_save(serial):
    g = snb.Graph()
    shared = [InOut(zeros(g, 4))] if serial else []
    for _ in range(32):
        with g.scope():
            loaded = g.submit(taking(3, "load"), New((4,)), *shared).output
            g.submit(taking(7, "mm", "aic"), Input(loaded), *shared)
    tight, ample = g.run(snb.Machine(task_window=4)).timing(), g.run().timing()
    assert tight.breakdown["orchestrator"] >= tight.makespan - ample.makespan - 1e-9
    assert max(tight.breakdown, key=tight.breakdown.get) == ("kernels" if serial else "orchestrator")
    assert sum(tight.breakdown.values()) == approx(tight.makespan)


@pytest.mark.parametrize(("platform", "clusters", "more"), [("a2a3", 24, []), ("a2a3", 16, [24]), ("a5", 24, [36])])
def test_a_suggested_machine_is_the_same_chip(platform, clusters, more):
    timing = independent(72, taking(40, core="aic")).run(snb.Machine(platform, clusters)).timing()
    assert [int(each.text.split()[0]) for each in timing.suggestions if "clusters" in each.text] == more
