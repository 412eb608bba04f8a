"""What only the device would show. Each kernel in device/ is checked with its slip, and without it."""

import re

import numpy as np
import pytest

from simpler_nb.analysis.real_pipes import RealPipes
from simpler_nb.analysis.sync.breaches import breaches
from simpler_nb.backends.build_cache import BuildCache
from simpler_nb.backends.native import instructions
from simpler_nb.backends.native.instruction_traces import (
    MEMORIES,
    RecordedInstruction,
    Recording,
    TileAddress,
    trace_of,
)
from simpler_nb.backends.native.lines import LineTable
from simpler_nb.frontends.scene import toolchain
from simpler_nb.frontends.scene.headers import Headers
from simpler_nb.model.instructions import InstructionTrace, Step, TileUse
from tests.scenes.device_runs import FOLDER, SLIPS, live, recorded
from tests.scenes.lines import at

FOUND = {  # the findings of each slip, and the lines that they name
    "UNZEROED": (["error garbage"], "vector.cpp", ["// accumulates", "// the last store"]),
    "GROWN": (["error garbage"], "vector.cpp", ["TLOAD(loaded", "TNEG("]),
    "MASKED_LATER": (["error garbage"], "vector.cpp", ["TLOAD(loaded", "TNEG("]),
    "NO_DCCI": (["error no_writeback"], "vector.cpp", ["// stays in the cache", "TLOAD(a, in)"]),
    "SHARED_LINE": (["error mixed_stores"], "vector.cpp", ["= 7;", "TSTORE(top"]),
    "TWO_STORES": (["error pipe_barrier"], "vector.cpp", ["// the first store", "// the last store"]),
    "EVENT_NINE": (["error event_id"], "vector.cpp", ["set_flag("]),
    "OWN_SCRATCH": (["error tile_overlap", "warning reserved_memory"], "vector.cpp", ["// is still", "TROWEXPANDSUB"]),
    "OWN_FLAGS": (["error missing"], "vector.cpp", ["SetValue", "// runs on V alone"]),
    "BY_POINTER": (["error missing"], "vector.cpp", ["TLOAD(offset", "TQUANT"]),
    "UNALIGNED": (["error unaligned_tile"], "vector.cpp", ["TASSIGN(b,", "// copies"]),
    "RESERVED": (["warning reserved_memory"], "vector.cpp", ["TASSIGN(b,"]),
    "NEGATIVE": (["error negative_extent"], "vector.cpp", ["TEXPANDS(rest"]),
    "NOT_GIVEN": (["error missing_argument"], "vector.cpp", ["args[4]"]),
    "ATOMIC": (["note atomic_order"], "vector.cpp", ["AtomicAdd"]),
    "UNIT_FLAG": (["error unit_flag"], "cube.cpp", ["AccPhase::Final", "if (wrong) THEN"]),
    "SMALL_PRODUCTS": (["warning pipe_barrier"], "cube.cpp", ["TMATMUL(total", "TMATMUL_ACC"]),
    "UNPOPPED": (["error unpopped_push"], "cube.cpp", ["TPUSH"]),
    "BRANCH": (["error missing"], "branches.cpp", ["// with no event"]),
    "BUFFERS": (["error missing"], "branches.cpp", ["// holds buffer 0"]),
}
IRRELEVANT = ("redundant", "unread_output", "wrong_output")  # the scene has golden values for only one slip


def graded(report):
    return [f"{each.severity} {each.kind}" for each in report.findings if each.kind not in IRRELEVANT]


@pytest.mark.parametrize("slip", FOUND)
def test_a_slip_is_reported_with_its_lines(slip):
    report, (findings, file, lines) = recorded(slip, True).check(), FOUND[slip]
    assert graded(report) == findings
    assert all(re.search(rf"{at(file, line, FOLDER)}\b", str(report)) for line in lines)


@pytest.mark.parametrize("slip", SLIPS)
def test_the_kernel_without_its_slip_has_no_finding(slip):
    assert graded(recorded(slip, False).check()) == []


@pytest.mark.parametrize("wrong", [False, True])
@pytest.mark.parametrize("slip", SLIPS)
def test_a_live_run_has_the_findings_of_its_recording(upstream, slip, wrong):
    assert graded(live(slip, wrong).graph.check()) == graded(recorded(slip, wrong).check())


@pytest.mark.parametrize(
    ("slip", "file", "line"),
    [("HARDWARE", "hardware.cpp", "wait_flag_dev"), ("BRANCH", "branches.cpp", "// on the sim")],
)
def test_the_branch_that_did_not_run_is_named(slip, file, line):
    assert any(at(file, line, FOLDER) in reason for reason in recorded(slip, False).check().unchecked)


@pytest.mark.parametrize(("name", "kinds"), [("TADD", []), ("TROWEXPANDSUB", ["reserved"])])
def test_a_kernel_may_share_out_all_of_ub_unless_an_instruction_needs_the_end(name, kinds):
    third = TileUse("write", "third", "UB", 1, 128 << 10, 64 << 10, 1, 64 << 10, 64 << 10)
    call_trace = InstructionTrace("kernel.cpp", "a2a3", (Step("work", name, "V", None, tiles=(third,)),))
    assert [breach.kind for breach in breaches(call_trace)] == kinds


def test_the_memory_pane_has_each_tile_s_bytes_and_its_garbage():
    execution = recorded("GROWN", True)._execution
    pane = RealPipes(execution.program.tasks[0], execution.accesses.call_traces).memory()
    after_load, after_negation = ([pane.held[each] for each in pane.states[state]] for state in pane.state_of[:2])
    assert [(each.name, each.start, each.end, each.use) for each in after_load] == [("loaded", 0, 1024, "written")]
    assert [(each.name, each.use, each.garbage_share) for each in after_negation] == [
        ("loaded", "read", 0.5),
        ("negated", "written", 0.5),
    ]
    assert all("columns 8:16" in each.garbage for each in after_negation)


def test_an_order_of_atomic_adds_that_fails_the_test_is_a_warning(upstream):
    cancelling = [value for value in (1e8, -1e8, 1.0, 0.0) for _ in range(64)]
    assert graded(live("ATOMIC", True, cancelling).graph.check()) == ["warning atomic_order"]


def test_ties_are_told_from_a_value_that_is_one_step_off(upstream):
    golden, run = np.floor(np.arange(256).reshape(16, 16) / 2 + 0.5), live("TIES", True).graph.run()
    assert live("TIES", False).graph.run().compare({"y": golden}).ok
    first = run.compare({"y": golden}).first
    assert (
        first.cause == "rounding" and "CAST_RINT" in str(first) and at("vector.cpp", "CAST_RINT", FOLDER) in str(first)
    )
    golden[0, 4] += 1  # from 2 to 3, although it is another element that holds 2.5
    assert run.compare({"y": golden}).first.cause == "kernel"


def test_the_first_infinity_and_the_first_nan_are_found_in_an_earlier_task(upstream):
    first = live("OVERFLOW", True).graph.run().compare({"y": np.ones((16, 16))}).first
    assert re.findall(r"vector\.cpp:\d+", str(first)) == [at("vector.cpp", name, FOLDER) for name in ("TEXP(", "TDIV(")]


# pto-isa's instructions that the report lists as not checked, wherever their operands are.
NOT_MODELLED = {"TPRINT", "TALLOC", "TBROADCAST", "TREDUCE"}
PLACES = (("UB", "UB"), ("UB", "GM"), ("L0A", "L1"))
SYNC_CALL = re.compile(
    r"\b((?:set|wait|get|rls|ffts|pipe|mem)_\w*(?:flag\w*|_buf|intra_block|cross_core\w*|barrier|bar)|dcci|dsb)\("
)


def is_modelled(name, lines):
    """Whether a call of this instruction becomes steps on known pipes. If not, the trace must name it as unknown."""
    form, step = (
        instructions.Form(0, name, "dst src", ""),
        RecordedInstruction(0, 0, (0, 0, 0), (0, 1), (), False, -1, -1),
    )
    unknown = []
    for chip in ("a2a3", "a5"):
        for memories in PLACES:
            places = [TileAddress(MEMORIES.index(memory), 1, 0, 32, 1, 32, 32, ()) for memory in memories]
            call_trace = trace_of(Recording(True, [step], [form], places, []), chip, lines)
            assert call_trace.steps or name in instructions.WITHOUT_EFFECT | {"TSYNC"}
            unknown.append(call_trace.unknown == (name,))
    return not all(unknown)


def test_every_instruction_of_pto_isa_is_modelled_or_reported_as_not_checked(upstream):
    texts = [(upstream / "build/pto-isa/include" / name).read_text() for name in toolchain.HEADERS]
    probed = [name for text in texts for name in re.findall(r'SNB_PROBE\("(\w+)"', toolchain.with_probes(text))]
    assert len(probed) == sum(len(re.findall(r"^PTO_INST\b", text, re.MULTILINE)) for text in texts) > 200
    lines = LineTable("", "kernel.cpp", ())
    assert {name for name in set(probed) if not is_modelled(name, lines)} == NOT_MODELLED


def test_every_sync_primitive_of_pto_isa_is_recorded_or_makes_a_kernel_not_checked(upstream):
    """A primitive that the simulator defines as nothing, and that we do not record, would go unseen."""
    isa, description = upstream / "build/pto-isa/include/pto", live("BRANCH", False)._opened.description
    on_device, on_cpu = (
        "\n".join(file.read_text() for folder in folders for file in (isa / folder).rglob("*.h*"))
        for folders in (("npu", "comm"), ("cpu", "common"))
    )
    ours = "\n".join(file.read_text() for file in (toolchain.SHIMS / "include").glob("*.hpp"))
    primitives = {*SYNC_CALL.findall(on_device), "get_buf", "rls_buf", "set_cross_core"}
    others = {name for name in primitives if not re.search(rf"#define {name}\(.*snb", ours)}
    assert {"set_flag", "dcci", "get_buf"} <= primitives - others and "wait_flag_dev" in others
    tools = toolchain.Toolchain(description, Headers(description.checkout), BuildCache())
    for name in others:
        assert not re.search(rf"(define|void)\s+{name}\(", on_cpu), name
        assert tools.needs_hardware(f"kernel.cpp:1:1: error: '{name}' was not declared in this scope"), name
