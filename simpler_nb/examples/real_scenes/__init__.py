"""The real programs of the course. They are run where upstream is installed. Elsewhere a saved run is opened."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from simpler_nb.api.capture import Capture, open_capture
from simpler_nb.api.cpp import has_upstream
from simpler_nb.api.results.comparison import Comparison
from simpler_nb.api.run import Run
from simpler_nb.api.scene import Scene, scene
from simpler_nb.model.errors import SceneError
from simpler_nb.support.text import listing

if TYPE_CHECKING:
    from simpler_nb.render.debugger.widget import Debugger

SOURCES, SAVED = Path(__file__).with_name("sources"), Path(__file__).with_name("saved")
OWN_COPY, TEST = Path("real-scenes"), "test_scenes.py"
CASES = ("Residual", "Momentum", "Square", "Product")
PYPTO_CASE, PYPTO_PROGRAM = "Stages", "stages.py"
CHIPS_CASE, CHIPS_TEST = "AllReduce", "test_all_reduce.py"
_ALL_CASES = (*CASES, PYPTO_CASE, CHIPS_CASE)
RUNS_OF_THE_FIRST_SCENE = ("AsWritten", "EditedByHand", "Mended")


@dataclass(frozen=True)
class SavedScene:
    """A saved run of a scene, with the methods of a Scene that the lessons use. Its kernels cannot run again."""

    graph: Capture

    def verify(self) -> Comparison:
        """Compare the saved outputs with their golden values."""
        return self.graph.compare()

    def debug(self, *, rtol: float | None = None, atol: float | None = None) -> "Debugger":
        """Open the debugger on the saved run."""
        return self.graph.debug(rtol=rtol, atol=atol)

    def _repr_html_(self) -> str:
        return self.graph._repr_html_()


@dataclass(frozen=True)
class Listing:
    """A source file, shown with line numbers."""

    name: str
    lines: list[str]

    def __repr__(self) -> str:
        return "\n".join(f"{number:3} {line}" for number, line in enumerate(self.lines, 1))

    def _repr_html_(self) -> str:
        from simpler_nb.render.cards.listing import listing_card

        return listing_card(self.name, self.lines)


def real_scene(case: str) -> Scene | SavedScene:
    """Open one of the course's scenes, and print whether it is live or saved.

    A live scene is opened from a copy of its files in the working directory, which the learner can edit. The PyPTO
    program and the all-reduce are always saved runs.
    """
    if case in (PYPTO_CASE, CHIPS_CASE):
        return SavedScene(open_capture([SAVED / f"{case}.zip"]))
    if case not in CASES:
        raise ValueError(f"There is no scene {case!r}. Choose from {listing(_ALL_CASES, most=6)}.")
    reason = "Upstream is not installed here"
    if has_upstream():
        test = _own_copy() / TEST
        try:
            live = scene(test, case)
        except SceneError as error:
            if any((OWN_COPY / path.name).read_bytes() != path.read_bytes() for path in _files()):
                raise  # the saved run would hide the learner's mistake
            reason = f"The scene does not open here ({str(error).removesuffix('.')})"
        else:
            print(f'Live, from snb.scene("{test.as_posix()}", "{case}").')
            return live
    print(f"{reason}, so this is a run of {case} that was saved with the lesson.")
    return SavedScene(open_capture([SAVED / f"{case}.zip"]))


def real_run(test: Path, saved: str) -> Run | Capture:
    """Run the scene that lesson 19 has written. Without upstream, open the run that has the name `saved`."""
    if saved not in RUNS_OF_THE_FIRST_SCENE:
        raise ValueError(f"There is no saved run {saved!r}. Choose from {listing(RUNS_OF_THE_FIRST_SCENE)}.")
    if has_upstream():
        return scene(test).graph.run()
    print(
        "Upstream is not installed here, so this is a run that was saved with the lesson, without any edits of yours."
    )
    return open_capture([SAVED / f"{saved}.zip"])


def real_source(name: str | Path) -> Listing:
    """Show a source file, given by its path or by its name in the course's scenes. The learner's copy comes first."""
    if isinstance(name, Path):
        return Listing(name.name, name.read_text("utf-8", "replace").splitlines())
    if name not in (names := [path.name for path in _files()]):
        raise ValueError(f"The scenes have no file {name!r}. They have {listing(names, most=len(names))}.")
    folder = OWN_COPY if has_upstream() and (OWN_COPY / name).is_file() else SOURCES
    return Listing(name, (folder / name).read_text("utf-8", "replace").splitlines())


def _files() -> list[Path]:
    return sorted(path for path in SOURCES.iterdir() if path.is_file())


def _own_copy() -> Path:
    """Copy the sources to the working directory, without overwriting any file, and return the folder."""
    OWN_COPY.mkdir(exist_ok=True)
    for path in _files():
        if not (OWN_COPY / path.name).exists():
            shutil.copyfile(path, OWN_COPY / path.name)
    return OWN_COPY
