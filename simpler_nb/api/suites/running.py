"""`check`: finds every case under some paths, and checks them side by side."""

import os
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from simpler_nb.api.scene import scene_options
from simpler_nb.api.suites.cases import BAD_INPUT, CheckOptions, check_program, short_path
from simpler_nb.api.suites.processes import call_in_helper, end_helpers
from simpler_nb.api.suites.results import CaseResult, Suite, without_check
from simpler_nb.frontends.scene.description import Selection
from simpler_nb.frontends.scene.opening import find_scene
from simpler_nb.frontends.scene.programs import list_cases, name_of, select, tests_in
from simpler_nb.model.errors import SceneError
from simpler_nb.render.progress import progress

Step = TypeVar("Step")
Planned = Selection | CaseResult  # a case to check, or the result for one that will not be


def check(
    *paths: str | os.PathLike[str],
    case: str | None = None,
    args: Sequence[str] = (),
    python: str | os.PathLike[str] | None = None,
    platform: str | None = None,
    seed: int = 0,
    acknowledge: Iterable[str] = (),
    executor: Executor | None = None,
) -> Suite:
    """Check every case of these scripts, tests, pytest node ids, build folders and folders of tests.

    This runs their code. The options are those of `scene`. The cases run on `executor`, whose workers must see the
    same files, or else one on each CPU core.
    """
    if not paths:
        raise TypeError("Name at least one script, test or folder to check.")
    if not isinstance(executor, Executor | None):
        raise TypeError(f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}.")
    options = CheckOptions((acknowledge,) if isinstance(acknowledge, str) else tuple(acknowledge))
    return Suite(check_all(paths, scene_options(case, args, python, platform, seed), options, executor))


def check_all(
    paths: Iterable[str | os.PathLike[str]],
    given: Selection,
    options: CheckOptions,
    executor: Executor | None = None,
    jobs: int | None = None,
) -> list[CaseResult]:
    """Return the results in the order of the files and their cases. A single case runs in this process."""
    files, suite = list(dict.fromkeys(file for path in paths for file in _files_under(path))), uuid.uuid4().hex
    with ExitStack() as stack:
        pool = executor or ThreadPoolExecutor(jobs or len(os.sched_getaffinity(0)))
        if executor is None:
            stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(end_helpers, suite)

        def each(function: Callable[..., list[Step]], items: Sequence[Any], shared: object, label: str) -> list[Any]:
            if len(items) == 1 and executor is None:
                return [function(items[0], shared)]
            job = partial(_in_helper, suite, str(Path.cwd()), dict(os.environ), function, shared)
            futures = [pool.submit(job, item) for item in items]
            for future in futures:
                stack.callback(future.cancel)
            for _ in zip(progress(futures, label), as_completed(futures), strict=True):
                pass
            outcomes = zip(items, futures, strict=True)
            return [
                [_crashed(item, error)] if (error := done.exception()) else done.result() for item, done in outcomes
            ]

        plans = each(_plan if len(files) == 1 else _plan_among_others, files, given, "Finding cases")
        planned: list[Planned] = [step for plan in plans for step in plan]
        cases = [step for step in planned if isinstance(step, Selection)]
        options = replace(options, is_alone=options.is_alone and len(cases) == 1)
        checked = iter(each(check_program, cases, options, "Checking"))
        return [result for step in planned for result in (next(checked) if isinstance(step, Selection) else [step])]


def _files_under(path: str | os.PathLike[str]) -> list[str]:
    folder = Path(path).expanduser()
    if not folder.is_dir() or find_scene(folder):
        return [os.fspath(path)]
    if not (tests := tests_in(folder)):
        raise SceneError(f"There is no test_*.py or *_test.py under {path}. To check scripts, name each of them.")
    return list(map(str, tests))


def _plan(file: str, given: Selection) -> list[Planned]:
    """Plan the only file. If upstream would run none of its cases, take the one that `scene` would open."""
    planned = _plan_among_others(file, given)
    if any(isinstance(step, Selection) or step.status == "unusable" for step in planned):
        return planned
    selection = select(file, given)
    return [selection] if selection.kind == "scene" else planned


def _plan_among_others(file: str, given: Selection) -> list[Planned]:
    try:
        cases = list_cases(select(file, given))
    except BAD_INPUT as error:
        return [without_check([short_path(file)], "", "unusable", str(error))]
    if not cases:
        reason = f"{Path(file).name} has no {f'case {given.case!r}' if given.case else 'test that would run'}."
        return [without_check([short_path(file)], "", "left out", reason)]
    return [
        without_check([short_path(case.path)], name_of(case), "left out", reason) if reason else case
        for case, reason in cases
    ]


def _in_helper(
    suite: str, folder: str, environment: Mapping[str, str], function: Callable[..., Step], shared: object, item: object
) -> Step:
    return call_in_helper(suite, folder, environment, function, item, shared)


def _crashed(item: str | Selection, error: BaseException) -> CaseResult:
    path, name = (item.path, name_of(item)) if isinstance(item, Selection) else (item, "")
    return without_check([short_path(path)], name, "unusable", str(error) or type(error).__name__)
