"""What the commands need in order to take a scene in place of a capture."""

import hashlib
import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from simpler_nb.api.capture import Capture
from simpler_nb.api.loading import load
from simpler_nb.api.ranks import Ranks
from simpler_nb.api.scene import Scene, scene, scene_options
from simpler_nb.formats.locate import STANDARD_INPUT, holds_capture
from simpler_nb.formats.runs import is_capture, separate_runs
from simpler_nb.frontends.scene.description import Selection
from simpler_nb.frontends.scene.interpreter import find_python
from simpler_nb.frontends.scene.opening import find_scene
from simpler_nb.frontends.scene.programs import select, split_node, tests_in
from simpler_nb.simulator.machine import PLATFORM_CLUSTERS
from simpler_nb.support.text import listing

_OPTIONS = ("case", "python", "platform", "seed")
_OPENING = "# Debug my scene\n\nRun all cells, and again after each edit: only what has changed is compiled."
_CELLS = (
    ("markdown", "## Is an edge or a flag missing?"),
    ("code", "scene.graph.check()"),
    (
        "markdown",
        "## Step through it\n\nEach tensor is shown next to its golden value. `seed=1` tries another legal schedule.",
    ),
    ("code", "scene.debug()"),
)


def add_options(parser: ArgumentParser) -> None:
    """Add the options that only a scene takes."""
    group = parser.add_argument_group("for a scene")
    group.add_argument("--case", metavar="NAME", help="one of a test's CASES, or one of a script's dispatches")
    group.add_argument(
        "--python", metavar="PROGRAM", help="a Python that has upstream installed (by default $SIMPLER_PYTHON)"
    )
    group.add_argument(
        "--platform", choices=list(PLATFORM_CLUSTERS), help="the platform to model (by default, the case's simulator)"
    )
    group.add_argument("--seed", type=int, help="for the inputs (0)")


def is_scene(path: Path) -> bool:
    """Whether a path is a scene. A folder that holds a capture never is, because opening a capture must run no code."""
    path = split_node(path)[0]
    return find_scene(path) is not None and not (path.is_dir() and holds_capture(path))


def is_suite(path: Path) -> bool:
    """Whether a path is a folder with tests under it. As for a scene, a folder that holds a capture never is."""
    return path.is_dir() and not find_scene(path) and not holds_capture(path) and bool(tests_in(path))


def takes_arguments(path: Path) -> bool:
    """Whether a path is a script or a test for pytest, as opposed to a scene test, a build folder or a capture."""
    return is_scene(path) and select(path, Selection("", None, None, 0, {}, "")).kind != "scene"


def options_of(options: Namespace) -> Selection:
    """Return the options from the command line that say how to open a program."""
    return scene_options(options.case, options.args, options.python, options.platform, options.seed or 0)


def runs_among(paths: list[Path]) -> list[list[Path]]:
    """Group the paths by run. A scene is a run of its own, but takes the logs that are given with it alone."""
    programs = [path for path in dict.fromkeys(paths) if is_scene(path) or is_suite(path)]
    runs = separate_runs([path for path in paths if path not in programs])
    if len(programs) == 1 and is_scene(programs[0]) and not any(is_capture(path) for run in runs for path in run):
        return [paths]
    return [*([program] for program in programs), *runs]


def subject_of(paths: list[Path], options: Namespace) -> Capture | Ranks | Scene:
    """Open the scene or the capture that these paths name."""
    first, *more = sorted(paths, key=lambda path: not is_scene(path))
    if is_scene(first):
        if missing := [path for path in more if path != STANDARD_INPUT and not path.exists()]:
            raise ValueError(f"There is no log {missing[0]}. To pick a case, write --case {missing[0]}.")
        return load(open_with(first, options), *more) if more else open_with(first, options)
    given = [name for name in _OPTIONS if getattr(options, name) is not None]
    golden = getattr(options, "golden", None) or getattr(options, "against", None)
    if given and first.exists() and not any(path and is_scene(path) for path in (golden, *options.paths)):
        raise ValueError(
            f"--{given[0]} is for a scene, and {first} is not one. Name a test's .py file or a kernel_config.py."
        )
    if options.args and first.exists():
        raise ValueError(f"The words after -- are for a script or for pytest, and {first} is neither.")
    try:
        return load(first, *more)
    except (ValueError, FileNotFoundError) as error:
        if not (nearby := _scenes_near(first)):
            raise
        raise ValueError(f"{error} If you mean the scene, name {listing([str(path) for path in nearby])}.") from None


def _scenes_near(path: Path) -> list[Path]:
    """List the scenes in a folder, or near a C++ file. They are only suggested, since opening one runs its code."""
    folders = path.parents[:3] if path.suffix == ".cpp" and path.is_file() else [path] if path.is_dir() else []
    patterns = ("test_*.py", "kernel_config.py", *["*/kernel_config.py"] * path.is_dir())
    found = (sorted(file for pattern in patterns for file in folder.glob(pattern)) for folder in folders)
    return [find_scene(file) or file for file in next(filter(None, found), [])]


def open_with(path: Path, options: Namespace) -> Scene:
    """Open a scene with the options from the command line."""
    given = {"python": options.python, "platform": options.platform, "seed": options.seed or 0}
    return scene(path, options.case, args=options.args, **given)


def call_for(options: Namespace) -> str:
    """The code that opens the scene from any folder."""
    given = {name: getattr(options, name) for name in _OPTIONS} | {"python": find_python(options.python)}
    given["args"] = options.args or None
    arguments = [repr(str(options.path.resolve()))]
    arguments += [f"{name}={value!r}" for name, value in given.items() if value is not None]
    return "snb.scene(\n" + "".join(f"    {argument},\n" for argument in arguments) + ")"


def change_folder() -> str:
    """Return the code that makes a notebook work in the folder where this command was run."""
    return f"import os\n\nos.chdir({str(Path.cwd())!r})  # paths are relative to where simpler-nb was run"


def notebook_for(call: str, name: str, folder: Path, golden: Path | None = None) -> Path:
    """Make a notebook that opens a scene with this call. If there is one already, keep it, with the user's edits."""
    from nbformat import v4

    stem = re.sub(r"[^\w-]+", "_", name)[:40]
    path = folder / f"debug-{stem}-{hashlib.sha256(call.encode() + bytes(golden or b'')).hexdigest()[:6]}.ipynb"
    if not path.exists():
        opening = f"import simpler_nb as snb\n\nscene = {call}\nscene"
        cells = [("markdown", _OPENING), ("code", change_folder()), ("code", opening), *_CELLS]
        if golden:
            expected = f"snb.scene({str(golden)!r}).graph.run()" if is_scene(golden) else repr(str(golden))
            cells[-1] = ("code", f"scene.graph.debug(golden={expected})")
        notebook = v4.new_notebook(
            cells=[v4.new_code_cell(text) if kind == "code" else v4.new_markdown_cell(text) for kind, text in cells],
            metadata={"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}},
        )
        path.write_text(v4.writes(notebook), "utf-8")
    return path
