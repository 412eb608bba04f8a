"""Finds out whether the garbage that C++ kernels store changes a program's outputs.

Kernels often store padding that a later task masks. So the program is run again with leftovers in tile memory, as the
device has them, and its outputs are compared.
"""

from collections.abc import Callable, Container

from simpler_nb.backends.memory import Memory
from simpler_nb.backends.native.tile_memory import leaks_of
from simpler_nb.model.dtypes import bits
from simpler_nb.model.geometry.view import EXTERNAL
from simpler_nb.model.instructions import GarbageEffect, InstructionTraces
from simpler_nb.model.program import Program

_MOST_KERNELS = 8  # that get a run of their own
_NO_EFFECT = GarbageEffect()
Rerun = Callable[[Container[int]], Memory | None]


def garbage_effects(
    program: Program, call_traces: InstructionTraces, clean: Memory, rerun: Rerun
) -> dict[str, GarbageEffect]:
    """Return the effect of each kernel that may store garbage. A kernel is left out if its effect cannot be told.

    `clean` is the memory after an ordinary run. `rerun` runs the program with leftovers in some tasks, and returns its
    memory, or None if a kernel failed.
    """
    suspects: dict[str, set[int]] = {}
    for task, own in call_traces.of_task.items():
        for call_trace in filter(leaks_of, own):
            suspects.setdefault(call_trace.kernel, set()).add(task)

    def effect_of(tasks: Container[int]) -> GarbageEffect:
        if (memory := rerun(tasks)) is None:
            return GarbageEffect(stops_the_run=True)
        outputs = (each for each in program.buffers if each.owner == EXTERNAL and not each.input_only)
        changed = (each for each in outputs if (bits(memory.array(each.whole)) != bits(clean.array(each.whole))).any())
        return GarbageEffect(tuple(program.buffer_name(each.index) for each in changed))

    if not suspects or (together := effect_of(set().union(*suspects.values()))) == _NO_EFFECT:
        return dict.fromkeys(suspects, _NO_EFFECT)
    if effect_of(()) != _NO_EFFECT:  # the kernels are not deterministic
        return {}
    if len(suspects) == 1:
        return dict.fromkeys(suspects, together)
    return {kernel: effect_of(tasks) for kernel, tasks in list(suspects.items())[:_MOST_KERNELS]}
