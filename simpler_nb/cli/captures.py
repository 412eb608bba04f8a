"""The commands that give a verdict on a capture or a scene."""

import mmap
import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from simpler_nb.api.capture import Capture
from simpler_nb.api.loading import load
from simpler_nb.api.rank_results import RankComparison, RankReport
from simpler_nb.api.ranks import Ranks
from simpler_nb.api.results.comparison import Comparison
from simpler_nb.api.results.report import Report
from simpler_nb.api.run import Run
from simpler_nb.api.scene import Scene
from simpler_nb.cli import scenes
from simpler_nb.cli.output import (
    BAD_INPUT,
    CLEAN,
    FAILED,
    UNUSABLE,
    UNVERIFIED,
    WORST_FIRST,
    print_json,
    print_lines,
    print_problem,
    print_text,
)
from simpler_nb.formats.locate import is_archive
from simpler_nb.render.json_result import Json
from simpler_nb.render.markup import TONE_OF_STATUS
from simpler_nb.render.progress import status_line
from simpler_nb.render.report_text import Line
from simpler_nb.support.text import count

_ONE_SCHEDULE = "This ran only one schedule, on a CPU. To look for races and missing flags, run `simpler-nb check`."
_OUTCOMES = {CLEAN: "passed", FAILED: "failed", UNUSABLE: "could not be read", UNVERIFIED: "could not be verified"}
Opened = Capture | Ranks | Scene


class _Answer(NamedTuple):
    status: int
    content: list[Line] | Json


def check(options: Namespace) -> int:
    """Print the findings of each run."""
    return _for_each_run(_check, options)


def compare(options: Namespace) -> int:
    """Print the first wrong value of each run."""
    return _for_each_run(_compare, options)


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


def heading(subject: Opened) -> list[Line]:
    """Name the subject, and list its notes. Damage to its files has been printed as a warning already."""
    notes = [] if isinstance(subject, Scene) else [note for note in subject.notes if note not in _damage(subject)]
    return [Line(subject._headline, style="label"), *(Line(f"  {note}") for note in notes), Line()]


def _for_each_run(judge: Callable[[Opened, Namespace], _Answer], options: Namespace) -> int:
    """Print a verdict for each run that the paths hold, and return the worst status."""
    runs = scenes.runs_among(options.paths)
    if len(runs) == 1:
        status, content = judge(scenes.subject_of(runs[0], options), options)
        print_lines(content) if isinstance(content, list) else print_json(options, content)
        return status
    statuses, results = {}, []
    for paths in runs:
        name = " ".join(map(str, paths))
        try:
            statuses[name], content = judge(scenes.subject_of(paths, options), options)
        except BAD_INPUT as error:
            print_problem(error)
            statuses[name], content = UNUSABLE, {"error": str(error)}
        if isinstance(content, list):
            print_lines([Line(f"== {name}", style="label"), *content, Line()])
        else:
            results.append({"paths": list(map(str, paths)), "exit_status": statuses[name]} | content)
    worst = min(statuses.values(), key=WORST_FIRST.index)
    if options.json:
        print_json(options, {"ok": worst == CLEAN, "runs": results})
    else:
        print_text("\n".join([f"{count(len(runs), 'run')}:", *(f"  {k} {_OUTCOMES[v]}" for k, v in statuses.items())]))
    return worst


def _check(subject: Opened, options: Namespace) -> _Answer:
    with status_line() as announce:
        announce("Checking")
        report = (subject.graph if isinstance(subject, Scene) else subject).check(acknowledge=options.acknowledge)
    if any(group.severity == "error" or (options.strict and group.severity == "warning") for group in report.groups):
        status = FAILED
    else:
        status = UNUSABLE if _damage(subject) else CLEAN if report.ok else UNVERIFIED
    if options.json:
        return _Answer(status, report._json() | {"notes": [] if isinstance(subject, Scene) else subject.notes})
    lines = report._lines(most=None) if options.verbose else report._lines(brief=True)
    return _Answer(status, [*heading(subject), *lines, *_hints(report, options.verbose)])


def _hints(report: Report[Run] | RankReport, verbose: bool) -> Iterator[Line]:
    """Say how to learn more about what was found."""
    notes = sum(group.severity == "note" for group in report.groups)
    if notes and not verbose:
        yield Line(f"Add --verbose to see the {'note' if notes == 1 else f'{notes} notes'}.")
    if report.groups and (verbose or report.groups[0].severity != "note"):
        yield Line(f"For an explanation and an example, run `simpler-nb explain {report.findings[0].kind}`.")


def _compare(subject: Opened, options: Namespace) -> _Answer:
    executed = subject._run() if isinstance(subject, Scene) else subject
    each_run = executed.ranks.values() if isinstance(executed, Ranks) else [executed]
    failure = next(filter(None, (run._execution.failure for run in each_run)), None)
    if isinstance(subject, Capture) and not (
        options.golden or subject._golden_file or failure or subject._execution.test
    ):
        raise ValueError("There is no golden.npz, golden.safetensors or golden.pt in the folder. Give --golden FILE.")
    comparison = _compared(subject, executed, options)
    status = FAILED if failure else {"match": CLEAN, "mismatch": FAILED, "unknown": UNVERIFIED}[comparison.status]
    if options.json:
        return _Answer(status, comparison._json() | {"stopped": failure.message if failure else None})
    lines = heading(subject)
    if failure:
        lines += [Line("" if failure.diagnosis else "The run stopped: ", failure.message, "error"), Line()]
    verdict, newline, details = str(comparison).partition("\n")
    lines.append(Line(verdict, newline + details, TONE_OF_STATUS[comparison.status]))
    if isinstance(subject, Scene) and comparison.ok:
        lines.append(Line(_ONE_SCHEDULE))
    return _Answer(status, lines)


def _compared(subject: Opened, executed: Capture | Ranks | Run, options: Namespace) -> Comparison | RankComparison:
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
        golden = scenes.open_with(golden, options)._run()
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


def _damage(subject: Opened) -> list[str]:
    if isinstance(subject, Scene):
        return []
    captures = subject.ranks.values() if isinstance(subject, Ranks) else [subject]
    return [problem for capture in captures for problem in capture._execution.damage]
