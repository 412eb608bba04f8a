"""Starts a run of a graph, after checking its options and looking for kernels that have been redefined."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from types import CodeType

from simpler_nb.analysis.ordering.why import why
from simpler_nb.api.results.report import Report
from simpler_nb.api.run import Run, report_of
from simpler_nb.api.task import Catalog, Task, TaskName
from simpler_nb.backends.backend import Backend, execute
from simpler_nb.model.dump import signature_problems
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import Program
from simpler_nb.model.reachability import ancestors_of, path_between
from simpler_nb.simulator.execution import Settings
from simpler_nb.simulator.machine import Machine, Profile
from simpler_nb.simulator.policy import Policy
from simpler_nb.support.notices import notify
from simpler_nb.support.text import listing


def start(
    catalog: Catalog,
    backend: Backend | None,
    machine: Machine | None,
    seed: int | None,
    profile: Profile,
    dump_level: int,
    order: Iterable[TaskName],
) -> Run:
    """Run a graph. A fault is not raised here, but becomes the run's `error`."""
    if machine is not None and not isinstance(machine, Machine):
        raise TypeError(f"machine must be a snb.Machine(...), not {type(machine).__name__}.")
    if dump_level not in (0, 1, 2, 3):
        raise ValueError(
            f"dump_level is 0 (off), 1 (marked arguments), 2 (all) or 3 (values where marked); got {dump_level!r}."
        )
    first = [catalog.index(task) for task in ([order] if isinstance(order, str | Task) else order)]
    _refuse_illegal(catalog.program, first)
    policy = Policy(_as_seed(seed), tuple((0, task) for task in first))
    settings = Settings(machine or Machine(), policy, Profile(profile), dump_level)
    dumps = dump_level and Profile.DUMP_ARGS in settings.profile
    notes = [*_redefined_kernels(catalog), *(_signature_notes(catalog.program) if dumps else ())]
    execution = execute(catalog.program, settings, backend, "none")
    for note in (*notes, *execution.notes):
        notify(note)
    return Run(catalog, execution, backend, notes)


def start_on_lanes(catalog: Catalog, seed: int | None) -> Run:
    """Run the instructions of a tile kernel, or the steps of an offload plan."""
    assert catalog.inner is not None
    execution, notes, witness = catalog.inner.run(_as_seed(seed))
    return Run(catalog, execution, catalog.inner.backend, notes, witness)


def check_on_lanes(catalog: Catalog, acknowledge: Iterable[str]) -> Report[Run]:
    """Check the instructions of a tile kernel, or the steps of an offload plan."""
    assert catalog.inner is not None
    return report_of(catalog, catalog.inner.report.acknowledging(acknowledge), catalog.inner.backend)


def _as_seed(seed: object) -> int | None:
    if seed is not None and not isinstance(seed, Integral):
        raise TypeError(f"seed must be a whole number; got {seed!r}.")
    return None if seed is None else int(seed)


def _refuse_illegal(program: Program, order: list[int]) -> None:
    for position, task in enumerate(order):
        later = {other for other in order[position + 1 :] if other < task}
        if later and (forbidden := later & ancestors_of(program, task, min(later))):
            blocker = min(forbidden)
            reasons = why(program, blocker, task)[1]
            if len(path := path_between(program, blocker, task) or []) > 2:
                reasons += why(program, path[-2], task)[1]
            headline = f"{program.tasks[task].label} cannot run before {program.tasks[blocker].label}."
            raise ValueError("\n".join([headline, *reasons]))


def _redefined_kernels(catalog: Catalog) -> Iterator[str]:
    for kernel in filter(_is_redefined, catalog.program.func_ids):
        users = [task for task in catalog.tasks if kernel in task._record.kernels]
        places = dict.fromkeys(str(task._cell or task._record.source) for task in users)
        yield (
            f"Kernel `{kernel.name}` has been redefined, but tasks keep the kernel that they were submitted with. "
            f"Run {listing(list(places))} again to use the new one."
        )


def _is_redefined(kernel: Kernel) -> bool:
    """Whether the function's global name now holds a kernel that behaves differently."""
    function = kernel.function
    current = getattr(function, "__globals__", {}).get(getattr(function, "__qualname__", None))
    return isinstance(current, Kernel) and current is not kernel and _behaviour(current) != _behaviour(kernel)


def _behaviour(kernel: Kernel) -> object:
    def of_code(code: object) -> object:
        if not isinstance(code, CodeType):
            return repr(code)
        return code.co_code, code.co_names, code.co_varnames, [of_code(constant) for constant in code.co_consts]

    defaults = [repr(getattr(kernel.function, name, None)) for name in ("__defaults__", "__kwdefaults__")]
    return of_code(getattr(kernel.function, "__code__", None)), defaults, kernel.core, kernel.signature, kernel.cost


def _signature_notes(program: Program) -> Iterator[str]:
    if any(kernel.signature is not None for kernel in program.func_ids):
        problems = {(task.kernel_name, problem): None for task in program.tasks for problem in signature_problems(task)}
        yield from (f"Kernel `{name}`: {problem}." for name, problem in problems)
