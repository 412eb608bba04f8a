"""The debugger, measured in Chromium against a real JupyterLab."""

import gzip
import json
import statistics
import tempfile
import time
from pathlib import Path

import msgspec
import nbformat

import simpler_nb as snb
from simpler_nb import examples
from simpler_nb.publishing.notebook_runner import run_notebook
from tests.bench.measure import Row, peak_of, real_capture, seconds
from tests.browser.driving import seek, tab
from tests.browser.lab import chromium, jupyter_lab

# From the click to the end of the frame that shows it.
TIME_STEPS = """async root => {
    const button = root.querySelector('[aria-label^="Step forward"]');
    const times = [];
    for (let n = 0; n < 60; n++) {
        const [began, step] = [performance.now(), root.dataset.step];
        button.click();
        await new Promise(painted => requestAnimationFrame(() => setTimeout(painted)));
        const told = !root.querySelector(".snb-narration").textContent.includes("Waiting");
        if (root.dataset.step === step || !told) return null;
        times.push(performance.now() - began);
    }
    return times;
}"""
LARGE = "examples.decoder(38, hidden=256, heads=16, mlp=512, tile=8)"


def step_rows(notebook, cell, what, busy_cell):
    debugger = notebook.debugger(cell)

    def row(how):
        debugger.scroll_into_view_if_needed()
        seek(debugger, int(debugger.get_by_role("slider").get_attribute("max")) // 3)
        times = debugger.evaluate(TIME_STEPS)
        assert times, "a step did not paint"
        return Row(f"A step paints, {what}{how}", "median of 60", statistics.median(times), 50, "ms")

    yield row("")
    notebook.run(busy_cell, wait=False)
    yield row(", while a cell runs")
    notebook.wait_until_idle()
    for main, side in (("Timeline", "Rings"), ("Source", "Task")):
        tab(debugger, main), tab(debugger, side)
        yield row(f", with {main} and {side}")


def first_message_row(what, debugger):
    size = len(msgspec.msgpack.encode(debugger.get_state()))
    return Row(f"First message, {what}", "state and code", size / 1e6, 5, "MB")


def first_picture(lab, browser, path):
    """From running the cell with `load`."""
    notebook = lab.open(browser, lab.write("import simpler_nb as snb", f"snb.load({str(path)!r}).debug()"))
    notebook.run(0)
    began = time.perf_counter()
    notebook.run(1, wait=False)
    notebook.debugger(1).locator(".snb-node").first.wait_for()
    taken = time.perf_counter() - began
    notebook.page.close()
    return taken


def seconds_to_parse(path):
    text = gzip.decompress((path / "deps.json.gz").read_bytes()).decode()
    return seconds(lambda: json.loads(text))


def rows():
    limits = {"qwen3_14b_decode": None, "paged_attention_65k": 1.5}
    captures = [(name, path, limit) for name, limit in limits.items() if (path := real_capture(name))]
    sources = [
        "import time, simpler_nb as snb\nfrom simpler_nb import examples",
        "until = time.time() + 8\nwhile time.time() < until: pass",
    ]
    sources += ["examples.paged_attention().graph.debug()", f"{LARGE}.graph.debug()"]
    with chromium() as browser, tempfile.TemporaryDirectory() as scratch, jupyter_lab(scratch) as lab:
        for name, path, limit in captures:
            turns = [(first_picture(lab, browser, path), seconds_to_parse(path)) for _ in range(3)]
            ours, theirs = map(min, zip(*turns, strict=True))
            what = f"First picture of `{name}`, against its `json.load`"
            yield Row(what, f"{ours:.3g} s against {theirs:.3g} s", ours / theirs, limit)
        notebook = lab.open(browser, lab.write(*sources))
        for cell, what in ((2, "20 tasks"), (3, "12,000 tasks")):
            notebook.run(0), notebook.run(cell)
            yield from step_rows(notebook, cell, what, busy_cell=1)
    yield from (first_message_row(f"`{name}`", snb.load(path).debug()) for name, path, _ in captures)
    yield first_message_row("65,016 modelled tasks", examples.paged_attention(batch=252, pages=64).graph.debug())
    yield course_memory_row()


def course_memory_row():
    """Each lesson in a kernel of its own, beside a running server."""
    peak = "from tests.bench.measure import peak_of; print(peak_of())"
    kernels = []
    with tempfile.TemporaryDirectory() as scratch, jupyter_lab(scratch) as lab:
        for lesson in lab.folder.glob("*.ipynb"):
            notebook = nbformat.read(lesson, as_version=4)
            notebook.cells.append(nbformat.v4.new_code_cell(peak))
            run_notebook(notebook, f"import sys; sys.path.append({str(Path.cwd())!r})")
            kernels.append(int(notebook.cells[-1].outputs[0].text))
        server = peak_of(lab.info["pid"])
    measured = f"{server / 1e6:.0f} MB and {max(kernels) / 1e6:.0f} MB"
    return Row(
        "The Jupyter server and the hungriest lesson's kernel", measured, (server + max(kernels)) / 1e6, 1000, "MB"
    )
