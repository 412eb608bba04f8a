"""The debugger widget. The browser steps and paints by itself, and asks here for what it has not been sent."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import anywidget
import traitlets
from msgspec import convert

from simpler_nb.model.program import Program
from simpler_nb.render import markup
from simpler_nb.render.cards.graph_card import graph_card
from simpler_nb.render.debugger import bundle, requests
from simpler_nb.render.debugger.breakpoints import Breakpoints, Names
from simpler_nb.render.debugger.export import Position, opening_of, position_of, reopenable
from simpler_nb.render.debugger.prefetching import Prefetcher
from simpler_nb.render.debugger.session import Session
from simpler_nb.render.debugger.wire import Buffers, packed
from simpler_nb.render.messages import Breakpoint, Delivery, Packet, Reply

FIRST_MESSAGE_BYTES = 3_500_000
_COLUMN_BYTES = 40  # about, for each task and for each of its stays on a core
_FOLLOW_UP_BYTES = 1_000_000
_MOST_SAVED_TASKS = 200  # a notebook keeps only the picture of a larger run
_PRELOADED_TASKS = 64
_PRELOAD_SECONDS = 0.4


@dataclass
class _Level:
    """A run that is open, with where it was left while another is open above it."""

    session: Session
    breaker: Breakpoints
    place: Position
    breakpoints: list[Breakpoint]


class Debugger(anywidget.AnyWidget):
    """The debugger, as a notebook widget.

    `position` is the current step. `selection` has "task", which is an index, and perhaps "arg", "element", "edge",
    "lane" or "finding". You can read, set and link both.
    """

    _esm = bundle.module("widget.js")
    _css = markup.static(*bundle.STYLES)
    position = traitlets.Int(0).tag(sync=True)
    selection: Any = traitlets.Dict().tag(sync=True)
    _breakpoints: Any = traitlets.List().tag(sync=True)
    _delivery: Any = traitlets.Dict().tag(sync=True)
    _folded_under = traitlets.Unicode().tag(sync=True)  # if set, the frame opens at a click on these words

    def __init__(self, session: Session, names_of: Callable[[Program], Names]) -> None:
        self._names_of, (position, selection) = names_of, opening_of(session)
        self._levels = [_Level(session, Breakpoints(names_of(session.program)), (position, selection), [])]
        super().__init__(position=position, selection=selection, _delivery=self._first_message())
        self._moved = False
        self.on_msg(self._on_request)

    @property
    def steps(self) -> int:
        """The number of the last step."""
        return len(self._session.trace)

    @property
    def narration(self) -> str:
        """The sentence that describes the current step."""
        session = self._session
        return session.trace.narrate(session.program, self.position) if self.position else "Nothing has happened yet."

    def step(self, n: int = 1) -> None:
        """Go forwards by n steps."""
        self.position += n

    def back(self, n: int = 1) -> None:
        """Go back by n steps."""
        self.position -= n

    def seek(self, n: int) -> None:
        """Go to step n."""
        self.position = n

    def select(self, task: Any) -> None:
        """Select a task, given by its handle, its name or its id."""
        self.selection = {"task": self._level.breaker.names.index(task)}

    def break_on(self, target: Any) -> None:
        """Stop when a task starts, when any task of a kernel starts, or when a tensor is written."""
        point = self._level.breaker.make(self._session, target)
        self._points = [*(old for old in self._points if (old.kind, old.key) != (point.kind, point.key)), point]

    def clear_breakpoints(self) -> None:
        """Remove every breakpoint."""
        self._points = []

    def run_until(self, target: Any = None) -> None:
        """Go on to a task, kernel or tensor; to the next "fault", "finding" or "mismatch"; or to the next breakpoint.

        If there is none ahead, go to the end. A debugger that has not moved since it opened looks from step 0.
        """
        session, breaker = self._session, self._level.breaker
        start = self.position if self._moved else 0
        if isinstance(target, str) and target in ("fault", "finding", "mismatch"):
            marked = (evidence for kind, evidence in session.scene.verdicts.marks if kind == target)
            ahead = next((evidence for evidence in marked if evidence.step > start), None)
            self.position, self.selection = position_of(ahead) if ahead else (self.steps, self.selection)
            return
        points = self._points if target is None else [breaker.make(session, target)]
        stops = [step for point in points for step in breaker.steps(session, point)]
        self.position = min((step for step in stops if step > start), default=self.steps)

    def fork(self, task: Any) -> None:
        """Let this ready task go next, and show the run that follows."""
        self._obey(requests.AskFork(self.position, self._level.breaker.names.index(task)))

    def step_into(self, task: Any) -> None:
        """Show the pipes of a task that runs a tile kernel."""
        self._obey(requests.AskInside(self.position, self._level.breaker.names.index(task)))

    def step_out(self) -> None:
        """Go back to the run that a fork, a witness or `step_into` came from, at the step that was left."""
        self._obey(requests.AskBack())

    def close(self) -> None:
        """Close the widget, and let go of the run's data."""
        super().close()
        self.on_msg(self._on_request, remove=True)
        self._levels, self._delivery = [], {}

    def __repr__(self) -> str:
        return f"<{self._headline}>" if self._levels else "<Debugger, closed>"

    @property
    def _headline(self) -> str:
        return f"Debugger at step {self.position} of {self.steps}: {self.narration}"

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        if self._levels:
            session, place = self._session, (self.position, self.selection)
            verdicts = ", ".join(badge.text for badge in session.scene.verdicts.badges).capitalize()
            picture = graph_card(session.program, self._headline, [f"{verdicts}. Run the cell to step through it."])
            small = len(session.program.tasks) <= _MOST_SAVED_TASKS
            data |= {"text/html": reopenable(session, place, picture) if small else picture}
        return data | {"text/plain": repr(self)}, metadata

    @property
    def _level(self) -> _Level:
        if not self._levels:
            raise RuntimeError("This debugger is closed.")
        return self._levels[-1]

    @property
    def _session(self) -> Session:
        return self._level.session

    @property
    def _points(self) -> list[Breakpoint]:
        return convert(self._breakpoints, list[Breakpoint])

    @_points.setter
    def _points(self, points: list[Breakpoint]) -> None:
        self._breakpoints = packed(points)

    @traitlets.validate("position")
    def _within_the_run(self, proposal: Any) -> int:
        self._moved = True
        return max(0, min(int(proposal["value"]), self.steps))

    def _first_message(self) -> dict[str, Any]:
        session = self._session
        prefetcher, everyone = Prefetcher(session), range(len(session.program.tasks))
        prefetcher.add([requests.AskRun(), requests.AskGraph((), session.scene.shows_allocs)])
        prefetcher.limit(FIRST_MESSAGE_BYTES - _COLUMN_BYTES * (len(everyone) + len(session.trace.spans)))
        prefetcher.add(session.stepping_requests())
        prefetcher.limit(min(prefetcher.room, FIRST_MESSAGE_BYTES / 3), _PRELOAD_SECONDS)
        prefetcher.add_details([*prefetcher.tasks_of_interest()[:1], 0])
        prefetcher.add_evidence()
        if len(everyone) <= _PRELOADED_TASKS:
            prefetcher.add_values([*prefetcher.tasks_of_interest(), *everyone])
            prefetcher.add_edges(everyone)
        return dict(packed(Delivery(session.scene, prefetcher.answers, True, len(self._levels) - 1)))

    def _obey(self, command: requests.Command) -> None:
        left, points = self._level, self._points
        if isinstance(command, requests.AskBack):
            if len(self._levels) == 1:
                return
            self._levels.pop()
        else:
            left.place, left.breakpoints = (command.step, self.selection), points
            self._levels.append(self._opened(left, command))
        level = self._level
        with self.hold_sync():
            self._delivery = self._first_message()
            kept = points if level.breaker is left.breaker else level.breakpoints
            self._points = [level.breaker.renewed(level.session, point) for point in kept]
            self.position, self.selection = level.place

    def _opened(self, left: _Level, command: requests.AskFork | requests.AskWitness | requests.AskInside) -> _Level:
        if isinstance(command, requests.AskFork):
            fork = left.session.forked(command.step, command.task)
            return _Level(fork, left.breaker, (command.step, {"task": command.task}), [])
        if isinstance(command, requests.AskWitness):
            witness = left.session.witness_of(command.finding)
            return _Level(witness, left.breaker, opening_of(witness), [])
        inside = left.session.inside(command.task)
        return _Level(inside, Breakpoints(self._names_of(inside.program)), opening_of(inside), [])

    def _asked_next(self, request: requests.Request) -> dict[str, Packet]:
        """A task's stages lead to the value of its last argument: that spares two round trips."""
        prefetcher = Prefetcher(self._session)
        if isinstance(request, requests.AskStages) and self._session.program.tasks[request.task].args:
            prefetcher.limit(_FOLLOW_UP_BYTES)
            prefetcher.add_shown(request.task, self.position)
        return prefetcher.answers

    def _on_request(self, _: object, content: dict[str, Any], buffers: object) -> None:
        answer: Packet | None = None
        try:
            request = convert(content, requests.Envelope).request
            if isinstance(request, requests.Command):
                self._obey(request)
            else:
                answer = self._session.answer(request)
            reply = Reply(content["id"], answer, self._asked_next(request))
        except Exception as error:  # shown in the pane that asked
            reply = Reply(str(content.get("id")), error=f"{type(error).__name__}: {error}")
        arrays = Buffers()
        self.send(packed(reply, arrays), arrays.all)
