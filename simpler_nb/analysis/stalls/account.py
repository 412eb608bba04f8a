"""Puts a log's numbers into words, with the names and the lines that the Program has for them."""

import math
from collections.abc import Iterator, Mapping

from simpler_nb.analysis.stalls.meanings import meaning_of
from simpler_nb.analysis.timing.sizing import UPSTREAM_SETTING, sizing_assumptions
from simpler_nb.machine.execution import Account, Execution, Party
from simpler_nb.machine.logged import FullRing, Logged, StalledTask
from simpler_nb.machine.trace import NEVER, State
from simpler_nb.program.errors import TIMEOUT, fault_name
from simpler_nb.program.ids import id_label, parse_id
from simpler_nb.program.records import Program, TaskRecord
from simpler_nb.program.text import byte_size, count, listing

_MOST_TASKS = 8


def account_of(program: Program, logged: Logged, modelled: Execution | None, sizes: Mapping[str, int]) -> Account:
    """`modelled` is a run of the model that stops in the same way, and `sizes` are settings with which it does not."""
    meaning, story = meaning_of(logged), _Story(program, logged, modelled)
    if logged.code is None:
        headline = f"The host reports {logged.host_code}: {meaning.what}"
    elif logged.gave_up:
        headline = f"The run stopped with code {logged.code} ({fault_name(logged.code)}): {meaning.what}"
    else:
        headline = f"The log ends on the way to code {logged.code} ({fault_name(logged.code)}): {meaning.what}"
    parties = (*story.ring_parties(), *story.stalled_parties())
    why = " ".join([meaning.why, *story.remarks()])
    advice = [line for line in meaning.advice if not (modelled and "the scene" in line)]
    if (logged.ring.requested or 0) > (logged.ring.heap_bytes or math.inf):
        advice = ["Make the task's outputs smaller.", *(line for line in advice if line.startswith("Raise"))]
    if sizes:
        settings = {UPSTREAM_SETTING[name]: size for name, size in sizes.items()}
        key = ", ".join(f'"{name}": {size}' for name, size in settings.items())
        variables = " ".join(f"PTO2_{name.upper()}={size}" for name, size in settings.items())
        assumed = f" It assumes that {listing(assumed_)}." if (assumed_ := sizing_assumptions(program)) else ""
        least = f'Set "runtime_env": {{{key}}}, or {variables}. The model then runs in any schedule.{assumed}'
        advice = [least, *(line for line in advice if not line.startswith("Raise"))]
    return Account(headline, parties, why, tuple(advice), tuple(sorted(story.named)))


def account_text(account: Account) -> str:
    parties = [f"{party.who} {party.does}{f' ({party.source})' if party.source else ''}." for party in account.parties]
    sentences = (line if parse_id(line.split()[0]) is not None else line[0].upper() + line[1:] for line in parties)
    return "\n".join([f"{account.headline}.", *sentences, account.why, *account.advice])


class _Story:
    def __init__(self, program: Program, logged: Logged, modelled: Execution | None) -> None:
        self._program, self._logged, self._modelled = program, logged, modelled
        self.named: set[int] = set()

    def ring_parties(self) -> Iterator[Party]:
        ring, logged = self._logged.ring, self._logged
        refused, tail = self._refused_and_tail()
        where = "the ring" if ring.number is None else f"ring {ring.number}"
        if occupancy := _occupancy(ring):
            yield Party(where, None, f"has {listing(occupancy)}")
        wants = f"needs {byte_size(ring.requested)} of heap" if ring.requested else "is refused"
        if refused is not None:
            yield self._party(refused, "gives up here" if self._is_fatal(refused) else wants)
        elif ring.requested or ring.refused is not None:
            yield Party("the next task" if ring.refused is None else f"its task {ring.refused}", None, wants)
        if tail is not None or (ring.tail is not None and ring.slots_used != 0 and not logged.on_host):
            does = f"is the tail of {where}{_tail_state(ring)}"
            yield Party(f"its task {ring.tail}", None, does) if tail is None else self._party(tail, does)
        if (task := self._task(tail)) and self._program.known.scopes and self._is_pinned(task):
            scope = self._program.scopes[task.scope]
            name = f"the {'manual ' * scope.manual}scope of depth {scope.depth}" if scope.depth else scope.label
            yield Party(name, scope.source, "is still open, and so pins the ring")
        if logged.awaited is not None:
            yield self._party(logged.awaited, "is what the orchestration waits for")

    def stalled_parties(self) -> Iterator[Party]:
        tasks = self._logged.tasks
        for task in tasks[:_MOST_TASKS]:
            yield self._party(task.id, self._state_of(task))
        if len(tasks) > _MOST_TASKS:
            yield Party(count(len(tasks) - _MOST_TASKS, "more task"), None, "had not completed")

    def remarks(self) -> Iterator[str]:
        logged, ring = self._logged, self._logged.ring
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
        if logged.host_code and logged.code is not None:
            yield f"The host's {logged.host_code} follows from this."
        if not logged.gave_up:
            yield "The runtime had not given up yet, so the run may only have been slow."
        if self._modelled and self._modelled.failure:
            stopped = self._program.tasks[self._modelled.failure.task]
            how = "in the same way" if ring.id_of(ring.refused) in (None, stopped.id) else f"at {stopped.label} instead"
            is_ring = ring != FullRing()
            yield f"With the log's sizes, the model stops {how}." if is_ring else "The model stops there too."

    def _refused_and_tail(self) -> tuple[int | None, int | None]:
        """Their ids. The model supplies what the log does not say."""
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
        if not (self._modelled and self._modelled.failure):
            return bool(self._logged.ring.tail_pinned)
        scope = self._program.tasks[self._modelled.failure.task].scope
        while scope > tail.scope:
            scope = self._program.scopes[scope].parent
        return scope == tail.scope and self._program.runtime != "host_build_graph"

    def _is_fatal(self, task_id: int) -> bool:
        return (task := self._task(task_id)) is not None and task.fatal is not None

    def _state_of(self, stalled: StalledTask) -> str:
        if stalled.state == "running":
            cores = listing([str(core) for core in stalled.cores])
            return f"is running on core{'s' * (len(stalled.cores) > 1)} {cores}" if cores else "is running"
        if stalled.state == "ready":
            return "is ready, and on no core"
        task, pending = self._task(stalled.id), {each.id for each in self._logged.tasks}
        producers = [self._program.tasks[at] for at in task.producers] if task else []
        if awaited := listing([producer.label for producer in producers if producer.id in pending]):
            return f"waits for {awaited}"
        return "waits" if stalled.missing is None else f"waits for {count(stalled.missing, 'producer')}"

    def _task(self, task_id: int | None) -> TaskRecord | None:
        index = None if task_id is None else self._program.index_of_id.get(task_id)
        return None if index is None else self._program.tasks[index]

    def _party(self, task_id: int, does: str) -> Party:
        if (task := self._task(task_id)) is None:
            return Party(id_label(task_id), None, does)
        self.named.add(task.index)
        is_nameless = task.name == "task" and not self._program.known.orchestration
        return Party(
            "the orchestration" if task.fatal else id_label(task.id) if is_nameless else task.label, task.source, does
        )


def _occupancy(ring: FullRing) -> list[str]:
    def share(used: int | None, size: int | None, unit: str, setting: str) -> list[str]:
        taken = "" if used is None else f"{used:,} of "
        return [] if size is None else [f"{taken}{size:,} {unit}{' taken' if taken else ''} ({setting})"]

    return [
        *share(ring.slots_used, ring.task_window, "slots", "ring_task_window"),
        *share(ring.heap_used, ring.heap_bytes, "heap bytes", "ring_heap"),
        *share(ring.pool_used, ring.dep_pool, "pool entries", "ring_dep_pool"),
    ]


def _tail_state(ring: FullRing) -> str:
    if ring.tail_pinned:
        return ", and its scope has not ended"
    if ring.tail_completed is False:
        return ", and has not completed"
    return f", and is retained by {count(ring.tail_readers, 'task')}" if ring.tail_readers else ""
