"""Opens a task of a run: by its kernel if that is a Program itself, or by what its real kernels were recorded doing."""

from simpler_nb.analysis.inner import Inner, inner_of, nesting_of
from simpler_nb.analysis.real_pipes import RealPipes
from simpler_nb.backends.backend import Backend
from simpler_nb.backends.native.interface import is_native
from simpler_nb.model.instructions import InstructionTraces
from simpler_nb.model.program import TaskRecord
from simpler_nb.simulator.execution import Execution


def can_step_into(execution: Execution, backend: Backend | None, task: TaskRecord) -> bool:
    return nesting_of(task) is not None or task.index in _recorded(execution, backend, task).of_task


def step_into(execution: Execution, backend: Backend | None, task: TaskRecord) -> Inner:
    call_traces = _recorded(execution, backend, task)
    return RealPipes(task, call_traces) if task.index in call_traces.of_task else inner_of(execution, task)


def _recorded(execution: Execution, backend: Backend | None, task: TaskRecord) -> InstructionTraces:
    if execution.accesses:
        return execution.accesses.call_traces
    return backend.observe().call_traces if backend and is_native(task) else InstructionTraces()
