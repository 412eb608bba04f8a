"""Opens what a host asks several chips to do: traces each dispatch, and joins them into one Program.

An orchestration may read a value that depends on another chip. Its trace then stops there. All that has been traced is
run together to get the value, and the orchestration is traced again.
"""

from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from typing import IO

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.timing.sizing import UPSTREAM_SETTING, resized, with_ample_rings
from simpler_nb.backends.backend import run_in_order
from simpler_nb.backends.executor import Executor, buffers_of
from simpler_nb.backends.numpy.caller import Caller, CallHistory
from simpler_nb.backends.sources import Sources
from simpler_nb.building.builder import Builder, Mark
from simpler_nb.building.joining import ChipProgram, joined
from simpler_nb.frontends.scene.description import Arguments, ChipCall, Description, HostPlan, Selection
from simpler_nb.frontends.scene.experiments import FULL_RINGS
from simpler_nb.frontends.scene.headers import Headers
from simpler_nb.frontends.scene.opening import Opened, add_tensors, machine_for
from simpler_nb.frontends.scene.probe import measured_target
from simpler_nb.frontends.scene.toolchain import Build, Progress, build, make_kernels
from simpler_nb.frontends.scene.transcript import trace
from simpler_nb.model.dtypes import Array, as_dtype
from simpler_nb.model.errors import KernelFailure, SceneError
from simpler_nb.model.geometry.view import Buffer, View, extent_of
from simpler_nb.model.kernel import Kernel
from simpler_nb.model.program import HostAccess, Program, SourceLine
from simpler_nb.model.signals import Address
from simpler_nb.model.source_text import read_lines
from simpler_nb.simulator.machine import Machine
from simpler_nb.targets.target import Target

_MOST_ROUNDS = 100
_Moment = tuple[int, tuple[int, ...], int]  # a buffer, the tasks that a read waits for, and what may have changed it
_BYTE = np.dtype("uint8")


class _ValueNeeded(Exception):
    """An orchestration reads a value that only a run can give."""


@dataclass
class _Compiled:
    """One of the programs that the host dispatches."""

    description: Description
    built: Build
    kernels: dict[int, Kernel]


@dataclass
class _Traced:
    """What is known of one dispatch. If `needs` is set, its trace ends with the read that needs that value."""

    call: ChipCall
    compiled: _Compiled
    values: dict[_Moment, Array] = field(default_factory=dict)
    part: ChipProgram | None = None
    needs: _Moment | None = None
    notes: Sequence[str] = ()
    asks_for_cores: bool = False


def open_chips(
    selection: Selection,
    description: Description,
    plan: HostPlan,
    arguments: Arguments,
    values: IO[bytes],
    progress: Progress,
) -> Opened:
    """Compile and trace all the dispatches of a plan. The `arguments` are the memory that they use."""
    headers = Headers(description.checkout)
    target = measured_target(selection.python, description.checkout, headers)
    notes = [doubt.reason for doubt in target.doubts if doubt.rules]
    compiled = []
    for described in plan.programs:
        built = build(described, headers, progress)
        compiled.append(_Compiled(described, built, make_kernels(built, described, target, notes)))
    machine = _machine_for_all(plan.programs, target, notes)
    builder = Builder(description.checkout.runtime, target)
    add_tensors(builder, arguments, values)
    dispatches = [_Traced(call, compiled[call.program]) for call in plan.calls]
    program = _Tracing(builder.buffers, dispatches, target, machine).program()
    builder.restore(program, Mark(len(program.ops), len(program.buffers)))
    if any(FULL_RINGS in doubt.rules for doubt in target.doubts):
        machine = with_ample_rings(program, machine)
    notes += [note for each in dispatches for note in each.notes]
    if any(each.needs for each in dispatches):
        notes.append("An orchestration waits for a value that never comes, so its later tasks are not known.")
    kernels = [kernel for each in compiled for kernel in each.kernels.values()]
    sources = Sources.joined([sources for each in compiled for sources in each.built.sources])
    asks_for_cores = any(each.asks_for_cores for each in dispatches)
    return Opened(
        selection,
        description,
        builder,
        machine,
        kernels,
        {},
        False,
        list(dict.fromkeys(notes)),
        asks_for_cores,
        sources,
    )


def _machine_for_all(programs: Sequence[Description], target: Target, notes: list[str]) -> Machine:
    """Return the machine that every chip is modelled with."""
    machines = [machine_for(program, target, notes) for program in programs]
    if len(set(machines)) > 1:
        notes.append("The dispatches ask for different ring sizes. The model gives the largest to all of them.")
    sizes = {
        name: list(map(max, zip(*(getattr(each, name) for each in machines), strict=True))) for name in UPSTREAM_SETTING
    }
    return resized(machines[0], **sizes)


class _Tracing:
    """Traces the dispatches in rounds, until none of them needs a value that a run could give."""

    def __init__(self, memory: Sequence[Buffer], dispatches: list[_Traced], target: Target, machine: Machine) -> None:
        self._memory, self._dispatches, self._target, self._machine = tuple(memory), dispatches, target, machine

    def program(self) -> Program:
        """Return the joined Program."""
        for _ in range(_MOST_ROUNDS):
            included = self._trace_all()
            numbers = {old: new for new, old in enumerate(included)}
            parts = [part for number in included if (part := self._dispatches[number].part)]
            program = joined(self._memory, [replace(part, after=[numbers[n] for n in part.after]) for part in parts])
            if not self._fetch(program, [self._dispatches[number] for number in included]):
                return program
        raise SceneError(
            f"The orchestrations wait for the results of kernels more than {_MOST_ROUNDS} times in a row, which is "
            "the limit for several chips. Choose a smaller case."
        )

    def _trace_all(self) -> list[int]:
        """Trace each dispatch that can start and is not traced yet. Return the numbers of all that have a trace."""
        included, whole, written = [], set[int](), {each.index for each in self._memory if _is_a_window(each)}
        for number, dispatch in enumerate(self._dispatches):
            if whole.issuperset(dispatch.call.after):
                if dispatch.part is None:
                    self._trace(dispatch, written)
                assert dispatch.part is not None
                included.append(number)
                whole.update([] if dispatch.needs else [number])
                own = {buffer for op in dispatch.part.program.ops for buffer in buffers_of(op, written_only=True)}
                written.update(home.buffer for at, home in enumerate(dispatch.part.homes) if at in own)
        return included

    def _trace(self, dispatch: _Traced, written: set[int]) -> None:
        """Trace one dispatch. Other dispatches may have changed the parts of the host's memory that are `written`."""
        call, compiled = dispatch.call, dispatch.compiled
        builder, homes = Builder(compiled.description.checkout.runtime, self._target), list[Address]()
        builder.is_generated = bool(compiled.description.generated)
        tensors, scalars = self._arguments(call, builder, homes)
        changes, scanned = dict[int, int](), 0

        def read(view: View, waits: tuple[int, ...]) -> Array:
            nonlocal scanned
            for position, op in enumerate(builder.ops[scanned:], scanned + 1):
                changes.update(dict.fromkeys(buffers_of(op, written_only=True), position))
            scanned, home = len(builder.ops), homes[view.buffer] if view.buffer < len(homes) else None
            is_shared = home is not None and home.buffer in written
            initial = None if home is None else self._memory[home.buffer].initial
            if home is not None and initial is not None and not is_shared and view.buffer not in changes:
                return view.on(initial.reshape(-1).view(_BYTE), home)
            moment = view.buffer, waits, len(builder.tasks) if is_shared else changes.get(view.buffer, 0)
            if moment not in dispatch.values:
                dispatch.needs = moment
                builder.add_host_access(False, View(view.buffer, 0, (1,), (1,), _BYTE), np.uint8(0), waits, None)
                raise _ValueNeeded
            return view.on(dispatch.values[moment])

        dispatch.needs = None
        with suppress(_ValueNeeded):
            parts = compiled.built, compiled.description, compiled.kernels, builder, scalars, self._machine.clusters
            transcript = trace(*parts, tensors, read)
            dispatch.notes, dispatch.asks_for_cores = list(transcript.notes), transcript.asks_for_cores
        source = _line(call.file, call.line)
        dispatch.part = ChipProgram(call.name, call.chip, builder.program, homes, call.after, source)

    def _arguments(self, call: ChipCall, builder: Builder, homes: list[Address]) -> tuple[list[View], list[int]]:
        """Give the builder a buffer for each tensor, and for what each scalar points to. Return the arguments.

        Tensors that start at the same address of a chip's memory share a buffer, since the runtime sees them as one.
        """
        keys = [(each.memory, each.start, -1 if each.is_on_chip else at) for at, each in enumerate(call.tensors)]
        sizes: dict[tuple[int, int, int], int] = {}
        for key, each in zip(keys, call.tensors, strict=True):
            nbytes = extent_of(each.shape, each.strides) * as_dtype(each.dtype).itemsize
            sizes[key] = max(sizes.get(key, 0), nbytes)
        for memory, _ in call.scalars:
            if memory >= 0:
                sizes[memory, 0, -2] = self._memory[memory].nbytes
        for (memory, start, _), nbytes in sizes.items():
            homes.append(Address.of(memory, start))
            whole = self._memory[memory]
            dtype = _BYTE if nbytes % whole.dtype.itemsize else whole.dtype
            builder.add_external((nbytes // dtype.itemsize,), dtype, whole.name, None)
        number = {key: at for at, key in enumerate(sizes)}
        tensors = [
            View(number[key], 0, each.shape, each.strides, as_dtype(each.dtype))
            for key, each in zip(keys, call.tensors, strict=True)
        ]
        return tensors, [
            value if memory < 0 else Address.of(number[memory, 0, -2], value) for memory, value in call.scalars
        ]

    def _fetch(self, program: Program, dispatches: Sequence[_Traced]) -> bool:
        """Run the Program for the values that its last reads need. Return whether any of them was reached."""
        reads = {
            next(op for at in reversed(own.ops) if isinstance(op := program.ops[at], HostAccess)): each
            for own, each in zip(program.dispatches, dispatches, strict=True)
            if each.needs
        }
        if not reads:
            return False
        if not program.known.kernels:
            raise SceneError(
                "An orchestration reads a result, but a kernel before it compiles only for the device. Run the test on "
                "the device, and open its output folder."
            )
        executor = _Fetcher(program, reads)
        with suppress(KernelFailure), redirect_stdout(StringIO()):
            run_in_order(program, executor)
        return any(each.part is None for each in reads.values())


class _Fetcher(Executor):
    """Runs a Program, and hands a buffer's bytes to each dispatch whose trace ends with a read of that buffer."""

    def __init__(self, program: Program, reads: Mapping[HostAccess, _Traced]) -> None:
        super().__init__(program.tasks, program.buffers, Caller(CallHistory(), "none", program.target))
        self._reads = reads

    def access(self, access: HostAccess) -> object:
        if (dispatch := self._reads.get(access)) and dispatch.needs and dispatch.part:
            nbytes = dispatch.part.program.buffers[dispatch.needs[0]].nbytes
            dispatch.values[dispatch.needs] = self.memory.array(replace(access.view, shape=(nbytes,))).copy()
            dispatch.part = None
        return super().access(access)


def _is_a_window(buffer: Buffer) -> bool:
    return buffer.window is not None and not buffer.window.is_context


def _line(file: str, line: int) -> SourceLine | None:
    """Return the line of the host's Python that submitted a dispatch."""
    if not Path(file).is_file():
        return None
    return SourceLine(Path(file).name, line, "".join(read_lines(file)[line - 1 : line]).strip(), file)
