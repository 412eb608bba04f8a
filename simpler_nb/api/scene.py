"""Scene: one case of a test, a script or a PyPTO build folder, as an ordinary graph with its golden values."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from simpler_nb.analysis.evidence import Check, not_checked
from simpler_nb.analysis.signals.program_order import SignalOrder
from simpler_nb.analysis.values.tolerance import BY_TYPE, DEFAULTS
from simpler_nb.analysis.values.verdict import Verdict
from simpler_nb.api.capture import Capture, open_capture
from simpler_nb.api.goldens.resolving import SceneGolden, SceneKernels
from simpler_nb.api.graph import Graph
from simpler_nb.api.rank import Rank
from simpler_nb.api.results.comparison import Comparison
from simpler_nb.api.results.timing import Timing
from simpler_nb.api.run import Run
from simpler_nb.backends.backend import Backend, backend_for
from simpler_nb.formats.saved import scene_file
from simpler_nb.frontends.scene.description import Judgement, Selection
from simpler_nb.frontends.scene.interpreter import find_python
from simpler_nb.frontends.scene.opening import Opened, run_upstream
from simpler_nb.frontends.scene.programs import judge_outputs, open_case, select
from simpler_nb.model.dtypes import Array
from simpler_nb.model.dump import Dump
from simpler_nb.model.errors import SceneError
from simpler_nb.model.kernel import Kernel
from simpler_nb.render.progress import progress
from simpler_nb.simulator.execution import Execution, Settings, schedule
from simpler_nb.simulator.machine import Machine, Profile
from simpler_nb.support.notices import notify
from simpler_nb.support.text import count

if TYPE_CHECKING:
    from simpler_nb.render.debugger.widget import Debugger

_LONGEST_REASON = 500
_SCRIPT_PASSES = "The program's own comparison passes."
_NO_COMPARISON = (
    "No golden values were seen for these outputs. "
    "To give some, have the script compare the outputs with torch.allclose, torch.equal or "
    "torch.testing.assert_close."
)


class Scene:
    """A real program, opened as a graph. After an edit to one of its files, the next use builds it again."""

    _golden: SceneGolden | None

    def __init__(self, opened: Opened) -> None:
        self._take(opened)

    @property
    def graph(self) -> Graph:
        """The tasks of the orchestration, with the real kernels. It runs on `machine` unless it is given another."""
        self._follow_edits()
        return self._graph

    @property
    def machine(self) -> Machine:
        """The case's platform and ring sizes."""
        self._follow_edits()
        return self._opened.machine

    @property
    def kernels(self) -> dict[str, Kernel]:
        """The real kernels, by name."""
        self._follow_edits()
        return self._kernels

    @property
    def golden(self) -> dict[str, Array]:
        """The expected outputs by name. `compare` takes the test's tolerances from them.

        A test with a compare_outputs of its own may compute none. Then these are outputs that it has accepted.
        """
        self._follow_edits()
        if self._golden is None:
            self._golden = self._expected_outputs()
        return self._golden

    @property
    def ranks(self) -> dict[str, Rank]:
        """For a program on several chips, each chip's part by a name such as "rank0". Otherwise it is empty."""
        graph = self.graph
        return {f"rank{chip}": Rank(chip, graph, self.golden) for chip in graph._catalog.program.chips}

    @property
    def other_cases(self) -> list[str]:
        """The names of the program's cases that would have fitted too, and were left out."""
        return list(self._opened.description.other_cases)

    def verify(self, seed: int | None = None) -> Comparison:
        """Run the graph on its machine, and compare the outputs as the test does."""
        return self._compare(self.graph.run(seed=seed))

    def debug(self, seed: int | None = None, *, rtol: float | None = None, atol: float | None = None) -> "Debugger":
        """Run, and open the debugger with each tensor beside its golden value. A fault is shown instead of raised."""
        run = self._run(seed)
        return run.debug(self._compare(run, rtol, atol))

    def timing(self) -> Timing:
        """Return the timing of a modelled run. For measured times, use `capture(folder).timing()`."""
        return self._run().timing()

    def capture(self, folder: str | PathLike[str], *, device: int = 0) -> Capture:
        """Run the scene on upstream's runtime with every recorder on, and open what it leaves in the folder.

        `device` is the number of the NPU to run on.
        """
        self._record(Path(folder).expanduser().absolute(), device)
        return open_capture([Path(folder).expanduser()])

    def __repr__(self) -> str:
        return f"<{self._headline}>"

    @property
    def _headline(self) -> str:
        description, graph = self._opened.description, self._graph._contents
        edits = f". {changed[0]} has changed since" if (changed := self._opened.sources.changes()) else ""
        times = f", dispatched {script.times:,} times" if (script := self._opened.script) and script.times > 1 else ""
        chips = self._as_opened.program.chips
        machine = f"{count(len(chips), 'chip')} of {description.platform}" if chips else description.platform
        return f"Scene {description.case} on {machine}: {graph}{times}{edits}"

    def _repr_html_(self) -> str:
        from simpler_nb.render.cards.graph_card import graph_card

        program, observed = self.graph._catalog.program, self._graph._observed
        signals = SignalOrder(observed).edges if observed and observed.program is program else {}
        return graph_card(program, self._headline, self._opened.notes, signals=signals)

    def _take(self, opened: Opened) -> None:
        for note in opened.notes:
            notify(note)
        self._opened = opened
        self._tolerance = BY_TYPE.given(opened.description.rtol, opened.description.atol, "test")
        self._graph = Graph._of(opened.builder, opened.machine, opened.notes)
        self._graph._asks_for_cores, self._as_opened = opened.asks_for_cores, self._graph._catalog
        self._graph._built_from, self._as_opened.test = opened.sources, partial(self._test, opened)
        self._as_opened.title = f"{Path(opened.selection.path).name}, {opened.description.case}"
        self._graph._observed = opened.script.accesses if opened.script else None
        self._as_opened.made_up = opened.description.made_up
        self._kernels = SceneKernels(_by_name(opened.kernels))
        self._kernels._tolerance = self._tolerance
        self._golden = None

    def _follow_edits(self) -> None:
        if not (changed := self._opened.sources.changes()):
            return
        if self._opened.builder.program is not self._as_opened.program:
            raise SceneError(
                f"{changed[0]} has changed, and building the scene again would drop what you added to its graph. "
                "Call snb.scene(...) again."
            )
        self._take(open_case(self._opened.selection, progress))

    def _expected_outputs(self) -> SceneGolden:
        golden = SceneGolden(self._opened.golden)
        golden._tolerance = self._tolerance
        if golden and self._opened.description.nan_accepts_any:
            gaps = {name: value != value for name, value in golden.items()}  # true where there is a NaN
            if any(gap.any() for gap in gaps.values()):
                outputs = self._in_submission_order()
                golden.update({name: np.where(gaps[name], outputs[name], golden[name]) for name in outputs})
        elif golden and self._opened.description.own_comparison and not self._opened.script:
            outputs = self._in_submission_order()
            if outputs and (judgement := self._judge(outputs)) and judgement.passed:
                golden.update(outputs)
            elif not self._opened.computes_golden:
                golden.clear()
        return golden

    def _run(self, seed: int | None = None) -> Run:
        run = self.graph._start(None, seed)
        run._tolerance = self._tolerance
        return run

    def _test(self, opened: Opened, backend: Backend) -> Verdict:
        """Run the graph as it was opened, and compare as the test does."""
        if opened is not self._opened or opened.sources.changes():
            return Verdict(not_checked("The scene has been edited since this run, so its outputs were not compared."))
        if opened.script and not opened.script.went_wrong:  # what another order could change is reported as a race
            return Verdict(
                [Check("passed", _SCRIPT_PASSES)] if opened.script.judgement else not_checked(_NO_COMPARISON)
            )
        with warnings.catch_warnings(action="ignore"):  # the check reports the same things
            return self._compare(Run(self._as_opened, backend.run(Settings(opened.machine)), backend))._result

    def _compare(self, run: Run, rtol: float | None = None, atol: float | None = None) -> Comparison:
        """Compare a run as the test does, unless the caller gives a tolerance."""
        if rtol is not None or atol is not None:
            return run.compare(self.golden, rtol=rtol, atol=atol)
        by_values = run._judge(self.golden, None, self._tolerance, None)

        def as_the_test(execution: Execution) -> Verdict:
            """Where the test has a comparison of its own, that has the last word."""
            script = self._opened.script
            if not self._opened.golden and not (script and script.judgement):
                return Verdict(not_checked(_NO_COMPARISON if script else "The test has no golden values."))
            outputs = self._outputs(execution.dump)
            if not self._opened.description.own_comparison or execution.failure or not outputs:
                return by_values(execution)
            if (judgement := self._judge(outputs)) is None:
                return by_values(execution)
            if judgement.passed:
                verdict = run._judge(outputs, None, replace(self._tolerance, nan_matches=True), None)(execution)
                return replace(
                    verdict,
                    checks=[Check("passed", _SCRIPT_PASSES if script else "The test's own compare_outputs passes.")],
                )
            verdict = by_values(execution) if self._opened.golden else Verdict([])
            reason = judgement.reason[:_LONGEST_REASON]
            refusal = Check("failed", reason if script else f"The test's own compare_outputs fails: {reason}")
            is_open = verdict.first and verdict.first.cause in ("kernel", "undecided")
            origin = script.remark if script and judgement is script.judgement and is_open else ""
            return replace(verdict, checks=[refusal, *verdict.checks], origin=origin)

        return Comparison(run._catalog, as_the_test(run._execution), as_the_test)

    def _outputs(self, dump: Dump) -> dict[str, Array]:
        buffers = self._as_opened.program.buffers
        names = self._opened.golden
        if self._opened.script and not names:
            names = self._opened.script.outputs
        finals = {b.name: dump.final(b.whole) for b in buffers if b.name and b.name in names}
        return {name: value.copy() for name, value in finals.items() if isinstance(value, np.ndarray)}

    def _judge(self, outputs: Mapping[str, Array]) -> Judgement | None:
        return judge_outputs(self._opened, outputs, progress)

    def _in_submission_order(self) -> dict[str, Array]:
        """Return the outputs of a run in submission order, or none if that run stops early."""
        program = self._as_opened.program
        if not program.known.kernels or any(task.fatal for task in program.tasks[-1:]):
            return {}
        reference = Backend(program).reference()
        outputs = self._outputs(reference.dump)
        return {} if reference.failure else outputs

    def _record(self, folder: Path, device: int) -> Judgement:
        """What a diagnosis needs is written first, so that it is there however the run ends."""
        if not isinstance(device, Integral) or device < 0:
            raise ValueError(f"The device must be the number of an NPU, from 0. Got {device!r}.")
        self._follow_edits()
        opened, catalog = self._opened, self._as_opened
        if catalog.program.chips:
            raise SceneError(
                "Upstream records only one chip of a run on several, so this scene cannot be captured. To keep or "
                "share a modelled run of all its chips, use scene.graph.run().save(folder)."
            )
        if opened.script:
            raise SceneError(
                "Only a scene test or a build folder can be captured. Run the script yourself with its recorders on, "
                "such as enable_dep_gen, and open its output folder."
            )
        scene_file.make_room(folder)
        settings = Settings(opened.machine, profile=Profile.NONE)
        run = Run(catalog, schedule(catalog.program, settings), backend_for(catalog.program))
        case = opened.description.case, opened.description.platform, opened.selection.seed
        usual, rtol, atol = DEFAULTS["float32"], opened.description.rtol, opened.description.atol
        limits = usual if rtol is None or atol is None else (rtol, atol)
        record = scene_file.scene_record(run._with_accesses(), *case, *limits)
        scene_file.begin(folder, record, catalog.program, self.golden)
        judgement = run_upstream(opened.selection, catalog.program, folder, folder / scene_file.LOG, int(device))
        record = scene_file.finish(folder, record, judgement.finished, judgement.passed, judgement.reason)
        return replace(judgement, reason=record.reason)


def scene(
    path: str | PathLike[str],
    case: str | None = None,
    *,
    args: Sequence[str] = (),
    python: str | PathLike[str] | None = None,
    platform: str | None = None,
    seed: int = 0,
    params: Mapping[str, Any] | None = None,
) -> Scene:
    """Open one case of a scene test, a script, a pytest node id or a PyPTO build folder. This runs its code.

    `case` is spelled as upstream's --case, and `params` replaces some of its parameters. For a script, `case` is the
    name of a dispatch, and `args` are the script's arguments, or pytest's. `python` is an interpreter with upstream
    installed: by default $SIMPLER_PYTHON, or else this one. `seed` is for the inputs.
    """
    return Scene(open_case(select(path, scene_options(case, args, python, platform, seed, params)), progress))


def scene_options(
    case: str | None,
    args: Sequence[str],
    python: str | PathLike[str] | None,
    platform: str | None,
    seed: int,
    params: Mapping[str, Any] | None = None,
) -> Selection:
    """Check the options for opening a program, and return them as a Selection that has no path yet."""
    if isinstance(args, str):
        raise TypeError(f"args is a list of words, such as {args.split()!r}; got {args!r}.")
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 1 << 63:
        raise TypeError(f"seed must be a whole number, not negative; got {seed!r}.")
    if not isinstance(case, str | None):
        raise TypeError(f"case is the name of one of the test's CASES; got {case!r}.")
    if platform is not None:
        Machine(platform)
    words = tuple(map(str, args))
    return Selection("", case, platform, int(seed), dict(params or {}), find_python(python), args=words)


def _by_name(kernels: list[Kernel]) -> dict[str, Kernel]:
    """Index kernels by name. If several share a name, each after the first gets its func_id added to it."""
    named: dict[str, Kernel] = {}
    for kernel in kernels:
        named[f"{kernel.name}_{kernel.func_id}" if kernel.name in named else kernel.name] = kernel
    return named
