"""The package as a user gets it: from a wheel or a git URL, in a new environment outside the checkout."""

import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from simpler_nb.publishing.lessons import lessons
from tests.browser.lab import jupyter_lab

ROOT = Path(__file__).parent.parent


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_lab_opens_the_lessons_from_a_new_environment(source, tmp_path):
    if source == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
    elif not (ROOT / ".git").exists():
        pytest.skip("this copy is not a git checkout")
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", tmp_path / "venv", next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"))
    command = shutil.which("simpler-nb", path=next((tmp_path / "venv").glob("[bS]*")))

    (tmp_path / "notebooks").mkdir()
    (copy := tmp_path / "notebooks/01-tour-Copy1.ipynb").touch()
    with jupyter_lab(tmp_path, [command]) as lab:
        copy.unlink()
        assert sorted(path.name for path in lab.folder.glob("*.ipynb")) == [lesson.name for lesson in lessons()]
        with urllib.request.urlopen(f"{lab.info['url']}?token={lab.info['token']}") as response:
            assert "01-tour.ipynb" in response.url
    sample = ROOT / "tests/formats/saved_v1"
    subprocess.run([command, "report", sample, "-o", "page.html"], cwd=tmp_path, check=True)
    assert "function transport(" in (tmp_path / "page.html").read_text("utf-8")
    lesson = "from simpler_nb.examples import real_scene; assert not real_scene('Square').graph.check().ok"
    subprocess.run([Path(command).with_name("python"), "-c", lesson], cwd=tmp_path, env={}, check=True)


@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
def test_every_dependency_has_a_wheel_for_glibc_2_17(processor, tmp_path):
    old_system = "--python-platform", f"{processor}-manylinux_2_17", "--only-binary", ":all:"
    uv("pip", "compile", ROOT / "pyproject.toml", *old_system, "-o", tmp_path / "chosen.txt")
    assert "jupyterlab==" in (tmp_path / "chosen.txt").read_text()
