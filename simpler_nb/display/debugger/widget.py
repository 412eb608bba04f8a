"""The debugger widget. The browser steps and paints by itself, and asks here for what it has not been sent."""

from collections.abc import Callable
from typing import Any

import anywidget
import traitlets

from simpler_nb.display import markup
from simpler_nb.display.cards.graph_card import graph_card
from simpler_nb.display.debugger import bundle
from simpler_nb.display.debugger.breakpoints import Breakpoints, Names
from simpler_nb.display.debugger.session import Session
from simpler_nb.display.debugger.wire import Answers, packed
from simpler_nb.program.records import Program

FIRST_MESSAGE_BYTES = 3_500_000
_PRELOADED_TASKS = 64
_PRELOAD_SECONDS = 0.4


class Debugger(anywidget.AnyWidget):
    """`position` is the current step. `selection` holds "task" (an index) and perhaps "arg", "element", "edge"
    (a pair of indices), "lane" or "finding". Both can be read, set and linked.
    """

    _esm = bundle.module("widget.js")
    _css = markup.static(*bundle.STYLES)
    position = traitlets.Int(0).tag(sync=True)
    selection: Any = traitlets.Dict().tag(sync=True)
    _breakpoints: Any = traitlets.List().tag(sync=True)
    _scene: Any = traitlets.Dict().tag(sync=True)

    def __init__(self, session: Session, names_of: Callable[[Program], Names]) -> None:
        self._sessions = [session]  # the last is shown; the others are what it was forked from
        self._finders = {session.program: Breakpoints(names_of(session.program))}
        self._names_of = names_of
        self._outside: Any = None  # the place and the breakpoints to come back to from a task's pipes
        position, selection = session.opening
        super().__init__(position=position, selection=selection, _scene=self._first_message())
        self.on_msg(self._on_request)

    @property
    def steps(self) -> int:
        """The number of the last step."""
        return len(self._session.trace)

    @property
    def narration(self) -> str:
        return (
            self._session.trace.narrate(self._session.program, self.position)
            if self.position
            else "Nothing has happened yet."
        )

    def step(self, n: int = 1) -> None:
        self.position += n

    def back(self, n: int = 1) -> None:
        self.position -= n

    def seek(self, n: int) -> None:
        self.position = n

    def select(self, task: Any) -> None:
        self.selection = {"task": self._finder.find_task(task)}

    def break_on(self, target: Any) -> None:
        """Stop when a task starts, when any task of a kernel starts, or when a tensor is written."""
        self._breakpoints = [*self._breakpoints, self._finder.make(self._session, target)]

    def clear_breakpoints(self) -> None:
        self._breakpoints = []

    def run_until(self, target: Any = None) -> None:
        """Go on to a task, kernel or tensor; to the next "fault", "finding" or "mismatch"; or to the next breakpoint.

        If there is none ahead, go to the end.
        """
        if isinstance(target, str) and target in ("fault", "finding", "mismatch"):
            stops = [step for step, kind in self._session.marks if kind == target]
        else:
            points = self._breakpoints if target is None else [self._finder.make(self._session, target)]
            stops = [step for point in points for step in point["steps"]]
        self.position = min((step for step in stops if step > self.position), default=self.steps)

    def fork(self, task: Any) -> None:
        """Let this ready task go next, and show the run that follows."""
        self._show([*self._sessions, self._session.forked(self.position, self._finder.find_task(task))])

    def step_into(self, task: Any) -> None:
        """Show the pipes of a task that runs a tile kernel."""
        self._enter(self._session.inside(self._finder.find_task(task)))

    def step_out(self) -> None:
        """Go back to the run that a fork, a witness or `step_into` came from."""
        self._show(self._sessions[:-1] or self._sessions)

    def close(self) -> None:
        """Also frees the run's data, unless something else holds it."""
        super().close()
        self.on_msg(self._on_request, remove=True)
        self._sessions, self._scene = [], {}
        self._finders = {}

    def __repr__(self) -> str:
        return (
            f"<Debugger at step {self.position} of {self.steps}: {self.narration}>"
            if self._sessions
            else "<Debugger, closed>"
        )

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        if self._sessions:
            notes = ["The debugger needs a running kernel; to_html() writes one that does not."]
            data |= {"text/html": graph_card(self._session.program, repr(self)[1:-1], notes)}
        return data | {"text/plain": repr(self)}, metadata

    @property
    def _session(self) -> Session:
        if not self._sessions:
            raise RuntimeError("This debugger is closed.")
        return self._sessions[-1]

    @property
    def _finder(self) -> Breakpoints:
        session = self._session
        if session.program not in self._finders:
            self._finders[session.program] = Breakpoints(self._names_of(session.program))
        return self._finders[session.program]

    @traitlets.validate("position")
    def _within_the_run(self, proposal: Any) -> int:
        return max(0, min(int(proposal["value"]), self.steps))

    def _first_message(self) -> dict[str, Any]:
        session = self._session
        answers = Answers(session)
        room = answers.add(session.stepping_requests(), FIRST_MESSAGE_BYTES)
        tasks = [*session.tasks_of_interest(), *range(len(session.program.tasks))]
        if len(session.program.tasks) <= _PRELOADED_TASKS:
            room = answers.add(answers.task_requests(tasks), room, _PRELOAD_SECONDS)
            answers.add(answers.tensor_requests(), min(room, FIRST_MESSAGE_BYTES / 4), _PRELOAD_SECONDS)
        extras = {"answers": answers.by_key, "live": True, "canReturn": len(self._sessions) > 1}
        return dict(packed(session.scene() | extras))

    def _show(self, sessions: list[Session], opening: tuple[int, dict[str, int]] | None = None) -> None:
        left, self._sessions = self._session, sessions
        with self.hold_sync():
            if left.program is not self._session.program:  # into a task's pipes, or out of them
                outside = (self.position, self.selection), self._breakpoints
                opening, self._breakpoints = (opening, []) if opening else self._outside
                self._outside = outside
            self._scene = self._first_message()
            self._breakpoints = [self._finder.renewed(self._session, point) for point in self._breakpoints]
            self.position, self.selection = opening or (self.position, self.selection)

    def _enter(self, session: Session) -> None:
        self._show([*self._sessions, session], session.opening)

    def _on_request(self, _: object, message: dict[str, Any], buffers: object) -> None:
        blobs: list[bytes] = []

        def store(data: bytes) -> int:
            blobs.append(data)
            return len(blobs) - 1

        try:
            reply = {"answer": packed(self._answer(message["request"]), store)}
        except Exception as error:  # shown in the pane that asked
            reply = {"error": f"{type(error).__name__}: {error}"}
        self.send({"id": message.get("id"), **reply}, blobs)

    def _answer(self, request: list[Any]) -> dict[str, Any]:
        match request:
            case ["fork", step, task]:
                self._show([*self._sessions, self._session.forked(step, task)], (step, {"task": task}))
            case ["witness", finding]:
                self._enter(self._session.witness_of(finding))
            case ["inside", task]:
                self._enter(self._session.inside(task))
            case ["return"]:
                self.step_out()
            case _:
                return self._session.answer(request)
        return {}
