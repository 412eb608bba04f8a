"""Starts Firefox, for the few tests that use it."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from marionette_driver import Wait
from marionette_driver.marionette import Marionette

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")


@contextmanager
def firefox_at(tmp_path):
    if FIREFOX is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Firefox is not on PATH")
    (profile := tmp_path / "profile").mkdir()
    (profile / "user.js").write_text('user_pref("marionette.port", 0);')
    command = [FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port = Wait(None, 120, ignored_exceptions=(OSError, ValueError)).until(
                lambda _: int((profile / "MarionetteActivePort").read_text())
            )
            driver = Marionette(port=port)
            driver.start_session()
            driver.set_window_rect(width=1366, height=768)
            yield driver
            driver.delete_session()
        finally:
            process.terminate()
