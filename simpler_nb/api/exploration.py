"""Exploration: many seeded schedules of one graph, grouped by their result."""

from concurrent.futures import Executor
from functools import cached_property

from simpler_nb.analysis.values.explore import Trial
from simpler_nb.api.results.report import Printable
from simpler_nb.api.run import Run
from simpler_nb.api.task import Catalog
from simpler_nb.backends.backend import backend_for, execute
from simpler_nb.render import markup
from simpler_nb.render.progress import progress
from simpler_nb.simulator.execution import Settings
from simpler_nb.simulator.machine import Machine
from simpler_nb.simulator.policy import Policy
from simpler_nb.support.text import count, listing

_MOST_SHOWN = 10
_VERDICTS = {"match": "The same values as in submission order.", "unknown": "The values could not be compared."}


class Outcome:
    """The seeds whose runs left the same bits in every tensor. `run` is the first of them."""

    def __init__(self, catalog: Catalog, machine: Machine, seeds: list[int]) -> None:
        self._catalog, self._machine = catalog, machine
        self.seeds = seeds

    @cached_property
    def run(self) -> Run:
        """The run with the first of these seeds."""
        program, settings = self._catalog.program, Settings(self._machine, Policy(self.seeds[0]))
        backend = backend_for(program)
        return Run(self._catalog, execute(program, settings, backend), backend)

    @cached_property
    def _verdict(self) -> str:
        if self.run.error:
            return str(self.run.error).splitlines()[0]
        comparison = self.run.compare()
        return str(comparison.first).splitlines()[0] if comparison.first else _VERDICTS[comparison.status]

    def __repr__(self) -> str:
        return f"<Outcome of {count(len(self.seeds), 'seed')}: {self._verdict}>"


class Exploration(Printable):
    """The different results that many schedules gave, with the most frequent first.

    A single result does not prove that there is no race. Use `check()` for that.
    """

    def __init__(self, outcomes: list[Outcome]) -> None:
        self.outcomes = sorted(outcomes, key=lambda outcome: -len(outcome.seeds))

    def __repr__(self) -> str:
        return f"<Exploration: {self._headline}>"

    def __str__(self) -> str:
        return "\n".join(
            [self._headline, *(f"  {runs} (seeds {seeds}): {verdict}" for runs, seeds, verdict in self._rows())]
        )

    def _repr_html_(self) -> str:
        table = markup.table(("Runs", "Seeds", "Result"), self._rows(), len(self.outcomes))
        return markup.card(self._headline, body=table, tone="error" if len(self.outcomes) > 1 else "plain")

    @property
    def _headline(self) -> str:
        schedules = sum(len(outcome.seeds) for outcome in self.outcomes)
        return f"{count(schedules, 'schedule')} gave {count(len(self.outcomes), 'result')}"

    def _rows(self) -> list[tuple[str, str, str]]:
        shown = self.outcomes[:_MOST_SHOWN]
        return [(count(len(o.seeds), "run"), listing([str(seed) for seed in o.seeds]), o._verdict) for o in shown]


def explore(catalog: Catalog, n: int, executor: Executor | None, machine: Machine) -> Exploration:
    """Run the seeds from 0 to n - 1, and group them by their results."""
    if not isinstance(n, int) or n < 1:
        raise ValueError(f"explore() needs a number of schedules, at least 1; got {n!r}.")
    trial, seeds_by_result = Trial(catalog.program, machine), dict[str, list[int]]()
    futures = [executor.submit(trial, seed) for seed in range(n)] if executor else []
    try:
        for seed in progress(range(n), "Exploring schedules"):
            seeds_by_result.setdefault(futures[seed].result() if futures else trial(seed), []).append(seed)
    finally:
        for future in futures:
            future.cancel()
    return Exploration([Outcome(catalog, machine, seeds) for seeds in seeds_by_result.values()])
