"""Rules about what a task declares, set against what its kernel does: tags, views, signatures and cores."""

from collections.abc import Iterator, Sequence
from functools import cache

from simpler_nb.analysis.findings.diagnostic import Diagnostic
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.fixes import retag_fix
from simpler_nb.analysis.ordering.hazards import Conflict
from simpler_nb.analysis.ordering.pairs import Access, location_of
from simpler_nb.analysis.ordering.prefilter import HOST
from simpler_nb.model.accesses import ArgumentAccess, Where, line_of, within
from simpler_nb.model.dump import DIRECTION_OF_TAG, signature_problems
from simpler_nb.model.geometry.spans import NO_SPANS, Spans
from simpler_nb.model.geometry.view import View
from simpler_nb.model.kernel import SLOTS, Kernel, Slots
from simpler_nb.model.labels import format_region, format_view
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program, Tag, TaskRecord, runtime_of
from simpler_nb.support.text import count, listing


class InputWrite(Diagnostic, frozen=True, kw_only=True):
    """A kernel writes to an argument that is tagged Input.

    The runtime makes later tasks wait only for arguments that are tagged Output or InOut. So a later task can read
    this tensor before the write is done. Tag the argument InOut.
    """

    name = "input_write"
    is_compilers_choice = True
    example = RuleExample("""
        - g.submit(fill, Input(x), 1.0)
        + g.submit(fill, InOut(x), 1.0)
    """)

    arg: int
    access: ArgumentAccess
    reads: Sequence[Conflict]  # the unordered reads of this view

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        reads: dict[View, list[Conflict]] = {facts.program.view_of(*use): [] for use in facts.accesses.input_writes}
        for conflict in facts.conflicts:
            if conflict.kind == "raw" and conflict.arg != HOST and conflict.earlier_view in reads:
                reads[conflict.earlier_view].append(conflict)
        for task, arg in sorted(facts.accesses.input_writes):
            view, access = facts.program.view_of(task, arg), facts.accesses.arguments[task, arg]
            yield cls(severity="error", tasks=(task,), buffer=view.buffer, arg=arg, access=access, reads=reads[view])

    def describe(self, program: Program) -> Message:
        task, view = program.tasks[self.tasks[0]], program.view_of(self.tasks[0], self.arg)
        write = Access(task.index, self.arg, view, True)
        why = "No later task waits for a task's Inputs, so nothing waits for this write."
        if self.access.evidence == "dumped":
            why += " The dump shows the argument changing while the task ran, when no other task was writing it."
        elif readers := [program.tasks[read.later].label for read in self.reads if task.index in read.earlier]:
            why += f" On the device, {listing(readers)} may read it too early."
        locations = [location_of(program, write, within(self.access.written, view).over(view))]
        if self.access.evidence == "recorded":
            locations += _kernel_and_tag(task, self.arg, self.access.write_at, "writes it")
        headline = f"{task.label} writes `{program.buffer_name(view.buffer)}`, which is tagged Input"
        return Message(headline, why, tuple(locations), (retag_fix(program, write, Tag.INOUT),))


class UndeclaredRead(Diagnostic, frozen=True, kw_only=True):
    """A C++ kernel reads an argument that is tagged Output, or a new tensor, before it has written it.

    A task does not wait for the earlier writers of an Output, and a new tensor holds leftover bytes. Tag the argument
    InOut, or give the new tensor an initial value.
    """

    name = "undeclared_read"
    is_compilers_choice = True
    example = RuleExample(
        """
          // In the orchestration
        - args.add_output(y);
        + args.add_inout(y);
          rt_submit_aiv_task(KERNEL, args);
          // In the kernel, where `values` points at argument 0
          values[0] += 1;
          dcci(values, cache_line_t::SINGLE_CACHE_LINE);
    """,
        "cpp",
    )

    arg: int
    access: ArgumentAccess
    read: Spans

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        program = facts.program
        for (task, position), access in facts.accesses.recorded.items():
            if read := _undeclared_read(program, program.tasks[task], position, access):
                buffer = program.view_of(task, position).buffer
                yield cls(severity="error", tasks=(task,), buffer=buffer, arg=position, access=access, read=read)

    def describe(self, program: Program) -> Message:
        task, view = program.tasks[self.tasks[0]], program.view_of(self.tasks[0], self.arg)
        read, tag = Access(task.index, self.arg, view, False), task.args[self.arg].tag
        if tag is Tag.NEW:
            why = "A new tensor holds whatever bytes were on the heap before."
            advice = "Give it an initial value. Or allocate it first, have a task fill it, and tag it InOut here."
            fix = Fix(advice, "New(shape, fill=0)", "info.set_initial_value(0);")
            if not runtime_of(program).has_fills:
                advice = "Allocate it first, have a task fill it, and tag it InOut here."
                fix = Fix(advice, "g.alloc(New(shape))", "alloc_tensors(info)")
        else:
            why = "A task does not wait for earlier writers of an Output, so it may read before they have finished."
            fix = retag_fix(program, read, Tag.INOUT if self.access.written != NO_SPANS else Tag.INPUT)
        name = program.buffer_name(view.buffer)
        in_source = _kernel_and_tag(task, self.arg, self.access.read_at, "reads it")
        locations = location_of(program, read, self.read.over(view)), *in_source
        headline = f"{task.label} reads `{name}` before writing it, but it is tagged {tag.spelling}"
        return Message(headline, why, locations, (fix,))


class PaddingRead(Diagnostic, frozen=True, kw_only=True):
    """A C++ kernel reads outside the view that it was given, but inside the same tensor.

    Kernels often load a whole tile and then ignore the padding, which does no harm. But no edge protects what lies
    outside a view. If the kernel uses those values, give it a larger view.
    """

    name, usual_severity = "padding_read", "note"
    example = RuleExample(
        """
          // In the orchestration
          uint32_t one_row[] = {1, 16}, origin[] = {0, 0};
          auto row = y.view(one_row, origin);
        - args.add_inout(row);
        + args.add_inout(y);
          rt_submit_aiv_task(KERNEL, args);
          // In the kernel, where `values` points at argument 0
          values[0] = values[16];
          dcci(values, cache_line_t::SINGLE_CACHE_LINE);
    """,
        "cpp",
    )

    arg: int
    access: ArgumentAccess

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        for (task, position), access in facts.accesses.recorded.items():
            if access.beyond:
                buffer = facts.program.view_of(task, position).buffer
                yield cls(severity="note", tasks=(task,), buffer=buffer, arg=position, access=access)

    def describe(self, program: Program) -> Message:
        task, view, beyond = program.tasks[self.tasks[0]], program.view_of(self.tasks[0], self.arg), self.access.beyond
        whole, name = program.buffers[view.buffer].whole, program.buffer_name(view.buffer)
        mask = beyond.over(whole)
        where = f"{format_region(mask)} of `{name}`" if mask.any() else "the buffer's padding"
        locations = (
            Location(f"kernel `{task.kernel_name}`", line_of(self.access.beyond_at), f"reads {where}", whole, mask),
            Location(task.label, task.source, f"is given {format_view(program, view)} (argument {self.arg})", view),
        )
        elements = int(beyond.edges[1::2].sum() - beyond.edges[::2].sum()) // view.dtype.itemsize
        headline = f"{task.label} reads {count(elements, 'element')} outside its view, inside the buffer"
        if beyond.edges[0] >= view.offset * view.dtype.itemsize:
            why = "This does no harm if the kernel ignores them as padding. No edge protects what is outside a view."
            return Message(headline, why, locations, is_pair=False)
        why = "Some of them lie before the start of the view, so they are not padding."
        code = "reinterpret_cast<__gm__ T *>(tensor->buffer.addr) + tensor->start_offset"
        return Message(headline, why, locations, (Fix("Check that the kernel adds start_offset.", cpp=code),), False)


class Signature(Diagnostic, frozen=True, kw_only=True):
    """A kernel's signature disagrees with the tags of a task that runs it.

    Edges come from the tags, but the dump takes each argument's direction from the signature. If they disagree, the
    dump records the wrong things. Make the signature say what the tags say.
    """

    name, usual_severity = "signature", "warning"
    is_compilers_choice = True
    example = RuleExample("""
        - @snb.kernel("aiv", signature=["in"])
        + @snb.kernel("aiv", signature=["out"])
          def clear(out):
              out[...] = 0

          g.submit(clear, Output(x))
    """)

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        if all(kernel.signature is None for kernel in facts.program.func_ids):
            return
        wrongly_tagged = {task for task, _ in facts.accesses.input_writes}  # there, the signature is not at fault
        wrongly_tagged.update(finding.tasks[0] for finding in UndeclaredRead.find(facts))
        for task in filter(signature_problems, facts.program.tasks):
            if task.index not in wrongly_tagged:
                yield cls(severity="warning", tasks=(task.index,))

    def describe(self, program: Program) -> Message:
        task = program.tasks[self.tasks[0]]
        directions = [DIRECTION_OF_TAG[arg.tag] for arg in task.args]
        upstream = ", ".join(f"ArgDirection.{direction.upper()}" for direction in directions)
        fix = Fix("Make the signature agree with the tags.", f"signature={directions}", f'"signature": [{upstream}]')
        why = "The dump takes each argument's direction from the signature, while the edges come from the tags."
        location = Location(task.label, task.source, "; ".join(signature_problems(task)))
        return Message(f"The signature of `{task.kernel_name}` disagrees with the tags", why, (location,), (fix,))


class WrongCore(Diagnostic, frozen=True, kw_only=True):
    """A scene submits a kernel to a cube core (AIC) although it is declared for a vector core (AIV), or the reverse.

    The simulator runs any kernel on any core, but the device does not. Submit the kernel to the other kind of core,
    or correct its `core_type`.
    """

    name, usual_severity = "wrong_core", "warning"
    is_compilers_choice = True
    example = RuleExample(
        """
          // In the orchestration. KERNEL has "core_type": "aiv"
          args.add_inout(y);
        - rt_submit_aic_task(KERNEL, args);
        + rt_submit_aiv_task(KERNEL, args);
          // In the kernel, where `values` points at argument 0
          values[0] = 1;
          dcci(values, cache_line_t::SINGLE_CACHE_LINE);
    """,
        "cpp",
    )

    kernel: Kernel

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        if facts.program.known.orchestration and not facts.program.lanes:
            misplaced = cache(_misplaced_kernel)
            for task in facts.program.tasks:
                if kernel := misplaced(task.kernels):
                    yield cls(severity="warning", tasks=(task.index,), kernel=kernel)

    def describe(self, program: Program) -> Message:
        task, core = program.tasks[self.tasks[0]], self.kernel.core
        why = "The simulator runs any kernel on any core. For a device, a kernel is compiled only for its `core_type`."
        location = Location(task.label, task.source, f"puts it on an {'aiv' if core == 'aic' else 'aic'} core")
        fix = Fix(f"Submit it to an {core} core, or correct its `core_type`.")
        return Message(f"Kernel `{self.kernel.name}` is declared for {core} cores", why, (location,), (fix,))


def _kernel_and_tag(task: TaskRecord, position: int, where: Where, does: str) -> list[Location]:
    """The kernel's line, and the orchestration's line that tags the argument, as far as they are known."""
    locations = [Location(f"kernel `{task.kernel_name}`", line, does)] if (line := line_of(where)) else []
    if task.tagged_at:
        tagging = f"tags it {task.args[position].tag.spelling}"
        locations.append(Location("the orchestration", task.tagged_at[position], tagging))
    return locations


def _undeclared_read(program: Program, task: TaskRecord, position: int, access: ArgumentAccess) -> Spans:
    """What is read through an Output or a New, where no other argument declares a read."""
    tag, view = task.args[position].tag, program.view_of(task.index, position)
    has_initial_value = tag is Tag.NEW and program.buffers[view.buffer].initial is not None
    if access.read == NO_SPANS or tag.reads or tag is Tag.NO_DEP or has_initial_value:
        return NO_SPANS
    read = within(access.read, view)
    if tag is Tag.NEW and (task.blocks > 1 or task.kind == "mix"):  # one call may read what another has written
        read -= within(access.written, view)
    declared = (arg.view for arg in task.args if arg.tag.reads and arg.view and arg.view.buffer == view.buffer)
    return read - Spans.union(map(Spans.of, declared))


def _misplaced_kernel(kernels: Slots) -> Kernel | None:
    return next((k for slot, k in zip(SLOTS, kernels, strict=True) if k and not slot.startswith(k.core)), None)
