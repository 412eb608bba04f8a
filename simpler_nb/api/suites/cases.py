"""Checks one case, and puts the result in a form that can be sent to another process."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.api.capture import Capture
from simpler_nb.api.rank_results import RankReport
from simpler_nb.api.ranks import Ranks
from simpler_nb.api.results.report import Report
from simpler_nb.api.run import Run
from simpler_nb.api.scene import Scene
from simpler_nb.api.suites.results import CaseResult, CaseStatus, without_check
from simpler_nb.formats.accepted import accepted_for
from simpler_nb.frontends.scene.description import Selection
from simpler_nb.frontends.scene.opening import open_scene
from simpler_nb.frontends.scene.programs import is_chosen, name_of, nothing_dispatched
from simpler_nb.frontends.scene.scripts import run_script
from simpler_nb.render.progress import progress, status_line
from simpler_nb.render.report_text import Line
from simpler_nb.support.notices import Notice
from simpler_nb.support.text import count, listing

Checkable = Capture | Ranks | Scene
BAD_INPUT = (ValueError, TypeError, OSError)


class CheckOptions(Struct, frozen=True):
    """How to check each case. The text and the JSON take time to make, so each is made only if it is wanted."""

    acknowledge: tuple[str, ...] = ()
    strict: bool = False
    verbose: bool = False
    wants_text: bool = True
    wants_json: bool = True
    is_alone: bool = False  # whether there is no other case that an acknowledged key could be meant for


def check_program(selection: Selection, options: CheckOptions) -> list[CaseResult]:
    """Check one case of a scene test, or each dispatch of a script or a test."""
    paths, name = [short_path(selection.path)], name_of(selection)
    try:
        with warnings.catch_warnings(action="ignore", category=Notice):  # each is in the report too
            if selection.kind == "scene" and (opened := open_scene(selection, progress)):
                return [check_subject(Scene(opened), paths, options)]
            run = run_script(selection, progress)
            chosen = [each for each in run.dispatches if is_chosen(each.description.case, selection.case)]
            if not chosen:
                is_wrong = run.problem or (selection.kind == "script" and not run.skipped)
                reason = nothing_dispatched(selection, run)
                return [without_check(paths, name, "unusable" if is_wrong else "left out", reason)]
            options = replace(options, is_alone=options.is_alone and len(chosen) == 1)
            chosen[-1].notes.extend(filter(None, [run.skipped]))
            results = [check_subject(Scene(each), paths, options) for each in chosen]
        return [*results, without_check(paths, name, "unusable", run.problem)] if run.problem else results
    except BAD_INPUT as error:
        return [without_check(paths, name, "unusable", str(error))]


def check_subject(subject: Checkable, paths: Sequence[str], options: CheckOptions) -> CaseResult:
    """Check a scene or a capture. The findings that its project has accepted are set aside."""
    accepted = {entry.key: entry.reason for entry in accepted_for(Path(paths[0]))}
    keys = [*accepted, *options.acknowledge]
    with status_line() as announce:
        announce("Checking")
        report = (subject.graph if isinstance(subject, Scene) else subject).check(acknowledge=keys)
    report = report._without_unused(set(keys).difference(options.acknowledge) if options.is_alone else set(keys))
    severities = {group.severity for group in report.groups}
    status: CaseStatus = "passed" if report.ok else "unverified"
    if "error" in severities or (options.strict and "warning" in severities):
        status = "failed"
    elif damage_of(subject):
        status = "unusable"
    lines, json = [], {}
    if options.wants_text:
        body = report._lines(most=None) if options.verbose else report._lines(brief=True)
        lines = [*heading(subject), *body, *_hints(report, options.verbose)]
    if options.wants_json:
        set_aside = [{"key": key, "reason": accepted.get(key, "")} for key in report._used_keys]
        json = report._json() | {"notes": [] if isinstance(subject, Scene) else subject.notes, "accepted": set_aside}
    gaps = f" Not checked: {count(len(report.unchecked), 'item')}." if report.unchecked else ""
    name = subject._opened.description.case if isinstance(subject, Scene) else ""
    return CaseResult(tuple(paths), name, status, f"{report._headline}.{gaps}", lines, json, "warning" in severities)


def heading(subject: Checkable) -> list[Line]:
    """Name the subject, and list its notes. Damage to its files has been given as a warning already."""
    if not isinstance(subject, Scene):
        notes = [note for note in subject.notes if note not in damage_of(subject)]
    elif others := subject.other_cases:
        notes = [f"Left out: {listing(others, most=12)}. To take another case, name it with --case."]
    else:
        notes = []
    return [Line(subject._headline, style="label"), *(Line(f"  {note}") for note in notes), Line()]


def damage_of(subject: Checkable) -> list[str]:
    """List what is wrong with the files of a capture."""
    if isinstance(subject, Scene):
        return []
    captures = subject.ranks.values() if isinstance(subject, Ranks) else [subject]
    return [problem for capture in captures for problem in capture._execution.damage]


def short_path(path: str | Path) -> str:
    """Return a path relative to the current folder, if it lies in there."""
    absolute, here = Path(path).absolute(), Path.cwd()
    return str(absolute.relative_to(here) if absolute.is_relative_to(here) else absolute)


def _hints(report: Report[Run] | RankReport, verbose: bool) -> Iterator[Line]:
    """Say how to learn more about what was found."""
    notes = sum(group.severity == "note" for group in report.groups)
    if notes and not verbose:
        yield Line(f"Add --verbose to see the {'note' if notes == 1 else f'{notes} notes'}.")
    if report.groups and (verbose or report.groups[0].severity != "note"):
        yield Line(f"For an explanation and an example, run `simpler-nb explain {report.findings[0].kind}`.")
