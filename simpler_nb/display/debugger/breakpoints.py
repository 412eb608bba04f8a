"""A breakpoint is a label and the steps at which it stops, with what is needed to find them again after a fork."""

from typing import Any, Protocol

from simpler_nb.display.debugger.session import Session
from simpler_nb.machine.trace import NEVER, State
from simpler_nb.program.geometry.view import View
from simpler_nb.program.spelling import spell_view

Breakpoint = dict[str, Any]


class Names(Protocol):
    """Finds a Program's tasks and tensors by whatever a user calls them."""

    def index(self, task: Any) -> int: ...

    def view(self, tensor: Any) -> View: ...


class Breakpoints:
    def __init__(self, names: Names) -> None:
        self.find_task, self._find_view = names.index, names.view
        self._views: dict[str, View] = {}  # by label

    def make(self, session: Session, target: Any) -> Breakpoint:
        """For a kernel, a task or a tensor, or the name of one, tried in that order."""
        program = session.program
        name = target if isinstance(target, str) else getattr(target, "name", None) if callable(target) else None
        named = [t.index for t in program.tasks if name == t.name or any(k and k.name == name for k in t.kernels)]
        if named:
            return self.renewed(session, {"label": f"every {name}", "tasks": named})
        try:
            task = self.find_task(target)
        except ValueError:
            try:
                view = self._find_view(target)
            except (TypeError, ValueError):
                raise ValueError(f"{target!r} is not a task, a kernel or a tensor of this run.") from None
            self._views[label := f"write to {spell_view(program, view)}"] = view
            return self.renewed(session, {"label": label})
        return self.renewed(session, {"label": program.tasks[task].label.replace("`", ""), "tasks": [task]})

    def renewed(self, session: Session, point: Breakpoint) -> Breakpoint:
        if "tasks" in point:
            steps = sorted({session.trace.step_of(task, State.RUNNING) for task in point["tasks"]} - {NEVER})
        else:
            view = session.program.view_of(*point["argument"]) if "argument" in point else self._views[point["label"]]
            steps = session.inspector.write_steps(view)
        return point | {"steps": steps}
