"""`Graph.to_cpp` and `Graph.to_scene`: a graph as upstream's C++, and as a whole scene test."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.timing.sizing import roomy_machine
from simpler_nb.api.goldens.resolving import resolve_golden
from simpler_nb.api.task import Catalog
from simpler_nb.backends.backend import Backend
from simpler_nb.codegen.scene.files import orchestration_of, outputs_of, scene_files
from simpler_nb.codegen.scene.folder import write_files
from simpler_nb.frontends.scene.description import Checkout
from simpler_nb.frontends.scene.headers import Headers
from simpler_nb.frontends.scene.interpreter import ask, find_python
from simpler_nb.model.dtypes import Array, is_poison
from simpler_nb.model.geometry.view import View
from simpler_nb.model.program import Program
from simpler_nb.simulator.execution import Settings, schedule
from simpler_nb.simulator.machine import Machine, Profile
from simpler_nb.support.notices import notify
from simpler_nb.support.text import listing
from simpler_nb.targets.target import DEFAULT_TARGET, Target

_MOST_SHOWN_LINES = 400


class CppSource(str):
    """An orchestration's C++, as a string that a notebook shows highlighted. `notes` says what did not carry over."""

    notes: list[str]

    def _repr_html_(self) -> str:
        from simpler_nb.render.cards.listing import listing_card

        lines = self.splitlines()
        cut = [f"These are the first {_MOST_SHOWN_LINES} of {len(lines):,} lines. print() shows all."]
        return listing_card(
            "orchestration.cpp", lines[:_MOST_SHOWN_LINES], [*self.notes, *(cut if lines[_MOST_SHOWN_LINES:] else [])]
        )


def to_cpp(program: Program) -> CppSource:
    """Write a Program's orchestration, for the version of upstream that the Program follows."""
    orchestration = orchestration_of(program, program.target)
    source = CppSource(orchestration.code)
    source.notes = orchestration.remarks
    return source


def to_scene(catalog: Catalog, backend: Backend | None, folder: Path, golden: Any, machine: Machine) -> Path:
    """Write a scene into a folder, and return the path of its test. Nothing is written if anything is refused."""
    program = catalog.program
    target = target_for(program, machine.platform.removesuffix("sim"))
    files = scene_files(program, target, folder.resolve().name, machine, _golden_values(catalog, backend, golden))
    kept = write_files(folder, files.contents)
    for remark in files.remarks:
        notify(remark)
    if kept:
        notify(
            f"These files in {folder} have been edited, so they were not replaced: {listing(kept, most=8)}. "
            "To get the new version of a file, delete it and call to_scene again."
        )
    return folder / files.test


def has_upstream() -> bool:
    """Whether a Python with upstream is known: this one, or the one that $SIMPLER_PYTHON names."""
    return bool(os.environ.get("SIMPLER_PYTHON") or find_spec("simpler_setup"))


def target_for(program: Program, chip: str) -> Target:
    """Return the version of upstream to write for: the one that the graph chose, or else the installed one."""
    if program.target == DEFAULT_TARGET and has_upstream():
        (checkout,) = ask(find_python(None), "checkout", chip=chip, runtime=program.runtime)
        assert isinstance(checkout, Checkout)
        return Headers(checkout).target()
    if program.target == DEFAULT_TARGET and chip == "a5":
        return replace(
            DEFAULT_TARGET, chip=chip, spellings=replace(DEFAULT_TARGET.spellings, set_blocks="set_core_num")
        )
    return replace(program.target, chip=chip)


def _golden_values(catalog: Catalog, backend: Backend | None, golden: Any) -> dict[int, Array]:
    """Return what each output should hold: the given value, or else what the tasks give in submission order."""
    program, values = catalog.program, dict[int, Array]()
    outputs = {buffer.whole: buffer for buffer in outputs_of(program)}
    if golden is not None:
        unused = []
        execution = schedule(program, Settings(roomy_machine(program), profile=Profile.NONE))
        for each in resolve_golden(catalog, execution, golden, {}).expected:
            if isinstance(each.target, View) and each.target in outputs:
                values[each.target.buffer] = each.array.astype(each.target.dtype).reshape(each.target.shape)
            else:
                unused.append(f"`{each.name}`" if each.name else "a task's argument")
        if unused:
            notify(f"A scene test compares only whole outputs, so it leaves out the golden value of {listing(unused)}.")
    for view, buffer in outputs.items():
        if buffer.index not in values:
            values[buffer.index] = _in_submission_order(program, backend, view)
    return values


def _in_submission_order(program: Program, backend: Backend | None, view: View) -> Array:
    reference, name = backend.reference() if backend else None, program.buffer_name(view.buffer)
    value = reference.dump.final(view) if reference and not reference.failure else None
    if not isinstance(value, np.ndarray):
        reason = f" {reference.failure}" if reference and reference.failure else ""
        raise ValueError(f"The graph could not be run to get the golden value of `{name}`. Give it in golden.{reason}")
    if is_poison(value).any():
        notify(
            f"No task writes some elements of `{name}`, or they come from unwritten memory. The test expects 0 there."
        )
    return np.where(is_poison(value), np.zeros((), value.dtype), value)
