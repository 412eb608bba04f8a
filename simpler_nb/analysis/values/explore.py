"""Runs one seeded schedule and reduces its result to a hash, so that many schedules can be tried in other processes."""

import hashlib
import pickle
from collections.abc import Callable
from typing import Any

from simpler_nb.backends.backend import backend_for, execute
from simpler_nb.model.dump import Unknown
from simpler_nb.model.program import Program
from simpler_nb.simulator.execution import Settings
from simpler_nb.simulator.machine import Machine, Profile
from simpler_nb.simulator.policy import Policy


class Trial:
    """A callable that takes a seed and returns the hash of that schedule's results.

    It pickles its kernels by value, so kernels that were defined in a notebook can be sent to any worker.
    """

    def __init__(self, program: Program, machine: Machine) -> None:
        self._program, self._machine = program, machine
        self._backend = backend_for(program)
        self._pickled: bytes | None = None

    def __call__(self, seed: int) -> str:
        execution = execute(self._program, Settings(self._machine, Policy(seed), Profile.NONE), self._backend)
        if failure := execution.failure:
            return f"stopped at task {failure.task} with code {failure.code}"
        digest = hashlib.sha256(repr(execution.notes).encode())
        for buffer in self._program.buffers:
            value = execution.dump.final(buffer.whole)
            digest.update(b"" if value is None or isinstance(value, Unknown) else value.tobytes())
        return digest.hexdigest()

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[bytes]]:
        import cloudpickle

        self._pickled = self._pickled or cloudpickle.dumps((self._program, self._machine))
        return _unpickled, (self._pickled,)


def _unpickled(data: bytes) -> Trial:
    return Trial(*pickle.loads(data))
