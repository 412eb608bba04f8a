"""The `doctor` command, which says whether scenes will work on this machine, and what to do if they will not."""

import json
import shutil
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from simpler_nb.api.scene import scene
from simpler_nb.cli.output import CLEAN, FAILED, print_lines
from simpler_nb.examples.real_scenes import SOURCES, TEST
from simpler_nb.frontends.scene.description import Checkout
from simpler_nb.frontends.scene.headers import Headers
from simpler_nb.frontends.scene.interpreter import ask, find_python
from simpler_nb.frontends.scene.probe import measured_target
from simpler_nb.model.errors import SceneError
from simpler_nb.render.report_text import Line
from simpler_nb.support.text import listing
from simpler_nb.targets.chips import CHIPS
from simpler_nb.targets.target import DEFAULT_TARGET, RING_RUNTIME, Target

_PACKAGES = """
import importlib.metadata, importlib.util, json, platform, sys
sys.path[:] = [folder for folder in sys.path if folder]
def version(name):
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return "version unknown"
found = {name: version(name) for name in ("simpler_setup", "torch", "pypto") if importlib.util.find_spec(name)}
print(json.dumps({"python": platform.python_version(), **found}))
"""
_OTHER_PYTHON = "Name the Python that runs your tests, with --python or SIMPLER_PYTHON."
_BUILD = "https://github.com/hw-native-sys/simpler says how to build simpler for its simulator."


class Item(Struct, frozen=True):
    """One line of the report. Only a "problem" keeps scenes from working."""

    status: Literal["ok", "note", "problem"]
    subject: str
    found: str
    advice: str = ""


def run(options: Namespace) -> int:
    """Print each item as soon as it is known, and then the verdict."""
    problems = []
    for item in _examine(options.python):
        style = {"ok": "good", "note": "warning", "problem": "error"}[item.status]
        print_lines([Line(f"{item.status:8}", f"{item.subject}: {item.found}", style)])
        if item.advice:
            print_lines([Line(f"{'':8}{item.advice}")])
        if item.status == "problem":
            problems.append(item.subject)
    if problems:
        print_lines([Line(), Line(f"Scenes will not work yet. First fix: {listing(problems)}.", style="error")])
        print_lines([Line("Python graphs, captures and logs need none of this.")])
        return FAILED
    print_lines([Line(), Line("Scenes will work.", style="good")])
    return CLEAN


def _examine(wanted_python: str | None) -> Iterator[Item]:
    """Look at each thing that a scene needs. What depends on a missing thing is left out."""
    if sys.platform != "linux":
        yield Item("problem", "System", f"this is {sys.platform}", "Scenes open only on Linux.")
        return
    try:
        python = find_python(wanted_python)
        packages = _packages(python)
        checkout = _checkout(python, "a2a3", RING_RUNTIME) if {"simpler_setup", "torch"} <= packages.keys() else None
    except SceneError as error:
        yield Item("problem", "Python", str(error))
        yield from _programs(None)
        return
    items = [*_installed(python, packages, checkout), *_programs(checkout)]
    yield from items
    if checkout and not any(item.status == "problem" for item in items):
        yield (sample := _sample_scene(python))
        if sample.status == "ok":
            built = [chip for chip in CHIPS if Path(checkout.root, "build", "lib", chip, "sim").is_dir()]
            for chip in built or [checkout.chip]:
                yield from (_comparison(python, chip, runtime) for runtime in DEFAULT_TARGET.runtimes)


def _packages(python: str) -> dict[str, str]:
    """Return the version of a Python, and of each package of interest that it has."""
    try:
        done = subprocess.run([python, "-c", _PACKAGES], stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
        return dict(json.loads(done.stdout.splitlines()[-1]))
    except (OSError, ValueError, IndexError, subprocess.TimeoutExpired):
        raise SceneError(f"{python} does not run as a Python. {_OTHER_PYTHON}") from None


def _checkout(python: str, chip: str, runtime: str) -> Checkout:
    (checkout,) = ask(python, "checkout", chip=chip, runtime=runtime)
    assert isinstance(checkout, Checkout)
    return checkout


def _installed(python: str, packages: dict[str, str], checkout: Checkout | None) -> Iterator[Item]:
    """Report on Python, torch, upstream, pto-isa and PyPTO."""
    yield Item("ok", "Python", f"{python} ({packages['python']})")
    if "torch" in packages:
        yield Item("ok", "torch", packages["torch"])
    else:
        yield Item("problem", "torch", "not installed in that Python", f"{_OTHER_PYTHON} Or install torch in this one.")
    if "simpler_setup" not in packages:
        yield Item("problem", "simpler", "not installed in that Python", f"{_OTHER_PYTHON} Or install it. {_BUILD}")
    if checkout:
        yield Item("ok", "simpler", _at_commit(checkout.root, checkout.commit))
        if Path(checkout.isa, "include").is_dir():
            yield Item("ok", "pto-isa", _at_commit(checkout.isa, checkout.isa_commit))
        else:
            advice = "Run one of simpler's own scene tests once. That downloads it."
            yield Item("problem", "pto-isa", f"not found at {checkout.isa}", advice)
    if "pypto" in packages:
        yield Item("ok", "PyPTO", packages["pypto"])
    else:
        yield Item("note", "PyPTO", "not installed in that Python", "You need it only for programs written in PyPTO.")


def _at_commit(folder: str, commit: str) -> str:
    return f"{folder} (commit {commit[:7]})" if commit else folder


def _programs(checkout: Checkout | None) -> Iterator[Item]:
    """Report on the compilers that the checkout uses, or that upstream usually does, and on addr2line."""
    needed = {
        "Compiler for orchestrations": (checkout.orchestration.compiler if checkout else "g++", "Install g++."),
        "Compiler for kernels": (
            checkout.kernels["aiv"].compiler if checkout else "g++-15",
            "Install GCC 15, and put it on PATH under that name.",
        ),
        "addr2line": ("addr2line", "Install binutils."),
    }
    for subject, (name, advice) in needed.items():
        if not (path := shutil.which(name)):
            yield Item("problem", subject, f"{name} is not on PATH", advice)
            continue
        done = subprocess.run([path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
        version = done.stdout.partition("\n")[0].rpartition(" ")[2]
        yield Item("ok", subject, f"{path} ({version})" if version else path)


def _sample_scene(python: str) -> Item:
    """Compile and run one of the lessons' scenes, which shows that all the parts work together."""
    try:
        scene(SOURCES / TEST, "Square", python=python).graph.run()
    except Exception as error:  # whatever goes wrong here is the answer that the user asked for
        advice = ""
        if "GLIBCXX" in str(error):
            advice = "Add the folder with GCC 15's libstdc++.so.6 to LD_LIBRARY_PATH."
        return Item("problem", "A sample scene", str(error), advice)
    return Item("ok", "A sample scene", "compiles and runs")


def _comparison(python: str, chip: str, runtime: str) -> Item:
    """Say whether the model agrees with one runtime on one chip's simulator."""
    subject = f"{runtime} on {chip}sim"
    try:
        checkout = _checkout(python, chip, runtime)
        target = measured_target(python, checkout, Headers(checkout))
    except SceneError as error:
        return Item("note", subject, str(error))
    if not target.doubts:
        differences = listing(list(_differences(target, runtime)), most=10)
        detail = f". Unlike commit {DEFAULT_TARGET.version}, {differences}" if differences else ""
        return Item("ok", subject, f"the model agrees with the simulator{detail}")
    skipped = dict.fromkeys(rule for doubt in target.doubts for rule in doubt.rules)
    advice = "Scenes still open."
    if skipped:
        advice = f"These rules will not be applied: {', '.join(skipped)}. Scenes still open."
    elif not Path(checkout.root, "build", "lib", chip, "sim").is_dir():
        advice += f" {_BUILD}"
    return Item("note", subject, " ".join(doubt.reason for doubt in target.doubts), advice)


def _differences(target: Target, runtime: str) -> Iterator[str]:
    """Describe the known ways in which a checkout behaves differently from the default version."""
    traits, usual = target.runtimes[runtime], DEFAULT_TARGET.runtimes[runtime]
    if target.dependencies.tracks_readers:
        yield "a write waits for earlier reads"
    if target.dependencies.lookups_retain:
        yield "every edge keeps its producer's memory allocated"
    if traits.zeroes_outputs:
        yield "output tensors start as zeros"
    if traits.limits_scopes:
        yield "a scope that fills the task window gives code 1"
    if traits.heap_grows:
        yield "the heap is as large as the graph needs"
    if traits.has_fills != usual.has_fills:
        yield f"new tensors {'can' if traits.has_fills else 'cannot'} have an initial value"
    if not target.spellings.ring_variables:
        yield "the PTO2_RING_* variables are ignored"
