"""The C++ scenes of lessons 14 and 15: live, and from the runs that `python -m tests.real_scenes` saves."""

import pytest

import simpler_nb as snb
from simpler_nb.examples import real_scene, real_source
from simpler_nb.examples.real_scenes import CASES, OWN_COPY, SOURCES, SavedScene
from tests.scenes.lines import portable

FLAG = "set_flag(PIPE_{0}, PIPE_{1}, EVENT_ID1); wait_flag(PIPE_{0}, PIPE_{1}, EVENT_ID1);"
MENDS = {  # as the lessons and their solutions give them
    "Residual": ("residual.cpp", 25, "residual.add_inout(out);"),
    "Momentum": ("momentum.cpp", 24, "reverse.add_input(velocity);"),
    "Square": ("square.cpp", 9, FLAG.format("MTE3", "MTE2") + " TLOAD(x, in);"),
    "Product": ("product.cpp", 22, FLAG.format("MTE1", "M") + " TMATMUL(product, left, right);"),
}


@pytest.fixture
def in_one_folder(tmp_path_factory, monkeypatch):
    """The same for each test, so that little needs compiling."""
    (folder := tmp_path_factory.getbasetemp() / "course").mkdir(exist_ok=True)
    monkeypatch.chdir(folder)


def saved(case):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SIMPLER_PYTHON", raising=False)
        return real_scene(case)


def source_of(subject):
    return subject.debug()._session.lines.files.files[0]


@pytest.mark.filterwarnings("ignore:.*signature dumps it")  # the tag is mended alone
@pytest.mark.parametrize("case", CASES)
def test_a_live_scene_has_the_saved_bug_and_the_lesson_s_edit_mends_it(upstream, in_one_folder, case):
    live, kept = real_scene(case), saved(case)
    assert isinstance(live, snb.Scene) and isinstance(kept, SavedScene)
    assert not live.graph.check().ok and portable(live.graph.check()) == str(kept.graph.check())
    assert live.verify().status == kept.verify().status and source_of(live) == source_of(kept)

    name, line, fixed = MENDS[case]
    lines = real_source(name).lines
    (OWN_COPY / name).write_text("\n".join([*lines[: line - 1], fixed, *lines[line:]]))
    again = real_scene(case)
    assert again.graph.check().ok and again.verify().ok and real_source(name).lines[line - 1] == fixed
    if case == "Residual":
        assert "add_inout" in source_of(again).rows[line - 1].html
        assert source_of(live) == source_of(again)


def test_a_saved_scene_shows_its_whole_orchestration_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = source_of(saved("Residual"))
    assert (len(file.rows), file.remark) == (len((SOURCES / file.place).read_text().splitlines()), "")
    assert list(tmp_path.iterdir()) == []


def test_a_scene_that_cannot_open_is_the_saved_one_unless_it_was_edited(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path), monkeypatch.setenv("SIMPLER_PYTHON", "no-such-python")
    assert isinstance(real_scene("Square"), SavedScene) and "no Python at no-such-python" in capsys.readouterr().out
    (OWN_COPY / "square.cpp").write_text("// mine")
    with pytest.raises(ValueError, match="no Python"):
        real_scene("Square")
    assert real_source("square.cpp").lines == ["// mine"]
