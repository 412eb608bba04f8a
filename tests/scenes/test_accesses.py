"""What real kernels touch in global memory."""

import numpy as np
import pytest

import simpler_nb as snb
from tests.scenes.lines import at, kinds, only, portable

pytestmark = pytest.mark.filterwarnings("ignore:Kernel `")


@pytest.fixture
def report_of(workshop, tmp_path):
    """Each report is also the one that a colleague gets from the saved run."""

    def report(case, n=0, **options):
        scene = workshop(case, n, **options)
        scene.graph._catalog.test = None  # few of these programs compute the golden values
        found, saved = scene.graph.check(), snb.load(scene._run().save(tmp_path / "run")).check()
        assert [str(group) for group in saved.groups] == [portable(group) for group in found.groups]
        assert found._repr_html_()
        return found

    return report


@pytest.mark.parametrize(
    ("n", "words", "line"),
    [
        (5, "writes out[3:4, 0:1], outside its view out[1:3]", "// past the view"),
        (6, "reads element 6,400 of `a`, which has 64", "// past the buffer"),
        (9, "writes out[0:1, 0:1], outside its view out[1:3]", "// forgets the offset"),
    ],
)
def test_an_access_outside_the_view_is_stopped_and_named(workshop, report_of, n, words, line):
    text = str(only(report_of("misbehaving", n), "outside_view"))
    assert words in text and at("misbehave.cpp", line) in text
    with pytest.raises(snb.KernelError) as raised, pytest.warns(UserWarning, match="not the final value"):
        try:
            workshop("misbehaving", n).verify()
        except snb.KernelError as error:
            assert not error.run["out"].any()
            raise
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("n", "part", "line"),
    [(16, "[3:4, 0:1]", "// copies bytes"), (17, "[48:63]", "// copies bytes"), (18, "[48:63]", "// sets bytes")],
)
def test_memcpy_and_memset_are_watched_in_a_header_too(report_of, n, part, line):
    text = str(only(report_of("misbehaving", n), "outside_view"))
    assert f"{part}, outside its view" in text and at("rows.hpp", line) in text


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("row < out->shapes[0]", "row <= out->shapes[0]", "writes out[3], outside its view out[1:3]"),
        (" + out->start_offset", "", "writes out[0], outside its view out[1:3]"),
    ],
)
def test_a_tile_store_outside_the_view_is_named_by_its_line(report_of, edited, old, new, words):
    finding = only(report_of("tiles", folder=edited("scale.cpp", old, new)), "outside_view")
    assert words in str(finding) and at("scale.cpp", "TSTORE") in str(finding) and "<img" in finding._repr_html_()


def test_a_load_past_the_view_but_inside_the_buffer_is_a_note(report_of, edited):
    report = report_of("tiles", folder=edited("scale.cpp", " + in->start_offset", ""))
    assert report.ok and at("scale.cpp", "TLOAD") in str(only(report, "padding_read"))
    assert "adds start_offset" in only(report, "padding_read").fix


def test_a_wrong_tag_gives_the_line_and_the_tag_to_use(report_of):
    written = only(report_of("misbehaving", 7), "input_write")
    assert at("misbehave.cpp", "// writes its input") in str(written) and "args.add_inout(in);" in written.fix
    read = only(report_of("output_is_read"), "undeclared_read")
    assert at("misbehave.cpp", "// reads its output") in str(read) and "args.add_inout(g.out);" in read.fix
    assert "signature" not in kinds(report_of("output_is_read"))
    assert "undeclared_read" not in kinds(report_of("misbehaving", 8))


@pytest.mark.parametrize(
    ("n", "found"),
    [
        (10, {("block_race", "error")}),
        (11, {("block_race", "error")}),
        (12, {("cache_line", "warning")}),
        (13, set()),
        (15, {("block_race", "warning")}),
    ],
)
def test_blocks_are_judged_by_what_each_touches(report_of, n, found):
    assert {(finding.kind, finding.severity) for finding in report_of("misbehaving_blocks", n).findings} == found


@pytest.mark.parametrize(
    ("n", "keys"),
    [
        (0, {("manual:out:error", "error")}),
        (1, {("apart:out", "note"), ("cache_line:out", "warning")}),
        (2, {("apart:out", "note")}),
        (3, {("commute:out", "note")}),
    ],
)
def test_unordered_tasks_are_judged_by_what_each_touches(report_of, n, keys):
    assert {(group.key, group.severity) for group in report_of("side_by_side", n).groups} == keys


def test_a_dropped_dependency_in_a_manual_scope_is_an_error_with_a_witness(workshop):
    scene = workshop("manual", 2)
    race = only(scene.graph.check(), "raw")
    assert race.severity == "error" and not race.witness().compare(scene.golden).ok


def test_an_edge_between_kernels_that_never_meet_gets_the_narrower_views(report_of):
    fix = only(report_of("wide_views"), "false_edge").fix
    assert "`out[0:1, 0:1]`" in fix and "shift the kernel's own indices" in fix


def test_a_race_on_what_is_read_beyond_a_view_has_a_witness(workshop):
    scale, g = workshop("tiles").kernels["SCALE"], snb.Graph()
    ones, middle, out = (g.tensor(np.full((2, 16), value, "float32")) for value in (1, 0, 0))
    g.submit(scale, snb.Input(ones[1:]), snb.Output(middle[1:]))
    g.submit(scale, snb.Input(middle[:1]), snb.Output(out))  # it reads as many rows as it writes
    race = only(g.check(), "raw")
    assert race.severity == "error" and race.witness().compare().first.cause == "race"


def test_a_store_to_an_input_still_needs_its_flag(workshop):
    scale, g = workshop("tiles").kernels["SCALE"], snb.Graph()
    g.submit(scale, *(snb.Input(g.tensor(np.ones((1, 16), "float32"))) for _ in range(2)))
    found = kinds(g.check(), "error", "note")
    assert "input_write" in found and "redundant" not in found


def test_a_kernel_on_the_other_kind_of_core_is_a_warning(report_of, edited):
    folder = edited("orchestration.cpp", "rt_submit_aiv_task(SCALE", "rt_submit_aic_task(SCALE")
    assert at("orchestration.cpp", "rt_submit_aiv_task(SCALE") in str(
        only(report_of("tiles", folder=folder), "wrong_core")
    )


def test_a_kernel_that_only_reads_its_inout_neither_holds_up_nor_feeds_a_reader(workshop):
    scale, g = workshop("tiles").kernels["SCALE"], snb.Graph()
    x, y, z = (g.tensor(np.ones((1, 16), "float32")) for _ in range(3))
    g.submit(scale, snb.InOut(x), snb.Output(y))
    reader = g.submit(scale, snb.Input(x), snb.Output(z))
    assert only(g.check(), "false_edge").tasks == g.tasks
    assert list(g.run().compare({z: np.zeros((1, 16))}).first.suspects) == [reader]


def test_the_banner_sends_a_wrong_input_tag_to_the_orchestration(workshop):
    scene = workshop("misbehaving", 7)
    (fix,) = only(scene.graph.check(), "input_write")._message.fixes
    banner = scene._run()._session(None).scene.verdicts.banner.text
    assert fix.at.place == "orchestration.cpp"
    assert str(fix.at) in banner
    assert "misbehave.cpp" not in banner
