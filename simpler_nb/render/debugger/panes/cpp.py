"""The C++ that would submit the same tasks as a graph's Python. The Source pane can show it beside the cells."""

import numpy as np

from simpler_nb.codegen.scene.files import orchestration_of
from simpler_nb.model.program import Program
from simpler_nb.render.cards.listing import highlighted
from simpler_nb.render.messages import CppListing

_MOST_LINES = 3000


def is_built_in_python(program: Program) -> bool:
    """Whether a Program is a graph that Python code submitted, and not a scene, a capture or a kernel's inside."""
    sources = {task.source for task in program.tasks}
    has_cpp = any(source and source.frames[-1].is_cpp for source in sources)
    return bool(sources) and program.known.kernels and not program.lanes and not has_cpp


def cpp_listing(program: Program) -> CppListing:
    """Write a graph's orchestration, or say why that cannot be done."""
    first, end = np.zeros((2, len(program.tasks)), np.int32)
    try:
        orchestration = orchestration_of(program, program.target)
    except ValueError as refusal:
        return CppListing([], [str(refusal)], first, end)
    lines = str(orchestration.code).splitlines()
    if len(lines) > _MOST_LINES:
        return CppListing([], [f"The C++ has {len(lines):,} lines. Use `print(g.to_cpp())` to see it."], first, end)
    for task, its_lines in orchestration.task_lines:
        with_nodes = [task, *program.tasks[task].nodes]
        first[with_nodes], end[with_nodes] = its_lines.start, its_lines.stop
    return CppListing(highlighted("orchestration.cpp", lines), orchestration.remarks, first, end)
