"""The commands that give a verdict on a capture or a scene."""

import mmap
import re
import sys
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import msgspec

from simpler_nb.api.capture import Capture
from simpler_nb.api.comparison import Comparison
from simpler_nb.api.loading import load
from simpler_nb.api.ranks import RankComparison, RankReport, Ranks
from simpler_nb.api.report import Finding
from simpler_nb.api.run import Run
from simpler_nb.api.scene import Scene
from simpler_nb.api.task import Task
from simpler_nb.cli import scenes
from simpler_nb.display.progress import status_line
from simpler_nb.formats.locate import is_archive
from simpler_nb.program.ids import id_label

CLEAN, FAILED, UNUSABLE, UNVERIFIED = range(4)
_FINDINGS_PER_GROUP = 20
_ONE_SCHEDULE = "That is one schedule on a CPU. `simpler-nb check` looks for races and missing flags."
Opened = Capture | Ranks | Scene


def check(options: Namespace) -> int:
    subject = scenes.subject_of(options)
    notes = [] if isinstance(subject, Scene) else subject.notes
    with status_line() as announce:
        announce("Checking")
        report = (subject.graph if isinstance(subject, Scene) else subject).check(acknowledge=options.acknowledge)
        wrong_values = _wrong_values(subject) if isinstance(subject, Scene) and report.ok else []
    if options.json:
        groups = [
            {"key": group.key, "severity": group.severity, "count": len(group.findings)}
            | ({"ranks": report._ranks_of(group)} if isinstance(report, RankReport) else {})
            | {"findings": [_finding_json(finding) for finding in group.findings[:_FINDINGS_PER_GROUP]]}
            for group in report.groups
        ]
        print_json(
            options, {"ok": report.ok, "groups": groups, "unchecked": report.unchecked, "notes": notes + wrong_values}
        )
    else:
        print_result(subject, "\n\n".join([str(report), *wrong_values]))
    if any(group.severity == "error" or (options.strict and group.severity == "warning") for group in report.groups):
        return FAILED
    if _damage(subject):
        return UNUSABLE
    return CLEAN if report.ok else UNVERIFIED


def compare(options: Namespace) -> int:
    subject = scenes.subject_of(options)
    if isinstance(subject, Capture) and not (options.golden or subject._golden_file or subject._execution.failure):
        raise ValueError("There is no golden.npz, golden.safetensors or golden.pt in the folder. Give --golden FILE.")
    executed = subject._run() if isinstance(subject, Scene) else subject
    comparison = _compared(subject, executed, options)
    each_run = executed.ranks.values() if isinstance(executed, Ranks) else [executed]
    failure = next(filter(None, (run._execution.failure for run in each_run)), None)
    if options.json:
        first, result = comparison.first, {"status": comparison.status, "ok": comparison.ok}
        blame = first and {
            "task": _task_json(first.task) if first.task else None,
            "arg": first.arg,
            "cause": first.cause,
            "suspects": [_task_json(task) for task in first.suspects],
            "difference": first.difference,
            "tolerance": first.tolerance,
            "text": str(first),
        }
        print_json(
            options,
            result
            | {
                "first": blame,
                "edge_changes": comparison.edge_changes,
                "view_changes": comparison.view_changes,
                "unchecked": comparison.unchecked,
                "stopped": failure.message if failure else None,
            },
        )
    elif failure:
        print_result(subject, f"{'' if failure.account else 'The run stopped: '}{failure.message}\n\n{comparison}")
    else:
        print_result(
            subject, f"{comparison}\n{_ONE_SCHEDULE}" if isinstance(subject, Scene) and comparison.ok else comparison
        )
    if failure:
        return FAILED
    return {"match": CLEAN, "mismatch": FAILED, "unknown": UNVERIFIED}[comparison.status]


def report(options: Namespace) -> int:
    """The status says whether the page was written, not what it shows."""
    _refuse_foreign(options.output)
    subject, comparison = scenes.subject_of(options), None
    executed = subject._run() if isinstance(subject, Scene) else subject
    try:
        if options.golden or isinstance(subject, Scene) or any(each._golden_file for each in _captures(subject)):
            comparison = _compared(subject, executed, options)
    except (ValueError, TypeError) as error:
        if options.golden or options.bind:
            raise
        warnings.warn(f"The page leaves out the golden file in the folder. {error}", stacklevel=1)
    with status_line() as announce:
        announce("Writing the page")
        executed.to_html(options.output, comparison)
    print(f"Wrote {options.output}")
    return CLEAN


def capture(options: Namespace) -> int:
    """The status is the test's own: the folder is written either way."""
    scene = scenes.open_with(options.path, options)
    with status_line() as announce:
        announce("Running on upstream's runtime")
        judgement = scene._record(options.output.expanduser().absolute())
    outcome = "passed" if judgement.passed else f"{'failed' if judgement.finished else 'died'}: {judgement.reason}"
    print_result(scene, f"The test {outcome}\nWrote {options.output}; check, compare and report need only that path.")
    return CLEAN if judgement.passed else FAILED


def print_json(options: Namespace, result: dict[str, Any]) -> None:
    print(msgspec.json.format(msgspec.json.encode(result).decode()), file=options.stdout)


def _wrong_values(scene: Scene) -> list[str]:
    """A sound graph can still compute the wrong thing, and someone whose test fails must not leave reassured."""
    with warnings.catch_warnings(action="ignore"):  # the report has them
        comparison = scene._compare(scene._run()) if scene.golden else None
    if comparison is None or comparison.status != "mismatch":
        return []
    return [f"The outputs are wrong all the same. `simpler-nb compare` says:\n{comparison}"]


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


def _captures(subject: Opened) -> list[Capture]:
    return (
        [] if isinstance(subject, Scene) else list(subject.ranks.values()) if isinstance(subject, Ranks) else [subject]
    )


def _damage(subject: Opened) -> list[str]:
    return [problem for capture in _captures(subject) for problem in capture._execution.damage]


def print_result(subject: Opened, result: object) -> None:
    notes = [] if isinstance(subject, Scene) else [note for note in subject.notes if note not in _damage(subject)]
    text = "\n".join([repr(subject)[1:-1], *(f"  {note}" for note in notes), "", str(result)])
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text)  # names must not steer the terminal
    print(text.encode(encoding := sys.stdout.encoding or "utf-8", "replace").decode(encoding))


def _task_json(task: Task) -> dict[str, str]:
    return {"id": str(task.id), "label": id_label(task.id), "name": task.name}


def _finding_json(finding: Finding[Any]) -> dict[str, Any]:
    tasks = [_task_json(task) for task in finding.tasks]
    return {
        "kind": finding.kind,
        "severity": finding.severity,
        "tasks": tasks,
        "text": str(finding),
        "fix": finding.fix,
    }
