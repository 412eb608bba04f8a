"""What a user does to a debugger, and small graphs to do it to. `page` is a page or a debugger in one."""

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import Input, New, Output, examples
from tests.kernels import copy, fill, zeros


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def tab(page, name):
    page.get_by_role("tab", name=name).click()


def seek(page, step):
    page.get_by_role("slider").fill(str(step))


def node(page, task):
    return page.locator(f'.snb-canvas [data-task="{task}"]')


def role(page, name):
    return page.locator(f"[data-role={name}]")


def cells(page, side):
    return page.locator(f'[data-side="{side}"] td:not(.snb-padding)')


def numbers(page, side):
    return cells(page, side).all_inner_texts()


def witness():
    return examples.mystery().graph.check().findings[0].witness()


def stopped(graph, machine):
    with pytest.raises(snb.Fault) as caught:
        graph.run(machine)
    return caught.value.run


def deadlock():
    return stopped(examples.paged_attention().graph, snb.Machine(heap_bytes=4096))


def copied(values):
    g = snb.Graph()
    g.submit(copy, Input(g.tensor(values)), New(values.shape, values.dtype, name="out"))
    return g.run()


def two_writers():
    g = snb.Graph()
    y = zeros(g, 4, "y")
    g.submit(fill, Output(y), 2.0)
    g.submit(fill, Output(y), 3.0)
    return g


def one_wrong(shape, index, by=0.5):
    """A run, and golden values that differ from it in one element."""
    values = np.random.default_rng(0).random(shape, "float32")
    golden = values.copy()
    golden[index] += by
    return copied(values), {"out": golden}
