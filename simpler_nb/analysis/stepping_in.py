"""Opens a task of a run for the debugger, from its tile kernel or from the recorded instructions of its C++ kernels."""

from simpler_nb.analysis.inner import Inner, inner_of, nesting_of
from simpler_nb.analysis.real_pipes import RealPipes
from simpler_nb.backends.backend import Backend
from simpler_nb.backends.native.interface import is_native
from simpler_nb.model.instructions import InstructionTraces
from simpler_nb.model.program import TaskRecord
from simpler_nb.simulator.execution import Execution


def can_step_into(execution: Execution, backend: Backend | None, task: TaskRecord) -> bool:
    """Return whether the debugger can open this task."""
    return nesting_of(task) is not None or task.index in _recorded(execution, backend, task).of_task


def step_into(execution: Execution, backend: Backend | None, task: TaskRecord) -> Inner:
    """Open a task, to show its instructions on their pipes."""
    call_traces = _recorded(execution, backend, task)
    return RealPipes(task, call_traces) if task.index in call_traces.of_task else inner_of(execution, task)


def _recorded(execution: Execution, backend: Backend | None, task: TaskRecord) -> InstructionTraces:
    if execution.accesses:
        return execution.accesses.call_traces
    return backend.observe().call_traces if backend and is_native(task) else InstructionTraces()
