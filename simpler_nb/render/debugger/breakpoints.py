"""Makes a breakpoint of whatever a user names, and finds the steps at which it stops in a given run."""

from collections.abc import Sequence
from typing import Any, Protocol

from msgspec.structs import replace

from simpler_nb.model.geometry.view import View
from simpler_nb.model.kernel import Kernel, Mix, slots_of
from simpler_nb.model.labels import format_view
from simpler_nb.model.trace import NEVER, State
from simpler_nb.render.debugger.session import Session
from simpler_nb.render.messages import Breakpoint


class Names(Protocol):
    """Finds a Program's tasks and tensors by whatever a user calls them."""

    def index(self, task: Any) -> int:
        """Return the position of a task."""

    def view(self, tensor: Any) -> View:
        """Return the view of a tensor."""


class Breakpoints:
    """Makes breakpoints that work in every run of one Program."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self._given: list[View | Sequence[int]] = []  # what the browser has no key for: a view, or some tasks

    def make(self, session: Session, target: Any) -> Breakpoint:
        """Make a breakpoint on a kernel, a task or a tensor. A name is tried as each of these, in that order."""
        program, kernels = session.program, list(session.kernels)
        matching = _kernels_for(target, kernels)
        tasks = {task for kernel in matching for task in session.kernels[kernel]}
        named = {task.index for task in program.tasks if task.name == target} if isinstance(target, str) else set()
        if len(matching) == 1 and named <= tasks:
            return Breakpoint("kernel", (kernels.index(matching[0]),), f"every {matching[0].name}")
        if matching or len(named) > 1:
            name = target if isinstance(target, str) else "+".join(dict.fromkeys(kernel.name for kernel in matching))
            return self._give(session, sorted(tasks | named), f"every {name}")
        try:
            task = self.names.index(target)
        except ValueError:
            view = self._view(session, target)
        else:
            return Breakpoint("task", (task,), program.tasks[task].label.replace("`", ""))
        label, key = session.views.write_label(view, format_view(program, view)), session.views.first_use(view)
        return Breakpoint("write", key, label) if key else self._give(session, view, label)

    def steps(self, session: Session, point: Breakpoint) -> list[int]:
        """List the steps at which a breakpoint stops in this run."""
        target: View | Sequence[int]
        match point.kind:
            case "line":
                return session.lines.files.files[point.key[0]].rows[point.key[1]].stops
            case "task":
                target = point.key
            case "kernel":
                target = list(session.kernels.values())[point.key[0]]
            case "write":
                target = session.program.view_of(*point.key)
            case "given":
                target = self._given[point.key[0]]
        if isinstance(target, View):
            return session.moments.write_steps(target)
        return sorted({session.trace.step_of(task, State.RUNNING) for task in target} - {NEVER})

    def renewed(self, session: Session, point: Breakpoint) -> Breakpoint:
        """Update a breakpoint's steps for another run, if the browser cannot work them out itself."""
        return replace(point, steps=self.steps(session, point)) if point.kind == "given" else point

    def _give(self, session: Session, target: View | Sequence[int], label: str) -> Breakpoint:
        if target not in self._given:
            self._given.append(target)
        return self.renewed(session, Breakpoint("given", (self._given.index(target),), label))

    def _view(self, session: Session, target: Any) -> View:
        try:
            return self.names.view(target)
        except (TypeError, ValueError) as error:
            if isinstance(target, str) and any(buffer.name == target for buffer in session.program.buffers):
                raise ValueError(f"Several tensors are called {target!r}. Give the tensor itself.") from error
            raise ValueError(f"{target!r} is not a task, a kernel or a tensor of this run.") from None


def _kernels_for(target: object, kernels: list[Kernel]) -> list[Kernel]:
    """The kernel itself if the run has it, which a capture's does not; else those of its name."""
    given = slots_of(target) if isinstance(target, Kernel | Mix) else (target,)
    own = [kernel for kernel in kernels if any(each and each in (kernel, kernel.function) for each in given)]
    name = target if isinstance(target, str) else getattr(target, "name", None) if callable(target) else None
    return own or [kernel for kernel in kernels if kernel.name == name]
