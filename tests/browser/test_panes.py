"""Each pane, driven through the exported page."""

import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import simpler_nb as snb
from simpler_nb import Input, New, Output, examples
from simpler_nb.cli import main
from tests.browser.driving import cells, deadlock, node, numbers, press, role, seek, tab, witness
from tests.course import NOTEBOOKS
from tests.kernels import copy, steps_of, zeros


def test_stepping_both_ways_shows_what_python_says(show):
    run = examples.vector().graph.run()
    page, trace = show(run), run._execution.trace
    page.locator(".snb-debugger").focus()
    for key, steps in (("ArrowRight", range(1, len(trace) + 1)), ("ArrowLeft", range(len(trace) - 1, 0, -1))):
        for step in steps:
            page.keyboard.press(key)
            assert page.locator(".snb-narration").inner_text() == run.events[step - 1].text.replace("`", "")
            painted = page.locator(".snb-canvas .snb-node").evaluate_all("nodes => nodes.map(n => +n.dataset.state)")
            assert painted == trace.states_at(step).tolist()


def test_the_machine_shows_the_line_the_queues_and_the_cores(show):
    run = examples.vector().graph.run()
    page = show(run)
    machine = page.get_by_role("group", name="Machine")
    seek(page, steps_of(run, "submit")[3])
    expect(machine).to_contain_text("g.submit(mul, Input(d), Input(e)")
    seek(page, steps_of(run, "ready")[1])
    expect(machine.locator(".snb-chip")).to_have_text(["◆ add_scalar r1t1", "◆ add_scalar r1t0"])
    seek(page, steps_of(run, "start")[1])
    press(page, "AIV 9: add_scalar r1t0")
    expect(node(page, 1)).to_have_attribute("aria-current", "true")
    tab(page, "Task")
    expect(role(page, "status")).to_have_text("Running on AIV 9.")


def test_the_timing_pane_lights_its_chain_on_the_timeline(show):
    page = show(examples.paged_attention().graph.run(snb.Machine(clusters=1)))
    tab(page, "Timeline")
    plain = page.locator(".snb-lanes canvas").screenshot()
    tab(page, "Graph")
    tab(page, "Timing")
    pane = page.get_by_role("group", name="Timing")
    expect(pane).to_contain_text("18 ticks, modelled: 75% of it waiting for a core")
    expect(pane).to_contain_text("2 clusters instead of 1")
    assert page.locator(".snb-lanes canvas").screenshot() != plain


def test_a_task_says_what_it_waits_for_and_an_edge_why_it_exists(show):
    run = examples.vector().graph.run()
    page = show(run)
    seek(page, steps_of(run, "start")[1])
    node(page, 3).press("Enter")
    expect(role(page, "status")).to_have_text("Waiting for► add_scalar r1t0► add_scalar r1t1")
    page.locator('.snb-link[data-pair="2,3"]').press("Enter")
    expect(role(page, "edge")).to_contain_text("Creator edge: add_scalar r1t1 allocated")
    expect(role(page, "edge").locator("img")).to_be_visible()
    expect(page.get_by_role("button", name="Input e")).to_have_attribute("aria-pressed", "true")


def test_jumps_and_breakpoints(show):
    run = examples.vector().graph.run()
    page = show(run)
    root = page.locator(".snb-debugger")
    node(page, 3).click()
    press(page, "Its next event")
    expect(root).to_have_attribute("data-step", str(steps_of(run, "submit")[3]))
    press(page, "this task"), press(page, "Break on write")
    for kind in ("start", "complete"):
        press(page, "next breakpoint")
        expect(root).to_have_attribute("data-step", str(steps_of(run, kind)[3]))
    seek(page, steps_of(run, "start")[3] - 2)
    press(page, "Play")
    expect(root).to_have_attribute("data-step", str(steps_of(run, "start")[3]))
    expect(page.get_by_role("button", name="Pause")).to_be_hidden()
    press(page, "List the breakpoints"), press(page, "Remove the breakpoint on mul r1t2")
    expect(page.get_by_role("button", name="this task")).to_have_attribute("aria-pressed", "false")


def test_the_source_follows_the_step_and_takes_a_breakpoint(show):
    run = examples.vector().graph.run()
    page, line = show(run), run.tasks[3]._record.source.line
    tab(page, "Source")
    current = page.locator('.snb-source-row[aria-current="step"]')
    seek(page, steps_of(run, "start")[4])
    expect(current).to_contain_text("g.submit(add, Input(p), Input(c), Output(f))")
    expect(current).to_be_in_viewport()
    press(page, f"Break on basics.py:{line}"), press(page, "First step")
    for kind in ("submit", "start"):
        press(page, "next breakpoint")
        expect(page.locator(".snb-debugger")).to_have_attribute("data-step", str(steps_of(run, kind)[3]))
        expect(current).to_contain_text("g.submit(mul")


def test_the_timeline_selects_by_click_and_by_key(show):
    page = show(examples.vector().graph.run())
    tab(page, "Timeline")
    timeline = page.locator(".snb-timeline canvas")
    expect(page.locator(".snb-timeline")).to_contain_text("modelled")
    timeline.click(position={"x": timeline.bounding_box()["width"] - 30, "y": 10})
    expect(role(page, "subject")).to_have_text("add r1t3")
    timeline.press("ArrowDown")
    expect(role(page, "subject")).to_have_text("add_scalar r1t0")


def test_the_tensor_follows_the_step_and_an_element_knows_its_writer(show):
    example = examples.vector()
    page = show(example.graph.run(), example.golden)
    node(page, 4).click()
    expect(cells(page, "got")).to_have_text(["·"] * 8)
    expect(role(page, "remark")).to_have_text("Not compared until add r1t3 has written it.")
    press(page, "Last step")
    expect(cells(page, "got").first).to_have_text("4.25")
    assert numbers(page, "got") == numbers(page, "want")
    page.get_by_role("group", name="Values").press("ArrowRight")
    page.keyboard.press("ArrowRight")
    expect(role(page, "element")).to_have_text("[1] 10.25 against 10.25: equal · last written by ↺ add r1t3")


def test_a_witness_opens_on_the_wrong_values_and_the_missing_edge(show):
    page = show(witness())
    expect(page.locator(".snb-banner")).to_contain_text("reproduces the problem")
    assert page.locator('[data-side="got"] .snb-wrong').count() == 16
    page.locator('.snb-canvas .snb-link[data-style="missing"]').press("Enter")
    expect(page.locator(".snb-finding-body")).to_contain_text("after=")
    assert page.locator('.snb-canvas .snb-node[aria-current="true"]').count() == 2
    page.get_by_label("Stage", exact=True).select_option(label="Before dispatch")
    before = numbers(page, "got")
    page.get_by_label("Stage", exact=True).select_option(label="After completion")
    assert numbers(page, "got") != before


def test_a_deadlock_opens_on_its_ring(show):
    page = show(deadlock())
    ring = page.locator(".snb-ring").first
    expect(ring).to_contain_text("4 KiB of 4 KiB heap")
    expect(ring).to_contain_text("Tail ✓ qk r2t0 is pinned by the scope opened at attention.py")
    press(page, "Heap block of softmax r2t1"), tab(page, "Task")
    expect(page.locator(".snb-task pre")).to_contain_text("g.submit(softmax")


def test_names_stay_text(show):
    name = '</script><img src=x onerror=alert(1)>"\\N 张量'
    g = snb.Graph()
    x = zeros(g, 2, name)  # <img src=x onerror=alert(1)>
    g.submit(copy, Input(x), New(2, name=name), name=name)
    g.submit(copy, Input(g.tasks[0].output), Output(x), name=name)
    g.submit(copy, Input(zeros(g, 2)), Output(x), name=name)
    page = show(g.run())
    page.locator(".snb-verdict[data-kind=check]").click()
    expect(page.locator(".snb-finding-body")).to_contain_text(name)
    tab(page, "Task"), tab(page, "Source")
    expect(role(page, "subject")).to_contain_text(name)
    expect(page.get_by_role("group", name="Source")).to_contain_text("# <img src=x onerror=alert(1)>")
    assert page.locator("img[src=x]").count() == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize(
    ("make_run", "tabs"),
    [(witness, ["Findings"]), (deadlock, ["Source"]), (lambda: examples.decoder().graph.run(), ["Task"])],
)
def test_axe_finds_no_serious_violation(show, make_run, tabs, scheme):
    page = show(make_run(), color_scheme=scheme)
    for name in tabs:
        tab(page, name)
    serious = [v for v in Axe().run(page).response["violations"] if v["impact"] in ("serious", "critical")]
    assert [(violation["id"], violation["nodes"][0]["html"]) for violation in serious] == []


def test_an_exported_lesson_has_independent_working_debuggers(visit, tmp_path):
    (own := tmp_path / "own").mkdir()
    shutil.copy(NOTEBOOKS["00-index"], own), shutil.copy(NOTEBOOKS["07-scopes-and-rings"], own)
    assert main(["export-lessons", str(tmp_path), "--dir", str(own)]) == 0
    page = visit(tmp_path / "07-scopes-and-rings.html")
    debuggers = page.locator(".snb-debugger[data-step]")
    expect(debuggers).to_have_count(3)
    before = [int(each.get_attribute("data-step")) for each in debuggers.all()]
    press(debuggers.nth(1), "Step back")
    assert [int(each.get_attribute("data-step")) for each in debuggers.all()] == [before[0], before[1] - 1, before[2]]
    expect(page.locator("main > pre", has_text="code 2 (HEAP_RING_DEADLOCK)").first).to_be_visible()
    shown = page.locator(".snb-choice > div:visible")
    expect(shown).to_contain_text("HEAP_RING_DEADLOCK")
    page.get_by_label("heap_kib").select_option("8")
    expect(shown).to_contain_text("12 tasks")
    page.get_by_role("combobox", name="window").select_option("4")
    expect(shown).to_contain_text("SCOPE_DEADLOCK")
    assert page.get_by_role("link", name="index").get_attribute("href") == "index.html"


def test_source_shows_the_cpp_beside_the_python_and_follows_the_step(show):
    page = show(examples.vector().graph.run())
    tab(page, "Source"), press(page, "C++")
    marked = page.get_by_role("group", name="C++").locator("[aria-current=step]")
    seen = []
    for step in range(1, 12):
        seek(page, step)
        seen += [text for text in marked.all_inner_texts() if "rt_submit" in text and text not in seen]
    assert len(seen) >= 3
    python, cpp = (page.get_by_role("group", name=name).bounding_box() for name in ("Source", "C++"))
    assert python["y"] == cpp["y"] and python["x"] + python["width"] <= cpp["x"]


def test_chips_are_side_by_side_and_a_stuck_run_opens_on_its_cycle(show):
    page = show(examples.real_scene("AllReduce").graph)
    boxes = [node(page, task).bounding_box() for task in range(3)]
    assert boxes[0]["x"] < boxes[1]["x"] < boxes[2]["x"] and abs(boxes[0]["y"] - boxes[2]["y"]) < 2
    expect(page.get_by_role("group", name="Findings")).to_contain_text("3 chips wait for each other")
    tab(page, "Timeline")
    expect(page.locator(".snb-lanes canvas")).to_be_visible()
