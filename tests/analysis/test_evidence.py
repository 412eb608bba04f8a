"""Seeded properties of verdicts: no match and no cause without evidence, and no silent race."""

import random
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simpler_nb as snb
from simpler_nb import InOut, Input, New, NoDep, Output
from tests.analysis.planted import BUGS, FORMS, Pipeline, edit, in_form

SEEDS = range(4)


def comparisons(seed, bug, form, folder):
    bad, good = Pipeline(seed, bug), Pipeline(seed, bug, planted=False)
    subject, right = in_form(bad.run(), form, folder / "bad"), good.run()
    last = {"bind": {"out": (subject.tasks[-1], 1)}} if form not in ("live", "saved") else {}
    yield "a good run", subject.compare(in_form(right, form, folder / "good"))
    yield "golden", subject.compare({"out": right["out"], "in__x": right["x"]}, **last)
    yield "both", subject.compare({"out": right["out"], "in__x": right["x"]}, reference=bad.reference, **last)
    if form == "live":
        yield "submission order", subject.compare()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_gets_its_true_cause_or_none(bug, form, tmp_path, seeds=SEEDS):
    for seed in seeds:
        culprits = {task.id for task in Pipeline(seed, bug).culprits}
        for evidence, comparison in comparisons(seed, bug, form, tmp_path / str(seed)):
            first, said = comparison.first, f"seed {seed}, against {evidence}: {comparison}"
            if evidence == "submission order" and bug in ("kernel", "input", "view"):
                assert comparison.ok, said
                continue
            assert comparison.status == "mismatch" or (comparison.status == "unknown" and form == "untimed"), said
            allowed = {bug, "undecided"} | ({"view"} if bug == "unwritten" else set())
            allowed |= (
                {"input"} if evidence == "both" and bug in ("view", "unwritten") else set()
            )  # every kernel is cleared
            assert first is None or first.cause in allowed, said
            if first and culprits and first.cause != "input" and evidence != "both":
                assert culprits & {task.id for task in first.suspects}, said


@pytest.mark.parametrize("form", ["live", "saved", "measured"])
@pytest.mark.parametrize("bug", ["kernel", "input", "view", "race", "stale"])
def test_a_good_run_settles_the_cause(bug, form, tmp_path, seeds=SEEDS):
    for seed in seeds:
        _, comparison = next(comparisons(seed, bug, form, tmp_path / str(seed)))
        assert comparison.first.cause == bug, f"seed {seed}: {comparison}"


@pytest.mark.parametrize("form", FORMS)
def test_two_right_runs_match_whatever_their_schedules(form, tmp_path, seeds=SEEDS):
    for seed in seeds:
        runs = [in_form(Pipeline(seed).run(seed=n), form, tmp_path / f"{seed}-{n}") for n in (1, 2)]
        assert runs[0].compare(runs[1]).ok and runs[0].check().ok, seed


def thin_out(folder, rng):
    """Remove files, and records from files. The counters are mended too, so that they give nothing away."""
    doomed = {"task": rng.random() < 0.5, "stage": rng.choice(["before_dispatch", "after_completion", None])}

    def without_records(document):
        rows = document["args"]
        tasks = rng.sample(sorted({row["task_id"] for row in rows}), 2 * doomed["task"])
        kept = [
            row
            for row in rows
            if row["task_id"] not in tasks and (row["stage"] != doomed["stage"] or rng.random() < 0.3)
        ]
        document.update(args=kept, total_args=len(kept))

    edit(folder / "args_dump/args_dump.json", without_records)
    edit(folder / "chip_swimlane_records.json", lambda d: d.update(aicore_tasks=d["aicore_tasks"][: rng.randrange(40)]))
    for path in sorted(folder.rglob("*.*")):
        if rng.random() < 0.25:
            path.unlink()


@pytest.mark.parametrize("bug", BUGS)
def test_runs_that_differ_never_match_whatever_is_removed(bug, tmp_path, seeds=range(12)):
    for seed in seeds:
        folders = [Pipeline(seed, bug, planted).run().save(tmp_path / f"{seed}-{planted}") for planted in (True, False)]
        for nth, folder in enumerate(folders):
            thin_out(folder, random.Random(seed + nth * (seed % 2)))  # every other time, the same from both
        try:
            with warnings.catch_warnings(action="ignore"):
                bad, good = map(snb.load, folders)
        except ValueError:  # nothing is left
            continue
        assert not bad.compare(good).ok and not good.compare(bad).ok, seed


KERNELS = {
    "add": lambda a, b: np.add(b, a.sum(), out=b),
    "relu": lambda a, b: b[:1].fill(a[-1] if a[-1] > 0 else 0),
    "floor": lambda a, b: np.maximum(b, 2, out=b),
    "first": lambda a, b: b[:1].fill(5),
    "last": lambda a, b: b[-1:].fill(a[0] + 7),
    "blocks": lambda a, b, *, block: b[block.index % len(b) :][:1].fill(a[(block.index + 1) % len(a)] + 1),
}
_PART = st.tuples(st.integers(0, 2), st.sampled_from([np.s_[:], np.s_[:2], np.s_[2:], np.s_[1:3]]))
_TAGS = st.tuples(st.sampled_from([Input, Input, NoDep, InOut]), st.sampled_from([InOut, InOut, NoDep, Output]))
_TASK = st.tuples(st.sampled_from(sorted(KERNELS)), _PART, _PART, _TAGS, st.booleans(), st.booleans())


@settings(max_examples=150)
@given(st.lists(_TASK, min_size=1, max_size=3))
def test_if_a_schedule_changes_an_output_the_report_says_so(tasks):
    g = snb.Graph()
    tensors = [g.tensor(np.zeros(4, "float32")), g.tensor(np.arange(4, dtype="float32"))]
    tensors.append(g.alloc(New(4, fill=0)).output)
    for name, source, target, tags, manual, ordered in tasks:
        args = [tag(tensors[tensor][part]) for tag, (tensor, part) in zip(tags, (source, target), strict=True)]
        with g.scope(manual=manual):
            kernel, after = snb.kernel("aiv", name=name)(KERNELS[name]), g.tasks[-1:] if ordered else ()
            g.submit(kernel, *args, after=after, blocks=2 if name == "blocks" else 1)
    if all(group.severity == "note" for group in g.check().groups):
        assert len(g.explore(12).outcomes) == 1
