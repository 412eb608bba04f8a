"""What `to_scene` writes, and what it leaves alone. None of it needs upstream."""

import ast

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output, examples
from simpler_nb import tile as tl
from simpler_nb.codegen.scene import files
from simpler_nb.targets.versions import VERSIONS
from tests.kernels import bump, copy, zeros


@pytest.fixture(autouse=True)
def without_upstream(monkeypatch):
    monkeypatch.delenv("SIMPLER_PYTHON", raising=False)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def bumped(*kernels):
    g = snb.Graph()
    x = zeros(g, 4, "x")
    for kernel in kernels:
        g.submit(kernel, InOut(x))
    return g


def test_the_test_imports_nothing_of_ours_and_has_the_golden_values(tmp_path):
    example = examples.vector()
    test = example.graph.to_scene(tmp_path / "my scene", example.golden, machine=snb.Machine(task_window=8))
    tree = ast.parse(test.read_text())
    imported = {getattr(node, "module", node.names[0].name) for node in ast.walk(tree) if hasattr(node, "names")}
    assert test.name == "test_my_scene.py" and not any("simpler_nb" in name for name in imported)
    assert "'ring_task_window': 8" in test.read_text()
    assert np.array_equal(np.load(test.with_name("data.npz"))["out__f"].view("float32"), example.golden["f"])


def test_without_golden_values_the_outputs_are_those_of_submission_order(tmp_path):
    test = bumped(bump, bump).to_scene(tmp_path)
    assert np.load(test.with_name("data.npz"))["out__x"].view("float32").tolist() == [2] * 4
    assert "    x += 1" in (tmp_path / "kernels/bump.cpp").read_text()


def test_an_edited_file_is_kept_and_the_others_follow_the_graph(tmp_path):
    other = snb.kernel("aiv", name="other")(lambda x: None)
    bumped(bump, other).to_scene(tmp_path)
    first = contents(tmp_path)
    bumped(bump, other).to_scene(tmp_path)
    assert contents(tmp_path) == first
    bumped(bump).to_scene(tmp_path)
    assert "kernels/other.cpp" not in contents(tmp_path)

    (tmp_path / "kernels/bump.cpp").write_text("// mine")
    for _ in range(2):
        with pytest.warns(UserWarning, match="bump.cpp"):
            bumped(bump, other).to_scene(tmp_path)
        now = contents(tmp_path)
        assert now["kernels/bump.cpp"] == b"// mine" and now["orchestration.cpp"] == first["orchestration.cpp"]


def test_a_file_that_was_there_before_is_kept(tmp_path):
    (tmp_path / "orchestration.cpp").write_text("// mine")
    with pytest.warns(UserWarning, match="orchestration.cpp"):
        bumped(bump).to_scene(tmp_path)
    assert (tmp_path / "orchestration.cpp").read_text() == "// mine"


def test_names_stay_text_in_the_test_and_in_file_names(tmp_path):
    name = '../../x"); import os #\n'
    g = snb.Graph()
    g.submit(snb.kernel("aiv", name=name)(lambda *_: None), InOut(zeros(g, 4, name)), InOut(zeros(g, 4, "lambda")))
    test = g.to_scene(tmp_path / "a/b")
    texts = [node.value for node in ast.walk(ast.parse(test.read_text())) if isinstance(node, ast.Constant)]
    assert name in texts and all(path.startswith("a/b/") for path in contents(tmp_path))


def test_a_refusal_names_the_line_and_writes_nothing(tmp_path):
    @tl.kernel
    def squash(x):
        tl.store(x, (0, 0), tl.tanh(tl.load(x, (0, 0), (1, 4))))

    with pytest.raises(tl.TileError, match=r"(?s)test_scene_folder.py:\d+.*tanh"):
        bumped(bump, squash).to_scene(tmp_path)
    assert contents(tmp_path) == {}


def test_what_another_version_cannot_express_is_refused_by_its_line():
    g = snb.Graph()
    g.submit(copy, Input(g.alloc(New(4, fill=1.0)).output), Output(zeros(g, 4)))
    with pytest.raises(ValueError, match=r"(?s)test_scene_folder.py:\d+: .*initial value.*fill=1.0"):
        files.orchestration_of(g._catalog.program, VERSIONS["latest"])
