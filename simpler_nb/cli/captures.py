"""The commands that give a verdict on a capture or a scene."""

import mmap
import re
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from simpler_nb.api.capture import Capture
from simpler_nb.api.loading import load
from simpler_nb.api.rank_results import RankComparison
from simpler_nb.api.ranks import Ranks
from simpler_nb.api.results.comparison import Comparison
from simpler_nb.api.run import Run
from simpler_nb.api.scene import Scene
from simpler_nb.api.suites.cases import BAD_INPUT, Checkable, CheckOptions, check_subject, heading
from simpler_nb.api.suites.results import CaseResult, CaseStatus, without_check
from simpler_nb.api.suites.running import check_all
from simpler_nb.cli import scenes
from simpler_nb.cli.output import CLEAN, FAILED, print_lines, print_results, print_text
from simpler_nb.formats.locate import is_archive
from simpler_nb.render.markup import TONE_OF_STATUS
from simpler_nb.render.progress import status_line
from simpler_nb.render.report_text import Line

_ONE_SCHEDULE = "This ran only one schedule, on a CPU. To look for races and missing flags, run `simpler-nb check`."
_STATUS_OF_COMPARISON: dict[str, CaseStatus] = {"match": "passed", "mismatch": "failed", "unknown": "unverified"}


def check(options: Namespace) -> int:
    """Print the findings of every case of each program, and of each capture."""
    if options.jobs is not None and options.jobs < 1:
        raise ValueError(f"--jobs must be 1 or more. It is {options.jobs}.")
    runs, is_text = scenes.runs_among(options.paths), options.format == "text"
    how = CheckOptions(
        tuple(options.acknowledge), options.strict, options.verbose, is_text, not is_text, len(runs) == 1
    )
    programs = [run for run in runs if len(run) == 1 and (scenes.is_scene(run[0]) or scenes.is_suite(run[0]))]
    results = []
    if programs:
        results = check_all([path for (path,) in programs], scenes.options_of(options), how, jobs=options.jobs)
    others = [run for run in runs if run not in programs]
    results += _for_each_run(partial(check_subject, options=how), others, options)
    return print_results(results, options, in_full=options.verbose or not programs)


def compare(options: Namespace) -> int:
    """Print the first wrong value of each run."""
    results = _for_each_run(partial(_compare, options=options), scenes.runs_among(options.paths), options)
    return print_results(results, options, in_full=True)


def report(options: Namespace) -> int:
    """Write the debugger as a page. The exit status says whether the page was written, not what it shows."""
    _refuse_foreign(options.output)
    subject = scenes.subject_of(options.paths, options)
    executed = subject._run() if isinstance(subject, Scene) else subject
    is_asked_for = options.golden or options.bind or options.rtol is not None or options.atol is not None
    comparison = _compared(subject, executed, options) if is_asked_for or isinstance(subject, Scene) else None
    with status_line() as announce:
        announce("Writing the page")
        executed.to_html(options.output, comparison)
    if isinstance(subject, Scene) and subject.other_cases:
        print_lines(heading(subject))
    print_text(f"Wrote {options.output}")
    return CLEAN


def capture(options: Namespace) -> int:
    """Run a scene on upstream's runtime. The folder is written even if the test fails."""
    scene = scenes.open_with(options.path, options)
    with status_line() as announce:
        announce("Running on upstream's runtime")
        judgement = scene._record(options.output.expanduser().absolute(), options.device)
    outcome = "passed" if judgement.passed else f"{'failed' if judgement.finished else 'died'}: {judgement.reason}"
    text = f"The test {outcome}\nWrote {options.output}. The check, compare and report commands need only that path."
    print_lines([*heading(scene), Line(text)])
    return CLEAN if judgement.passed else FAILED


def _for_each_run(
    judge: Callable[[Checkable, list[str]], CaseResult], runs: list[list[Path]], options: Namespace
) -> list[CaseResult]:
    """Open each run in turn, and give its result. One that cannot be used does not stop the others."""
    results = []
    for paths in runs:
        names = list(map(str, paths))
        try:
            results.append(judge(scenes.subject_of(paths, options), names))
        except BAD_INPUT as error:
            results.append(without_check(names, "", "unusable", str(error)))
    return results


def _compare(subject: Checkable, paths: list[str], options: Namespace) -> CaseResult:
    executed = subject._run() if isinstance(subject, Scene) else subject
    each_run = executed.ranks.values() if isinstance(executed, Ranks) else [executed]
    failure = next(filter(None, (run._execution.failure for run in each_run)), None)
    if isinstance(subject, Capture) and not (
        options.golden or subject._golden_file or failure or subject._execution.test
    ):
        raise ValueError("There is no golden.npz, golden.safetensors or golden.pt in the folder. Give --golden FILE.")
    comparison = _compared(subject, executed, options)
    status = "failed" if failure else _STATUS_OF_COMPARISON[comparison.status]
    json = comparison._json() | {"stopped": failure.message if failure else None}
    if isinstance(subject, Scene):
        json["other_cases"] = subject.other_cases
        status = "unusable" if subject._opened.problem and status != "failed" else status
    lines = heading(subject)
    if failure:
        lines += [Line("" if failure.diagnosis else "The run stopped: ", failure.message, "error"), Line()]
    verdict, newline, details = str(comparison).partition("\n")
    lines.append(Line(verdict, newline + details, TONE_OF_STATUS[comparison.status]))
    if isinstance(subject, Scene) and comparison.ok:
        lines.append(Line(_ONE_SCHEDULE))
    return CaseResult(tuple(paths), "", status, f"{verdict}.", lines, json)


def _compared(subject: Checkable, executed: Capture | Ranks | Run, options: Namespace) -> Comparison | RankComparison:
    bind = {}
    for binding in options.bind:
        if not (match := re.fullmatch(r"(.+)=([^=]+):(\d+)", binding)):
            raise ValueError(f"--bind takes NAME=TASK:ARG, such as out=r1t3:2; got {binding!r}.")
        bind[match[1].removeprefix("out__")] = (match[2], int(match[3]))
    if isinstance(subject, Ranks):
        given = options.golden and (
            load(options.golden) if options.golden.is_dir() or is_archive(options.golden) else options.golden
        )
        return subject.compare(given, rtol=options.rtol, atol=options.atol, bind=bind)
    golden = options.golden
    if golden and scenes.is_scene(golden):
        is_one_of_several = isinstance(subject, Scene) and subject._opened.script and subject.other_cases
        case = subject._opened.description.case if isinstance(subject, Scene) and is_one_of_several else options.case
        golden = scenes.open_with(golden, Namespace(**vars(options) | {"case": case}))._run()
    with status_line() as announce:
        announce("Comparing")
        if golden is None and isinstance(subject, Scene) and isinstance(executed, Run):
            return subject._compare(executed, options.rtol, options.atol)
        return executed.compare(golden, rtol=options.rtol, atol=options.atol, bind=bind)


def _refuse_foreign(page: Path) -> None:
    if page.is_file() and page.stat().st_size:
        with page.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            ours = content[:15].lower() == b"<!doctype html>" and content.find(b" data-snb-state=") > 0
    else:
        ours = page.is_file() or not page.exists()
    if not ours:
        raise FileExistsError(f"{page} exists and is not a page that simpler-nb wrote, so it is left as it is.")
