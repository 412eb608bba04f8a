"""What to tell the author of a PyPTO program, who writes Python and cannot edit the C++ that is generated from it."""

import re

from msgspec.structs import replace

from simpler_nb.model.message import Fix, Message
from simpler_nb.model.program import Program, TaskRecord

_TASK_ID = re.compile(r"\bas\s+(\w+)\s*:|(\w+)\)?\s*=\s*pl\.(?:spmd_)?submit\(")
_CALL_END = re.compile(r"^(.*\bpl\.(?:at|spmd|submit|spmd_submit)\(.*?),?\)(\s+as\s+\w+)?\s*(:?)\s*(?:#.*)?$")
_REPORT = (
    "Report it to PyPTO. Attach this message, your Python file, the build folder with its `ptoas` and `kernels` "
    "folders, and the versions of PyPTO and ptoas."
)


def as_compiler_bug(message: Message) -> Message:
    """Reword a finding about something that the compiler decides, such as a flag, a tag or a tile's address."""
    why = f"{message.why} The compiler decides this, not your program, so it is likely a compiler bug."
    return replace(message, why=why, fixes=(Fix(_REPORT),))


def without_code(message: Message) -> Message:
    """Drop the fixes that would change the C++."""
    return replace(message, fixes=tuple(fix for fix in message.fixes if not (fix.code or fix.at)))


def without_cpp_places(message: Message) -> Message:
    """Keep fixes whose advice holds in Python too, but do not let them point into the C++."""
    fixes = (replace(fix, at=None) if fix.at and fix.at.is_cpp else fix for fix in message.fixes)
    return replace(message, fixes=tuple(fixes))


def inout_fix(name: str, advice: str = "") -> Fix:
    """Return the fix that passes one of the program's tensors in both directions."""
    return Fix(f"{advice}Declare `{name}` as pl.InOut, so that it is copied both ways.", f"{name}: pl.InOut[pl.Tensor]")


def ordering_fixes(program: Program, first: TaskRecord, last: TaskRecord, name: str) -> tuple[Fix, ...]:
    """Return the fixes that make `last` wait for `first`. `name` is the tensor that they race on."""
    if first.source == last.source and first.kernels == last.kernels:
        advice = (
            f"These are two iterations of one loop. Give each iteration its own elements of `{name}`. Or keep each "
            "iteration's task id, and pass it to the next in `deps=[...]`."
        )
        return (Fix(advice, at=last.source if last.source and not last.source.is_cpp else None),)
    texts = [task.source.text if task.source and not task.source.is_cpp else "" for task in (first, last)]
    advice = f"Make {last.label} wait for {first.label}."
    if match := _TASK_ID.search(texts[0]):
        variable = match[1] or match[2]
    else:
        variable = "first"
        advice += " Name the earlier task with `with pl.at(...) as first:` or `out, first = pl.submit(...)`."
    if "deps=[" in texts[1]:
        code = texts[1].partition("#")[0].rstrip().replace("deps=[", f"deps=[{variable}, ", 1)
    elif call := _CALL_END.match(texts[1]):
        code = f"{call[1]}, deps=[{variable}]){call[2] or ''}{call[3]}"
    else:
        code = f"deps=[{variable}]"
    return (Fix(advice, code, at=last.source if texts[1] else None),)


def is_pipe_buffer(program: Program, buffer: int) -> bool:
    """Whether the compiler added this buffer, for the cores of a mixed kernel to pass tiles through."""
    return program.known.generated and (program.buffers[buffer].name or "").startswith("gm_pipe_buffer_")
