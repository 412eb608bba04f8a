"""The names that the user's own code has for tasks and tensors, so that a fix can be pasted into it."""

import ast
import re
from functools import lru_cache

from simpler_nb.analysis.ordering.pairs import Access
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.labels import format_view
from simpler_nb.model.program import Program, Tag, TaskRecord

_CPP_HANDLE = re.compile(r"(\w+)\s*=\s*\w*(?:submit|alloc)\w*\s*\([^;]*\)\s*;")
_CPP_DECLARATION = re.compile(r"(?:const\s+)?(?:auto|TaskOutputTensors)\b[\s&]+\w+\s*=")
_CPP_ARGUMENTS = re.compile(r"rt_submit\w*\s*\((?:[^;]*?,)?\s*(\w+)\s*\)\s*;")
_USES_SEARCHED = 16


def task_variable(program: Program, task: TaskRecord, before: int) -> str | None:
    """The variable that still holds the task when task number `before` is submitted."""
    name = _assigned(task)
    declared_anew = bool(task.source and _CPP_DECLARATION.match(task.source.text))  # so gone by the next iteration
    others = program.tasks[task.index + 1 : before + declared_anew]
    return None if any(_assigned(other) == name for other in others) else name


def cpp_arguments(task: TaskRecord) -> str:
    """The variable that holds its arguments in C++."""
    passed = _CPP_ARGUMENTS.search(task.source.text) if task.source else None
    return passed[1] if passed else "args"


def argument_code(program: Program, access: Access) -> str:
    """What stands inside the argument's tag."""
    return _tensor_expression(program.tasks[access.who], access.arg) or view_code(program, access.view)


def view_code(program: Program, view: View) -> str:
    """Return Python for a view, using the user's own variable if one is known."""
    return format_view(program, view, buffer_variable(program, view.buffer))


def buffer_variable(program: Program, buffer: int) -> str:
    """A variable that was passed as the whole buffer or sliced to give a part of it; else the tensor's own name."""
    record, sliced = program.buffers[buffer], None
    for task, position in program.uses.get(buffer, ())[:_USES_SEARCHED]:
        code, view = _tensor_expression(program.tasks[task], position) or "", program.view_of(task, position)
        if view == record.whole and re.fullmatch(r"[\w.]+", code):
            return code
        if (match := re.fullmatch(r"([\w.]+)\[[^][]*\]", code)) and view.strides == record.whole.strides:
            sliced = sliced or match[1]
    made = _assigned(program.tasks[record.owner], "output") if record.owner != EXTERNAL else None
    return made or sliced or identifier(program.buffer_name(buffer))


def identifier(name: str) -> str:
    """Turn any name into an identifier that Python and C++ both accept."""
    return re.sub(r"\W|^(?=\d)", "_", name)


def _assigned(task: TaskRecord, attribute: str | None = None) -> str | None:
    """The `name` in `name = g.submit(...)`, or in `name = g.submit(...).output`."""
    text = task.source.text if task.source else ""
    if attribute is None and (in_cpp := _CPP_HANDLE.search(text)):
        return in_cpp[1]
    line, call = _parsed(text)
    if line is None or call is None:
        return None
    for node in ast.walk(line):
        if isinstance(node, ast.Assign | ast.NamedExpr):
            target, value = node.targets[0] if isinstance(node, ast.Assign) else node.target, node.value
            picked = value.attr if isinstance(value, ast.Attribute) and value.value is call else None
            if isinstance(target, ast.Name | ast.Attribute) and (picked == attribute if attribute else value is call):
                return ast.unparse(target)
    return None


def _tensor_expression(task: TaskRecord, position: int) -> str | None:
    call = _parsed(task.source.text)[1] if task.source and position >= 0 else None
    arguments = call.args[task.runs_kernel :] if call else []
    if len(arguments) <= position or any(isinstance(argument, ast.Starred) for argument in arguments[: position + 1]):
        return None
    tagged = arguments[position]
    is_new = task.args[position].tag is Tag.NEW
    return (
        ast.unparse(tagged.args[0]) if isinstance(tagged, ast.Call) and len(tagged.args) == 1 and not is_new else None
    )


@lru_cache(maxsize=1024)
def _parsed(text: str) -> tuple[ast.AST | None, ast.Call | None]:
    """The line, and its one call that submits a task."""
    try:
        line = ast.parse(text)
    except (SyntaxError, ValueError):
        return None, None
    calls = [node for node in ast.walk(line) if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)]
    calls = [call for call in calls if ast.unparse(call.func).endswith((".submit", ".alloc", ".dummy"))]
    return line, calls[0] if len(calls) == 1 else None
