import os
import shutil
import warnings
from pathlib import Path

import pytest

import simpler_nb as snb

WORKSHOP = Path(__file__).with_name("workshop")


@pytest.fixture(scope="session")
def upstream():
    """A checkout of simpler, built for its simulator."""
    if not (os.environ.get("SIMPLER_ROOT") and os.environ.get("SIMPLER_PYTHON")):
        pytest.skip("SIMPLER_ROOT and SIMPLER_PYTHON are not set")
    return Path(os.environ["SIMPLER_ROOT"])


@pytest.fixture(scope="session")
def workshop(upstream):
    def open_case(case, n=0, folder=WORKSHOP, **options):
        with warnings.catch_warnings(action="ignore"):
            return snb.scene(folder / "scene.py", case, params={"n": n}, **options)

    return open_case


@pytest.fixture(scope="session")
def _workshop_copy(upstream, tmp_path_factory):
    return shutil.copytree(WORKSHOP, tmp_path_factory.mktemp("copy") / "a workshop")


@pytest.fixture
def edited(_workshop_copy):
    """Edits a copy of the workshop. It is the same copy each time, so that little needs compiling."""
    shutil.copytree(WORKSHOP, _workshop_copy, dirs_exist_ok=True)

    def edit(name=None, old="", new=""):
        if name:
            text = (_workshop_copy / name).read_text()
            assert old in text
            (_workshop_copy / name).write_text(text.replace(old, new, 1))
        return _workshop_copy

    return edit
