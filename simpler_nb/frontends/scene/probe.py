"""Measures how the user's checkout behaves, and chooses the Target that predicts the same.

The first time that we meet a checkout, the experiments run on its real simulator. The results are kept in the cache,
under a hash of its headers. The model then runs the same experiments, and the two are compared.
"""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.backends.build_cache import cache_folder
from simpler_nb.building.builder import Builder
from simpler_nb.formats.files import BadFile
from simpler_nb.formats.locate import locate
from simpler_nb.formats.upstream.deps import read_deps
from simpler_nb.formats.upstream.log import read_log
from simpler_nb.frontends.scene.description import Checkout
from simpler_nb.frontends.scene.experiments import (
    EDGE_EXPERIMENTS,
    FAULT_EXPERIMENTS,
    SIDE,
    Dummy,
    Experiment,
    InScope,
)
from simpler_nb.frontends.scene.headers import Headers
from simpler_nb.frontends.scene.interpreter import ask
from simpler_nb.frontends.scene.ring_sizes import ring_sizes
from simpler_nb.frontends.scene.toolchain import SHIMS
from simpler_nb.model.errors import SceneError
from simpler_nb.model.geometry.view import View
from simpler_nb.model.kernel import NO_KERNELS
from simpler_nb.model.program import Allocation, Arg, Launch, Program, Tag
from simpler_nb.simulator.execution import Settings, schedule
from simpler_nb.simulator.machine import Machine, Profile
from simpler_nb.targets.target import Doubt, Target

_FLOAT = np.dtype("float32")
_RUNS = (EDGE_EXPERIMENTS, *((experiment,) for experiment in FAULT_EXPERIMENTS))  # the experiments of each run
EdgeIds = tuple[int, int]  # the ids of the producer and of the task that waits for it


class Observation(Struct, frozen=True):
    """What a simulator did in the experiments."""

    edges: list[EdgeIds] | None  # None if it wrote no deps.json, or one without any task
    has_flags: bool  # whether its edges say if they retain the producer
    faults: list[int | None]  # for each experiment about faults: the code, 0 for no fault, or None if it died


def measured_target(python: str, checkout: Checkout, headers: Headers) -> Target:
    """Return the Target for a checkout. If its simulator cannot be run, the Target has a doubt that says so."""
    target = headers.target()
    try:
        observation = observe(python, checkout, headers)
    except SceneError as error:
        reason = (
            "The model could not be compared with your simulator, so it assumes the rules of commit 6ebaf77. "
            f"{str(error).removesuffix('.')}."
        )
        return replace(target, doubts=(Doubt(reason),))
    return choose_target(target, checkout.runtime, observation)


def observe(python: str, checkout: Checkout, headers: Headers) -> Observation:
    """Return what the checkout's simulator does, from the cache if possible. Raises SceneError if it does not run."""
    source, libraries = probe_source(), Path(checkout.root, "build", "lib", checkout.chip, "sim", checkout.runtime)
    # An edited header has no effect until upstream is built again, so a new build is measured again too.
    built = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(libraries.glob("*.so"))]
    settings = [(each.settings, each.variables) for each in FAULT_EXPERIMENTS]
    key = hashlib.sha256(repr((headers.digest, checkout.runtime, built, source, settings)).encode()).hexdigest()
    kept = cache_folder() / f"{key[:32]}.probe"
    with suppress(OSError, msgspec.MsgspecError):
        return msgspec.json.decode(kept.read_bytes(), type=Observation)
    observation = _run_on_simulator(python, checkout, source)
    if None not in observation.faults:  # a run that died may have been a victim of a busy machine
        with suppress(OSError):
            kept.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            kept.write_bytes(msgspec.json.encode(observation))
    return observation


def choose_target(target: Target, runtime: str, observation: Observation) -> Target:
    """Change the target until the model does what was observed. Add a doubt for each difference that is left."""
    doubts = []
    if observation.edges is None:
        doubts.append(
            Doubt(f"Your simulator records no edges for {runtime}, so the model's edges were not compared with it.")
        )
    else:
        target = target.with_dependencies(lookups_retain=target.runtimes[runtime].retains and not observation.has_flags)
    for experiment in (*EDGE_EXPERIMENTS, *FAULT_EXPERIMENTS):
        if _agrees(target, runtime, experiment, observation):
            continue
        if experiment.variant and _agrees(experiment.variant(target), runtime, experiment, observation):
            target = experiment.variant(target)
        else:
            doubts.append(Doubt(f"Your simulator and the model disagree about {experiment.name}.", experiment.rules))
    return replace(target, doubts=tuple(doubts))


def _agrees(target: Target, runtime: str, experiment: Experiment, observation: Observation) -> bool:
    """Whether the model, with this target, does in one experiment what the simulator did."""
    if experiment in FAULT_EXPERIMENTS:
        program, _ = _modelled(target, runtime, [experiment])
        machine = Machine("a2a3sim", None, **ring_sizes(experiment.settings, experiment.variables, target, notes=[]))
        failure = schedule(program, Settings(machine, profile=Profile.NONE)).failure
        return (failure.code if failure else 0) == observation.faults[FAULT_EXPERIMENTS.index(experiment)]
    if observation.edges is None:
        return True
    program, ids = _modelled(target, runtime, EDGE_EXPERIMENTS)
    own, known = ids[EDGE_EXPERIMENTS.index(experiment)], program.index_of_id
    ours = [(program.tasks[edge.pred].id, program.tasks[edge.succ].id) for edge in program.edges]
    if any(task not in known for edge in observation.edges for task in edge):
        return False
    ours, theirs = ([edge for edge in edges if edge[1] in own] for edges in (ours, observation.edges))
    return _ordered_pairs(ours) == _ordered_pairs(theirs)


def _ordered_pairs(edges: Iterable[EdgeIds]) -> set[EdgeIds]:
    """Return every pair of tasks that a path joins. A version that leaves out implied edges gives the same pairs."""
    pairs = set(edges)
    while longer := {(first, last) for first, middle in pairs for other, last in pairs if middle == other} - pairs:
        pairs |= longer
    return pairs


def _modelled(target: Target, runtime: str, experiments: Sequence[Experiment]) -> tuple[Program, list[set[int]]]:
    """Build the experiments in the model. Also return the ids of each experiment's tasks."""
    builder, ids = Builder(runtime, target), []

    def submit(steps: Iterable[Dummy | InScope], buffer: int) -> None:
        for step in steps:
            if isinstance(step, InScope):
                builder.begin_scope(step.manual, None)
                submit(step.steps, buffer)
                builder.end_scope(None)
                continue
            view = View(buffer, step.corner[0] * SIDE + step.corner[1], step.shape, (SIDE, 1), _FLOAT)
            argument = Allocation(step.shape, _FLOAT) if step.tag is Tag.NEW else Arg(step.tag, view)
            after = ((len(builder.tasks) - 1, True),) if step.after_previous else ()
            task = builder.submit("probe", "dummy", NO_KERNELS, [argument], (), Launch(after), None)
            buffer = task.outputs[0] if task.outputs else buffer

    for experiment in experiments:
        first = len(builder.tasks)
        submit(experiment.steps, builder.add_external((SIDE, SIDE), _FLOAT, None, None).index)
        ids.append({task.id for task in builder.tasks[first:]})
    return builder.program, ids


def probe_source() -> str:
    """Return the C++ orchestration that makes any one of the runs. Its scalar argument says which."""

    def statements(steps: Iterable[Dummy | InScope]) -> Iterator[str]:
        for step in steps:
            if isinstance(step, InScope):
                yield f"rt_scope_begin(upstream::ScopeMode::{'MANUAL' if step.manual else 'AUTO'});"
                yield from statements(step.steps)
                yield "rt_scope_end();"
            else:
                box = ", ".join(map(str, (*step.corner, *step.shape)))
                yield f"dummy(TensorArgType::{step.tag.upstream}, x, {box}, {int(step.after_previous)});"

    lines = [(SHIMS / name).read_text().replace("#pragma once", "") for name in ("upstream.hpp", "probe.hpp")]
    lines.append('namespace probe { extern "C" void aicpu_orchestration_entry(const upstream::EntryArgs &args) {')
    for number, experiments in enumerate(_RUNS):
        for position, experiment in enumerate(experiments):
            lines.append(f"if (uint64_t(args.scalar(0)) == {number}) {{ Tensor x = args.tensor({position}).ref();")
            lines += [*statements(experiment.steps), "}"]
    return "\n".join([*lines, "}}"])


def _run_on_simulator(python: str, checkout: Checkout, source: str) -> Observation:
    runs = [
        {"records_edges": not number, "settings": first.settings, "variables": first.variables}
        for number, (first, *_) in enumerate(_RUNS)
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "probe.cpp").write_text(source)
        where = {"isa": checkout.isa, "chip": checkout.chip, "runtime": checkout.runtime}
        list(ask(python, "probe", folder, checkout=where, tensors=len(EDGE_EXPERIMENTS), runs=runs))
        if not (folder / "0" / "finished").exists():
            last_lines = (folder / "0" / "log.txt").read_text(errors="replace").strip().splitlines()[-1:]
            raise SceneError(f"The simulator did not run: {''.join(last_lines)[:300] or 'it stopped without a word'}")
        files = locate(folder / "0").kinds.get("deps")
        try:
            deps = read_deps(files[-1], notes=[]) if files else None
        except BadFile as error:
            raise SceneError(str(error)) from None
        rows = deps.edges if deps else []
        edges = sorted({(row.pred, row.succ) for row in rows}) if deps and deps.tasks else None
        faults = [_fault_in(folder / str(number)) for number in range(1, len(_RUNS))]
        return Observation(edges, any(row.flags is not None for row in rows), faults)


def _fault_in(folder: Path) -> int | None:
    """Return the error code of the run that left this folder: 0 if it finished, and None if it gave no code."""
    if (folder / "finished").exists():
        return 0
    try:
        return read_log(locate(folder).kinds.get("log", [])).code
    except BadFile:
        return None
