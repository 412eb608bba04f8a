"""Proposes changes that would order a pair, and keeps those that do so when the rules are applied again."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.findings.variables import argument_code, cpp_arguments, identifier, task_variable, view_code
from simpler_nb.analysis.ordering.pairs import Access, Pair
from simpler_nb.analysis.ordering.prefilter import HOST, PREDICATE
from simpler_nb.building.tensormap import TensorMap, infer_edges
from simpler_nb.model.geometry.view import View
from simpler_nb.model.ids import id_label
from simpler_nb.model.message import Fix
from simpler_nb.model.program import Arg, EdgeRecord, Program, Scope, ScopeEnd, Tag, TaskRecord, runtime_of
from simpler_nb.model.reachability import shortest_path

Retags = Mapping[tuple[int, int], Arg]  # by (task, position); a position past the end adds an argument
_MOST_NAMED = 8  # of the dependencies that a task has already


class _Proposal(Struct, frozen=True):
    fix: Fix
    retags: Retags = {}
    after: tuple[int, ...] = ()  # explicit dependencies for the later task


def fixes_for(program: Program, pair: Pair) -> tuple[Fix, ...]:
    """Return the changes that would order this pair, best first. Each has been checked against the runtime's rules."""
    if pair.later.arg == HOST:
        return _fixes_for_host(program, pair)
    first, last = pair.earlier.who, pair.later.who
    if len({task.is_node for task in program.tasks[first : last + 1]}) > 1 and (
        program.tasks[first].is_node or program.tasks[last].is_node
    ):
        return ()  # no edge can cross a replayed graph's boundary
    working = []
    for proposal in _proposals(program, pair):
        added = reinferred(program, pair.later.view.buffer, proposal.retags, last + 1) if proposal.retags else {}
        added.setdefault(last, []).extend(proposal.after)
        if _has_path(program, added, first, last):
            working.append(proposal.fix)
    return tuple(working)


def reinferred(
    program: Program, buffer: int, retags: Retags, stop: int, tensormap: TensorMap | None = None
) -> dict[int, list[int]]:
    """The producers that the rules give, through one buffer, to each task before `stop` once `retags` are made."""
    empty_map = partial(TensorMap, program.target.dependencies)
    tensormaps, producers = defaultdict(empty_map, {0: tensormap or empty_map()}), {}
    users = {task for task, _ in (*program.uses.get(buffer, ()), *retags) if task < stop}
    for task in (program.tasks[index] for index in sorted(users)):
        args = [retags.get((task.index, at), arg) for at, arg in enumerate([*task.args, Arg(Tag.NEW, None)])]
        args = [arg for arg in args if arg.view is not None and arg.view.buffer == buffer]
        if args and not task.manual:
            edges: list[EdgeRecord] = []
            for alias in {arg.alias for arg in args}:
                own = [arg for arg in args if arg.alias == alias]
                infer_edges(task.index, own, program.buffers, tensormaps[alias], edges, {})
            producers[task.index] = [edge.pred for edge in edges]
    return producers


def retag_fix(program: Program, access: Access, tag: Tag, remark: str = "") -> Fix:
    """Return the fix that gives an argument another tag."""
    task, formatted = program.tasks[access.who], argument_code(program, access)
    advice = f"Change the tag of argument {access.arg} of {task.label} to {tag.spelling}{remark}."
    cpp = f"{cpp_arguments(task)}.{tag.cpp_method}({cpp_name(program, access.view)});"
    line = task.tagged_at[access.arg] if task.tagged_at else task.source
    if line and task.tagged_at.count(line) == 1:
        cpp = line.text.replace(task.args[access.arg].tag.cpp_method, tag.cpp_method, 1)
    return Fix(advice, f"{tag.spelling}({formatted})", cpp, line)


def after_fix(program: Program, first: TaskRecord, last: TaskRecord) -> Fix:
    """Return the fix that makes one task wait for another.

    The fix repeats the task's other dependencies, since a task takes only one list of them.
    """
    retains = runtime_of(program).retains
    explicit = [edge.pred for edge in last.edges if edge.source == "explicit" and (edge.retain or not retains)]
    explicit = [task for task in explicit if program.tasks[task].is_node == last.is_node]
    kept = [task_variable(program, program.tasks[task], last.index) for task in explicit[:_MOST_NAMED]]
    names = list(filter(None, kept)) if all(kept) and len(kept) == len(explicit) else ["..."]
    fix = _dependency_fix(program, first, last.index, names, len(explicit) + 1, cpp_arguments(last))
    advice = f"Make {last.label} {'also wait' if explicit else 'wait'} for {first.label}.{fix.advice}"
    return replace(fix, advice=advice, at=last.source)


def _dependency_fix(program: Program, first: TaskRecord, before: int, others: list[str], total: int, args: str) -> Fix:
    """Write the code for a list of dependencies. The advice only says to store the earlier task, if that is needed."""
    advice, keep = "", ("", "")
    if (name := task_variable(program, first, before)) is None:
        name = identifier(f"{first.name}_{id_label(first.id)}")
        advice = f" To do that, store the result of submitting {first.label} in a variable, here `{name}`."
        call = "submit" if first.runs_kernel else first.kind
        keep = f"{name} = g.{call}(...); ", f"TaskOutputTensors {name} = ...; "
    ids = ", ".join(each if each == "..." else f"{each}.task_id()" for each in (*others, name))
    if task_id := program.target.spellings.task_id:
        cpp = f"{keep[1]}{task_id} {args}_deps[] = {{{ids}}}; {args}.set_dependencies({args}_deps, {total});"
    else:
        cpp = f"{keep[1]}auto {args}_deps = {{{ids}}}; {args}.set_dependencies({args}_deps.begin(), {total});"
    return Fix(advice, f"{keep[0]}g.submit(..., after=[{', '.join([*others, name])}])", cpp)


def cpp_name(program: Program, view: View) -> str:
    """Return a C++ identifier for a view."""
    name = identifier(program.buffer_name(view.buffer))
    return name if view == program.buffers[view.buffer].whole else f"{name}_view"


def _proposals(program: Program, pair: Pair) -> Iterator[_Proposal]:
    earlier, later = pair.earlier, pair.later
    first, last = program.tasks[earlier.who], program.tasks[later.who]

    def retag(access: Access, tag: Tag, remark: str = "") -> _Proposal:
        retagged = replace(program.tasks[access.who].args[access.arg], tag=tag, manual_dep=False)
        return _Proposal(retag_fix(program, access, tag, remark), {(access.who, access.arg): retagged})

    if later.arg >= 0 and last.args[later.arg].tag is Tag.OUTPUT and earlier.writes:
        yield retag(later, Tag.INOUT, ", so that it waits for earlier writers")
    if later.arg >= 0 and last.args[later.arg].tag is Tag.NO_DEP:
        yield retag(later, Tag.INOUT if later.writes else Tag.INPUT, ", since its kernel uses it")
    if earlier.arg >= 0 and first.args[earlier.arg].tag in (Tag.INPUT, Tag.NO_DEP) and earlier.writes:
        yield retag(earlier, Tag.INOUT, ", since its kernel writes it")
    yield _Proposal(after_fix(program, first, last), after=(first.index,))
    for access, task in ((later, last), (earlier, first)):
        if access.arg >= 0 and task.args[access.arg].manual_dep:
            yield retag(access, task.args[access.arg].tag, " without manual_dep")
    if earlier.arg >= 0 and not earlier.writes:
        yield retag(earlier, Tag.INOUT, ". The tensor's other readers then wait for one another too")
    if later.arg == PREDICATE:
        formatted = view_code(program, later.view)
        advice = f"Pass the predicate's tensor to {last.label} as an Input as well."
        fix = Fix(advice, f"Input({formatted})", f"{cpp_arguments(last)}.add_input({cpp_name(program, later.view)});")
        yield _Proposal(fix, {(last.index, len(last.args)): Arg(Tag.INPUT, later.view)})


def _fixes_for_host(program: Program, pair: Pair) -> tuple[Fix, ...]:
    """The orchestrator waits for whatever a lookup of the tensor finds, so a dummy writer can stand in for the task."""
    access, first, element = program.host_accesses[pair.later.who], program.tasks[pair.earlier.who], pair.later.view
    if runtime_of(program).builds_first:
        advice = f"No edge can help in this runtime: give {access.label} a tensor that no earlier task uses."
        cpp = f"{program.target.spellings.tensor_namespace}make_tensor_external(other_data, shapes, ndims)"
        return (Fix(advice, "other = g.tensor(data)", cpp),)
    after, formatted = _dependency_fix(program, first, access.tasks_before, [], 1, "args"), view_code(program, element)
    buffer, tensormap = program.buffers[element.buffer], TensorMap(program.target.dependencies)
    reinferred(program, buffer.index, {}, access.tasks_before, tensormap)
    dummy = len(program.tasks)
    infer_edges(dummy, [Arg(Tag.INOUT, element)], program.buffers, tensormap, [], {})
    if all(hit.task != dummy for hit in tensormap.writers.look_up(element, buffer.nbytes, remove_covered=False)):
        return ()
    advice = (
        f"Before {access.label}, submit a dummy task that comes after {first.label} and takes that element as an InOut."
    )
    advice += after.advice
    if _in_manual_scope(program, pair.later.who):
        advice += " End the manual scope first, because tags make no edges inside it."
    python = after.python.replace("g.submit(..., ", f"g.dummy(InOut({formatted}), ")
    return (
        Fix(advice, python, f"args.add_inout({cpp_name(program, element)}); {after.cpp} rt_submit_dummy_task(args);"),
    )


def _in_manual_scope(program: Program, position: int) -> bool:
    scope = program.scopes[0]
    for op in program.ops[:position]:
        if isinstance(op, Scope):
            scope = op
        elif isinstance(op, ScopeEnd):
            scope = program.scopes[scope.parent]
    return scope.manual


def _has_path(program: Program, added: Mapping[int, Sequence[int]], first: int, last: int) -> bool:
    return shortest_path(lambda task: (*program.tasks[task].producers, *added.get(task, ())), first, last) is not None
