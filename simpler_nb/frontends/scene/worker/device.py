"""Stands in for the device while a script runs.

Every way of running a program on one chip ends in upstream's native ChipWorker. `StandIn` takes its place. It keeps the
device's memory in this process, and hands each *dispatch*, which is one run of an orchestration, to a function.
"""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from . import Unusable
from .host import HostStandIn, RunBatch, SeveralHosts


class DeviceCall(NamedTuple):
    """One dispatch, in upstream's own types. `unwritten` has the device addresses that nothing was stored at yet."""

    platform: str
    runtime: str
    program: Any
    args: Any
    config: Any
    unwritten: set[int]


def install(dispatch: Callable[[DeviceCall], None], run_batch: RunBatch) -> None:
    """Make every Worker of upstream for one chip use a StandIn, on any platform. One for several is a HostStandIn."""
    import simpler.task_interface
    import simpler.worker
    from simpler_setup.runtime_builder import RuntimeBuilder

    def remember_platform(self: Any, platform: str = "a2a3") -> None:
        self.platform = platform

    def describe_binaries(self: Any, runtime: str, *_: Any, **__: Any) -> Any:
        """Return the platform and the runtime in place of the paths of upstream's binaries, for a StandIn to read."""
        return SimpleNamespace(host_path=self.platform, aicpu_path=runtime, aicore_path="")

    def make_worker(kind: Any, level: int, *_: Any, **config: Any) -> Any:
        if level > 3:
            raise SeveralHosts
        worker = object.__new__(kind)
        if level < 3:
            return worker
        worker.__init__(level, **config)
        return HostStandIn(run_batch, worker, **config)

    simpler.worker.Worker.__new__ = staticmethod(make_worker)
    RuntimeBuilder.__init__, RuntimeBuilder.get_binaries = remember_platform, describe_binaries
    simpler.task_interface._ChipWorker = lambda: StandIn(dispatch)


class StandIn:
    """What upstream's Python code needs of the native ChipWorker."""

    aicpu_dlopen_count = host_dlopen_count = run_stream_set_create_count = 0
    pipeline_depth = runtime_slot_count = 1

    def __init__(self, dispatch: Callable[[DeviceCall], None]) -> None:
        self.initialized = False
        self._dispatch = dispatch
        self._programs: dict[int, Any] = {}
        self._memory: dict[int, mmap.mmap] = {}
        self._unwritten: set[int] = set()

    def init(self, platform: str, runtime: str, _aicore: str, _dispatcher: str, device_id: int, *_: Any) -> None:
        self._platform, self._runtime, self.device_id, self.initialized = platform, runtime, device_id, True

    def finalize(self) -> None:
        self.initialized = False

    def register_callable(self, slot: int, program: Any) -> None:
        """Count the load of the orchestration too, on the side where the real runtime would load it."""
        self._programs[slot] = program
        self.host_dlopen_count += self._runtime == "host_build_graph"
        self.aicpu_dlopen_count += self._runtime != "host_build_graph"

    def unregister_callable(self, slot: int) -> None:
        del self._programs[slot]

    def malloc(self, size: int) -> int:
        memory = mmap.mmap(-1, max(size, 1))
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self._memory[address] = memory
        self._unwritten.add(address)
        return address

    def free(self, address: int) -> None:
        del self._memory[address]

    @property
    def committed_device_memory(self) -> int:
        return sum(map(len, self._memory.values()))

    def copy_to(self, destination: int, source: int, size: int) -> None:
        self._unwritten.discard(destination)
        ctypes.memmove(destination, source, size)

    def copy_from(self, destination: int, source: int, size: int) -> None:
        ctypes.memmove(destination, source, size)

    def run(self, slot: int, args: Any, config: Any) -> None:
        self._dispatch(DeviceCall(self._platform, self._runtime, self._programs[slot], args, config, self._unwritten))

    run_materialized = run

    def _submit_chip_run_direct(self, slot: int, args: Any, config: Any) -> Any:
        """Upstream's runs are asynchronous. This one has ended by the time that it returns."""
        self.run(slot, args, config)
        return SimpleNamespace(done=lambda: True, wait=lambda _timeout: True)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise Unusable(
            f"The script uses `{name}` of simpler's ChipWorker, which simpler_nb cannot stand in for. Run it "
            "yourself, and open its output folder."
        )
