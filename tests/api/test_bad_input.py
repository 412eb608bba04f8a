import traceback

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output
from tests.kernels import bump, copy, cube_nothing, fill, nothing, zeros

ATTEMPTS = [
    (lambda g, x: g.submit(bump, x), "has no tag"),
    (lambda g, x: g.submit(bump, InOut(zeros(snb.Graph(), 4))), "another graph"),
    (lambda g, x: g.submit(bump, InOut(x), after=[snb.Graph().dummy()]), "another graph"),
    (lambda g, x: g.submit(bump, InOut(np.zeros(4))), r"g\.tensor\(array\)"),
    (lambda g, x: g.tensor(np.zeros(4)), r'astype\("float32"\)'),
    (lambda g, x: g.alloc(New(4, "complex64")), "no dtype"),
    (lambda g, x: g.alloc(New(4, "uint8", fill=300)), "cannot hold"),
    (lambda g, x: g.submit(copy, Input(x)), r"copy\(source, out\) cannot take"),
    (lambda g, x: g.submit(print, Input(x)), "Decorate the function"),
    (lambda g, x: g.submit(fill, Output(x), "1"), "tagged tensor or a number"),
    (lambda g, x: g.submit(bump, InOut(x), blocks=0), "blocks must be"),
    (lambda g, x: g.submit(bump, InOut(x), when=(x, 0, "=>", 0)), "operators"),
    (lambda g, x: g.submit(snb.Mix(aiv0=cube_nothing)), "aiv0"),
    (lambda g, x: g.read(x, 9), "outside an axis"),
    (lambda g, x: g.end_scope(), "no open scope"),
    (lambda g, x: g.run(snb.Machine(task_window=6)), "power of 2"),
    (lambda g, x: g.run(snb.Machine(heap_bytes=[1024, 1024])), "each of the 4 rings"),
    (lambda g, x: snb.Graph("other"), "host_build_graph"),
]


@pytest.mark.parametrize(("attempt", "message"), ATTEMPTS, ids=[message for _, message in ATTEMPTS])
def test_bad_input_names_its_cause_and_leaves_the_graph_unchanged(attempt, message):
    g = snb.Graph()
    x = zeros(g, 4)
    g.submit(fill, Output(x), 1)
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        attempt(g, x)
    assert g.submit(bump, InOut(x)).id == 1
    assert g.run()[x].tolist() == [2] * 4


@pytest.mark.parametrize(
    "attempt",
    [
        lambda g, x: g.submit(nothing, *[Input(x)] * 33),
        lambda g, x: g.submit(nothing, *range(17)),
        lambda g, x: g.submit(nothing, 1.0, Input(x)),
        lambda g, x: g.submit(nothing, Input(x), dump=[1]),
        lambda g, x: g.alloc(),
        lambda g, x: g.alloc(Input(x)),
        lambda g, x: g.begin_scope(),
    ],
)
def test_code_5_is_raised_at_the_call(attempt):
    g = snb.Graph()
    g.begin_scope(manual=True)
    with pytest.raises(snb.Fault) as caught:
        attempt(g, zeros(g, 4))
    assert (caught.value.code, caught.value.name, caught.value.task, caught.value.run) == (
        5,
        "INVALID_ARGS",
        None,
        None,
    )
    assert g.tasks == ()


@pytest.mark.parametrize(
    ("body", "message"), [(lambda a, out: a + 1, "returned its result"), (lambda a, out: a.fill(0), "tagged Input")]
)
def test_kernels_that_break_the_contract(body, message):
    g = snb.Graph()
    g.submit(snb.kernel("aiv")(body), Input(zeros(g, 4)), New(4))
    with pytest.raises(snb.KernelError, match=message):
        g.run()


def test_a_kernel_may_return_the_output_that_it_wrote():
    g = snb.Graph()
    out = g.submit(snb.kernel("aiv")(lambda a, out: np.add(a, 1, out=out)), Input(zeros(g, 2)), New(2)).output
    assert g.run()[out].tolist() == [1, 1]


def test_a_kernel_that_raises_shows_its_traceback_and_leaves_a_run():
    @snb.kernel("aiv")
    def broken(x, out):
        raise ZeroDivisionError(f"saw {x[0]}")

    g = snb.Graph()
    t = g.submit(fill, New(4), 7).output
    task = g.submit(broken, Input(t), New(4))
    with pytest.raises(snb.KernelError, match=r"`broken` r0t1 .*test_bad_input\.py:") as caught:
        g.run()
    assert [frame.name for frame in traceback.extract_tb(caught.value.__cause__.__traceback__)] == ["broken"]
    assert caught.value.task is task
    assert caught.value.run[t].tolist() == [7] * 4
    with pytest.raises(ZeroDivisionError, match="saw 7"):
        caught.value.run.replay(task)
    assert [finding.kind for finding in g.check().findings if finding.severity == "error"] == ["kernel_error"]
