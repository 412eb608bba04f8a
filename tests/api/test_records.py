"""Handles show their records, records cannot be changed, and an operation happens wholly or not at all."""

import random
import sys
from contextlib import suppress

import numpy as np
import pytest

import simpler_nb as snb
from simpler_nb import InOut, Input, New, examples
from simpler_nb.building.builder import Builder, check_view
from simpler_nb.model.geometry.view import View
from simpler_nb.model.kernel import NO_KERNELS
from simpler_nb.model.program import Arg, Launch, Tag
from simpler_nb.simulator.runtimes import DEFAULT_RUNTIME
from tests.kernels import copy, edge_rows, fill, nothing, zeros


def test_arguments_and_the_tensor_of_an_edge(tmp_path):
    g = snb.Graph()
    x = zeros(g, (4, 6), "x")
    first = g.submit(fill, InOut(x[1:3, ::2]), 2.5)
    g.submit(nothing, Input(x.T), after=[g.dummy()])
    assert first.args[0].tensor == x[1:3, ::2] and [edge.tensor for edge in g.edges] == [None, x.T]
    for subject in (g, snb.load(g.run().save(tmp_path / "run"))):
        part, number = subject.tasks[0].args
        assert (part.tag, part.tensor.name, part.tensor.shape, part.tensor.strides, part.tensor.offset) == (
            "InOut",
            "x",
            (2, 3),
            (6, 2),
            6,
        )
        assert (number.tag, number.tensor, number.value) == ("scalar", None, 2.5)


def test_the_records_cannot_be_changed():
    execution = examples.vector().graph.run()._execution
    program, trace = execution.program, execution.trace
    arrays = [
        program.buffers[0].initial,
        trace.events,
        trace.milestones,
        trace.spans,
        execution.dump.array(0, 0, "before_dispatch"),
    ]
    assert not any(array.flags.writeable for array in arrays)
    for collection in (program.uses, program.uses[0], program.consumers[0], program.index_of_id, program.func_ids):
        with pytest.raises(TypeError):
            collection[0] = None
    for record, name in (
        (program, "tasks"),
        (trace, "events"),
        (execution.dump, "level"),
        (program.tasks[0].kernels[1], "cost"),
    ):
        with pytest.raises(AttributeError):
            setattr(record, name, None)


def test_the_builder_refuses_what_any_front_end_gets_wrong():
    builder, dtype = Builder(DEFAULT_RUNTIME), np.dtype("float32")
    builder.add_external((4,), dtype, "x", None)
    for view, launch, said in (
        (View(0, 1, (4,), (1,), dtype), Launch(), "ends at byte 20 of a buffer that has 16"),
        (View(1, 0, (4,), (1,), dtype), Launch(), "one of this program's buffers"),
        (View(0, 0, (4,), (1,), dtype), Launch(after=((0, True),)), "submitted earlier"),
    ):
        with pytest.raises(ValueError, match=said):
            builder.submit("t", "dummy", NO_KERNELS, [Arg(Tag.INPUT, view)], (), launch, None)
    assert builder.program.ops == ()


def test_an_interrupt_at_any_line_of_a_submit_leaves_the_graph_whole():
    def interrupt(frame, event, _):
        nonlocal lines_left
        lines_left -= event == "line" and "simpler_nb" in frame.f_code.co_filename
        if lines_left == 0:
            lines_left = -1
            raise KeyboardInterrupt
        return interrupt

    for line in range(1, 999):
        g, lines_left, tracer = snb.Graph(), line, sys.gettrace()
        args = InOut(x := zeros(g, 4)), New(4)
        sys.settrace(interrupt)
        try:
            g.submit(copy, *args)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(tracer)
        last = g.submit(copy, Input(x), New(4))
        assert last.id == last.index == len(g.run().tasks) - 1 == len(edge_rows(g)), line
    assert line > 50


def test_the_tasks_of_a_large_graph_act_as_a_tuple_that_stays_as_it_was():
    g = snb.Graph()
    made = tuple(g.dummy() for _ in range(1200))
    tasks = g.tasks
    later = g.dummy(after=tasks[-3:])
    assert tasks == made and tasks[-1] is made[-1] and tasks[5:9:2] == made[5:9:2] and list(tasks) == list(made)
    assert g.tasks == tasks + (later,) and later not in tasks  # noqa: RUF005
    with pytest.raises(IndexError):
        tasks[1200]


def test_every_view_of_a_handle_lies_within_its_buffer():
    """So a graph's builder need not check them."""
    g, rng = snb.Graph(), random.Random(0)
    tensors = [g.tensor(np.zeros((4, 6), "float32")), g.alloc(snb.New((2, 3, 4), "int8")).output]

    def numbers():
        return [rng.randint(-7, 7) for _ in range(rng.randint(1, 3))]

    changes = [
        lambda t: t[tuple(rng.choice([n, slice(*numbers())]) for n in numbers())],
        lambda t: t.reshape(numbers()),
        lambda t: t.transpose([n % 3 for n in numbers()]),
        g.tensor,
    ]
    for _ in range(5000):
        with suppress(ValueError, IndexError):
            tensors.append(rng.choice(changes)(rng.choice(tensors)))
    assert len({tensor._view for tensor in tensors}) > 50
    for tensor in tensors:
        check_view(tensor._view, g._cell_history.builder.buffers)
