"""Turns each operation of a Program into a C++ statement: a submit with its arguments, or a read or a write."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from simpler_nb.codegen.code import Identifiers
from simpler_nb.codegen.scene.loops import CodeItem, Forms
from simpler_nb.codegen.scene.text import HOLE, StatementText, cpp_type, value_text
from simpler_nb.codegen.scene.variables import ID, Value, Variable, Variables
from simpler_nb.codegen.scene.views import write_view
from simpler_nb.model.dtypes import UPSTREAM_NAME
from simpler_nb.model.geometry.view import View
from simpler_nb.model.kernel import SLOTS
from simpler_nb.model.program import Alias, Arg, EdgeRecord, HostAccess, Program, SourceLine, Tag, TaskRecord
from simpler_nb.targets.target import Spellings

LOCAL_NAMES = ("args", "task", "given", "after", "kinds", "kernels", "predicate", "index", "value", "strided")
_OPERATORS = {"==": "EQ", "!=": "NE", ">": "GT", "<": "LT", ">=": "GE", "<=": "LE"}
_MOST_LISTED_IDS = 4
READ_REMARK = "The Python code may have decided what to do from this value. Only what it did then is written below."


class Statement(Struct, frozen=True):
    """The form of a statement. `variables` are those that it reads or sets, and `remark` is a comment."""

    lines: tuple[str, ...]
    source: SourceLine | None
    variables: tuple[Variable, ...]
    remark: str = ""


class Given(Struct, frozen=True):
    """A tensor that a C++ function is given, with its name there."""

    name: str
    view: View


class Context(Struct, frozen=True):
    """What all functions of one orchestration share.

    `kernel_ids` has the names of the constants for each task's kernels, and `graph_functions` the function of each
    recorded graph.
    """

    program: Program
    spellings: Spellings
    forms: Forms
    kernel_ids: Mapping[int, tuple[str | None, ...]]
    graph_functions: Mapping[object, str]


def explicit_edges(program: Program, task: TaskRecord) -> list[EdgeRecord]:
    """List the edges that were asked for by name. Those that lead into or out of a recorded graph were not."""
    edges = [edge for edge in task.edges if edge.source == "explicit"]
    return [edge for edge in edges if program.tasks[edge.pred].is_node == task.is_node] if task.replayed else edges


class Statements:
    """Writes the statements of one C++ function: the entry, or the body of a recorded graph.

    In such a body, `forwarded` says for a task and the position of a scalar which of the graph's own scalars that is.
    """

    def __init__(
        self,
        context: Context,
        names: Identifiers,
        operations: Sequence[TaskRecord | HostAccess],
        given: Mapping[int, list[Given]],
        forwarded: Mapping[tuple[int, int], int],
    ) -> None:
        self._context, self._program, self._spellings = context, context.program, context.spellings
        self._names, self._given, self._forwarded = names, given, forwarded
        tasks = [task for task in operations if isinstance(task, TaskRecord)]
        named = {edge.pred for task in tasks for edge in explicit_edges(self._program, task)}
        self._variables = Variables(self._program, names, named)
        for operation in operations:
            self._variables.note_uses(self._values_used(operation))
            if isinstance(operation, TaskRecord):
                self._variables.note_task(operation)
        self._variables.name_all()
        self._local_names: dict[tuple[str, int], str] = {}
        self._made_manual = {
            arg.view.buffer for task in tasks for arg in task.args if _is_new_and_manual(arg) and arg.view
        }
        self._text, self._used, self._locals = StatementText(), list[Variable](), list[str]()

    def item(self, operation: TaskRecord | HostAccess) -> CodeItem:
        """Return the statement for a task, a read or a write."""
        self._text, self._used, self._locals = StatementText(), [], []
        is_read = isinstance(operation, HostAccess) and not operation.writes
        if isinstance(operation, TaskRecord):
            self._task(operation)
        else:
            self._access(operation)
        form = Statement(tuple(self._text.lines), operation.source, tuple(self._used), READ_REMARK if is_read else "")
        return self._context.forms.item(form, self._text.numbers)

    def _values_used(self, operation: TaskRecord | HostAccess) -> list[Value]:
        buffers = self._program.buffers
        if isinstance(operation, HostAccess):
            return [(buffers[operation.view.buffer].owner, operation.view.buffer)]
        views = [arg.view for arg in operation.args if arg.view]
        views += [operation.predicate.view] if operation.predicate else []
        ids = [(edge.pred, ID) for edge in explicit_edges(self._program, operation)]
        return [*((buffers[view.buffer].owner, view.buffer) for view in views), *ids]

    def _task(self, task: TaskRecord) -> None:
        text = self._text
        text.add(f"{'GraphTaskArgs' if task.nodes else self._spellings.task_args} args;")
        for position, arg in enumerate(task.args):
            is_dumped = position in task.dump_marks
            name, numbers = self._new(task, arg) if arg.tag is Tag.NEW else self._argument(arg)
            text.add(f"args.{arg.tag.cpp_method}({name});", *numbers)
            if is_dumped:
                text.add(f"args.dump({name});", *numbers)
        for position in range(len(task.scalars)):
            self._scalar(task, position)
        self._options(task)
        self._dependencies(task)
        call, buffers = self._call(task), task.outputs
        has_id = self._variables.place_of((task.index, ID))
        if task.nodes and has_id:
            name, numbers = self._value((task.index, ID))
            text.add(f"{name} = {call}.task_id;", *numbers)
            return
        text.add(f"TaskOutputTensors task = {call};" if buffers or has_id else f"{call};")
        for position, buffer in enumerate(buffers):
            name, numbers = self._value((task.index, buffer))
            text.add(f"{name} = task.get_ref({position});", *numbers)
        if has_id:
            name, numbers = self._value((task.index, ID))
            text.add(f"{name} = task.task_id();", *numbers)

    def _call(self, task: TaskRecord) -> str:
        if task.replayed and task.nodes:
            return f"rt_submit_graph(&{self._context.graph_functions[task.replayed.key]}, args)"
        if not task.runs_kernel:
            return "alloc_tensors(args)" if task.kind == "alloc" else "rt_submit_dummy_task(args)"
        ids = self._context.kernel_ids[task.index]
        if task.kind != "mix" and ids[2] is None:
            return f"rt_submit_{task.kind}_task({ids[0] or ids[1]}, args)"
        self._text.add("MixedKernels kernels;")
        for slot, kernel in zip(SLOTS, ids, strict=True):
            if kernel:
                self._text.add(f"kernels.{slot}_kernel_id = {kernel};")
        return "rt_submit_task(kernels, args)"

    def _new(self, task: TaskRecord, arg: Arg) -> tuple[str, tuple[int, ...]]:
        assert arg.view is not None
        buffer, stem = (
            self._program.buffers[arg.view.buffer],
            self._variables.text_of((task.index, arg.view.buffer))[0].name,
        )
        shape, info = self._text.array(self._local(f"{stem}_shape"), buffer.shape), self._local(f"{stem}_info")
        manual = ", /*manual_dep=*/true" if arg.manual_dep else ""
        self._text.add(
            f"TensorCreateInfo {info}({shape}, {len(buffer.shape)}, DataType::{UPSTREAM_NAME[buffer.dtype]}{manual});"
        )
        if buffer.initial is not None:
            value, numbers = value_text(buffer.initial.reshape(-1)[0])
            self._text.add(f"{info}.set_initial_value({value});", *numbers)
        return info, ()

    def _argument(self, arg: Arg) -> tuple[str, tuple[int, ...]]:
        assert arg.view is not None
        return self._tensor(arg.view, arg.new_handle, arg.manual_dep)

    def _tensor(
        self, view: View, alias: Alias | None = None, manual_dep: bool | None = None
    ) -> tuple[str, tuple[int, ...]]:
        """Return the C++ for a view and the numbers for its holes, after declaring what it needs."""
        stem, name, numbers, whole = self._whole(view)
        tensor_type, text = self._spellings.tensor, self._text
        is_manual = view == whole and not alias and view.buffer in self._made_manual
        if view == whole and not alias and manual_dep in (None, is_manual):
            return name, numbers
        if numbers:
            text.add(f"const {tensor_type} &{(element := self._local(f'{stem}_whole'))} = {name};", *numbers)
            name = element
        if alias:
            name, whole = self._second_tensor(stem, name, view, alias)
        write_view(text, tensor_type, part := self._local(f"{stem}_part"), name, whole, view)
        if manual_dep or (is_manual and manual_dep is False):
            text.add(f"{part}.manual_dep = {str(manual_dep).lower()};")
        return part, ()

    def _whole(self, view: View) -> tuple[str, str, tuple[int, ...], View]:
        """Find the tensor that a view is a part of. Return its name, its C++, that C++'s numbers, and its own view."""
        if candidates := self._given.get(view.buffer):
            holding = [
                each for each in candidates if each.view.offset <= view.offset < each.view.offset + each.view.extent
            ]
            given = next((each for each in holding if each.view == view), (holding or candidates)[0])
            return given.name, given.name, (), given.view
        buffer = self._program.buffers[view.buffer]
        name, numbers = self._value((buffer.owner, buffer.index))
        return self._used[-1].name, name, numbers, buffer.whole

    def _second_tensor(self, stem: str, name: str, view: View, alias: Alias) -> tuple[str, View]:
        """Declare a tensor that is made anew over memory that is in use. Return its name and its view."""
        size, second = alias.nbytes // view.dtype.itemsize, self._local(f"{stem}_again")
        shape, dtype = self._text.array(f"{second}_shape", (size,)), UPSTREAM_NAME[view.dtype]
        self._text.add(f"char *{second}_start = reinterpret_cast<char *>({name}.buffer.addr) + {HOLE};", alias.start)
        self._text.add(
            f"{self._spellings.tensor} {second} = {self._spellings.tensor_namespace}make_tensor_external("
            f"{second}_start, {shape}, 1, DataType::{dtype}, false, /*version=*/{HOLE});",
            alias.version,
        )
        return second, View(view.buffer, alias.start // view.dtype.itemsize, (size,), (1,), view.dtype)

    def _scalar(self, task: TaskRecord, position: int) -> None:
        own = self._forwarded.get((task.index, position))
        value, numbers = value_text(task.scalars[position]) if own is None else (f"given.scalar({own})", ())
        if len(task.args) + position not in task.dump_marks:
            self._text.add(f"args.add_scalar({value});", *numbers)
            return
        self._text.add(f"auto {(name := self._local('scalar'))} = {value};", *numbers)
        self._text.add(f"args.add_scalar({name});")
        self._text.add(f"args.dump({name});")

    def _options(self, task: TaskRecord) -> None:
        text = self._text
        if task.blocks != 1:
            text.add(f"args.launch_spec.{self._spellings.set_blocks}({HOLE});", task.blocks)
        if task.sync_start:
            text.add("args.launch_spec.set_require_sync_start(true);")
        if task.early:
            text.add("args.set_allow_early_resolve(true);")
        if predicate := task.predicate:
            _, name, numbers, whole = self._whole(predicate.view)
            index = _index_in(whole, predicate.view)
            text.add("CoreTaskPredicate predicate;")
            text.add(
                f"predicate.operand = {{&{name}, {len(index)}, {{{', '.join(HOLE * len(index))}}}}};", *numbers, *index
            )
            text.add(f"predicate.op = PredicateOp::{_OPERATORS[predicate.operator]};")
            text.add(f"predicate.target = {HOLE};", predicate.target)
            text.add("args.set_predicate(predicate);")

    def _dependencies(self, task: TaskRecord) -> None:
        if not (edges := explicit_edges(self._program, task)):
            return
        text, ids = self._text, [self._value((edge.pred, ID)) for edge in edges]
        some_only_wait = self._program.target.runtimes[self._program.runtime].retains and not all(
            e.retain for e in edges
        )
        name, first = ids[0]
        is_a_run = first and ids == [(name, (first[0] + nth,)) for nth in range(len(ids))]
        if is_a_run and len(ids) > _MOST_LISTED_IDS and not some_only_wait:
            del self._used[1 - len(ids) :]
            text.add(f"args.set_dependencies(&{name}, {HOLE});", *first, len(ids))
            return
        numbers = (number for _, numbers in ids for number in numbers)
        text.add(f"{self._spellings.task_id} after[] = {{{', '.join(name for name, _ in ids)}}};", *numbers)
        if some_only_wait:
            kinds = ", ".join("DEP_WAIT | DEP_RETAIN" if edge.retain else "DEP_WAIT" for edge in edges)
            text.add(f"DepFlags kinds[] = {{{kinds}}};")
            text.add(f"args.set_dependencies_with_kinds(after, kinds, {len(ids)});")
        else:
            text.add(f"args.set_dependencies(after, {len(ids)});")

    def _access(self, access: HostAccess) -> None:
        tensor = access.tensor or access.view
        name, numbers = self._tensor(tensor)
        index = _index_in(tensor, access.view)
        arguments = f"{name}, {len(index)}, {self._text.array('index', index)}"
        if access.writes:
            value, more = value_text(np.asarray(access.value, tensor.dtype).reshape(-1)[0])
            self._text.add(f"set_tensor_data({arguments}, {value});", *numbers, *more)
        else:
            kind = cpp_type(tensor.dtype)
            self._text.add(f"[[maybe_unused]] {kind} value = get_tensor_data<{kind}>({arguments});", *numbers)

    def _value(self, value: Value) -> tuple[str, tuple[int, ...]]:
        variable, text, numbers = self._variables.text_of(value)
        self._used.append(variable)
        return text, numbers

    def _local(self, wanted: str) -> str:
        """Return a name for a variable of this statement alone. Other statements use the same names."""
        key = wanted, self._locals.count(wanted)
        self._locals.append(wanted)
        if key not in self._local_names:
            self._local_names[key] = self._names.claim(f"{wanted}{key[1] + 1}" if key[1] else wanted)
        return self._local_names[key]


def _is_new_and_manual(arg: Arg) -> bool:
    return arg.tag is Tag.NEW and arg.manual_dep


def _index_in(tensor: View, element: View) -> tuple[int, ...]:
    """Return the index that an element has in a tensor which holds it."""
    rest, index = element.offset - tensor.offset, [0] * len(tensor.shape)
    for axis in sorted(range(len(index)), key=lambda axis: -tensor.strides[axis]):
        index[axis] = min(rest // tensor.strides[axis], tensor.shape[axis] - 1)
        rest -= index[axis] * tensor.strides[axis]
    return tuple(index)
