"""What a version of upstream cannot express, and what is lost when a graph is written as C++."""

from typing import NoReturn

from simpler_nb.model.geometry.view import EXTERNAL
from simpler_nb.model.program import HostAccess, Program, SourceLine, TaskRecord
from simpler_nb.targets.target import Target

MOST_ENTRY_TENSORS = 256  # upstream's CHIP_MAX_TENSOR_ARGS


def refuse(problem: str, source: SourceLine | None) -> NoReturn:
    """Raise a ValueError that names the line of Python which cannot be written as C++."""
    raise ValueError(f"{source}: {problem}\n    {source.text}".rstrip() if source else problem)


def check_expressible(program: Program, target: Target) -> None:
    """Raise ValueError for the first thing in a Program that this version of upstream cannot do."""
    if not target.spellings.entry_args:
        refuse(
            f"Version {target.version} of simpler is too old to write C++ for. Use one from July 2026 or later.", None
        )
    if (tensors := sum(buffer.owner == EXTERNAL for buffer in program.buffers)) > MOST_ENTRY_TENSORS:
        refuse(
            f"The graph has {tensors:,} tensors from g.tensor, and an orchestration takes at most "
            f"{MOST_ENTRY_TENSORS}. Make one larger tensor, and pass views of it.",
            None,
        )
    for task in program.tasks:
        if problem := _problem_with(program, task, target):
            refuse(f"`{task.name}` cannot be written for version {target.version} of simpler. {problem}", task.source)


def _problem_with(program: Program, task: TaskRecord, target: Target) -> str:
    traits, limits = target.runtimes[program.runtime], target.limits
    if task.fatal:
        return f"The orchestration stops there: {task.fatal.explanation}"
    if not traits.has_fills and any(program.buffers[buffer].initial is not None for buffer in task.outputs):
        return "There, a new tensor cannot have an initial value. Remove fill=, and have a kernel write the value."
    if task.predicate and not target.spellings.has_predicates:
        return "That version has no predicates. Remove when=."
    if task.nodes and not traits.records_graphs:
        return "That version has no recorded graphs. Call the function yourself, without submit_graph."
    if not task.nodes and (len(task.args) > limits.tensors or len(task.scalars) > limits.scalars):
        return f"There, a task takes at most {limits.tensors} tensors and {limits.scalars} scalars."
    return ""


def remarks_on(program: Program) -> list[str]:
    """Describe each thing in a Program that its C++ does not carry over."""
    reads = [op.source for op in program.ops if isinstance(op, HostAccess) and not op.writes]
    remarks = [
        f"{source or 'The graph'}: g.read gave a value to your Python code. The C++ reads it too, but ignores the "
        "value. If you branched on it, or computed with it, add that to the C++."
        for source in reads
    ]
    remarks += [
        f"{task.source or task.label}: this call of a recorded graph submitted other tasks than its first call. "
        "The C++ has only the first call's tasks, which upstream repeats."
        for task in program.tasks
        if task.replayed and task.nodes and task.replayed.diverges
    ]
    return list(dict.fromkeys(remarks))
