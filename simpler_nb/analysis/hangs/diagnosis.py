"""Explains a log in words, using the Program's task names and source lines."""

import math
from collections.abc import Iterator, Mapping

from simpler_nb.analysis.hangs.chips import with_other_chips
from simpler_nb.analysis.hangs.meanings import Meaning, meaning_of
from simpler_nb.analysis.hangs.traps import kind_of, name_of_core
from simpler_nb.analysis.timing.sizing import UPSTREAM_SETTING, sizing_assumptions
from simpler_nb.model.errors import TIMEOUT
from simpler_nb.model.ids import id_label
from simpler_nb.model.logged import FullRing, Logged, StalledTask
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program, TaskRecord, runtime_of
from simpler_nb.model.trace import NEVER, State
from simpler_nb.simulator.execution import Execution
from simpler_nb.support.text import byte_size, count, listing

_MOST_TASKS = 8


def diagnose(
    program: Program, logged: Logged, modelled: Execution | None, sizes: Mapping[str, int]
) -> tuple[Message, tuple[int, ...]]:
    """Explain a log, and list the tasks that the explanation names.

    `modelled` is a run of the model that stops with the same code. `sizes` are ring sizes with which the model
    finishes.
    """
    meaning, explanation = meaning_of(logged, modelled is not None), _Explanation(program, logged, modelled)
    if trap := logged.leading_trap:
        headline = (
            f"{name_of_core(trap).capitalize()} {'was stopped' if trap.may_be_a_timeout else 'trapped'}: {meaning.what}"
        )
    elif logged.code is None:
        call = f" from {logged.host_call}" if logged.host_call else ""
        headline = f"The host reports error {logged.host_code}{call}: {meaning.what}"
    elif logged.gave_up:
        headline = f"The run stopped with code {logged.code} ({logged.fault_name}): {meaning.what}"
    else:
        headline = f"The log ends while the run is stuck, which leads to code {logged.code} ({logged.fault_name}): "
        headline += meaning.what
    locations = (*explanation.ring_locations(), *explanation.stalled_locations())
    fixes = tuple(map(Fix, _advice(program, logged, meaning, modelled is not None, sizes)))
    message = Message(headline, " ".join([meaning.why, *explanation.remarks()]), locations, fixes)
    return with_other_chips(message, logged, explanation.label_of), tuple(sorted(explanation.named))


def _advice(
    program: Program, logged: Logged, meaning: Meaning, is_modelled: bool, sizes: Mapping[str, int]
) -> Iterator[str]:
    """Yield what to do. Sizes are given as runtime_env, because only some versions read the environment variables."""
    if sizes:
        settings = {UPSTREAM_SETTING[name]: size for name, size in sizes.items()}
        keys = ", ".join(f'"{name}": {size}' for name, size in settings.items())
        assumed = f" This assumes that {listing(lines)}." if (lines := sizing_assumptions(program)) else ""
        yield f'Set "runtime_env": {{{keys}}} in the config. The model then finishes in every schedule.{assumed}'
    if (logged.ring.requested or 0) > (logged.ring.heap_bytes or math.inf):
        yield "Make the task's outputs smaller."
    else:
        yield from meaning.advice
    if meaning.setting and not sizes:
        unit = {"ring_heap": " It counts bytes.", "ring_task_window": " Use a power of 2."}.get(meaning.setting, "")
        yield f'Raise "{meaning.setting}" under "runtime_env" in the config.{unit}'
    if meaning.has_a_line and not is_modelled:
        yield "Give the scene together with the log, to see the line of the call."


class _Explanation:
    """Produces the locations and remarks for one log. `named` collects the tasks that they mention."""

    def __init__(self, program: Program, logged: Logged, modelled: Execution | None) -> None:
        self._program, self._logged, self._modelled = program, logged, modelled
        self.named: set[int] = set()

    def ring_locations(self) -> Iterator[Location]:
        """Describe the full ring, the task that did not fit, and what keeps the ring from freeing room."""
        ring, logged = self._logged.ring, self._logged
        refused, tail = self._refused_and_tail()
        where = "the ring" if ring.number is None else f"ring {ring.number}"
        if occupancy := _occupancy(ring):
            yield Location(where, None, f"has {listing(occupancy)}")
        wants = f"needs {byte_size(ring.requested)} of heap" if ring.requested else "is refused"
        if refused is not None:
            task = self._task(refused)
            yield self._location(refused, "gives up here" if task and task.fatal else wants)
        elif ring.requested or ring.refused is not None:
            yield Location("the next task" if ring.refused is None else f"its task {ring.refused}", None, wants)
        if tail is not None or (ring.tail is not None and ring.slots_used != 0 and not logged.on_host):
            state = f"is the oldest task in {where}{_tail_state(ring)}"
            yield Location(f"its task {ring.tail}", None, state) if tail is None else self._location(tail, state)
        if (task := self._task(tail)) and self._program.known.scopes and self._is_pinned(task):
            scope = self._program.scopes[task.scope]
            kind = "manual scope" if scope.manual else "scope"
            name = f"the {kind} of depth {scope.depth}" if scope.depth else scope.label
            yield Location(name, scope.source, "is still open, so the ring cannot free that task")
        if logged.awaited is not None:
            yield self._location(logged.awaited, "is what the orchestration waits for")

    def stalled_locations(self) -> Iterator[Location]:
        """Describe the tasks that had not completed."""
        tasks = self._logged.tasks
        for task in tasks[:_MOST_TASKS]:
            yield self._location(task.id, self._state_of(task))
        if len(tasks) > _MOST_TASKS:
            yield Location(count(len(tasks) - _MOST_TASKS, "more task"), None, "had not completed")
        if (core := self._logged.stuck_core) is not None and not any(core in task.cores for task in tasks):
            yield Location(f"core {core}", None, "has a task that did not complete. The log does not say which")

    def remarks(self) -> Iterator[str]:
        """Yield the sentences that follow the general meaning of the code."""
        logged, ring = self._logged, self._logged.ring
        yield from self._remarks_on_the_trap()
        if logged.said:
            yield f"The log says: “{logged.said}”."
        if ring.requested and ring.heap_bytes and ring.requested > ring.heap_bytes:
            yield "These outputs are larger than the whole heap, so waiting could not have helped."
        elif ring.tail_pinned:
            yield "A scope cannot end while the orchestrator is blocked in it, so waiting could not have helped."
        elif ring.timed_out and not self._modelled:
            yield "The runtime gave up after 500 ms without progress. A slow kernel can cause that, with no deadlock."
        if logged.progress and logged.code == TIMEOUT:
            yield f"{logged.progress[0]:,} of {count(logged.progress[1], 'task')} had completed."
        if (logged.host_code or 0) > 0 and (logged.code is not None or logged.trap):
            yield f"The host's error {logged.host_code} is a result of this."
        if not logged.gave_up:
            yield "The runtime had not given up yet, so the run may only have been slow."
        if self._modelled and self._modelled.failure:
            stopped = self._program.tasks[self._modelled.failure.task]
            how = "in the same way" if ring.id_of(ring.refused) in (None, stopped.id) else f"at {stopped.label} instead"
            is_ring = ring != FullRing()
            yield f"With the log's sizes, the model stops {how}." if is_ring else "The model stops there too."

    def _remarks_on_the_trap(self) -> Iterator[str]:
        logged = self._logged
        if (trap := logged.trap) is None:
            return
        if not logged.leading_trap:
            yield f"The driver also reports that {name_of_core(trap)} stopped: {kind_of(trap).what}."
        yield f"The driver says: “{trap.reason}”." if trap.reason else f"The trap's code is {trap.code or 0:#x}."
        if trap.others:
            yield f"It reports {count(trap.others, 'more core')}."
        if logged.leading_trap and logged.code:
            yield f"The runtime's code {logged.code} ({logged.fault_name}) is only the effect of the trap."
        if trap.core is not None and logged.stuck_core not in (None, trap.core):
            yield f"The scheduler numbers the cores in its own way, so its core {logged.stuck_core} may be that core."

    def _refused_and_tail(self) -> tuple[int | None, int | None]:
        """Return the ids of the task that did not fit and of the ring's oldest task, from the log or the model."""
        ring, tasks = self._logged.ring, self._program.tasks
        refused, tail = ring.id_of(ring.refused), ring.id_of(ring.tail)
        if self._modelled and self._modelled.failure:
            stopped, trace = tasks[self._modelled.failure.task], self._modelled.trace
            refused = stopped.id if refused is None else refused
            if tail is None and ring != FullRing():
                earlier = (task for task in tasks[: stopped.index] if task.ring == stopped.ring)
                tail = next((t.id for t in earlier if trace.step_of(t.index, State.RECLAIMED) == NEVER), None)
        return refused, None if tail == refused or self._logged.on_host else tail

    def _is_pinned(self, tail: TaskRecord) -> bool:
        """Whether the ring's oldest task belongs to a scope that is still open."""
        if not (self._modelled and self._modelled.failure):
            return bool(self._logged.ring.tail_pinned)
        scope = self._program.tasks[self._modelled.failure.task].scope
        while scope > tail.scope:
            scope = self._program.scopes[scope].parent
        return scope == tail.scope and not runtime_of(self._program).builds_first

    def _state_of(self, stalled: StalledTask) -> str:
        if stalled.state == "running":
            cores = listing([str(core) for core in stalled.cores])
            noun = "cores" if len(stalled.cores) > 1 else "core"
            return f"is running on {noun} {cores}" if cores else "is running"
        if stalled.state == "ready":
            return "is ready, but is not on a core"
        task, pending = self._task(stalled.id), {each.id for each in self._logged.tasks}
        producers = [self._program.tasks[at] for at in task.producers] if task else []
        if awaited := listing([producer.label for producer in producers if producer.id in pending]):
            return f"waits for {awaited}"
        return "waits" if stalled.missing is None else f"waits for {count(stalled.missing, 'producer')}"

    def _task(self, task_id: int | None) -> TaskRecord | None:
        index = None if task_id is None else self._program.index_of_id.get(task_id)
        return None if index is None else self._program.tasks[index]

    def label_of(self, task_id: int) -> str:
        """Name the task that has this id in the log."""
        task = self._task(task_id)
        if task is None or (task.name == "task" and not self._program.known.orchestration):
            return id_label(task_id)
        return "the orchestration" if task.fatal else task.label

    def _location(self, task_id: int, state: str) -> Location:
        if task := self._task(task_id):
            self.named.add(task.index)
        return Location(self.label_of(task_id), task.source if task else None, state)


def _occupancy(ring: FullRing) -> list[str]:
    """Say how much of the ring's window, heap and pool is in use."""

    def share(used: int | None, size: int | None, unit: str, setting: str) -> list[str]:
        taken = "" if used is None else f"{used:,} of "
        return [] if size is None else [f"{taken}{size:,} {unit}{' taken' if taken else ''} ({setting})"]

    return [
        *share(ring.slots_used, ring.task_window, "slots", "ring_task_window"),
        *share(ring.heap_used, ring.heap_bytes, "heap bytes", "ring_heap"),
        *share(ring.pool_used, ring.dep_pool, "pool entries", "ring_dep_pool"),
    ]


def _tail_state(ring: FullRing) -> str:
    """Say why the ring's oldest task cannot be freed, as the end of a sentence."""
    if ring.tail_pinned:
        return ", and its scope has not ended"
    if ring.tail_completed is False:
        return ", and has not completed"
    return f", and is retained by {count(ring.tail_readers, 'task')}" if ring.tail_readers else ""
