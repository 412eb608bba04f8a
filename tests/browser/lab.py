"""Drives a real JupyterLab in Chromium, for the tests, the benchmark and the screenshots."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import nbformat
import psutil
from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}
_COMMAND_MS = 180_000
PANEL = "jupyterapp.shell.currentWidget"


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@contextmanager
def jupyter_lab(scratch, command=(sys.executable, "-m", "simpler_nb")):
    """Starts `simpler-nb lab` with private Jupyter folders, on a free loopback port."""
    scratch = Path(scratch)
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR", "JUPYTERLAB_SETTINGS_DIR")
    folders = {name: scratch / name.lower() for name in (*names, "JUPYTERLAB_WORKSPACES_DIR")}
    for plugin, values in SETTINGS.items():
        path = folders["JUPYTERLAB_SETTINGS_DIR"] / f"{plugin.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    options = ["--no-browser", "--port=0", "--expose-app-in-browser"]
    environment = os.environ | {name: str(folder) for name, folder in folders.items()}
    with (scratch / "lab.log").open("w") as log:
        server = subprocess.Popen(
            [*command, "lab", "--dir", "notebooks", "--", *options],
            cwd=scratch,
            env=environment,
            stdout=log,
            stderr=log,
        )
    try:
        yield Lab(_server_info(server, folders["JUPYTER_RUNTIME_DIR"], scratch / "lab.log"), scratch / "notebooks")
    finally:
        _stop(server)


def _stop(server):
    """With its kernels. A server that has many can take minutes to ask each of them."""
    processes = psutil.Process(server.pid).children(recursive=True) if server.poll() is None else []
    for process in (server, *processes):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    server.wait()


def _server_info(server, runtime, log):
    for _ in range(600):
        assert server.poll() is None, log.read_text()
        if "is running at" in log.read_text():
            info = json.loads(next(runtime.glob("jpserver-*.json")).read_text())
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", info["port"])) == 0:
                    return info
        time.sleep(0.1)
    raise TimeoutError(log.read_text())


class Lab:
    def __init__(self, info, folder):
        self.info, self.folder = info, folder

    def write(self, *sources):
        """A new notebook of these code cells; returns its name."""
        name = f"{secrets.token_hex(4)}.ipynb"
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        cells = [nbformat.v4.new_code_cell(source) for source in sources]
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), self.folder / name)
        return name

    def open(self, browser, name, width=1400, height=1000, sidebar=False):
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(90_000)
        page.goto(f"{self.info['url']}lab/workspaces/{secrets.token_hex(4)}/tree/{name}?token={self.info['token']}")
        notebook = Notebook(page)
        notebook.wait_until_idle()
        if page.locator("#jp-left-stack").is_visible() != sidebar:
            notebook.command("application:toggle-left-area")
        return notebook


class Notebook:
    def __init__(self, page):
        self.page = page

    def command(self, name, **args):
        late = f"new Promise((_, fail) => setTimeout(fail, {_COMMAND_MS}, new Error(name + ' did not end')))"
        self.page.evaluate(
            f"async ([name, args]) => {{ await Promise.race([jupyterapp.commands.execute(name, args), {late}]); }}",
            [name, args],
        )

    def evaluate(self, expression):
        """JavaScript, in which `panel` is this notebook."""
        self.page.evaluate(f"async () => {{ const panel = {PANEL}; await ({expression}); }}")

    def wait_until_idle(self):
        self.page.wait_for_function(
            f"window.{PANEL.replace('.', '?.')}?.sessionContext?.session?.kernel?.status === 'idle'"
        )

    def run_all(self):
        self.command("notebook:run-all-cells")

    def select(self, index):
        self.evaluate(f"panel.content.deselectAll(), panel.content.activeCellIndex = {index}")

    def edit(self, index, source):
        self.evaluate(f"panel.content.widgets[{index}].model.sharedModel.setSource({json.dumps(source)})")

    def save(self):
        self.evaluate("panel.context.save()")

    def run(self, index, wait=True):
        self.select(index)
        if wait:
            self.command("notebook:run-cell")
        else:
            self.page.evaluate("() => { jupyterapp.commands.execute('notebook:run-cell'); }")

    def index_of(self, text):
        """Of the first cell whose source holds this text."""
        return self.page.evaluate(
            f"text => {PANEL}.content.widgets.findIndex(cell => cell.model.sharedModel.source.includes(text))", text
        )

    def output(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index).locator(".jp-Cell-outputArea")

    def debugger(self, index):
        found = self.output(index).locator(".snb-debugger[data-step]")
        found.wait_for()
        return found

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_selector(f"body[data-jp-theme-name='JupyterLab {name}']", state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")
