"""Runs the user's script, or one pytest test, with a stand-in for the device, and says how it ended."""

from __future__ import annotations

import faulthandler
import re
import runpy
import signal
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import Unusable
from .cases import seed_everything
from .checkout import users_frame
from .dispatches import Dispatches, Enough, Exchange, format_frame
from .host import SEVERAL_HOSTS, SeveralHosts
from .host_scenes import host_for, run_host_scene

_GRACE_SECONDS = 10  # for a script that is stuck in native code, where no signal handler runs
_ASKS_FOR_CHIPS = re.compile(rb"device_(?:count|ids)")
_ALL_CHIPS = "0-15"


class _OutOfTime(BaseException):
    """The script has run for too long since its last dispatch."""


def run(selection: dict[str, Any], file: Path, exchange: Exchange, seconds: float) -> dict[str, Any]:
    """Run the script to its end, or until it goes `seconds` without a dispatch or a comparison."""

    def exchange_off_the_clock(message: dict[str, Any]) -> dict[str, Any]:
        _set_alarm(0)
        reply = exchange(message)
        _set_alarm(seconds)
        return reply

    Dispatches(file, exchange_off_the_clock, selection["platform"])
    signal.signal(signal.SIGALRM, _interrupt)
    seed_everything(selection["seed"])
    _set_alarm(seconds)
    try:
        if selection["kind"] == "pytest":
            return _run_test(selection)
        if selection["kind"] == "scene":
            run_host_scene(selection)
            return _ending("passed")
        sys.argv = [selection["path"], *selection["args"]]
        sys.path.insert(0, str(Path(selection["path"]).parent))
        runpy.run_path(selection["path"], run_name="__main__")
    except BaseException as error:  # the script can raise anything, or call sys.exit
        return _ending_of(error)
    finally:
        _set_alarm(0)
    return _ending("passed")


def list_tests(selection: dict[str, Any]) -> list[str]:
    """Return what follows the file's name in the node id of each test that pytest would run."""
    Dispatches(Path(), lambda _: {"stop": True}, None)  # so that importing the test needs no device
    plugin = _run_pytest(selection, only_collects=True)
    if plugin.ending:
        raise Unusable(f"pytest cannot collect {Path(selection['path']).name}. {plugin.ending['reason']}")
    return [item.nodeid.partition("::")[2] for item in plugin.items]


def _run_test(selection: dict[str, Any]) -> dict[str, Any]:
    plugin = _run_pytest(selection, only_collects=False)
    return dict(plugin.ending or _ending("passed" if plugin.items else "skipped", "pytest did not select it."))


def _run_pytest(selection: dict[str, Any], only_collects: bool) -> Any:
    """Run pytest in this process, and return our plugin, which has the tests and their outcome."""
    try:
        import pytest
    except ImportError:
        raise Unusable(f"{sys.executable} cannot import pytest. Name the Python that runs your tests.") from None

    class Plugin:
        def __init__(self) -> None:
            self.items: list[Any] = []
            self.ending: dict[str, Any] = {}

        @pytest.hookimpl(hookwrapper=True)
        def pytest_cmdline_main(self, config: Any) -> Iterator[None]:
            """Keep every test in this process, where the stand-in is. Upstream's tests also need a platform."""
            for name, value in (("numprocesses", 0), ("dist", "no"), ("forked", False)):
                if hasattr(config.option, name):
                    setattr(config.option, name, value)
            if hasattr(config.option, "platform"):
                config.option.platform = selection["platform"] or config.option.platform or _simulator(selection)
            if getattr(config.option, "device", None) == "0" and _ASKS_FOR_CHIPS.search(
                Path(selection["path"]).read_bytes()
            ):
                config.option.device = _ALL_CHIPS
            yield

        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtestloop(self, session: Any) -> Iterator[None]:
            """Upstream's conftest.py would start child processes here, so run the tests first and leave it none."""
            self.items = list(session.items)
            if not only_collects:
                for item in self.items:
                    item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
            session.items = []
            yield

        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtest_makereport(self, call: Any) -> Iterator[None]:
            outcome: Any = yield
            report = outcome.get_result()
            if report.skipped and not self.ending:
                is_expected = hasattr(report, "wasxfail")
                reason = "It is expected to fail." if is_expected else f"pytest skips it: {call.excinfo.value}"
                self.ending = _ending("skipped", reason)
            elif call.excinfo and not self.ending:
                is_failure = call.excinfo.errisinstance(pytest.fail.Exception)
                self.ending = _ending_of(call.excinfo.value, is_failure)

        def pytest_exception_interact(self, call: Any, report: Any) -> None:
            if report.when == "collect":
                self.ending = _ending_of(call.excinfo.value.__cause__ or call.excinfo.value)

        @pytest.fixture
        def st_platform(self) -> str:
            """Upstream's conftest.py overrides this fixture and the next. A test outside its tree has neither."""
            return str(selection["platform"] or _simulator(selection))

        @pytest.fixture
        def st_worker(self, request: Any, st_platform: str) -> Iterator[Any]:
            worker = (
                host_for(request.cls, st_platform)
                if request.cls._st_level > 2
                else request.cls._create_worker(st_platform)
            )
            yield worker
            worker.close()

    plugin, target = Plugin(), "::".join(filter(None, [selection["path"], selection["node"]]))
    status = pytest.main([target, "-q", "-s", "--tb=line", "-p", "no:faulthandler", *selection["args"]], [plugin])
    if status in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR) and not plugin.ending:
        plugin.ending = _ending("exited", f"pytest exited with status {int(status)}.")
    return plugin


def _simulator(selection: dict[str, Any]) -> str:
    """Return the simulator for a test that was given no platform. Upstream keeps its a5 tests in folders named a5."""
    return "a5sim" if "a5" in Path(selection["path"]).parts else "a2a3sim"


def _ending_of(error: BaseException, is_failure: bool = False) -> dict[str, Any]:
    """Describe the exception that ended the script."""
    where = format_frame(users_frame(traceback.extract_tb(error.__traceback__)))
    if isinstance(error, SyntaxError) and error.filename:
        where = f"{error.filename}:{error.lineno}"
    if isinstance(error, SystemExit) and not error.code:
        return _ending("passed")
    if isinstance(error, SystemExit):
        how = f"with status {error.code}" if isinstance(error.code, int) else f"with the message: {error.code}"
        return _ending("exited", f"The script exited {how}.")
    if isinstance(error, Enough):
        return _ending("stopped")
    if isinstance(error, _OutOfTime):
        return _ending("out of time", where)
    if isinstance(error, SeveralHosts):
        return _ending("skipped", SEVERAL_HOSTS)
    if isinstance(error, Unusable):
        return _ending("raised", str(error))
    reason = f"{where or 'The script'} raised {type(error).__name__}{f': {error}' if str(error) else '.'}"
    return _ending("failed" if is_failure or isinstance(error, AssertionError) else "raised", reason)


def _ending(how: str, reason: str = "") -> dict[str, Any]:
    return {"type": "ending", "how": how, "reason": reason}


def _set_alarm(seconds: float) -> None:
    """Interrupt the script after this time, or never if it is 0."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    if seconds:
        faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True, file=2)
    else:
        faulthandler.cancel_dump_traceback_later()


def _interrupt(*_: Any) -> None:
    raise _OutOfTime
