"""Runs a compiled orchestration in the tracer, and passes each of its calls to the Builder."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import Struct

from simpler_nb.backends.backend import LiveReference
from simpler_nb.backends.native import messages
from simpler_nb.backends.native.child import Child, format_signal, words
from simpler_nb.backends.native.lines import LineTable
from simpler_nb.backends.native.messages import DTYPES, OPERATORS, TAGS
from simpler_nb.backends.native.names import argument_lines, output_names
from simpler_nb.backends.numpy.caller import CallHistory
from simpler_nb.backends.watchdog import time_limit
from simpler_nb.building.builder import Builder
from simpler_nb.formats.pypto.kernels import python_name
from simpler_nb.frontends.scene.description import Description
from simpler_nb.frontends.scene.generated import origins_of
from simpler_nb.frontends.scene.toolchain import Build
from simpler_nb.model.dtypes import Array, DType
from simpler_nb.model.errors import KernelFailure, RuntimeFault, SceneError
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.kernel import NO_KERNELS, Kernel, Slots
from simpler_nb.model.program import (
    Alias,
    Allocation,
    Arg,
    Fatal,
    Launch,
    Predicate,
    SourceLine,
    Tag,
    TaskKind,
    kernel_name_of,
    kind_of,
)
from simpler_nb.model.signals import Address

Read = Callable[[View, tuple[int, ...]], Array]  # gives the values of a view once some tasks have completed
MOST_OPERATIONS = 1_000_000
_MOST_NOTES = 20
_OWN_FRAMES = 2  # on the stack when a graph begins, which are not there when its body runs


class CallSite(Struct, frozen=True):
    """A line of the orchestration. If it submits a task, this has the names of the outputs and the lines that add the
    arguments.
    """

    stack: tuple[int, ...]
    source: SourceLine | None = None
    names: Mapping[int, str] = {}
    methods: tuple[str, ...] = ()
    tagged_at: tuple[SourceLine, ...] = ()


class Transcript:
    """Applies the tracer's messages to a Builder.

    The caller adds a CallSite to `sites` for each CallStack message. `reply` sends the tracer the bytes that it asks
    for. `read` gives the values that the orchestration reads. By default, the tasks so far are run for them.
    """

    def __init__(
        self, builder: Builder, kernels: Mapping[int, Kernel], reply: Callable[[bytes], None], read: Read | None = None
    ) -> None:
        self.sites: list[CallSite] = []
        self.notes: dict[str, None] = {}
        self.asks_for_cores = False
        self._builder, self._kernels, self._reply = builder, kernels, reply
        live = LiveReference(builder, CallHistory())
        self._read_now: Read = read or (lambda view, _: live.read(view))
        self._site = CallSite(())
        self._written: set[int] = set()  # the buffers that kernels write
        self._asked_for = -1  # the buffer that the last call read through the runtime
        self._waits: tuple[int, ...] = ()  # and the tasks that it waited for
        self._tasks: list[int] = []  # our index for each of the tracer's, which numbers a graph before its nodes
        self._graph_caller: tuple[int, ...] = ()  # the stack from which the open graph was submitted
        self._graph_number = -1
        self._graph_names: dict[int, str] = {}

    def follow(self, call: messages.RuntimeCall) -> bool:
        """Apply one call. Return False if the orchestration cannot go on. The Program's last task then says why."""
        if isinstance(call, messages.RuntimeCallAt):
            self._site, self._asked_for = self.sites[call.place], -1
            if self._site.stack[-len(self._graph_caller) :] != self._graph_caller:
                self.end_graph()
        try:
            if len(self._builder.ops) >= MOST_OPERATIONS:
                raise ValueError(
                    f"It has made {MOST_OPERATIONS:,} calls, which is the limit. Check that this loop ends."
                )
            return self._follow(call)
        except RuntimeFault as fault:
            self.give_up(fault.code, fault.explanation)
        except KernelFailure as failure:
            self._note(
                f"The graph is incomplete, because the orchestration reads the result of a failed kernel. {failure}"
            )
        except SceneError:
            raise
        except (ValueError, IndexError) as error:
            self.give_up(0, f"makes a call that cannot be carried out. {str(error).removesuffix('.')}")
        return False

    def give_up(self, code: int, reason: str) -> None:
        """End the Program with an error at the current line. `code` is 0 where upstream has no code for it."""
        source = self._site.source
        where = f" at {source}" if source else ""
        explanation = f"{reason.strip().removesuffix('.')}{f' ({source})' if source else ''}."
        self._builder.give_up(Fatal(code, explanation if code else f"The orchestration{where} {reason}."), source)

    def _follow(self, call: messages.RuntimeCall) -> bool:
        builder, source = self._builder, self._site.source
        match call:
            case messages.Submit():
                self._submit(call)
            case messages.Begin():
                builder.begin_scope(call.manual, source)
            case messages.End():
                builder.end_scope(source)
            case messages.Element():
                self._access(call)
            case messages.Fetch():
                self._fetch(call)
            case messages.RawStore():
                dtype = builder.buffers[call.buffer].dtype
                element = View(call.buffer, call.element, (1,), (1,), dtype)
                builder.add_host_access(True, element, _from_bits(call.bits, dtype)[()], (), None)
            case messages.Adopt():
                contents = np.frombuffer(bytes.fromhex(call.hex), DTYPES[call.dtype])
                builder.add_external(contents.shape, contents.dtype, None, contents)
            case messages.Replay():
                self._begin_graph(call)
            case messages.CoreCount():
                self.asks_for_cores = True
            case messages.Log():
                self._note(f"The orchestration logs{f' at {source}' if source else ''}: {call.text.strip()}")
            case messages.UnknownDtype():
                raise SceneError(self._unknown(f"dtype number {call.number}"))
            case messages.Abort():
                self.give_up(call.code, call.reason)
                return False
            case messages.OrchestrationCrash():
                self.give_up(0, format_signal(call.number, time_limit(builder.target.limits.timeout_ms)))
                return False
        return True

    def _begin_graph(self, call: messages.Replay) -> None:
        """Start a recorded graph. It keeps the id -1 if it has to run as ordinary tasks."""
        boundary, source = [self._existing(tensor) for tensor in call.tensors], self._site.source
        self.end_graph()
        name = self._graph_names.setdefault(call.key, f"graph {len(self._graph_names) + 1}")
        self._graph_caller, self._graph_number = self._site.stack[_OWN_FRAMES:], len(self._tasks)
        self._tasks.append(-1)
        if not self._builder.begin_graph(name, call.key, boundary, _scalars(call.scalars), source):
            self._note(f"The graph at {source} does not fit its recording, so its body runs as ordinary tasks.")

    def end_graph(self) -> None:
        """End the open recorded graph, if any. No message marks that point, so the first call from outside its body
        does.
        """
        if self._builder.graph:
            self._tasks[self._graph_number] = self._builder.end_graph().index

    def _submit(self, call: messages.Submit) -> None:
        work = self._work_of(call)
        tensors: list[Arg | Allocation] = []
        created, names = 0, self._site.names
        for tensor in call.tensors:
            if isinstance(tensor, messages.Existing):
                tensors.append(self._existing(tensor))
            else:
                dtype = DTYPES[tensor.dtype]
                fill = None if tensor.fill is None else _from_bits(tensor.fill, dtype)
                tensors.append(Allocation(tensor.shape, dtype, names.get(created), fill))
                created += 1
        after = tuple((self._tasks[task], retains) for task, retains in call.after)
        marks = tuple(at for at in range(len(tensors) + len(call.scalars)) if call.dump_mask >> at & 1)
        launch = Launch(after, dump_marks=marks)
        if call.kind == "task":
            predicate = None
            if call.predicate:
                tested, index, operator, target = call.predicate
                predicate = Predicate(_view(tested).element(index), OPERATORS[operator], target)
            launch = Launch(after, call.blocks, call.sync_start, predicate, marks, call.early, call.forwarded)
        methods = tuple([each.tag.cpp_method if type(each) is Arg else "add_output" for each in tensors])
        tagged_at = self._site.tagged_at if methods == self._site.methods else ()  # a branch may have added others
        task = self._builder.submit(*work, tensors, _scalars(call.scalars), launch, self._site.source, tagged_at)
        self._tasks.append(task.index)
        if task.runs_kernel:
            self._written.update([arg.view.buffer for arg in task.args if arg.tag is not Tag.INPUT and arg.view])

    def _existing(self, tensor: messages.Existing) -> Arg:
        given = tensor.tensor
        if tensor.tag >= len(TAGS):
            raise SceneError(self._unknown(f"tag number {tensor.tag}"))
        return Arg(TAGS[tensor.tag], _view(given), tensor.manual_dep, given.start, self._new_handle(given))

    def _unknown(self, what: str) -> str:
        """Say that the orchestration uses something of a later upstream that we cannot model."""
        return (
            f"The orchestration{f' at {self._site.source}' if self._site.source else ''} uses {what}, which simpler_nb "
            "does not know. Run the test yourself, and open its output folder."
        )

    def _work_of(self, call: messages.Submit) -> tuple[str, TaskKind, Slots]:
        if call.kind == "alloc" or call.kind == "dummy":
            return call.kind, call.kind, NO_KERNELS
        if unknown := [func_id for func_id in call.kernels if func_id != -1 and func_id not in self._kernels]:
            raise ValueError(f"The scene has no kernel with func_id {unknown[0]}.")
        aic, aiv0, aiv1 = (self._kernels.get(func_id) for func_id in call.kernels)
        slots = (None, aiv1, None) if aic is None and aiv0 is None else (aic, aiv0, aiv1)
        return kernel_name_of(slots), "mix" if slots == NO_KERNELS else kind_of(slots), slots

    def _new_handle(self, tensor: messages.Descriptor) -> Alias | None:
        """Describe a tensor that was made anew over an existing buffer. Return None for an ordinary view."""
        buffer = self._builder.buffers[tensor.buffer]
        if (
            tensor.start
            or tensor.version
            or tensor.nbytes != buffer.nbytes
            or tensor.owned != (buffer.owner != EXTERNAL)
        ):
            return Alias(tensor.start, tensor.nbytes, tensor.version, tensor.owned)
        return None

    def _access(self, call: messages.Element) -> None:
        view, writes = _view(call.tensor), call.bits is not None
        element = view.element(call.index)
        waits = self._builder.host_waits(view, writes, self._new_handle(call.tensor))
        value = self._read(element, waits).copy()[0] if call.bits is None else _from_bits(call.bits, view.dtype)[()]
        self._builder.add_host_access(writes, element, value, waits, self._site.source)
        self._asked_for, self._waits = view.buffer, waits

    def _fetch(self, call: messages.Fetch) -> None:
        """Send the tracer the memory that the orchestration is about to read."""
        builder = self._builder
        length = min(call.nbytes, builder.buffers[call.buffer].nbytes - call.start)
        if call.buffer != self._asked_for and call.buffer in self._written:
            self._note(
                f"The orchestration uses a raw pointer into `{builder.program.buffer_name(call.buffer)}`, which a task "
                "writes. A raw pointer does not wait for the task. The model shows it the value after the task has run."
            )
        page = View(call.buffer, call.start, (length,), (1,), np.dtype("uint8"))
        waits = self._waits if call.buffer == self._asked_for else builder.writers_so_far(call.buffer)
        self._reply(self._read(page, waits).tobytes())

    def _read(self, view: View, waits: tuple[int, ...]) -> Array:
        if view.buffer in self._written and not self._builder.has_kernels:
            raise SceneError(
                f"The orchestration{f' at {self._site.source}' if self._site.source else ''} reads a result, but a "
                "kernel before it compiles only for the device. Run the test on the device, and open its output folder."
            )
        return self._read_now(view, waits)

    def _note(self, note: str) -> None:
        if len(self.notes) < _MOST_NOTES:
            self.notes[note] = None


def _view(tensor: messages.Descriptor) -> View:
    return View(tensor.buffer, tensor.offset, tensor.shape, tensor.strides, DTYPES[tensor.dtype])


def _from_bits(bits: int, dtype: DType) -> Array:
    return np.frombuffer(bits.to_bytes(8, "little"), dtype, 1).reshape(())


@lru_cache(maxsize=4096)
def _scalars(scalars: tuple[tuple[int, ...], ...]) -> tuple[Any, ...]:
    """Convert (dtype, bits) pairs to values that give a kernel the same bits. Upstream labels a double as FLOAT32."""
    values: list[Any] = []
    for number, bits, *buffer in scalars:
        if buffer:
            values.append(Address.of(buffer[0], bits))
            continue
        dtype = DTYPES[number]
        if dtype == np.float32 and bits >> 32:
            dtype = np.dtype("float64")
        value = _from_bits(bits, dtype)[()]
        values.append(bits if bits >> 8 * dtype.itemsize else int(value) if dtype.char in "lL" else value)
    return tuple(values)


def trace(
    built: Build,
    description: Description,
    kernels: Mapping[int, Kernel],
    builder: Builder,
    scalars: Sequence[int],
    clusters: int,
    tensors: Sequence[View] | None = None,
    read: Read | None = None,
) -> Transcript:
    """Run the orchestration, and add its calls to the builder, which must hold only external buffers so far.

    Its arguments are the `tensors`, or else all of those buffers. Each starts at the start of its buffer.
    """
    request: list[int | str] = [str(built.orchestration), description.entry, description.config_entry]
    request += [builder.rings, clusters, time_limit(builder.target.limits.timeout_ms), len(builder.buffers)]
    for buffer in builder.buffers:
        request += [buffer.nbytes, buffer.dtype.itemsize]
    views = [buffer.whole for buffer in builder.buffers] if tensors is None else tensors
    request.append(len(views))
    for view in views:  # the tracer counts buffers from 1
        request += [view.buffer + 1, messages.DTYPE_NUMBERS[view.dtype], len(view.shape), *view.shape, *view.strides]
    request.append(len(scalars))
    for scalar in scalars:
        request += [scalar.buffer + 1 if isinstance(scalar, Address) else 0, int(scalar)]
    origins = origins_of(description, description.orchestration)
    lines = LineTable(str(built.orchestration), description.orchestration, description.checkout.folders, origins)
    child = Child([str(built.tracer)], variables=description.environment)
    try:
        child.send(words(*request))
        transcript = Transcript(builder, kernels, lambda data: child.send(words(data)), read)
        _listen(child, transcript, lines, {buffer.name for buffer in builder.buffers})
        transcript.end_graph()
        print(child.new_output(), end="")
    finally:
        child.end()
    return transcript


def _listen(child: Child, transcript: Transcript, lines: LineTable, taken: set[str | None]) -> None:
    """Apply the tracer's messages until the orchestration returns or fails."""
    while batch := messages.decode(child.receive()):
        lines.learn(address for message in batch if type(message) is messages.CallStack for address in message.stack)
        for message in batch:
            if isinstance(message, messages.CallStack):
                transcript.sites.append(_site(tuple(message.stack), lines, taken))
            elif isinstance(message, messages.Unloadable):
                reason = message.reason.partition(": ")[2]
                raise SceneError(
                    f"The orchestration cannot be loaded ({reason}). Check the test's function_name. If the symbol is "
                    "one of upstream's own, simpler_nb does not model that feature."
                )
            elif isinstance(message, messages.Finished) or not transcript.follow(message):
                return
    transcript.give_up(0, f"later ends its process, which {child.describe_end()}")


def _site(stack: tuple[int, ...], lines: LineTable, taken: set[str | None]) -> CallSite:
    if (source := lines.of(stack)) is None:
        return CallSite(stack)
    in_cpp = source.frames[-1]
    text = lines.text_of(in_cpp.path)
    if lines.is_generated:  # the user did not write the tags, so their lines are of no use
        names = {position: python_name(name) for position, name in output_names(text, in_cpp.line, taken).items()}
        return CallSite(stack, source, {position: name for position, name in names.items() if name not in taken})
    added = argument_lines(text, source)
    methods, tagged_at = tuple(method for method, _ in added), tuple(line for _, line in added)
    return CallSite(stack, source, output_names(text, source.line, taken), methods, tagged_at)
