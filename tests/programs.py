"""A Hypothesis strategy for random graphs whose kernels really read and write what their tags say."""

import numpy as np
from hypothesis import strategies as st

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output

SHAPE = (4, 6)
_RANGES = [st.tuples(st.integers(0, n - 1), st.integers(1, n), st.integers(1, 2)) for n in SHAPE]
_VIEWS = st.tuples(st.integers(0, 50), st.sampled_from(["whole", "slice", "slice", "flat", "transposed"]), *_RANGES)
_ARGS = st.lists(st.tuples(st.sampled_from([Input, Input, InOut, Output, New]), _VIEWS), min_size=1, max_size=3)
_TASKS = st.tuples(st.sampled_from(["aiv", "aic"]), _ARGS, st.lists(st.integers(0, 50), max_size=2), st.integers(1, 4))
_OPS = st.one_of(_TASKS, _TASKS, _TASKS, st.sampled_from(["begin", "manual", "end", "end", "read", "write"]))
recipes = st.lists(_OPS, min_size=1, max_size=14)


def mixer(core, tags, cost, salt):
    @snb.kernel(core, cost=cost)
    def mix(*arrays):
        total = sum(float(array.sum()) for array, tag in zip(arrays, tags, strict=True) if tag in (Input, InOut))
        for array, tag in zip(arrays, tags, strict=True):
            if tag is not Input:
                array[...] = (total + salt + np.arange(array.size).reshape(array.shape)) % 97

    return mix


def viewed(tensor, style, rows, columns):
    rows, columns = (slice(start, start + length, step) for start, length, step in (rows, columns))
    if style == "flat":
        return tensor.reshape(-1)[rows.start * 5 : rows.start * 5 + columns.stop]
    return tensor if style == "whole" else tensor[rows, columns] if style == "slice" else tensor.T[columns, rows]


def build(recipe, extra_edges=()):
    """`extra_edges` are (earlier, later) task indices to order explicitly."""
    g, manual = snb.Graph(), []
    visible = [[g.tensor(np.full(SHAPE, n, "float32"), name=name) for n, name in enumerate("xy")]]
    for op in recipe:
        if op in ("begin", "manual"):
            manual.append(op == "manual" or any(manual))
            g.begin_scope(manual=manual[-1])
            visible.append([])
        elif op == "end" and manual:
            g.end_scope()
            del manual[-1], visible[-1]
        elif op == "read":
            g.read(visible[0][0], (1, 1))
        elif op == "write":
            g.write(visible[0][1], (1, 1), 50)
        elif op != "end":
            core, args, after, cost = op
            tensors, tasks = [tensor for scope in visible for tensor in scope], g.tasks
            tagged = [
                New(SHAPE) if tag is New else tag(viewed(tensors[n % len(tensors)], *how)) for tag, (n, *how) in args
            ]
            after = [tasks[n % len(tasks)] for n in after if tasks] + [
                tasks[a] for a, b in extra_edges if b == len(tasks)
            ]
            visible[-1] += g.submit(
                mixer(core, [tag for tag, _ in args], cost, len(tasks)), *tagged, after=after
            ).outputs
    return g
