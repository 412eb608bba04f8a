"""The pipes and flags of real kernels. `n` picks the slip in the workshop's pipes.cpp."""

import re

import pytest

from simpler_nb.backends.native import instructions
from simpler_nb.backends.native.instructions import Form
from simpler_nb.frontends.scene import toolchain
from tests.scenes.lines import at, only, portable
from tests.scenes.pipe_runs import SLIPS, recorded


def graded(report):
    return [(finding.kind, finding.severity) for finding in report.findings]


@pytest.mark.parametrize(
    ("n", "found", "lines", "fix"),
    [
        (1, ("missing", "error"), ["TADDS(result", "TSTORE"], "wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0);"),
        (2, ("unmatched", "error"), ["// after the load"], "set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);"),
        (3, ("unmatched", "error"), ["slip == LEFT_OVER"], "wait_flag(PIPE_V, PIPE_MTE2, EVENT_ID3);"),
        (4, ("missing", "error"), ["TLOAD", "TADDS(half_way", "// from the wrong pipe"], "Replace the set_flag"),
        (5, ("vector_barrier", "warning"), ["TADDS(half_way", "TADDS(result"], "pipe_barrier(PIPE_V);"),
        (6, ("tile_overlap", "error"), ["TLOAD", "TADDS(half_way"], "further apart"),
        (7, ("tile_overflow", "error"), ["TADDS(result"], "lower address"),
        (8, ("missing", "error"), ["TSTORE"], "wait_flag(PIPE_MTE3, PIPE_S, EVENT_ID0);"),
        (9, ("redundant", "note"), ["// not needed"], ""),
    ],
)
def test_each_slip_is_reported_once_with_its_lines_and_its_fix(n, found, lines, fix):
    report = recorded(n).check()
    assert graded(report) == [found] and fix in (report.findings[0].fix or "")
    assert all(at("pipes.cpp", line) in str(report) for line in lines) and "in 2 calls" in str(report)


@pytest.mark.parametrize("n", SLIPS)
def test_the_saved_runs_give_the_report_of_a_live_one(workshop, n):
    assert portable(workshop("on_pipes", n).graph.check()) == str(recorded(n).check())


def test_a_right_kernel_is_clean():
    report = recorded(0).check()
    assert report.ok and not report.findings and not report.unchecked


def test_a_missing_flag_still_matches_on_a_cpu(workshop):
    assert workshop("on_pipes", 1).verify().ok


def test_the_offered_flags_mend_the_source(workshop, edited):
    findings = workshop("on_pipes", 10).graph.check().findings
    assert [finding.kind for finding in findings] == ["missing", "missing"]
    for finding in findings:
        number, code = re.search(r"before \S*pipes.cpp:(\d+)\.\s+(.*)", finding.fix).groups()
        line = (edited() / "pipes.cpp").read_text().split("\n")[int(number) - 1]
        edited("pipes.cpp", line, f"{code} {line}")
    assert workshop("on_pipes", 10, edited()).graph.check().ok


def test_an_id_that_is_open_is_not_offered_and_an_unknown_instruction_is_named(workshop, edited):
    edited("pipes.cpp", "    for (uint32_t row", "    set_flag(PIPE_V, PIPE_MTE3, EVENT_ID0); for (uint32_t row")
    edited(
        "pipes.cpp", "    if (slip == LEFT_OVER)", "    wait_flag(PIPE_V, PIPE_MTE3, EVENT_ID0); if (slip == LEFT_OVER)"
    )
    folder = edited("pipes.cpp", "    if (slip == EARLY_RETURN)", "    TPRINT(result); if (slip == EARLY_RETURN)")
    report = workshop("on_pipes", 1, folder).graph.check()
    assert "set_flag(PIPE_V, PIPE_MTE3, EVENT_ID1);" in only(report, "missing").fix
    assert any("TPRINT are not known" in reason for reason in report.unchecked)


def test_every_instruction_of_upstreams_examples_is_known(upstream):
    headers = (upstream / "build/pto-isa/include" / name for name in toolchain.HEADERS)
    defined = {name for header in headers for name, _ in toolchain._INSTRUCTION.findall(header.read_text())}
    sources = (file.read_text() for file in (upstream / "examples").rglob("*.cpp"))
    used = defined & {name for text in sources for name in re.findall(r"\b([A-Z][A-Z_0-9]+)\s*[(<]", text)}
    used -= instructions.WITHOUT_EFFECT | instructions.THROUGH_A_TILE
    places = (["UB", "UB"], ["UB", "GM"], ["L0A", "L1"])
    unknown = [n for n in used if not any(instructions.pipe_of(Form(0, n, "dst src", ""), p, "a2a3") for p in places)]
    assert {"TPUSH", "TPOP", "TMATMUL_ACC"} < used and unknown == []


def test_calls_that_differ_only_in_their_data_share_one_pattern(workshop):
    call_traces = workshop("tiles", 49)._run()._backend.observe().call_traces
    assert list(call_traces.calls.values()) == [50] and len({id(own) for own in call_traces.of_task.values()}) == 1
