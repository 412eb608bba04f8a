"""The rule for kernels that have not been written yet."""

from collections.abc import Iterator
from pathlib import Path

from simpler_nb.analysis.findings.diagnostic import Diagnostic
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.backends.native.interface import native_code
from simpler_nb.model.kernel import SKELETON_MARK, Kernel
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program, SourceLine, TaskRecord


class Skeleton(Diagnostic, frozen=True, kw_only=True):
    """A kernel is only a skeleton: it is marked "TODO: write this kernel", and it writes nothing.

    `g.to_scene` makes such a skeleton for each numpy kernel, with the Python in a comment. Write the kernel. Then
    test it against the Python with `compare(reference=...)`. In a Python kernel, the mark goes in the docstring.
    """

    name = "skeleton"
    example = RuleExample("""
          @snb.kernel("aiv")
          def ones(out):
        -     "TODO: write this kernel"
        +     out[...] = 1
          g.submit(ones, Output(x))
    """)

    kernel: str
    marked_at: SourceLine | None

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        tasks = (facts.program.tasks[index] for index in facts.accesses.ran)
        by_kernel: dict[Kernel, list[TaskRecord]] = {}
        for task in tasks:
            for kernel in filter(None, task.kernels):
                by_kernel.setdefault(kernel, []).append(task)
        for kernel, its_tasks in by_kernel.items():
            line = _marked_line(kernel)
            is_marked = line or (not native_code(kernel) and SKELETON_MARK in (kernel.function.__doc__ or ""))
            if is_marked and not any(_writes(facts, task) for task in its_tasks):
                yield cls(severity="error", tasks=(its_tasks[0].index,), kernel=kernel.name, marked_at=line)

    def describe(self, program: Program) -> Message:
        task = program.tasks[self.tasks[0]]
        locations = [Location(f"kernel `{self.kernel}`", self.marked_at, "has no code yet")] if self.marked_at else []
        return Message(
            f"The kernel `{self.kernel}` is still a skeleton",
            "It writes nothing, so every value that depends on it is wrong.",
            (*locations, Location(task.label, task.source, "runs it")),
            fixes=(Fix("Write the kernel.", at=self.marked_at),),
        )


def _marked_line(kernel: Kernel) -> SourceLine | None:
    if code := native_code(kernel):
        for number, text in enumerate(code.source_lines, 1):
            if SKELETON_MARK in text:
                return SourceLine(Path(code.source_file).name, number, text.strip(), code.source_file)
    return None


def _writes(facts: Facts, task: TaskRecord) -> bool:
    masks = (facts.accesses.written(task, position) for position in range(len(task.args)))
    return any(mask is None or mask.any() for mask in masks)
