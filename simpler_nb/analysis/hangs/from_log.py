"""Makes an execution end in the state that its log describes.

If the model meets the same fault with the log's ring sizes, the model's steps are used. Otherwise the steps are cut
back to what the log says had happened.
"""

from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.hangs.chips import with_logged_ids
from simpler_nb.analysis.hangs.diagnosis import diagnose
from simpler_nb.analysis.timing.sizing import SETTING_OF_CODE, as_orchestrated, resized, roomy_machine, sizes_to_raise
from simpler_nb.model import events
from simpler_nb.model.dump import NoDump
from simpler_nb.model.errors import TIMEOUT
from simpler_nb.model.ids import id_label
from simpler_nb.model.logged import Logged
from simpler_nb.model.program import Program
from simpler_nb.model.trace import EVENT, NONE, Trace
from simpler_nb.simulator.execution import Execution, Failure, Settings, schedule
from simpler_nb.simulator.machine import PLATFORM_CLUSTERS, RINGS, Machine, Profile
from simpler_nb.simulator.stopping import Stuck, stopped
from simpler_nb.support.text import count, listing


def as_logged(execution: Execution, machine: Machine | None = None) -> Execution:
    """Return the execution with the failure and the steps that its log implies.

    `machine` is the machine that the program is known to run on. Sizes in the log replace its sizes.
    """
    if (logged := execution.logged) is None:
        return execution
    notes: list[str] = []
    program, machine = with_logged_ids(execution.program, logged, notes), _machine(execution, logged, machine)
    if logged.later_failures:
        notes.append(f"{logged.name} has {count(logged.later_failures, 'more failure')}. Only the first is explained.")
    modelled = _modelled(program, logged, machine, notes)
    if unknown_tasks := listing(_unknown_tasks(program, logged)):
        notes.append(f"The graph has no {unknown_tasks}, so {logged.name} may come from another program.")
        modelled = None
    stuck = _stuck(program, logged)
    is_partial = execution.failure is not None and execution.trace.measured
    if is_partial and execution.failure:
        trace, culprit = execution.trace, execution.failure.task
        unfinished = execution.failure.unfinished
    elif modelled and modelled.failure:
        trace, culprit, unfinished = modelled.trace, modelled.failure.task, ()
    else:
        culprit = next(iter([*stuck.running, *stuck.unsubmitted, *stuck.ready, *stuck.waiting]), -1)
        trace = _cut(program, logged, stuck, culprit)
        in_capture = execution.failure.unfinished if execution.failure else ()
        unfinished = tuple(dict.fromkeys([*stuck.running, *in_capture]))
    if not is_partial and execution.trace.measured:
        notes.append(
            f"The timing comes from a run that finished, but {logged.name} does not, so the steps are modelled."
        )
        execution = replace(execution, dump=NoDump("the dump and the log come from different runs"))
        program = replace(program, known=replace(program.known, order=False, times=False, values=False))
    sizes = sizes_to_raise(as_orchestrated(program), machine) if modelled and logged.code in SETTING_OF_CODE else {}
    diagnosis, involved = diagnose(program, logged, modelled, sizes)
    failure = Failure(culprit, str(diagnosis), logged.code, None, unfinished, diagnosis, involved)
    return replace(execution, program=program, trace=trace, failure=failure, notes=(*execution.notes, *notes))


def _unknown_tasks(program: Program, logged: Logged) -> list[str]:
    """List the tasks that the log names, but the Program does not have."""
    named = [*(task.id for task in logged.tasks), logged.ring.id_of(logged.ring.tail), logged.awaited]
    refused = logged.ring.id_of(logged.ring.refused)
    if refused is not None and (program.known.orchestration or refused - 1 not in program.index_of_id):
        named.append(refused)  # a capture may well lack it, if it is an alloc that nobody uses
    unknown_tasks = [id_label(task) for task in named if task is not None and task not in program.index_of_id]
    for task in (task for task in logged.tasks if task.kernel_ids and task.id in program.index_of_id):
        ours = [program.func_ids[k] for k in program.tasks[program.index_of_id[task.id]].kernels if k]
        if min(ours, default=0) >= 0 and not {at for at in task.kernel_ids or () if at >= 0} <= set(ours):
            unknown_tasks.append(f"{id_label(task.id)} with that kernel")
    return unknown_tasks


def _machine(execution: Execution, logged: Logged, known: Machine | None) -> Machine:
    """Return the machine with the ring sizes that the log gives."""
    machine, ring = known or roomy_machine(execution.program), logged.ring
    for name in set(SETTING_OF_CODE.values()):
        sizes = list(logged.sizes.get(name) or getattr(machine, name))
        sizes = sizes if len(sizes) == RINGS else sizes[:1] * RINGS
        if size := getattr(ring, name):
            sizes = [size if ring.number in (None, number) else old for number, old in enumerate(sizes)]
        with suppress(ValueError):  # an impossible size comes from a damaged line
            machine = resized(machine, **{name: sizes})
    return machine


def _modelled(program: Program, logged: Logged, machine: Machine, notes: list[str]) -> Execution | None:
    """Run the model, and return that run if it stops with the log's code. If it does not, add a note."""
    if logged.code in (None, TIMEOUT) or logged.leading_trap or not (program.known.edges and program.known.scopes):
        return None
    if logged.code not in SETTING_OF_CODE and not program.known.orchestration:
        return None
    run = schedule(as_orchestrated(program), Settings(machine, profile=Profile.NONE))
    if run.failure is None or run.failure.code != logged.code:
        outcome = f"stops with code {run.failure.code}" if run.failure else "runs to its end"
        unknown = [name for name in {SETTING_OF_CODE.get(logged.code)} if name and not getattr(logged.ring, name)]
        lacking = f" The log does not give {unknown[0]}." if unknown and unknown[0] not in logged.sizes else ""
        notes.append(f"With the log's sizes the model {outcome}.{lacking}")
        return None
    refused, ours = logged.ring.id_of(logged.ring.refused), program.tasks[run.failure.task]
    if refused not in (None, ours.id):
        notes.append(f"The model stops with the same code, but at {ours.label} and not at {id_label(refused or 0)}.")
    return run


def _stuck(program: Program, logged: Logged) -> Stuck:
    """Sort the log's tasks into running, ready, waiting and not yet submitted."""
    index, ring = program.index_of_id, logged.ring
    known = [task for task in logged.tasks if task.id in index]
    running, ready, waiting = (
        [index[task.id] for task in known if task.state == state] for state in ("running", "ready", "waiting")
    )
    pending = [logged.awaited, ring.id_of(ring.tail) if ring.tail_completed is False else None]
    waiting += [index[task] for task in pending if task is not None and task in index]
    refused = ring.id_of(ring.refused)
    unsubmitted = range(
        len(program.tasks) if refused is None else index.get(refused, len(program.tasks)), len(program.tasks)
    )
    waiting = [task for task in waiting if task not in running and task not in unsubmitted]
    return Stuck(dict.fromkeys(running, NONE), ready, waiting, unsubmitted)


def _cut(program: Program, logged: Logged, stuck: Stuck, culprit: int) -> Trace:
    """Make steps that end in the logged state, on a chip where the log's cores are of the right kinds."""
    cores = {program.index_of_id[t.id]: t.cores[0] for t in logged.tasks if t.cores and t.id in program.index_of_id}
    kinds = {task: program.tasks[task].kind for task in cores}

    def fitting(clusters: int) -> dict[int, int]:
        kind_of = ["aic"] * clusters + ["aiv"] * 2 * clusters
        fits = {
            core: task for task, core in cores.items() if core < len(kind_of) and kinds[task] in (kind_of[core], "mix")
        }
        return {task: core for core, task in fits.items()}

    least = roomy_machine(program).clusters
    platform = max(
        (p for p, n in PLATFORM_CLUSTERS.items() if n >= least), key=lambda p: len(fitting(PLATFORM_CLUSTERS[p]))
    )
    ringless = replace(program, known=replace(program.known, orchestration=False))
    trace = schedule(ringless, Settings(Machine(platform))).trace
    if not program.known.edges:  # so there is no order to model
        rows = [(events.COMPLETE_UNTIMED, task.index, NONE, 0, 0.0) for task in program.tasks]
        trace = replace(trace, events=np.array(rows, EVENT))
    stuck = replace(stuck, running={**stuck.running, **fitting(PLATFORM_CLUSTERS[platform])})
    words = f"code {logged.code}, {logged.fault_name}." if logged.code else f"host error {logged.host_code}."
    if logged.leading_trap:
        words = "a core trapped."
    return stopped(program, trace, stuck, culprit, words)
