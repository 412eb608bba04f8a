"""Writes a Program as the C++ orchestration that would submit the same tasks to upstream's runtime."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, count

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.codegen.code import Code, Identifiers
from simpler_nb.codegen.scene.loops import CodeItem, Forms
from simpler_nb.codegen.scene.printing import Printer, ScopeHead
from simpler_nb.codegen.scene.refusals import check_expressible, remarks_on
from simpler_nb.codegen.scene.statements import LOCAL_NAMES, Context, Given, Statements
from simpler_nb.codegen.scene.views import strided_function
from simpler_nb.model.dtypes import dtype_label
from simpler_nb.model.geometry.view import EXTERNAL, Buffer
from simpler_nb.model.program import HostAccess, Op, Program, Scope, ScopeEnd, TaskRecord
from simpler_nb.targets.target import HOST_RUNTIME, Spellings, Target

ENTRY = "aicpu_orchestration_entry"
_UPSTREAM_NAMES = (
    *("Tensor", "Arg", "DataType", "TaskId", "ScopeMode", "TensorCreateInfo", "MixedKernels"),
    *("alloc_tensors", "to_u64", "from_u64", "get_tensor_data", "set_tensor_data", "make_tensor_external"),
)


class Orchestration(Struct, frozen=True):
    """An orchestration's C++. `tensors` has its arguments by their C++ names, and `remarks` what did not carry over.

    `task_lines` yields each task's index with the lines that submit it, counted from 0. It can be read only once.
    """

    code: Code
    tensors: dict[str, Buffer]
    remarks: list[str]
    task_lines: Iterator[tuple[int, range]]


def write_orchestration(
    program: Program, target: Target, kernel_names: Sequence[str], func_ids: Mapping[int, tuple[int | None, ...]]
) -> Orchestration:
    """Write a Program for a version of upstream. `func_ids` has each task's kernels, as positions in `kernel_names`."""
    check_expressible(program, target)
    spellings = _for_runtime(target.spellings, program.runtime)
    taken = [*LOCAL_NAMES, *_UPSTREAM_NAMES, spellings.tensor, spellings.task_id, spellings.task_args, ENTRY]
    names = Identifiers(taken)
    constants = [names.claim(f"FUNC_{name.upper()}", may_be_a_macro=True) for name in kernel_names]
    by_ids = {ids: tuple(None if at is None else constants[at] for at in ids) for ids in set(func_ids.values())}
    graphs = _recorded_graphs(program)
    functions = {key: names.claim(replays[0].name) for key, replays in graphs.items()}
    context = Context(program, spellings, Forms(), {task: by_ids[ids] for task, ids in func_ids.items()}, functions)
    taken += [*constants, *functions.values()]

    bodies = Code()
    for key, replays in graphs.items():
        _graph_function(bodies, context, Identifiers(taken), functions[key], replays)
    externals = [buffer for buffer in program.buffers if buffer.owner == EXTERNAL]
    tensors = {names.claim(buffer.name or f"tensor{at}"): buffer for at, buffer in enumerate(externals)}
    _config(bodies, spellings, len(tensors))
    task_lines = _entry(bodies, context, names, tensors)

    code, text = Code(), str(bodies)
    code.add(*(["#include <vector>", ""] if "std::vector<" in text else []), f'#include "{spellings.header}"', "")
    if constants:
        code.comment("The test gives the kernels these numbers, as their func_id.")
        code.add(textwrap.fill(f"enum {{ {', '.join(constants)} }};", 120, subsequent_indent=" " * 7), "")
    if " = strided(" in text:
        code.add(strided_function(spellings.tensor), "")
    above = len(code.lines)
    code.extend(bodies)
    shifted = ((task, range(lines.start + above, lines.stop + above)) for task, lines in task_lines)
    return Orchestration(code, tensors, remarks_on(program), shifted)


def _for_runtime(spellings: Spellings, runtime: str) -> Spellings:
    """Complete the names that depend on the runtime. In later versions, each runtime has its own type of tensor."""
    namespace = spellings.tensor_namespace.replace("{runtime}", "hbg" if runtime == HOST_RUNTIME else "tmr")
    return replace(
        spellings, tensor_namespace=namespace, tensor=f"{namespace}Tensor" if namespace else spellings.tensor
    )


def _config(code: Code, spellings: Spellings, tensors: int) -> None:
    head = f'extern "C" {spellings.config} aicpu_orchestration_config(const {spellings.entry_args} &)'
    with code.under(head, braces=True):
        code.add(f"return {spellings.config}{{.expected_arg_count = {tensors}}};")
    code.add("")


def _entry(
    code: Code, context: Context, names: Identifiers, tensors: Mapping[str, Buffer]
) -> Iterator[tuple[int, range]]:
    program = context.program
    ops = [op for op in program.ops if not (isinstance(op, TaskRecord) and op.is_node)]
    with code.under(f'extern "C" void {ENTRY}(const {context.spellings.entry_args} &given)', braces=True):
        task_lines = _body(
            code, context, names, ops, [Given(name, buffer.whole) for name, buffer in tensors.items()], {}
        )
        if context.graph_functions:
            code.source = None
            code.add("", "rt_graph_commit();  // waits until the graphs have been recorded")
    return task_lines


def _graph_function(code: Code, context: Context, names: Identifiers, name: str, replays: list[TaskRecord]) -> None:
    program, first = context.program, replays[0]
    views = [arg.view for arg in first.args if arg.view]
    given = [Given(names.claim(program.buffers[view.buffer].name or "tensor"), view) for view in views]
    nodes = [program.tasks[node] for node in first.nodes]
    code.comment(
        "The first call of this function is recorded. Later calls repeat the recording on their own arguments."
    )
    with code.under(f"static void {name}(const GraphTaskArgs &given)", braces=True):
        _body(code, context, names, nodes, given, dict(_forwarded_scalars(program, replays)))
    code.source = None
    code.add("")


def _body(
    code: Code,
    context: Context,
    names: Identifiers,
    ops: Sequence[Op],
    given: list[Given],
    forwarded: Mapping[tuple[int, int], int],
) -> Iterator[tuple[int, range]]:
    """Write a function's body. Return each task's index with the lines that submit it."""
    by_buffer: dict[int, list[Given]] = {}
    for position, tensor in enumerate(given):
        by_buffer.setdefault(tensor.view.buffer, []).append(tensor)
        declaration = f"const {context.spellings.tensor} &{tensor.name} = given.tensor({position}).ref();"
        code.comment(f"{dtype_label(tensor.view.dtype)}{list(tensor.view.shape)}", after=declaration)
    if given and ops:
        code.add("")
    operations = [op for op in ops if isinstance(op, TaskRecord | HostAccess)]
    statements = Statements(context, names, operations, by_buffer, forwarded)
    items = _items(context.forms, statements, ops)
    counters = (names.claim(name) for name in chain("ijk", (f"i{number}" for number in count(4))))
    printed = zip(operations, Printer(code, context.forms, context.spellings, counters).body(items), strict=True)
    return ((op.index, lines) for op, lines in printed if isinstance(op, TaskRecord))


def _items(forms: Forms, statements: Statements, ops: Sequence[Op]) -> list[CodeItem]:
    """Nest the statements in their scopes, and find the loops. A scope that is still open ends with the function."""
    heads: list[ScopeHead] = []
    levels: list[list[CodeItem]] = [[]]

    def close_scope() -> None:
        body = levels.pop()
        levels[-1].append(forms.block(heads.pop(), body))

    for op in ops:
        if isinstance(op, Scope):
            heads.append(ScopeHead(op.manual, op.source))
            levels.append([])
        elif isinstance(op, ScopeEnd):
            close_scope()
        else:
            levels[-1].append(statements.item(op))
    while heads:
        close_scope()
    return forms.with_loops(levels[0])


def _recorded_graphs(program: Program) -> dict[object, list[TaskRecord]]:
    """Group the tasks that are recorded graphs by their recording."""
    graphs: dict[object, list[TaskRecord]] = {}
    for task in program.tasks:
        if task.replayed and task.nodes:
            graphs.setdefault(task.replayed.key, []).append(task)
    return graphs


def _forwarded_scalars(program: Program, replays: list[TaskRecord]) -> Iterator[tuple[tuple[int, int], int]]:
    """Yield each scalar inside a recorded graph that equals one of the graph's own in every call, and which one."""

    def same(one: object, other: object) -> bool:
        return np.asarray(one).tobytes() == np.asarray(other).tobytes()

    calls = [call for call in replays if call.replayed and not call.replayed.diverges]
    for number, node in enumerate(replays[0].nodes):
        for position in range(len(program.tasks[node].scalars)):
            for own in range(len(replays[0].scalars)):
                if all(same(program.tasks[call.nodes[number]].scalars[position], call.scalars[own]) for call in calls):
                    yield (node, position), own
                    break
