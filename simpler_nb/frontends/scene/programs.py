"""Tells what kind of program a path names, lists its cases, and opens one of them."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from simpler_nb.frontends.scene.description import CaseList, Judgement, ListedCase, Selection
from simpler_nb.frontends.scene.interpreter import ask
from simpler_nb.frontends.scene.opening import Opened, find_scene, judge, open_scene, require_linux
from simpler_nb.frontends.scene.scripts import ScriptRun, run_script
from simpler_nb.frontends.scene.toolchain import Progress
from simpler_nb.model.dtypes import Array, bits
from simpler_nb.model.errors import SceneError
from simpler_nb.support.text import listing

_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")
_SCENE_TEST = re.compile(r"^\s*@(\w+\.)*scene_test\b|\bscene_test\(|^class \w+\(.*\bSceneTestCase\b", re.MULTILINE)
_TEST_FUNCTION = re.compile(r"^\s*(async )?def test|^class Test", re.MULTILINE)
_PLAIN_TEST = re.compile(r"^\s*def test(?!_run\b)", re.MULTILINE)
_NOT_SEARCHED = ("build", "build_output", "dist", "node_modules", "outputs", "site-packages", "venv")


def split_node(given: str | os.PathLike[str]) -> tuple[Path, str]:
    """Split a pytest node id, such as `test_ops.py::test_abs`, into its path and the rest."""
    file, _, node = os.fspath(given).partition(".py::")
    return (Path(f"{file}.py"), node) if node and not Path(given).exists() else (Path(given), "")


def tests_in(folder: Path) -> list[Path]:
    """List the files under a folder that pytest would take for tests."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in _NOT_SEARCHED and not name.startswith((".", "__")))
        found += [Path(parent, name) for name in sorted(names) if _TEST_FILE.fullmatch(name)]
    return found


def select(given: str | os.PathLike[str], options: Selection) -> Selection:
    """Return the options with the path, the kind and the node that `given` stands for. No code is run."""
    path, node = split_node(given)
    if not (absolute := path.expanduser().absolute()).exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    if (found := find_scene(absolute)) is None:
        raise SceneError(f"{path} is not a scene. Name a .py file, or a folder with a kernel_config.py.")
    if (found / "next_levels").is_dir():
        ranks = sorted(config.parent for config in found.glob("next_levels/**/kernel_config.py"))
        raise SceneError(
            f"{path} is a build for several chips, and does not hold the arguments of its host. Name the script or "
            f"the test that runs it{f', or the folder of one chip program, such as {ranks[0]}' if ranks else ''}."
        )
    selection = replace(options, path=str(found))
    if found.is_dir():
        if options.args:
            raise SceneError(f"{path} is a build folder, which takes no arguments. Leave out {options.args[0]}.")
        return selection
    text = found.read_text(errors="replace")
    if _SCENE_TEST.search(text) and not options.args:
        class_name, _, method = node.partition("::")
        if not node:
            return selection
        if method in ("", "test_run") and re.search(rf"^class {re.escape(class_name)}\(", text, re.MULTILINE):
            return replace(selection, case=f"{class_name}::{(options.case or '').rpartition('::')[2]}")
    if options.params:
        raise SceneError(f"`params` is for the CASES of a scene test. To pass arguments to {path}, use `args`.")
    is_test = node or _SCENE_TEST.search(text) or (_TEST_FILE.fullmatch(found.name) and _TEST_FUNCTION.search(text))
    return replace(selection, kind="pytest" if is_test else "script", node=node)


def list_cases(selection: Selection) -> list[tuple[Selection, str]]:
    """List each case or test of a program, with the reason for leaving it out if there is one."""
    if selection.kind == "script":
        return [(selection, "")]
    require_linux()
    listed = _listed(selection)
    path = Path(selection.path)
    if selection.kind == "scene" and not selection.case and path.is_file() and _PLAIN_TEST.search(path.read_text()):
        tests = _listed(replace(selection, kind="pytest"))
        listed += [each for each in tests if not each.node.endswith("::test_run")]
    return [(_narrowed(selection, each), each.left_out) for each in listed]


def name_of(selection: Selection) -> str:
    """Return the name of a listed case or test within its file. A script has none."""
    return selection.node.removesuffix("::test_run") or (selection.case or "" if selection.kind == "scene" else "")


def is_chosen(name: str, case: str | None) -> bool:
    """Whether `--case` chooses the dispatch with this name. It may give the whole name, its start or its end."""
    return not case or f"::{case.strip(':')}::" in f"::{name}::"


def open_case(selection: Selection, progress: Progress) -> Opened:
    """Open one case of a program. The result lists the program's `other_cases`, which were not opened."""
    if selection.kind == "script" or (selection.kind == "pytest" and selection.node.endswith(("]", "::test_run"))):
        return _one_dispatch([selection], progress)
    path = Path(selection.path)
    if selection.kind == "scene" and (path.is_dir() or "def test_run" not in path.read_text(errors="replace")):
        return open_scene(selection, progress) or _one_dispatch([selection], progress)
    cases = [each for each, left_out in list_cases(selection) if not left_out]
    if selection.kind == "scene" and (not cases or cases[0].kind == "scene" or selection.params):
        return open_scene(selection, progress) or _one_dispatch([selection], progress)
    if not cases:
        raise SceneError(f"pytest finds no test in {path.name}{f' named {selection.node}' if selection.node else ''}.")
    named = [each for each in cases if is_chosen(selection.case or "", name_of(each))]
    return _one_dispatch(named or cases, progress)


def judge_outputs(opened: Opened, outputs: Mapping[str, Array], progress: Progress) -> Judgement | None:
    """Return what the program's own comparison says about these outputs, or None if it has no opinion.

    A script has judged the outputs that it was given. For any others, it is run again.
    """
    if opened.script is None:
        return judge(opened.selection, outputs)
    if _are_equal(outputs, opened.script.outputs):
        return opened.script.judgement
    name = opened.description.case
    again = run_script(opened.selection, progress, {name: outputs}).dispatches
    same = (each for each in again if each.description.case == name and _are_equal(_inputs(each), _inputs(opened)))
    return next((each.script.judgement for each in same if each.script), None)


def nothing_dispatched(selection: Selection, run: ScriptRun) -> str:
    """Say why a script or a test has given no dispatch to check."""
    name = "::".join(filter(None, [Path(selection.path).name, selection.node]))
    if run.dispatches:
        names = [each.description.case for each in run.dispatches]
        return f"{name} has no dispatch named {selection.case!r}. Choose from {listing(names, most=12)}."
    if reason := run.problem or run.skipped:
        return f"{name} dispatched nothing. {reason}"
    return f"{name} ran to its end without dispatching a program, so there is nothing to check."


def _one_dispatch(tests: Sequence[Selection], progress: Progress) -> Opened:
    """Run tests until one dispatches. Take its first dispatch that went wrong, or else its first."""
    reasons = []
    for position, test in enumerate(tests):
        run = run_script(test, progress)
        if chosen := [each for each in run.dispatches if is_chosen(each.description.case, test.case)]:
            opened = min(chosen, key=lambda each: not (each.script and each.script.went_wrong))
            others = [each.description.case for each in chosen if each is not opened]
            others += map(name_of, tests[position + 1 :])
            opened.notes.extend(filter(None, [run.problem, run.skipped]))
            return replace(opened, description=replace(opened.description, other_cases=others), problem=run.problem)
        reasons.append(nothing_dispatched(test, run))
        if run.problem:
            raise SceneError(reasons[-1])
    raise SceneError(reasons[0])


def _listed(selection: Selection) -> list[ListedCase]:
    (answer,) = ask(selection.python, "list", selection=selection)
    assert isinstance(answer, CaseList)
    return answer.cases


def _narrowed(selection: Selection, listed: ListedCase) -> Selection:
    selection = replace(selection, platform=listed.platform or selection.platform)
    return replace(selection, kind="pytest", node=listed.node) if listed.node else replace(selection, case=listed.case)


def _inputs(opened: Opened) -> dict[str, Array]:
    return {each.name: each.initial for each in opened.builder.buffers if each.name and each.initial is not None}


def _are_equal(some: Mapping[str, Array], others: Mapping[str, Array]) -> bool:
    return all(name in others and np.array_equal(bits(value), bits(others[name])) for name, value in some.items())
