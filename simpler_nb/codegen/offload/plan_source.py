"""Generates the CUDA host program of a plan, with a comment for each step, and runs that program."""

import ctypes
from collections import defaultdict

import numpy as np

from simpler_nb.backends.memory import Memory
from simpler_nb.codegen.arithmetic import literal
from simpler_nb.codegen.code import Code
from simpler_nb.codegen.emitter import Options
from simpler_nb.codegen.host_code import HostCode, plus
from simpler_nb.codegen.native import EmulatedFault, Native
from simpler_nb.codegen.offload.plan_program import lane_names, run_job, step_name, step_reason
from simpler_nb.codegen.offload.planning import HOST, Schedule, StepRecord
from simpler_nb.codegen.offload.work import WRITE, Job
from simpler_nb.frontends.tile.language.arguments import check_scalars
from simpler_nb.model.geometry.view import View
from simpler_nb.model.program import TaskRecord

_HOST_TASK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)


def plan_source(schedule: Schedule) -> Code:
    """Return the CUDA source of a plan.

    Its entry point takes the address of each host buffer, and a callback that runs a host step and returns 0 on
    success.
    """
    return _PlanWriter(schedule).host.finish(["char *const *host", "int (*host_task)(int step)"])


def run_plan(schedule: Schedule, native: Native, descending: bool) -> tuple[Memory, str]:
    """Run a compiled plan. Return the host's memory afterwards, and the emulator's fault message or ""."""
    buffers = schedule.recording.buffers
    memory = Memory(buffers)
    addresses = (ctypes.c_void_p * len(buffers))(*(memory.array(b.whole, writable=True).ctypes.data for b in buffers))
    errors: list[BaseException] = []

    def host_task(position: int) -> int:
        job = schedule.steps[position].job
        assert job is not None
        try:
            run_job(job, *(memory.array(v, bool(use & WRITE)) for v, use in zip(job.views, job.uses, strict=True)))
        except BaseException as error:  # an exception cannot pass through C code, so it is raised later
            errors.append(error)
        return len(errors)

    try:
        native(addresses, _HOST_TASK(host_task), descending=descending)
    except RuntimeError as error:
        if errors:
            raise errors[0] from errors[0].__cause__
        if not isinstance(error, EmulatedFault):
            raise
        return memory, str(error)
    return memory, ""


class _PlanWriter:
    def __init__(self, schedule: Schedule) -> None:
        self.host = host = HostCode(Options())
        self._schedule = schedule
        body, claim, steps = host.body, host.identifiers.claim, schedule.steps
        names = lane_names(schedule)
        self._streams = {lane: claim(names[lane]) for lane in sorted({step.lane for step in steps} - {HOST})}
        self._device_copies = {
            s.buffer: claim(f"{schedule.recording.buffer_name(s.buffer)}_device") for s in steps if s.kind == "alloc"
        }
        self._decision = ""
        waits, self._events = self._choose_events()
        for stream in self._streams.values():
            body.add(f"cudaStream_t {stream};")
            host.call("cudaStreamCreate", f"&{stream}")
        for event in self._events.values():
            body.add(f"cudaEvent_t {event};")
            host.call("cudaEventCreateWithFlags", f"&{event}", "cudaEventDisableTiming")
        for position, step in enumerate(steps):
            body.source = step.job.op.source if step.job else None
            body.add("")
            body.comment(
                f"step {position}, {names[step.lane]}: {step_name(schedule, step)}: {step_reason(schedule, step)}"
            )
            for producer, by_event in waits[position]:
                if step.lane != HOST:
                    host.call("cudaStreamWaitEvent", self._streams[step.lane], self._events[producer])
                elif by_event:
                    host.call("cudaEventSynchronize", self._events[producer])
                else:
                    host.call("cudaStreamSynchronize", self._streams[steps[producer].lane])
            if position not in schedule.skipped:
                self._write_step(position, step)
            if position in self._events:
                host.call("cudaEventRecord", self._events[position], self._streams[step.lane])
        for event in self._events.values():
            host.call("cudaEventDestroy", event)
        for stream in self._streams.values():
            host.call("cudaStreamDestroy", stream)

    def _choose_events(self) -> tuple[dict[int, list[tuple[int, bool]]], dict[int, str]]:
        """Return each step's waits, and the name of the CUDA event for each step that needs one.

        The host needs no event to wait for the last step that it has put on a stream, because it can wait for the
        stream.
        """
        steps = self._schedule.steps
        following, next_on_lane = {}, dict[int, int]()
        for position in reversed(range(len(steps))):
            following[position] = next_on_lane.get(steps[position].lane, len(steps))
            next_on_lane[steps[position].lane] = position
        waits: dict[int, list[tuple[int, bool]]] = defaultdict(list)
        events: dict[int, str] = {}
        for producer, consumer in self._schedule.waits:
            by_event = steps[consumer].lane != HOST or following[producer] < consumer
            waits[consumer].append((producer, by_event))
            if by_event and producer not in events:
                events[producer] = self.host.identifiers.claim(f"after_step_{producer}")
        return waits, events

    def _write_step(self, position: int, step: StepRecord) -> None:
        host, stream = self.host, self._streams.get(step.lane, "")
        if step.kind == "alloc":
            buffer, device_copy = self._schedule.recording.buffers[step.buffer], self._device_copies[step.buffer]
            host.body.add(f"char *{device_copy};")
            host.call("cudaMallocAsync", f"&{device_copy}", max(buffer.size * buffer.dtype.itemsize, 1), stream)
        elif step.kind == "free":
            host.call("cudaFreeAsync", self._device_copies[step.buffer], stream)
        elif step.atoms:
            for view in self._schedule.copied(step):
                rows, width = (1, view.size) if view.is_contiguous else view.shape
                size = view.dtype.itemsize
                ends = self._address(view, device_copy=False), self._address(view, device_copy=True)
                host.copy(*ends, step.kind == "upload", stream, width * size, rows, view.strides[0] * size)
        elif step.job:
            self._write_job(position, step.job, stream)

    def _write_job(self, position: int, job: Job, stream: str) -> None:
        body, task = self.host.body, job.op if isinstance(job.op, TaskRecord) else None
        predicate = task.predicate if task else None
        if predicate and job.decides:
            self._decision = self.host.identifiers.claim(f"runs_{position}")
            signed = f"const int{8 * predicate.view.dtype.itemsize}_t *"
            element = f"*reinterpret_cast<{signed}>({self._address(predicate.view, device_copy=False)})"
            body.add(
                f"const bool {self._decision} = {element} {predicate.operator} {literal(np.int64(predicate.target))};"
            )
        elif task and job.routine:
            check_scalars(job.routine, [*job.views, *task.scalars])
            types = [parameter.dtype.type for parameter in job.routine.signature[len(job.views) :]]
            scalars = [literal(kind(value)) for kind, value in zip(types, task.scalars, strict=True)]
            with body.under(f"if ({self._decision})" if predicate else "", braces=True):
                self.host.launch(
                    job.routine, [*(self._address(view, device_copy=True) for view in job.views), *scalars], stream
                )
        else:
            condition = f"{self._decision} && " if predicate else ""
            body.add(f'if ({condition}host_task({position})) return "the host task of step {position} failed";')

    def _address(self, view: View, device_copy: bool) -> str:
        return plus(
            self._device_copies[view.buffer] if device_copy else f"host[{view.buffer}]",
            view.offset * view.dtype.itemsize,
        )
