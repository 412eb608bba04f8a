"""The parts of opening a scene that need no upstream."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simpler_nb as snb
from simpler_nb import examples
from simpler_nb.analysis.findings.variables import cpp_arguments
from simpler_nb.backends.native.names import argument_lines, output_names
from simpler_nb.backends.shared_heap import shared_heap
from simpler_nb.cli import main
from simpler_nb.frontends.scene.toolchain import with_probes
from simpler_nb.model.geometry.spans import Spans
from simpler_nb.model.geometry.view import View
from simpler_nb.model.program import SourceLine
from tests.scenes.lines import WORKSHOP

BYTE = np.dtype("uint8")
ALL = View(0, 0, (48,), (1,), BYTE)
spans = st.sets(st.integers(0, 48), max_size=12).map(lambda edges: Spans(sorted(edges)[: len(edges) // 2 * 2]))


@given(spans, spans)
def test_spans_are_sets_of_bytes(a, b):
    x, y = a.over(ALL), b.over(ALL)
    for result, expected in ((a | b, x | y), (a & b, x & y), (a - b, x & ~y)):
        assert np.array_equal(result.over(ALL), expected) and (np.diff(result.edges) > 0).all()
    assert Spans.union(map(Spans.of, a.as_views(ALL))) == a


@given(st.integers(0, 5), st.lists(st.tuples(st.integers(0, 3), st.integers(1, 5)), min_size=1, max_size=3))
def test_a_views_spans_are_its_bytes(offset, axes):
    view, memory = View(0, offset, *zip(*axes, strict=True), np.dtype("uint16")), np.zeros(48, "uint16")
    view.on(memory)[...] = 1
    assert np.array_equal(Spans.of(view).over(View(0, 0, (48,), (1,), view.dtype)), memory == 1)


def test_the_shared_heap_gives_zeroed_memory_again():
    memory, address = shared_heap().allocate(40 << 20)
    memory[-1] = 7
    del memory
    again, same = shared_heap().allocate(40 << 20)
    assert same == address and again[-1] == 0


def test_the_text_around_a_submit_names_its_tensors():
    text = ["CoreTaskArgs p;", "p.add_input(f(a, b), c);  // p.add_inout(z);", "p.add_output(info);"]
    text += ["TaskOutputTensors outs =", "  rt_submit_aiv_task(K, p);", "auto &t = outs.get_ref(0);"]
    text += ["auto &out = outs.get_ref(1);", "outs = other();", "auto &later = outs.get_ref(2);"]
    assert output_names(text, 5, {"out"}) == {0: "t"}
    found = argument_lines(text, SourceLine("o.cpp", 5))
    assert [(method, line.line) for method, line in found] == [("add_input", 2), ("add_input", 2), ("add_output", 3)]
    assert argument_lines(text[1:], SourceLine("o.cpp", 4)) == ()


def test_a_probe_names_an_instructions_operands_and_keeps_its_lines():
    header = "PTO_INST Event TDO(\n    A<B, C>& dst, const D* src, int n = 0, Events&... events)\n{\n}\n"
    assert with_probes(header) == header.replace(
        "{", '{ SNB_WAIT_FOR(events) SNB_PROBE("TDO", "dst src n", dst, src, n)'
    )


def test_only_the_work_of_a_matmul_goes_unwatched():
    header = (
        "    MAP_INSTR_IMPL_T(\n        TMATMUL_ACC, c, a);\n    TGEMV_IMPL<P>(c);\n    MAP_INSTR_IMPL(TLOAD, c);\n"
    )
    assert ["unwatched" in line for line in with_probes(header).splitlines()] == [True, False, True, False]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"python": "no-such-python"}, "There is no Python at no-such-python"),
        ({"python": sys.executable}, "cannot import simpler and torch"),
        ({"python": "false"}, "exited with status 1"),
        ({"platform": "a6"}, "Unknown platform"),
        ({"python": sys.executable, "params": {"x": object()}}, "params can hold only"),
    ],
)
def test_a_wrong_option_gets_one_sentence(options, words):
    with pytest.raises(ValueError, match=words) as raised:
        snb.scene(WORKSHOP / "scene.py", **options)
    assert "\n" not in str(raised.value)


def test_an_unknown_version_of_upstream_says_what_to_check_out(tmp_path, monkeypatch):
    for name in ("simpler_setup", "torch"):
        (tmp_path / f"{name}.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(ValueError, match="cannot be opened with this version"):
        snb.scene(WORKSHOP / "scene.py", python=sys.executable)


def test_what_is_no_scene_or_has_several_chips_is_refused(tmp_path):
    with pytest.raises(ValueError, match="is not a scene"):
        snb.scene(tmp_path)
    (rank := tmp_path / "next_levels" / "chip0").mkdir(parents=True)
    (rank / "kernel_config.py").touch()
    with pytest.raises(ValueError, match=r"several chips.*chip0"):
        snb.scene(tmp_path)


def test_a_folder_or_a_source_suggests_its_scene_and_runs_nothing(tmp_path, capsys):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/add.cpp").write_text("int x;")
    (tmp_path / "test_add.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for path in (tmp_path, tmp_path / "kernels/add.cpp"):
        assert main(["compare", str(path)]) == 2 and f"name {tmp_path / 'test_add.py'}." in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_a_capture_runs_no_code_whatever_lies_in_it(tmp_path, capsys):
    folder = examples.vector().graph.run().save(tmp_path / "run")
    (folder / "kernel_config.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert main(["check", str(folder)]) == 0 and not (tmp_path / "ran").exists()
    assert main(["check", str(folder), "--case", "x"]) == 2 and "--case is for a scene" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "name"), [("outs = rt_submit_aiv_task(ids[2], params_t3);  // mul", "params_t3"), ("helper(x);", "args")]
)
def test_a_fix_uses_the_submit_s_own_arguments(line, name):
    task = SimpleNamespace(source=SourceLine("orchestration.cpp", 1, line))
    assert cpp_arguments(task) == name
