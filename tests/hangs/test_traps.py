"""What the driver's lines about a trap tell. They are worded as in public reports."""

import re

import pytest

import simpler_nb as snb
from simpler_nb.analysis.hangs.traps import kind_of
from simpler_nb.analysis.rules.registry import RULES
from simpler_nb.formats.upstream.log import HOST_CODES
from tests.hangs.logs import FULL_HEAP
from tests.hangs.test_logs import AS_PEOPLE_KEEP_IT

TIMEOUT = """aclrtSynchronizeStreamWithTimeout (AICPU) failed: 507018
PTO2 runtime failed: orch_error_code=0 sched_error_code=100 runtime_status=-100
PTO2 scheduler timeout sub_class=S1:running-stalled (detail=1) completed=1/5 running=1 stuck_task_id=3 stuck_core=31
"""


def trap(core, code, reason, unit="exception of aivec error"):
    first = (
        f"there is an {unit}, core id is {core}, error code = {code}, dump info: pc start: 0x1240, current: 0x1264\n"
    )
    return first + (
        f"The extend info: errcode:({code}, 0, 0) errorStr: {reason}. fixp_error0 info: 0x6\n" if reason else ""
    )


UNALIGNED = trap(7, "0x10", "Illegal instruction, which is usually caused by unaligned UUB addresses")
STOPPED = trap(2, 0, "timeout or trap error")


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (tmp_path / "run.log").write_bytes(text if isinstance(text, bytes) else text.encode())
        return snb.load(tmp_path / "run.log")

    return from_text


@pytest.mark.parametrize(
    ("text", "core", "rule"),
    [
        (UNALIGNED, 7, "unaligned_tile"),
        (trap(4, "0x4000000000000000", "VEC instruction error: the ub address out of bounds"), 4, "tile_overflow"),
        (trap(0, "0x4000000000000000", "", "exception of fftsplus aivector error"), 0, "tile_overflow"),
        (
            trap(5, 95, "The DDR address of the MTE instruction is out of range", "aicore error exception"),
            5,
            "outside_view",
        ),
        (
            trap(1, 2, "The address for the MTE instruction to write on-chip buffer is out of bounds"),
            1,
            "tile_overflow",
        ),
        (STOPPED + UNALIGNED, 7, "unaligned_tile"),
        (UNALIGNED.splitlines()[1], None, "unaligned_tile"),
    ],
)
@pytest.mark.parametrize("effect", ["", TIMEOUT])
def test_a_trap_comes_first_with_its_core_and_the_rules_for_its_cause(load, text, core, rule, effect):
    capture = load(effect + text)
    found, (finding,) = capture._execution.logged.leading_trap, capture.check().findings
    assert (found.core, kind_of(found).rules[0]) == (core, rule) and set(kind_of(found).rules) <= set(RULES)
    assert rule in finding.fix and "TIMEOUT_MS" not in finding.fix


@pytest.mark.parametrize("form", AS_PEOPLE_KEEP_IT)
def test_a_trap_reads_the_same_however_the_log_was_kept(load, form):
    found = load(AS_PEOPLE_KEEP_IT[form](UNALIGNED + TIMEOUT))._execution.logged.leading_trap
    assert (found.core, found.unit, found.code) == (7, "vector", 16) and found.reason.endswith("addresses")


@pytest.mark.parametrize("text", [STOPPED + TIMEOUT, FULL_HEAP + UNALIGNED])
def test_a_trap_does_not_hide_a_failure_that_it_cannot_have_caused(load, text):
    capture = load(text)
    assert capture._execution.logged.leading_trap is None and re.search(r"vector core \d", str(capture.check()))


def test_a_stuck_core_is_named_without_its_task(load):
    assert "core 31" in str(load(TIMEOUT.replace("stuck_task_id=3 ", "")).check())


@pytest.mark.parametrize("code", HOST_CODES)
def test_each_driver_code_is_known_even_in_a_line_that_is_not_upstream_s(load, code):
    capture = load(f"[ERROR] aclrtSynchronizeStream(stream) failed: {code} (main.cpp:122)\n")
    assert capture._execution.logged.host_code == code and "does not know" not in str(capture.check())
