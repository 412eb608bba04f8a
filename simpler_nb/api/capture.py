"""Capture: an output folder of the real runtime, or a saved run."""

import warnings
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from simpler_nb.analysis.values.difference import Tolerance
from simpler_nb.analysis.values.verdict import Verdict
from simpler_nb.api.executed import Executed
from simpler_nb.api.golden import Bindings, References
from simpler_nb.api.report import Report
from simpler_nb.api.run import Run, report_of
from simpler_nb.api.task import Catalog
from simpler_nb.display.progress import status_line
from simpler_nb.formats.capture import read_capture
from simpler_nb.formats.golden import read_golden_member
from simpler_nb.formats.locate import Folder
from simpler_nb.machine.execution import Execution
from simpler_nb.program.text import count

_VAGUE_NAMES = ("capture", "run", "out", "output", "outputs", "dfx_outputs")


class Capture(Executed):
    """`notes` says what was missing, inferred or set aside when it was read."""

    def __init__(self, execution: Execution, folder: Folder) -> None:
        super().__init__(Catalog(execution.program, dump=execution.dump), execution)
        self._name, self._golden_file = folder.name, next(reversed(folder.kinds.get("golden", ())), None)
        self._of_scene = folder.tolerance is not None
        self._tolerance = Tolerance(*folder.tolerance or ())

    @property
    def golden(self) -> dict[str, Any] | None:
        """The values of the golden file in its folder, if it has one."""
        return read_golden_member(self._golden_file) if self._golden_file else None

    def check(self, values: bool = True, acknowledge: Iterable[str] = ()) -> Report[Run]:
        """Find races, lifetime errors and false edges. A capture has no kernels, so `values` changes nothing."""
        return report_of(self._catalog, self._check(values), acknowledge, None)

    def _judge(
        self, golden: Any, reference: References | None, tolerance: Tolerance, bind: Bindings | None
    ) -> Callable[[Execution], Verdict]:
        """A capture of a scene has the test's golden values to fall back on."""
        if golden is None and not reference and self._of_scene and self._golden_file:
            golden = self.golden
        return super()._judge(golden, reference, tolerance, bind)

    def __repr__(self) -> str:
        program, timing = self._execution.program, "measured" if self._execution.trace.measured else "modelled"
        edges = count(len(program.edges), "edge") if program.known.edges else "edges unknown"
        return f"<Capture {self._name}: {count(len(program.tasks), 'task')}, {edges}, {timing} time>"


def load(path: str | PathLike[str], *more: str | PathLike[str]) -> Capture:
    """Open an output folder, one file in it, or a zip or tar of it.

    Further paths supply what the first lacks, such as timing from another run of the same program.
    """
    paths = [Path(each).expanduser() for each in (path, *more)]
    with status_line() as announce:
        execution, folder = read_capture(paths, announce)
    for problem in execution.damage:
        warnings.warn(problem, stacklevel=2)
    capture, vague = Capture(execution, folder), folder.name.lower() in _VAGUE_NAMES
    capture._title = f"{paths[0].resolve().parent.name}/{folder.name}" if vague else folder.name
    return capture
