"""Runs the user's script or test, with the model in place of the device.

A *dispatch* is one run of an orchestration that the script asks for. Each is compiled, traced and run here in
submission order, and the script goes on with the outputs. Its own comparison then gives the golden values.
"""

import hashlib
import os
import tempfile
import warnings
from collections import Counter
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.backends.backend import Backend
from simpler_nb.backends.sources import Sources
from simpler_nb.frontends.scene.chips import open_chips
from simpler_nb.frontends.scene.description import DispatchRequest, Judgement, ScriptComparison, ScriptEnd, Selection
from simpler_nb.frontends.scene.generated import with_stable_paths
from simpler_nb.frontends.scene.headers import Headers
from simpler_nb.frontends.scene.interpreter import WorkerDied, ask
from simpler_nb.frontends.scene.opening import Opened, ScriptResult, assemble, path_of, read_tensor, require_linux
from simpler_nb.frontends.scene.toolchain import Progress, build
from simpler_nb.model.accesses import Accesses
from simpler_nb.model.dtypes import Array
from simpler_nb.model.errors import SceneError
from simpler_nb.simulator.execution import Settings, schedule
from simpler_nb.simulator.machine import Profile
from simpler_nb.support.collector import collector_paused
from simpler_nb.support.text import count

TIME_VARIABLE = "SIMPLER_NB_SCRIPT_SECONDS"
MOST_DISPATCHES, MOST_DIFFERENT = 2000, 100
_DEFAULT_SECONDS = 180.0
_LAST_LINES, _LONGEST_OUTPUT = 4, 600
_IN_TORCH = {
    "golden": (
        "The same program gives the golden values when PyPTO runs it as torch functions, so this is likely a bug in "
        "the compiler."
    ),
    "same": (
        "The same program gives the same wrong values when PyPTO runs it as torch functions, so the mistake is in "
        "the program or in its golden values, and not in the compiler."
    ),
}


class ScriptRun(Struct, frozen=True):
    """The different dispatches of a script, in order.

    `problem` is an error of the script that no dispatch accounts for. `skipped` says why a part of it was not run.
    """

    dispatches: list[Opened]
    problem: str = ""
    skipped: str = ""


@dataclass
class _Dispatch:
    """What is known about one dispatch so far. `error` says why the model's run gave no outputs."""

    request: DispatchRequest
    opened: Opened
    outputs: dict[str, Array]
    error: str
    accesses: Accesses | None = None
    times: int = 0
    golden: dict[str, Array] = field(default_factory=dict)
    comparisons: list[ScriptComparison] = field(default_factory=list)


@collector_paused()
def run_script(
    selection: Selection, progress: Progress, replaced: Mapping[str, Mapping[str, Array]] | None = None
) -> ScriptRun:
    """Run a script to its end. A dispatch that is named in `replaced` returns those outputs in place of its own."""
    require_linux()
    seconds = _seconds_allowed()
    with tempfile.TemporaryFile() as values, tempfile.TemporaryFile() as log:
        session = _Session(selection, progress, values, replaced or {})
        answers = ask(selection.python, "script", path_of(values), selection, path_of(log), seconds=seconds)
        ending = ScriptEnd("raised", "The script ended its process before it had finished.", [])
        try:
            with closing(answers), suppress(StopIteration):
                answer = next(answers)
                while not isinstance(answer, ScriptEnd):
                    assert isinstance(answer, DispatchRequest | ScriptComparison)
                    answer = answers.send(session.reply_to(answer))
                ending = answer
                next(answers)
        except WorkerDied as death:
            ending = ScriptEnd("raised", f"{death}{_last_output(log)}", [])
        if ending.how == "exited":
            ending = replace(ending, reason=ending.reason + _last_output(log))
        elif ending.how == "out of time":
            reason = (
                f"The script ran for {seconds:g} s without a dispatch, and was stopped"
                f"{f' at {ending.reason}' if ending.reason else ''}. If it is only slow, raise {TIME_VARIABLE}."
            )
            ending = replace(ending, reason=reason)
    return session.finish(replace(ending, reason=_with_short_paths(ending.reason)))


class _Session:
    """Answers the messages of one running script."""

    def __init__(
        self, selection: Selection, progress: Progress, values: IO[bytes], replaced: Mapping[str, Mapping[str, Array]]
    ) -> None:
        self._selection, self._progress, self._values, self._replaced = selection, progress, values, replaced
        self._script = Sources.of([selection.path])
        self._dispatches: list[_Dispatch] = []
        self._numbers: dict[bytes, int] = {}  # by the hash of a dispatch's sources and inputs
        self._names = Counter[str]()
        self._latest: _Dispatch | None = None
        self._problem = self._skipped = ""

    def reply_to(self, message: DispatchRequest | ScriptComparison) -> dict[str, object]:
        """Handle one message, and return the reply that lets the script go on."""
        if isinstance(message, ScriptComparison):
            dispatch = self._dispatches[message.number]
            tensor = next(each for each in dispatch.request.arguments.tensors if each.name == message.name)
            dispatch.golden[message.name] = read_tensor(self._values, 0, tensor)
            dispatch.comparisons.append(message)
            return {}
        if self._problem or self._skipped:
            return {"stop": True}
        try:
            return self._dispatch(_with_stable_paths(message))
        except SceneError as error:
            self._problem = str(error)
            return {"stop": True}

    def finish(self, ending: ScriptEnd) -> ScriptRun:
        """Decide what the way in which the script ended says about each dispatch."""
        problem, skipped, last = self._problem, self._skipped, self._latest
        compared_wrong = [each for each in self._dispatches if not all(c.passed for c in each.comparisons)]
        blamed = None
        if last and last.error:
            skipped = skipped or (
                "" if ending.how == "passed" else "The host's code did not go on after that dispatch."
            )
        elif last and (ending.how == "failed" or (ending.how == "exited" and compared_wrong)):
            blamed = compared_wrong[-1] if compared_wrong else last
        elif ending.how == "skipped":
            skipped = skipped or ending.reason
        elif ending.how != "passed" and not skipped:
            problem = problem or ending.reason
        files = Sources.joined([self._script, Sources.of(ending.files)])
        dispatches = [_finished(each, ending.reason if each is blamed else "", files) for each in self._dispatches]
        return ScriptRun(dispatches, problem, skipped)

    def _dispatch(self, request: DispatchRequest) -> dict[str, object]:
        key = self._hash_of(request)
        total = sum(each.times for each in self._dispatches)
        if total >= MOST_DISPATCHES or (key not in self._numbers and len(self._dispatches) >= MOST_DIFFERENT):
            self._skipped = f"The script was stopped after {total:,} dispatches, so the rest of it was not checked."
            return {"stop": True}
        if key not in self._numbers:
            self._dispatches.append(self._run(request))
            self._numbers[key] = len(self._dispatches) - 1
        dispatch = self._latest = self._dispatches[self._numbers[key]]
        dispatch.times += 1
        if dispatch.error:
            return {"error": dispatch.error}
        if not dispatch.opened.builder.program.known.kernels:
            self._skipped = "The script was stopped at a dispatch that gives no values, so the rest was not checked."
            return {"stop": True}
        for tensor in request.arguments.tensors:
            if tensor.name in dispatch.outputs:
                self._values.seek(tensor.initial)
                self._values.write(dispatch.outputs[tensor.name].tobytes())
        self._values.flush()
        return {"number": self._numbers[key]}

    def _hash_of(self, request: DispatchRequest) -> bytes:
        """Hash all that decides a dispatch's outputs. What an output held before is not copied to the device."""
        programs = [
            replace(each, generated={}) for each in (request.plan.programs if request.plan else [request.description])
        ]
        sources = Sources.of(
            path for each in programs for path in (each.orchestration, *(k.source for k in each.kernels))
        )
        calls = [replace(call, file="") for call in request.plan.calls] if request.plan else []
        digest = hashlib.sha256(msgspec.msgpack.encode([programs, calls, request.arguments, sources.digests]))
        for tensor in request.arguments.tensors:
            if tensor.direction != "out":
                digest.update(read_tensor(self._values, tensor.initial, tensor).reshape(-1).view(np.uint8).data)
        return digest.digest()

    def _run(self, request: DispatchRequest) -> _Dispatch:
        """Open a new dispatch as a scene, and run it."""
        description = replace(request.description, case=self._new_name(request.description.case))
        selection = replace(self._selection, case=description.case)
        if request.plan:
            opened = open_chips(selection, description, request.plan, request.arguments, self._values, self._progress)
        else:
            built = build(description, headers := Headers(description.checkout), self._progress)
            opened = assemble(selection, description, headers, built, request.arguments, self._values)
        if request.aliases:
            names = " and ".join(f"`{name}`" for name in request.aliases)
            opened.notes.append(f"{names} share device memory, but the model gives each of them its own.")
        program = opened.builder.program
        if failure := schedule(program, Settings(opened.machine, profile=Profile.NONE)).failure:
            return _Dispatch(request, opened, {}, failure.message)
        if not program.known.kernels:
            return _Dispatch(request, opened, {}, "")
        with warnings.catch_warnings(action="ignore"):  # the check reports the same things
            accesses, results = Backend(program).observe_with_results()
        if accesses.failure:
            return _Dispatch(request, opened, {}, str(accesses.failure), accesses)
        outputs = {each.name: results[at] for at, each in enumerate(request.arguments.tensors) if at in results}
        return _Dispatch(request, opened, outputs | dict(self._replaced.get(description.case, {})), "", accesses)

    def _new_name(self, program: str) -> str:
        """Name a dispatch after its program, such as `model`, and then `model#2`. Under pytest the test comes first."""
        self._names[program] += 1
        name = program if self._names[program] == 1 else f"{program}#{self._names[program]}"
        return "::".join(filter(None, [self._selection.node.removesuffix("::test_run"), name]))


def _with_stable_paths(request: DispatchRequest) -> DispatchRequest:
    plan = request.plan and replace(request.plan, programs=list(map(with_stable_paths, request.plan.programs)))
    return replace(request, description=with_stable_paths(request.description), plan=plan)


def _finished(dispatch: _Dispatch, failure: str, files: Sources) -> Opened:
    """Return a dispatch with its golden values, and with the script's verdict on its outputs."""
    opened, comparisons = dispatch.opened, dispatch.comparisons
    judgement = Judgement(passed=not failure, reason=failure) if failure or comparisons else None
    remark = ""
    if wrong := next((each for each in comparisons if not each.passed), None):
        where = f" at {_with_short_paths(wrong.where)}" if wrong.where else ""
        judgement = Judgement(passed=False, reason=f"The comparison of `{wrong.name}`{where} fails.")
        remark = _IN_TORCH.get(wrong.in_torch, "")
    deciding = [wrong] if wrong else comparisons
    rtol, atol = max((c.rtol for c in deciding), default=None), max((c.atol for c in deciding), default=None)
    accepted = {c.name for c in comparisons} - {c.name for c in comparisons if not c.passed} if wrong else set()
    return replace(
        opened,
        description=replace(opened.description, rtol=rtol, atol=atol),
        golden=dispatch.golden | {name: dispatch.outputs[name] for name in accepted},
        sources=Sources.joined([opened.sources, files]),
        script=ScriptResult(dispatch.outputs, judgement, dispatch.times, remark, dispatch.accesses),
    )


def _seconds_allowed() -> float:
    text = os.environ.get(TIME_VARIABLE) or str(_DEFAULT_SECONDS)
    with suppress(ValueError):
        if 0 < float(text) < 1e6:
            return float(text)
    raise SceneError(f"{TIME_VARIABLE} must be a number of seconds between 0 and a million. It is {text!r}.")


def _last_output(log: IO[bytes]) -> str:
    """Quote the last lines that the script printed."""
    log.seek(max(log.seek(0, os.SEEK_END) - 16 * _LONGEST_OUTPUT, 0))
    lines = [line.strip() for line in log.read().decode(errors="replace").splitlines() if line.strip()]
    text = " | ".join(lines[-_LAST_LINES:])[-_LONGEST_OUTPUT:]
    return f" Its last {count(len(lines[-_LAST_LINES:]), 'line')} of output: {text}" if text else ""


def _with_short_paths(text: str) -> str:
    """Make the paths in the current folder relative, as they are in findings."""
    return text if Path.cwd() == Path("/") else text.replace(f"{Path.cwd()}{os.sep}", "")
