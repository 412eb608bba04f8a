"""Finds the buffer that each golden name is for, in a capture that has no tensor names.

It goes by size, by type and by the inputs, and never by the output values. If a name went to whichever output agreed
with it, no output could ever be found wrong.
"""

import shlex
from collections.abc import Mapping

import numpy as np

from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.model.dtypes import Array, widen
from simpler_nb.model.dump import AFTER
from simpler_nb.model.geometry.view import EXTERNAL, Buffer
from simpler_nb.model.ids import id_label
from simpler_nb.model.program import Tag
from simpler_nb.simulator.execution import Execution
from simpler_nb.support.text import listing


def place_by_size(
    execution: Execution,
    golden: Mapping[str, Array],
    inputs: Mapping[str, Array],
    taken: set[int],
    bound: Mapping[str, tuple[object, int]],
) -> dict[str, Buffer | None]:
    """Return each name's buffer, or None if no buffer fits. Raise ValueError if several fit a name."""
    flow, program = Dataflow(execution), execution.program
    written = [program.buffers[b] for b in program.uses if b not in taken and flow.writers(program.buffers[b].whole)]
    written.sort(
        key=lambda buffer: (buffer.address, buffer.index)
    )  # a test's tensors lie in the order of its arguments
    choices = {name: _candidates(flow, written, name, array, inputs) for name, array in golden.items()}
    placed: dict[str, Buffer | None] = {name: None for name, fitting in choices.items() if not fitting}
    sure = program.known.edges or (execution.dump.level == 2 and not execution.dump.losses)
    while lone := [name for name, fitting in choices.items() if sure and name not in placed and len(fitting) == 1]:
        if not (lone := [name for name in lone if sum(choices[other] == choices[name] for other in lone) == 1]):
            break
        placed |= {name: choices[name][0] for name in lone}
        choices = {name: [b for b in fitting if b not in placed.values()] for name, fitting in choices.items()}
        placed |= {name: None for name, fitting in choices.items() if not fitting and name not in placed}
    if ambiguous := {name: fitting for name, fitting in choices.items() if name not in placed}:
        raise ValueError(_ask_for_bindings(flow, ambiguous, bound))
    return placed


def _candidates(
    flow: Dataflow, written: list[Buffer], name: str, array: Array, inputs: Mapping[str, Array]
) -> list[Buffer]:
    """List the buffers of the right size. Narrow the list by owner, type and inputs, but never to nothing."""
    fitting = [buffer for buffer in written if buffer.size == array.size]
    typed = array.dtype not in (np.int64, np.float64)
    fitting = [buffer for buffer in fitting if buffer.owner == EXTERNAL] or fitting
    fitting = [b for b in fitting if typed and (b.dtype.kind in "iub") == (array.dtype.kind in "iub")] or fitting
    if len(fitting) > 1 and name in inputs:
        fitting = [buffer for buffer in fitting if name in (_given_as(flow, buffer, inputs) or [name])] or fitting
    return fitting


def _given_as(flow: Dataflow, buffer: Buffer, inputs: Mapping[str, Array]) -> list[str]:
    """The names whose `in__` value the buffer held when a task first read it."""
    task, position = flow.program.uses[buffer.index][0]
    view = flow.program.view_of(task, position)
    is_read = (
        flow.program.tasks[task].args[position].tag is Tag.INPUT and view.is_contiguous and view.size == buffer.size
    )
    if not is_read or (seen := flow.first_read(view)) is None:
        return []
    return [
        n
        for n, a in inputs.items()
        if a.size == view.size and np.array_equal(widen(a).ravel(), widen(seen.array).ravel())
    ]


def _ask_for_bindings(
    flow: Dataflow, ambiguous: Mapping[str, list[Buffer]], bound: Mapping[str, tuple[object, int]]
) -> str:
    places = {buffer: _last_write(flow, buffer) for fitting in ambiguous.values() for buffer in fitting}
    guess: dict[str, Buffer] = {}
    for name, fitting in ambiguous.items():
        free = [buffer for buffer in fitting if buffer not in guess.values()]
        guess |= {name: free[0 if flow.program.known.edges else -1]} if free else {}
    binds = {name: (str(task), arg) for name, (task, arg) in bound.items()} | {
        n: places[b][:2] for n, b in guess.items()
    }
    words = [f"{name}={task}:{arg}" for name, (task, arg) in binds.items()]
    options = " ".join(f"--bind{'=' if word.startswith('-') else ' '}{shlex.quote(word)}" for word in words)
    reason = "A capture has no tensor names, and several buffers have the right size for"
    basis = "to the buffers in the order of their addresses, which is usually the order of a test's arguments"
    if not flow.program.known.edges:
        reason, basis = (
            "Without deps.json, outputs look the same as temporaries, so no tensor could be chosen for",
            "to the last tasks",
        )
    candidates = listing([f"{task}:{arg} ({name})" for task, arg, name in places.values()], most=24)
    return (
        f"{reason} {listing([repr(name) for name in ambiguous], most=len(ambiguous))}. "
        f"The candidates, each given as the task and argument that last writes it, are: {candidates}.\n"
        f"The guess below assigns the names {basis}. Check it against the orchestration.\n"
        f"  {options}\n  bind={binds!r}"
    )


def _last_write(flow: Dataflow, buffer: Buffer) -> tuple[str, int, str]:
    """The task's id, the argument and the task's name. For a sub-graph, its last node with an output of that size."""
    index, position = flow.writers(buffer.whole)[-1]
    task, dump = flow.program.tasks[index], flow.execution.dump
    records = (record for node in task.nodes for record in dump.of_task(node) if record.stage == AFTER)
    if fitting := [record for record in records if np.prod(record.shape) == buffer.size]:
        task, position = flow.program.tasks[fitting[-1].task], fitting[-1].arg
    return id_label(task.id), position, task.name
