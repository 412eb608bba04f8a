"""Works out in advance the answers that the browser will probably want, within limits of size and effort.

They are sent when the debugger opens, so that it works while the Jupyter kernel is busy. An exported page is the same
thing with more answers.
"""

import math
import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator

from msgspec import msgpack

from simpler_nb.model.trace import State
from simpler_nb.render import messages
from simpler_nb.render.debugger import requests
from simpler_nb.render.debugger.panes.details import TASKS_PER_PAGE
from simpler_nb.render.debugger.panes.moments import AT_STEP
from simpler_nb.render.debugger.session import Session
from simpler_nb.render.debugger.wire import packed

_EDGES_PER_TASK = 16
_MISMATCHES_SHOWN = 3
_EFFORT_OF_A_VALUE = 5  # counted in writers, as Moments.effort is


class Prefetcher:
    """Collects answers until a limit is reached. Arrays that are already in `shared` take no more room."""

    def __init__(self, session: Session, shared: set[bytes] | None = None) -> None:
        self._session, self._shared = session, shared
        self.answers: dict[str, messages.Packet] = {}
        self.values_left_out = False
        self.limit()

    def limit(self, room: float = math.inf, seconds: float = math.inf, effort: float = math.inf) -> None:
        """Limit the answers that are prepared from now on.

        `room` is their size in bytes, and `effort` is how many writers of tensors may be looked at to make them.
        """
        self.room, self._deadline = room, time.monotonic() + seconds
        self._effort_left = effort + self._session.moments.effort

    @property
    def spent(self) -> bool:
        return self.room <= 0 or time.monotonic() > self._deadline or self._session.moments.effort > self._effort_left

    def add(self, wanted: Iterable[requests.Question]) -> None:
        """Add the answers to these requests."""
        for request in wanted:
            self._get(request)

    def add_details(self, tasks: Iterable[int]) -> None:
        """Add what the Task pane shows of these tasks."""
        self.add(map(requests.AskDetails, dict.fromkeys(task // TASKS_PER_PAGE for task in tasks)))

    def add_edges(self, tasks: Iterable[int]) -> None:
        """Add the explanations of the edges into these tasks."""
        records = (self._session.program.tasks[task] for task in tasks)
        self.add(requests.AskEdge(pred, task.index) for task in records for pred in task.producers[:_EDGES_PER_TASK])

    def add_evidence(self) -> None:
        """Add the values that the verdicts point at."""
        self.add(requests.AskValue(evidence.moment) for evidence in self._evidence() if evidence.moment)

    def add_values(self, tasks: Iterable[int]) -> None:
        """Add the values of these tasks' arguments. Values in the middle of a run are slow to rebuild, so they come
        last.
        """
        if not self._session.scene.has_values:
            return
        later: list[messages.Moment] = []
        seen: set[tuple[int, int]] = set()
        for task in tasks:
            if not isinstance(stages := self._get(requests.AskStages(task)), messages.TaskStages):
                self.values_left_out = True
                continue
            for position, arg in enumerate(stages.args):
                moments = [*(moment for _, moment in arg.stages), *filter(None, [arg.ahead])]
                has_view = self._session.program.tasks[task].args[position].view is not None
                if has_view and (key := self._session.views.key(task, position)) not in seen:
                    seen.add(key)
                    if isinstance(history := self._get(requests.AskHistory(key)), messages.ViewHistory):
                        moments += [history.moments[0], history.moments[-1]]
                        later += history.moments[1:-1]
                self.add(map(requests.AskValue, moments))
        self.add(map(requests.AskValue, sorted(later, key=lambda moment: moment.stage == AT_STEP)))

    def add_shown(self, task: int, step: int) -> None:
        """Add the value that the tensor pane will probably show for a task: the last argument that it writes."""
        args = self._session.program.tasks[task].args
        position = max((at for at, arg in enumerate(args) if arg.tag.writes), default=0)
        if args[position].view is not None:
            history = self._session.moments.history(key := self._session.views.key(task, position))
            ahead, now = self._session.moments.stages(task).args[position].ahead, bisect_right(history.steps, step)
            next_to_write = history.steps[now : now + 1] == [self._session.trace.step_of(task, State.COMPLETED)]
            moment = ahead if ahead and next_to_write else history.moments[now - 1]
            self.add([requests.AskHistory(key), requests.AskValue(moment)])

    def tasks_of_interest(self) -> list[int]:
        """List the tasks that a verdict points at."""
        findings = self._session.scene.verdicts.findings
        tasks = [*(evidence.task for evidence in self._evidence()), *(t for each in findings for t in each.tasks[:2])]
        return [task for task in dict.fromkeys(tasks) if task >= 0]

    def _evidence(self) -> Iterator[messages.Evidence]:
        verdicts = self._session.scene.verdicts
        yield verdicts.opening
        yield from (badge.evidence for badge in verdicts.badges if badge.evidence)
        mismatches = verdicts.comparison.mismatches if verdicts.comparison else []
        yield from (evidence for _, evidence in mismatches[:_MISMATCHES_SHOWN])

    def _get(self, request: requests.Question) -> messages.Packet | None:
        if (key := request.key) not in self.answers:
            answer, is_value = (
                None if self.spent else self._session.answer(request),
                isinstance(request, requests.AskValue),
            )
            self._effort_left -= _EFFORT_OF_A_VALUE * is_value
            if answer is None or not self._fits(answer):
                self.values_left_out |= is_value
                return None
            self.answers[key] = answer
        return self.answers[key]

    def _fits(self, answer: messages.Packet) -> bool:
        if self.room == math.inf:
            return True
        arrays: list[bytes] = []
        size = len(msgpack.encode(packed(answer, arrays.append)))
        size += sum(map(len, arrays if self._shared is None else set(arrays) - self._shared))
        fits = size <= self.room
        # One large answer does not keep out the small ones after it, but a few do: each took time to work out.
        self.room -= size if fits else self.room / 4 + 1000
        if fits and self._shared is not None:
            self._shared.update(arrays)
        return fits
