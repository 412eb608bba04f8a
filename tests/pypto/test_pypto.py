"""PyPTO programs. Most tests use recordings. Those that compile need upstream, and the last ones need PyPTO too."""

import json
import os
import subprocess
import warnings

import pytest

import simpler_nb as snb
from simpler_nb.formats.pypto.kernels import kernel_origins
from simpler_nb.formats.pypto.orchestration import orchestration_origins
from tests.pypto.recording import BUGS, MODEL, edited, unpack
from tests.scenes.lines import at, kinds, only

KERNEL = "build/kernels/aiv/square.cpp"


@pytest.fixture
def recorded(tmp_path):
    return unpack(tmp_path)


@pytest.fixture
def open_build(recorded):
    if not os.environ.get("SIMPLER_PYTHON"):
        pytest.skip("SIMPLER_PYTHON is not set")

    def opened(file=None, old="", new=""):
        if file:
            assert old in (recorded / file).read_text()
            (recorded / file).write_text((recorded / file).read_text().replace(old, new, 1))
        with warnings.catch_warnings(action="ignore"):
            return snb.scene(recorded / "build")

    return opened


@pytest.fixture
def open_script(tmp_path, monkeypatch):
    if not os.environ.get("PYPTO_PYTHON"):
        pytest.skip("PYPTO_PYTHON is not set")
    monkeypatch.chdir(tmp_path)
    return lambda name, *change: snb.scene(edited(tmp_path / name, *change), python=os.environ["PYPTO_PYTHON"])


def line(text):
    return at(MODEL.name, text, MODEL.parent)


def places(finding):
    return [str(frame) for location in finding._message.locations for frame in location.frames]


def test_each_instruction_leads_to_its_python_line_and_names(recorded):
    origins, text = kernel_origins(recorded / KERNEL), (recorded / KERNEL).read_text().splitlines()
    found = {text[number - 1].strip().partition("(")[0]: str(origin) for number, origin in origins.lines.items()}
    store = line("pl.mul(")
    assert found == {"TLOAD": line("band = "), "TADDS": line("moved = "), "TMUL": store, "TSTORE": store}
    assert set(origins.names[min(origins.lines)].values()) == {"x", "band", "moved", "squares"}


def test_each_task_leads_to_its_block_or_its_call(recorded):
    origins = orchestration_origins(recorded / "build/orchestration/model.cpp")
    assert list(map(str, origins.lines.values())) == [line("pl.at("), line("add_into(squares"), line("add_into(x")]


def test_a_line_that_is_not_certain_is_not_given(recorded):
    kernel = recorded / KERNEL
    kernel.write_text(kernel.read_text().replace("  TMUL(", "  TMUL(v1, v2, v3);\n  TMUL(", 1))
    assert len(kernel_origins(kernel).lines) == 3
    os.utime(recorded / "model.py", (2**32, 2**32))
    os.utime(recorded / "build/ptoas/square.pto", (1, 1))
    assert kernel_origins(kernel).lines == {}


def test_a_capture_in_a_build_folder_has_names_and_lines_and_no_false_race(recorded):
    capture = snb.load(recorded / "build/dfx_outputs")
    assert [task.source.partition(": ")[0] for task in capture.tasks if task.name == "square"] == [line("pl.at(")] * 2
    report = capture.check()
    assert not report.groups and any("`squares`" in reason for reason in report.unchecked)
    alone = (recorded / "build/dfx_outputs").rename(recorded / "alone")
    assert not kinds(snb.load(alone).check())


def test_correct_compiler_output_is_silent(recorded):
    assert not snb.load(recorded / "correct").check().groups


def test_a_stopped_store_leads_with_its_python_line_and_adds_no_race(recorded):
    report = snb.load(recorded / "offset").check()
    first, second = places(only(report, "outside_view"))[:2]
    assert kinds(report) == {"outside_view"} and first == line("pl.mul(") and second.startswith("square.cpp:")


def test_iterations_that_write_the_same_rows_race_and_the_fix_is_pyptos(recorded):
    race = only(snb.load(recorded / "same_rows").check(), "waw")
    assert places(race)[0] == line("pl.at(") and "deps=" in race.fix and "submit(..." not in race.fix


def test_a_build_folder_opens_with_made_up_inputs_or_with_its_data(open_build, recorded):
    scene = open_build()
    assert any("made up" in reason for reason in scene.graph.check().unchecked) and scene.verify().status == "unknown"
    save = (
        "import torch, os\n"
        "for name, value in {'in/x': 1, 'in/total': 2, 'out/total': 7}.items():\n"
        "    os.makedirs(f'data/{name.split(\"/\")[0]}', exist_ok=True)\n"
        "    torch.save(torch.full((32, 16), float(value)), f'data/{name}.pt')"
    )
    subprocess.run([os.environ["SIMPLER_PYTHON"], "-c", save], cwd=recorded / "build", check=True)
    scene = open_build()
    assert scene.verify().ok and scene.graph.check().unchecked == []


def test_an_access_that_may_depend_on_a_made_up_integer_is_no_error(open_build, recorded):
    assert kinds(open_build("build/orchestration/model.cpp", "row < 32", "row < 48").graph.check()) >= {"outside_view"}
    metadata = json.loads((recorded / "build/compiled_meta.json").read_text())
    metadata["params"].append({"name": "rows", "direction": "In", "shape": None, "dtype": "int64"})
    (recorded / "build/compiled_meta.json").write_text(json.dumps(metadata))
    report = open_build("build/orchestration/model.cpp", "arg_count = 2", "arg_count = 3").graph.check()
    assert not kinds(report) and any("outside_view" in reason for reason in report.unchecked)


def test_a_missing_flag_is_the_compilers_and_names_the_python_variable(open_build):
    finding = only(open_build(KERNEL, "pipe_barrier(PIPE_V);", "").graph.check(), "vector_barrier")
    assert places(finding)[0] == line("moved = ") and "`moved`" in str(finding)
    assert "PyPTO" in finding.fix and "pipe_barrier" not in finding.fix


def test_against_a_good_copy_the_first_wrong_instruction_of_parallel_tasks_is_named(open_script):
    good, bad = open_script("good"), open_script("bad", "pl.add(band", "pl.sub(band")
    assert good.verify().ok and not good.graph.check().groups
    first = bad.graph.run().compare(good.graph.run())._json()["first"]
    assert first["cause"] == "kernel" and f"model.py:{first['locations'][0]['line']}" == line("moved = ")
    assert "not in the compiler" in str(bad.verify())


def test_a_kernel_that_is_compiled_wrongly_is_told_from_a_wrong_program(open_script):
    """The script stands for a faulty compiler, by changing the text that PyPTO writes."""
    fault = (
        "from pypto.backend import pto_backend as b\n"
        "right = b._preprocess_ptoas_output\n"
        "b._preprocess_ptoas_output = lambda text: right(text).replace('TMUL(', 'TADD(')\n"
    )
    assert "bug in the compiler" in str(
        open_script("bad", "ROWS, COLUMNS, BAND =", f"{fault}ROWS, COLUMNS, BAND =").verify()
    )


def test_the_recordings_say_what_a_live_run_says(open_script, recorded):
    live, saved = open_script("live", *BUGS["offset"]).graph.check(), snb.load(recorded / "offset").check()
    assert list(map(places, live.findings)) == list(map(places, saved.findings))


def test_a_signal_leads_to_its_python_line_too(recorded):
    before = kernel_origins(recorded / KERNEL).lines
    for path, old, new in (
        (KERNEL, "  TMUL(", "  pto::comm::TWAIT("),
        ("build/ptoas/square.pto", "pto.tmul", "pto.comm.twait"),
    ):
        text = (recorded / path).read_text()
        assert old in text
        (recorded / path).write_text(text.replace(old, new))
    assert kernel_origins(recorded / KERNEL).lines == before
