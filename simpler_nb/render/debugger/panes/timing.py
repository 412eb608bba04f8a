"""What the Timing pane shows."""

from functools import cached_property

import numpy as np

from simpler_nb.analysis.speed import TimingRecord, timing_of
from simpler_nb.backends.backend import Backend
from simpler_nb.render import markup, messages
from simpler_nb.render.cards import timing_card
from simpler_nb.simulator.execution import Execution


class TimingAnswers:
    """Answers the requests of the Timing pane."""

    def __init__(self, execution: Execution, backend: Backend | None) -> None:
        self._execution, self._backend = execution, backend

    def page(self) -> messages.TimingPage:
        """Say where the time went."""
        if isinstance(record := self._record, str):
            return messages.TimingPage(f"<p>{markup.prose(record)}</p>", "", np.zeros(0, np.int32))
        chain = np.array([link.task for link in record.chain], np.int32)
        return messages.TimingPage(*timing_card.pane_parts(record), chain)

    def changes(self) -> messages.TimingChanges:
        """List the changes that would help. This is slower, so it is asked for separately."""
        return messages.TimingChanges("" if isinstance(self._record, str) else timing_card.changes(self._record))

    @cached_property
    def _record(self) -> TimingRecord | str:
        """The run's timing, or else the reason that it has none."""
        try:
            return timing_of(self._execution, self._backend)
        except ValueError as error:
            return str(error)
