"""Capture: an output folder or a log of the real runtime, or a saved run."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from simpler_nb.analysis.hangs.from_log import as_logged
from simpler_nb.analysis.timing.sizing import roomy_machine
from simpler_nb.api.executed import Executed
from simpler_nb.api.goldens.resolving import SceneGolden
from simpler_nb.api.graph import Graph
from simpler_nb.api.results.report import Report
from simpler_nb.api.run import Run, report_of
from simpler_nb.api.task import Catalog
from simpler_nb.backends.backend import backend_for
from simpler_nb.formats.capture import read_capture, read_logs
from simpler_nb.formats.golden import read_golden_member
from simpler_nb.formats.locate import Folder
from simpler_nb.model.dump import NoDump
from simpler_nb.render.progress import status_line
from simpler_nb.simulator.execution import Execution, Settings, schedule
from simpler_nb.simulator.machine import Profile
from simpler_nb.support.collector import collector_paused
from simpler_nb.support.notices import notify
from simpler_nb.support.text import count

_VAGUE_NAMES = ("capture", "run", "out", "output", "outputs", "dfx_outputs")


class Capture(Executed):
    """A run that was read from files: an output folder, a log or a saved run.

    `notes` says what was missing, inferred or left out when the files were read.
    """

    def __init__(self, execution: Execution, folder: Folder, catalog: Catalog | None = None) -> None:
        catalog = catalog or Catalog(execution.program, dump=execution.dump)
        super().__init__(catalog, execution, backend_for(execution.program))
        self._name, self._golden_file = folder.name, next(reversed(folder.kinds.get("golden", ())), None)

    @property
    def golden(self) -> dict[str, Any] | None:
        """The values of the golden file in its folder, if it has one."""
        if self._golden_file is None:
            return None
        golden = SceneGolden(read_golden_member(self._golden_file))
        golden._tolerance = self._tolerance
        return golden

    def check(self, values: bool = True, acknowledge: Iterable[str] = ()) -> Report[Run]:
        """Find races, lifetime errors and false edges. `values` matters only beside a scene, which has kernels."""
        return report_of(self._catalog, self._check(values, acknowledge), self._backend)

    def _default_golden(self) -> dict[str, Any] | None:
        return self.golden

    @property
    def _headline(self) -> str:
        return f"{'Log' if self._is_only_a_log else 'Capture'} {self._name}: {self._contents}"

    @property
    def _contents(self) -> str:
        program, logged = self._execution.program, self._execution.logged
        if logged and self._is_only_a_log:
            if logged.leading_trap:
                return "a trap"
            return f"code {logged.code}" if logged.code else str(logged.host_code)
        edges = count(len(program.outer_edges), "edge") if program.known.edges else "edges unknown"
        timing = "measured" if self._execution.trace.measured else "modelled"
        return f"{count(len(program.outer_tasks), 'task')}, {edges}, {timing} time"

    @property
    def _is_only_a_log(self) -> bool:
        known = self._execution.program.known
        return self._execution.logged is not None and not (known.edges or known.values)


def open_capture(paths: Sequence[Path | Folder]) -> Capture:
    """Read the files of one run, and give a notice for each damaged one."""
    with status_line() as announce, collector_paused():
        execution, folder = read_capture(paths, announce)
        capture, vague = Capture(as_logged(execution), folder), folder.name.lower() in _VAGUE_NAMES
    for problem in execution.damage:
        notify(problem)
    place = paths[0].resolve().parent.name if vague and isinstance(paths[0], Path) else ""
    capture._title = f"{place}/{folder.name}" if place else folder.name
    if execution.test and execution.test.case:
        capture._title = f"{execution.test.case}, captured in {capture._title}"
    return capture


def open_log(paths: list[Path], graph: Graph) -> Capture:
    """Open a log together with the graph of the program that wrote it."""
    with status_line() as announce:
        announce("Reading the log")
        logged, folder = read_logs(paths)
        catalog = graph._catalog
        program = catalog.program
        dry = schedule(program, Settings(roomy_machine(program), profile=Profile.NONE))
        dump = NoDump("a log holds no values")
        execution = as_logged(Execution(program, dry.trace, dump, logged=logged), graph._machine)
    capture = Capture(execution, folder, catalog)
    capture._title = folder.name
    return capture
