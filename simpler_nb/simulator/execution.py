"""The record of one run of a Program, and the function that models a run."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from simpler_nb.model import events
from simpler_nb.model.accesses import Accesses
from simpler_nb.model.dump import Dump, NoDump
from simpler_nb.model.errors import TIMEOUT, Deadlock, KernelFailure, RuntimeFault
from simpler_nb.model.logged import Logged
from simpler_nb.model.message import Message
from simpler_nb.model.program import Program
from simpler_nb.model.trace import EVENT, ScopeStat, Trace
from simpler_nb.simulator.host import Host
from simpler_nb.simulator.machine import Machine, Profile
from simpler_nb.simulator.orchestrator import Orchestrator
from simpler_nb.simulator.policy import Policy
from simpler_nb.simulator.runtimes import ORCHESTRATORS
from simpler_nb.simulator.scheduler import DryExecutor, Scheduler


class Settings(Struct, frozen=True):
    """The options of a modelled run: the machine, the scheduling policy, and what to record."""

    machine: Machine = Machine()
    policy: Policy = Policy()
    profile: Profile = Profile.ALL
    dump_level: int = 2


class Failure(Struct, frozen=True):
    """The reason why a run stopped early.

    For a run that was read from files, `error` is None, and `task` is -1 if the files name no task. `unfinished` lists
    the tasks that started on the real runtime and never ended.
    """

    task: int
    message: str
    code: int | None
    error: RuntimeFault | KernelFailure | None = None
    unfinished: tuple[int, ...] = ()
    diagnosis: Message | None = None  # of a failure that was read from a log or from other files
    involved: tuple[int, ...] = ()  # the tasks that the diagnosis names


class SceneResult(Struct, frozen=True):
    """How the scene test that made a capture ended, and the tolerances that it compares with."""

    finished: bool
    passed: bool
    reason: str
    rtol: float
    atol: float
    case: str = ""


class Execution(Struct, frozen=True, eq=False):
    """The record of one run of a Program, modelled or captured."""

    program: Program
    trace: Trace
    dump: Dump
    settings: Settings = Settings()
    failure: Failure | None = None
    scope_stats: tuple[ScopeStat, ...] | None = None
    notes: tuple[str, ...] = ()
    heap_reused: bool = False  # whether a capture's scope statistics show a heap wrapping round
    damage: tuple[str, ...] = ()  # the notes that report a damaged file
    accesses: Accesses | None = None  # what the C++ kernels accessed, if a saved run recorded it
    logged: Logged | None = None
    counters: Mapping[int, Mapping[str, float]] = {}  # the means of pmu.csv, by func_id
    test: SceneResult | None = None


def schedule(program: Program, settings: Settings, executor: DryExecutor | None = None) -> Execution:
    """Model the order of events. The result has no values, and no kernel runs unless the `executor` runs it."""
    executor, failure = executor or DryExecutor(), None
    scheduler = Scheduler(program, settings.machine, settings.policy, executor)
    runtime = ORCHESTRATORS.get(program.runtime, Orchestrator) if program.known.orchestration else Orchestrator
    if program.dispatches and program.known.orchestration:
        orchestrator: Orchestrator = Host(scheduler, runtime)
    else:
        orchestrator = runtime(scheduler, Profile.SCOPE_STATS in settings.profile)
    try:
        scheduler.run(orchestrator.orchestrate())
    except (RuntimeFault, KernelFailure) as stop:
        error = RuntimeFault(TIMEOUT, str(stop), stop.task) if isinstance(stop, Deadlock) else stop
        code = error.code if isinstance(error, RuntimeFault) else None
        culprit = "the orchestration" if program.tasks[error.task].fatal else "its kernel"
        headline = f"{culprit} failed." if code is None else f"code {code}, {program.target.fault_name(code)}."
        scheduler.log.say(events.FAULT, error.task, headline, program.tasks[error.task].source)
        failure = Failure(error.task, str(error), code, error)
    finally:
        if executor.pausing:
            executor.pausing.close()
    stats = None if orchestrator.scope_stats is None else tuple(orchestrator.scope_stats)
    dump = NoDump("this is a modelled order of tasks, with no values")
    return Execution(program, _trace(orchestrator), dump, settings, failure, stats)


def _trace(orchestrator: Orchestrator) -> Trace:
    log, has_rings = orchestrator.log, bool(orchestrator.ring_sizes)
    return Trace(
        np.frombuffer(log.packed, EVENT),
        len(orchestrator.program.tasks),
        orchestrator.scheduler.lanes.names,
        tuple(log.texts),
        presubmitted=orchestrator.presubmitted,
        rings=orchestrator.ring_sizes,
        addresses=np.array(orchestrator.addresses, np.int64) if has_rings else None,
        links=np.array(orchestrator.links, np.int32) if has_rings else None,
    )
