"""Each pane, driven through the exported page."""

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import simpler_nb as snb
from simpler_nb import Input, New, Output, examples
from simpler_nb.cli import site
from simpler_nb.cli.lab import lessons
from tests.kernels import copy, steps_of, zeros


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def seek(page, step):
    page.get_by_role("slider").fill(str(step))


def node(page, task):
    return page.locator(f'.snb-canvas [data-task="{task}"]')


def numbers(page, side):
    return page.locator(f'[data-side="{side}"] td').all_inner_texts()


def witness():
    return examples.mystery().graph.check().findings[0].witness()


def deadlock():
    with pytest.raises(snb.Fault) as caught:
        examples.paged_attention().graph.run(snb.Machine(heap_bytes=4096))
    return caught.value.run


def copied(values):
    g = snb.Graph()
    g.submit(copy, Input(g.tensor(values)), New(values.shape, values.dtype, name="out"))
    return g.run()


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
    assert machine.locator(".snb-chip").all_inner_texts() == ["◆ add_scalar r1t1", "◆ add_scalar r1t0"]
    seek(page, steps_of(run, "start")[1])
    press(page, "AIV 9: add_scalar r1t0")
    expect(node(page, 1)).to_have_attribute("aria-current", "true")
    expect(page.locator("[data-role=status]")).to_have_text("Running on AIV 9.")


def test_a_task_says_what_it_waits_for_and_an_edge_why_it_exists(show):
    run = examples.vector().graph.run()
    page = show(run)
    seek(page, steps_of(run, "start")[1])
    node(page, 3).press("Enter")
    expect(page.locator("[data-role=status]")).to_have_text("Waiting for► add_scalar r1t0► add_scalar r1t1")
    page.locator('.snb-link[data-pair="2,3"]').press("Enter")
    expect(page.locator("[data-role=edge]")).to_contain_text("Creator edge: add_scalar r1t1 allocated")
    expect(page.locator("[data-role=edge] img")).to_be_visible()
    expect(page.get_by_role("button", name="Input e")).to_have_attribute("aria-pressed", "true")


def test_jumps_and_breakpoints(show):
    run = examples.vector().graph.run()
    page = show(run)
    root = page.locator(".snb-debugger")
    node(page, 3).click()
    press(page, "event of the selected task")
    expect(root).to_have_attribute("data-step", str(steps_of(run, "submit")[3]))
    press(page, "this task"), press(page, "Break on write")
    for kind in ("start", "complete"):
        press(page, "■ breakpoint")
        expect(root).to_have_attribute("data-step", str(steps_of(run, kind)[3]))
    seek(page, steps_of(run, "start")[3] - 2)
    press(page, "Play")
    expect(page.get_by_role("button", name="Pause")).to_be_hidden()
    expect(root).to_have_attribute("data-step", str(steps_of(run, "start")[3]))


def test_the_timeline_selects_by_click_and_by_key(show):
    page = show(examples.vector().graph.run())
    timeline = page.locator(".snb-timeline canvas")
    expect(page.locator(".snb-timeline")).to_contain_text("modelled")
    timeline.click(position={"x": timeline.bounding_box()["width"] - 30, "y": 10})
    expect(page.locator("[data-role=subject]")).to_have_text("add r1t3")
    timeline.press("ArrowDown")
    expect(page.locator("[data-role=subject]")).to_have_text("add_scalar r1t0")


def test_the_tensor_follows_the_step_and_an_element_knows_its_writer(show):
    example = examples.vector()
    run = example.graph.run()
    page = show(run, example.golden)
    node(page, 4).click()
    assert numbers(page, "got") == ["·"] * 8
    press(page, "Last step")
    assert (
        [float(text) for text in numbers(page, "got")][:2]
        == [float(text) for text in numbers(page, "want")][:2]
        == [4.25, 10.3]
    )
    page.get_by_role("group", name="Values").press("ArrowRight")
    page.keyboard.press("ArrowRight")
    expect(page.locator("[data-role=element]")).to_contain_text(
        "[1] dumped 10.25, golden 10.25· last written by↺ add r1t3"
    )


def test_a_witness_opens_on_the_wrong_values_and_the_missing_edge(show):
    run = witness()
    page = show(run)
    expect(page.locator(".snb-banner")).to_contain_text("The hazard strikes")
    assert page.locator('[data-side="got"] .snb-wrong').count() == 16
    page.locator('.snb-canvas .snb-link[data-style="missing"]').press("Enter")
    expect(page.locator(".snb-finding-body")).to_contain_text("set_dependencies")
    assert page.locator('.snb-canvas .snb-node[aria-current="true"]').count() == 2
    press(page, "Before")
    before = numbers(page, "got")
    press(page, "After")
    assert numbers(page, "got") != before


def test_a_deadlock_shows_its_ring(show):
    page = show(deadlock())
    press(page, "✖ fault")
    ring = page.locator(".snb-ring").last
    expect(ring).to_contain_text("4 KiB of 4 KiB heap")
    expect(ring).to_contain_text("Tail is pinned by its open scope✓ qk r2t0")
    press(page, "Heap block of softmax r2t1")
    expect(page.locator(".snb-inspector pre")).to_contain_text("g.submit(softmax")


def test_one_wrong_element_of_a_large_tensor_stays_visible(show):
    values = np.random.default_rng(0).random((2048, 2048), "float32")
    golden = values.copy()
    golden[1234, 77] += 0.5
    page = show(copied(values), {"out": golden})
    press(page, "Show it")
    expect(page.locator("[data-role=summary]")).to_contain_text(
        "1 of 4,194,304 elements differ (rows 1234:1235, columns 77:78)"
    )
    reddish = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
        .filter((red, at, all) => at % 4 === 0 && red > all[at + 2] + 100).length"""
    assert 20 < page.locator('[data-side="difference"] canvas').evaluate(reddish) < 200


def test_higher_ranks_open_at_the_mismatch_and_zoom_to_numbers(show):
    values = np.arange(3 * 40 * 40, dtype="float32").reshape(3, 40, 40)
    values[2, 30, 5:7] = np.nan, np.inf
    page = show(copied(values), {"out": np.nan_to_num(values, posinf=0)})
    press(page, "Show it")
    expect(page.get_by_label("axis 0 at")).to_have_value("2")
    press(page, "First mismatch")
    assert page.locator('[data-side="got"] .snb-wrong').all_inner_texts() == ["NaN", "∞"]


def test_a_large_graph_opens_folded_and_says_what_the_file_leaves_out(show):
    page = show(examples.decoder(layers=40).graph.run(), max_tensor_bytes=50_000)
    expect(page.locator(".snb-canvas")).to_contain_text("40 × layer")
    expect(page.locator("[data-role=left-out]")).to_contain_text("past the limit of 48.83 KiB")
    page.locator(".snb-canvas [data-path]").first.click()
    expect(page.locator(".snb-graph")).to_contain_text("1 of 40")
    for query in ("0x0000000100000002", "4294967298", "r1t2", "q_proj"):
        press(page, "First step")
        page.get_by_role("searchbox").fill(query)
        page.get_by_role("searchbox").press("Enter")
        expect(page.locator("[data-role=subject]")).to_contain_text("q_proj r1t")


def test_names_stay_text(show):
    name = '</script><img src=x onerror=alert(1)>"\\N 张量'
    g = snb.Graph()
    x = zeros(g, 2, name)
    g.submit(copy, Input(x), New(2, name=name), name=name)
    g.submit(copy, Input(g.tasks[0].output), Output(x), name=name)
    g.submit(copy, Input(zeros(g, 2)), Output(x), name=name)
    page = show(g.run())
    page.locator(".snb-finding-title").first.click()
    expect(page.locator("[data-role=subject]")).to_contain_text(name)
    expect(page.locator(".snb-finding-body")).to_contain_text(name)
    assert page.locator("img[src=x]").count() == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("make_run", [witness, deadlock, lambda: examples.decoder().graph.run()])
def test_axe_finds_no_serious_violation(show, make_run, scheme):
    page = show(make_run(), color_scheme=scheme)
    press(page, "Last step")
    for title in page.locator(".snb-finding-title").all()[:1]:
        title.click()
    serious = [v for v in Axe().run(page).response["violations"] if v["impact"] in ("serious", "critical")]
    assert [(violation["id"], violation["nodes"][0]["html"]) for violation in serious] == []


def test_an_exported_lesson_has_independent_working_debuggers(visit, tmp_path):
    (path := tmp_path / "lesson.html").write_text(
        site.lesson_page(next(p for p in lessons() if p.name.startswith("07"))), "utf-8"
    )
    page = visit(path)
    debuggers = page.locator(".snb-debugger[data-step]")
    expect(debuggers).to_have_count(3)
    debuggers.first.get_by_role("button", name="Step forward").click()
    assert [each.get_attribute("data-step") for each in debuggers.all()[:2]] == ["1", "0"]
    expect(page.locator("main > pre", has_text="code 2 (HEAP_RING_DEADLOCK)")).to_be_visible()
    assert page.get_by_role("link", name="index").get_attribute("href") == "index.html"
