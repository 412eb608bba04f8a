"""What a log tells, alone and beside its program."""

import gzip
import io
import json
import re
import textwrap
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import simpler_nb as snb
from simpler_nb.targets.target import DEFAULT_TARGET
from tests.analysis.planted import in_form
from tests.hangs.logs import FULL_HEAP, STALL, six_temporaries, three_in_a_row
from tests.kernels import nothing, steps_of, verdicts

OTHER_THREAD = "[INFO] poll: thread 3 saw 12 cores\n"
AS_PEOPLE_KEEP_IT = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "colour": lambda text: re.sub(r"(FATAL|STALL|\d{4})", "\x1b[1;31m\\1\x1b[0m", text),
    "terminal": lambda text: re.sub(r"(.{37})(?=.)", "\\1\n", text),
    "mail": lambda text: textwrap.indent("\n".join(map(textwrap.fill, text.splitlines())), "> "),
    "timed": lambda text: textwrap.indent(text, "2026-03-04 10:11:12.131 [T0x7f6c98] "),
    "grep": lambda text: "".join(f"{number}:{line}\n" for number, line in enumerate(text.splitlines(), 90)),
    "threads": lambda text: text.replace("\n", f"\n{OTHER_THREAD}"),
    "newer": lambda text: text.replace("fanin_refcount", "fanin_met").replace("PTO2 runtime", "simpler runtime"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "latin-1": lambda text: f"café\n{text}".encode("latin-1"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


def told(*sources):
    return str(snb.load(*sources).check())


def test_a_full_heap_alone(log):
    report = snb.load(log(FULL_HEAP)).check()
    assert not report.ok and [finding.kind for finding in report.findings] == ["fault"]
    for words in ("code 2 (HEAP_RING_DEADLOCK)", "ring 1", "4,096 of 4,096 heap bytes", "r1t4", "r1t0", "ring_heap"):
        assert words in str(report)


def test_a_stall_alone(log):
    text = told(log(STALL))
    assert "code 100 (SCHEDULER_TIMEOUT)" in text and "1 of 3 tasks had completed" in text
    assert re.search(r"r1t1.* is running on core 11", text) and re.search(r"r1t2.* waits for 1 producer", text)


@pytest.mark.parametrize("text", [FULL_HEAP, STALL], ids=["heap", "stall"])
@pytest.mark.parametrize("way", AS_PEOPLE_KEEP_IT)
def test_it_reads_the_same_however_it_was_kept(log, text, way):
    assert told(log(text)) == told(log(AS_PEOPLE_KEEP_IT[way](text)))


@pytest.mark.parametrize("code", DEFAULT_TARGET.fault_names)
def test_each_code_is_explained_from_its_last_line(log, code):
    (finding,) = snb.load(log(f"PTO2 runtime failed with rc=-{code}")).check().findings
    assert f"code {code} ({DEFAULT_TARGET.fault_names[code]}): " in str(finding) and finding.fix


@pytest.mark.parametrize(
    ("fragment", "words", "never"),
    [
        ("  Heap ring 2: top=1024, tail=3072, size=8192, used=6144", "6,144 of 8,192 heap bytes", "ring 1"),
        ("Task ring 3: current=70, last_alive=7, active=63/64 (98.4%)", "FLOW_CONTROL_DEADLOCK", "HEAP_RING"),
        ("BLOCKED: tasks=9/64, heap=512/4096, on=heap, spins=10000", "had not given up yet", "512 of"),
        ("STUCK-WAIT ring=0 task_id=7 kernel_id=2 refcount=1 fanin=3", "waits for 2 producers", "is running"),
        ("[STALL thread=1 idle_iterations=5] TIMEOUT_EXIT after_idle_iterations=5", "--log-level debug", "S1"),
        ("RuntimeError: run failed with code 507018", "does not show the cause", "DEADLOCK"),
        ("FATAL(code=9): 7 is too many", "“7 is too many”", "ring"),
    ],
)
def test_a_fragment_gives_what_it_holds_and_no_more(log, fragment, words, never):
    text = str(snb.load(log(fragment)).check().findings[0])
    assert words in text and not re.search(rf"\b{never}", text)


@given(st.integers(0, len(FULL_HEAP + STALL)), st.integers(1, 400))
def test_any_cut_is_explained_or_refused_and_never_clean(tmp_path_factory, start, length):
    (path := tmp_path_factory.getbasetemp() / "cut.log").write_text((FULL_HEAP + STALL)[start : start + length])
    try:
        assert not snb.load(path).check().ok
    except ValueError as error:
        assert "cut.log" in str(error)


@pytest.mark.parametrize("text", ["", "all is well\n", "cycles=507018\n"])
def test_a_file_with_no_failure_is_refused_by_name(log, text):
    with pytest.raises(ValueError, match=r"run\.log .*--log-level debug"):
        snb.load(log(text))


def test_a_run_that_was_blocked_and_then_passed_has_no_fault(log):
    with pytest.raises(ValueError, match="then it finished"):
        snb.load(log(f"{FULL_HEAP.splitlines()[1]}\nPASSED\n"))


def test_of_two_failures_the_first_is_explained(log):
    capture = snb.load(log(FULL_HEAP + FULL_HEAP.replace("ring=1", "ring=2").replace("4096", "8192")))
    assert "8,192" not in str(capture.check()) and "1 more failure" in capture.notes[-1]


def test_a_long_log_is_streamed(log):
    path = log(OTHER_THREAD * 1_500_000 + FULL_HEAP + OTHER_THREAD * 1_500_000)
    tracemalloc.start()
    text, peak = told(path), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 4 and text == told(log(FULL_HEAP))


def test_beside_its_graph_the_model_meets_the_same_fault(log):
    g = six_temporaries()
    capture = snb.load(log(FULL_HEAP), g)
    text = str(capture.check())
    assert "the model stops in the same way" in text and "with g.scope():  # pins the ring" in text
    assert '"ring_heap": 6144' in text and "PTO2_RING" not in text
    g.run(snb.Machine(heap_bytes=6144))
    with pytest.raises(snb.Fault):
        g.run(snb.Machine(heap_bytes=5120))
    debugger = capture.debug()
    assert debugger.position == debugger.steps and sorted(steps_of(capture, "submit")) == [0, 1, 2, 3]


def test_beside_another_program_it_says_so(log):
    capture = snb.load(log(FULL_HEAP), three_in_a_row())
    assert "the model runs to its end" in " ".join(capture.notes) and "same way" not in str(capture.check())
    assert "another program" in " ".join(snb.load(log(STALL), six_temporaries()).notes)


def test_a_program_that_fails_alike_but_lacks_the_log_s_task_gets_no_size(log):
    g = snb.Graph()
    with g.scope():
        for _ in range(2):
            g.submit(nothing, snb.New(1024))
    capture = snb.load(log(FULL_HEAP), g)
    assert "The graph has no r1t4" in " ".join(capture.notes) and '"ring_heap": ' not in str(capture.check())


@pytest.mark.parametrize("named", ["deps.json", ""])
def test_beside_a_good_run_it_names_kernels_and_what_they_wait_for(log, tmp_path, named):
    in_form(three_in_a_row().run(), "measured", tmp_path / "good")
    capture = snb.load(log(STALL), tmp_path / "good" / named)
    assert re.search(r"`copy` r1t2 waits for `bump` r1t1", str(capture.check()))
    assert ("unfinished", 1) in verdicts(capture.check())
    assert list(steps_of(capture, "complete")) == [0] and capture.compare().status == "unknown"


def test_a_log_is_found_in_a_folder(log, tmp_path):
    assert told(log(STALL, "out/logs/device-0.log")) == told(tmp_path / "out")


def test_the_commands(log, command, monkeypatch, tmp_path):
    status, printed = command("check", log(STALL), "--json")
    assert status == 1 and {group["findings"][0]["kind"] for group in json.loads(printed)["groups"]} == {
        "fault",
        "unfinished",
    }
    assert command("compare", log(STALL))[0] == 1
    assert command("report", log(STALL), "-o", tmp_path / "page.html")[0] == 0
    assert command("check", log("hello"))[0] == 2
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FULL_HEAP.encode())))
    status, printed = command("check", "-")
    assert status == 1 and "HEAP_RING_DEADLOCK" in printed


def test_its_words_stay_text(log, tmp_path):
    capture = snb.load(log("FATAL(code=9): <img src=x onerror=alert(1)>"))
    page = capture.to_html(tmp_path / "page.html").read_text()
    assert "&lt;img" in capture.check()._repr_html_() and "<img src=x" not in page


def test_a_real_log(corpus):
    text = told(corpus / "planted/ring_deadlock/log.txt")
    assert "r1t23" in text and "32,768 of 32,768 heap bytes" in text and "its scope has not ended" in text


@pytest.mark.parametrize(
    ("line", "code", "host_code"),
    [
        ("RuntimeError: simpler_init failed with code -1", None, -1),
        ("RuntimeError: register_callable failed with code -5", None, -5),
        ("RuntimeError: prepare_native_run failed with code -2 (run_id=1)", None, -2),
        ("RuntimeError: prepare_native_run failed with code -5 (run_id=1)", 5, None),
        ("RuntimeError: finalize_native_run failed with code -1 (run_id=1)", None, -1),
        ("RuntimeError: finalize_native_run failed with code -2 (run_id=1)", 2, None),
        ("RuntimeError: finalize_native_run failed with code -1000", None, -1000),
        ("RuntimeError: finalize_native_run failed with code 507000", None, 507000),
        ("RuntimeError: copy_to failed with code 107022", None, 107022),
        ("FATAL: Graph Heap Exhausted!\nRuntimeError: prepare_native_run failed with code -2", 2, -2),
    ],
)
def test_an_error_on_the_host_is_not_taken_for_a_fault_of_the_runtime(log, line, code, host_code):
    capture = snb.load(log(line))
    assert (capture._execution.logged.code, capture._execution.logged.host_code) == (code, host_code)
    assert [finding.kind for finding in capture.check().findings] == ["fault"]


@pytest.mark.parametrize(
    ("code", "name"), [(4, "FANIN_CAPACITY_EXCEEDED"), (12, "SUBMIT_CAPACITY"), (107, "NON_FINITE"), (42, "UNKNOWN")]
)
def test_a_later_code_has_its_later_name_and_an_unknown_one_is_not_guessed(log, code, name):
    (finding,) = snb.load(log(f"simpler runtime failed with rc=-{code}")).check().findings
    assert name in str(finding) and "rt_report_fatal" not in str(finding)


@pytest.mark.parametrize(("written", "ids"), [("0x10000000c", [1 << 32 | 12]), ("0x0", [0]), ("0x" + "f" * 16, [])])
def test_a_hexadecimal_task_id_is_read(log, written, ids):
    logged = snb.load(log(f"TIMEOUT_EXIT sub_class=S1 stuck_task_id={written} stuck_core=24"))._execution.logged
    assert [task.id for task in logged.tasks] == ids


def test_the_later_report_of_too_many_tasks_is_read_from_a_rank_s_folder(log):
    path = log("FATAL: Graph Too Large!\n  Tasks:      used=1000/1000\n", "rank0/d0/host.4242.log")
    logged = snb.load(path.parents[2])._execution.logged
    assert (logged.code, logged.on_host, logged.ring.task_window, logged.ring.refused) == (3, True, 1000, 1000)
