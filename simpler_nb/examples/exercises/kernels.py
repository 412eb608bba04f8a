"""Exercises whose answer is a kernel."""

from dataclasses import replace
from typing import Any

import numpy as np

from simpler_nb.api.graph import Graph
from simpler_nb.api.tensor import Input, New, Output
from simpler_nb.examples.grading import Grade, demand, grade
from simpler_nb.model.dtypes import Array
from simpler_nb.model.kernel import Block


def _one_task(kernel: Any, inputs: dict[str, Array], golden: Array) -> Grade:
    g = Graph()
    tensors = [Input(g.tensor(values, name=name)) for name, values in inputs.items()]
    g.submit(kernel, *tensors, Output(g.tensor(np.zeros_like(golden), name="out")))
    return grade(g, {"out": golden})


def multiply(kernel: Any) -> Grade:
    """Grade lesson 1: the kernel must multiply its two inputs, element by element."""
    a, b = np.array([[1, 2, 3, 4, 5, 6, 7, 8], [1, 2, 5, 3, 2, 7, 4, 9]], "float32")
    return _one_task(kernel, {"a": a, "b": b}, a * b)


def blocks(kernel: Any) -> Grade:
    """Grade lesson 8: each of four blocks must write its index into its own two elements."""
    g = Graph()
    g.submit(kernel, Output(g.tensor(np.full(8, -1, "float32"), name="out")), blocks=4)
    result = grade(g, {"out": np.repeat(np.arange(4), 2)})
    if not result.passed:
        return result
    for index in range(4):
        out = np.full(8, np.nan, "float32")
        kernel(out, block=Block(index, 4, 0))
        written = np.flatnonzero(~np.isnan(out)).tolist()
        reason = f"The values are right, but block {index} writes the elements {written}."
        demand(
            written == [2 * index, 2 * index + 1], reason, "Let each block write its own two elements, and no others."
        )
    return result


def flags(kernel: Any) -> Grade:
    """Grade lesson 11: a tile kernel must have exactly the flags that it needs, and no barrier."""
    values = np.random.default_rng(0).standard_normal((32, 128), "float32")
    demand(hasattr(kernel, "trace"), "That is not a tile kernel, so it has no pipes.", "Keep `@tl.kernel`.")
    program = kernel.trace(values, np.zeros_like(values))
    demand(
        not program.barriers,
        "A barrier makes more operations wait than is necessary.",
        "Use `tl.set_flag` and `tl.wait_flag`.",
    )
    if findings := program.check("a2a3").findings:
        return Grade(False, f"{findings[0]._message.headline}.", lambda: program.timeline("a2a3"))
    result = _one_task(kernel, {"a": values}, values**2)
    return Grade(True, "No flag is missing, unmatched or redundant, and the values match.") if result.passed else result


def padding(kernel: Any) -> Grade:
    """Grade lesson 12: a tile kernel must find each row's maximum when the last tile reaches past the tensor."""
    demand(hasattr(kernel, "trace"), "That is not a tile kernel.", "Keep `@tl.kernel`.")
    scores = -1 - np.random.default_rng(0).random((8, 40), "float32")
    scores[::2, -1] = -0.5
    hints = (
        "",
        "A score can be any finite number, however low. Which value is lower than every finite number?",
        "Keep the tiles, so that it works for any number of columns.",
    )
    for values, hint in zip((scores, scores * 1e38, scores[:, :37]), hints, strict=True):
        if not (result := _one_task(kernel, {"x": values}, values.max(1, keepdims=True))).passed:
            return replace(result, hint=hint)
    return result


def on_the_device(kernel: Any) -> Grade:
    """Grade lesson 13: the kernel must be able to run on the device, so that the plan needs only two copies."""
    from simpler_nb.examples.tiles import vadd, vmul
    from simpler_nb.lowering import offload

    g, values = Graph(), np.arange(-16, 16, dtype="float32").reshape(4, 8)
    x, y = g.tensor(values, name="x"), g.tensor(np.zeros_like(values), name="y")
    doubled = g.submit(vadd, Input(x), Input(x), New(x.shape, name="doubled")).output
    clipped = g.submit(kernel, Input(doubled), New(x.shape, name="clipped")).output
    g.submit(vmul, Input(clipped), Input(clipped), Output(y))
    copies, positive = sum(bool(step.nbytes) for step in offload(g).steps), np.maximum(2 * values, 0)
    golden = {"clipped": positive, "y": positive**2}
    return grade(g, golden, require={f"two copies (there are {copies})": copies == 2})


def real_tanh(kernel: Any) -> Grade:
    """Grade lesson 19: a tile kernel must compute tanh, with only the operations that a real kernel has."""
    from simpler_nb.lowering import compile_incore

    demand(hasattr(kernel, "trace"), "That is not a tile kernel.", "Keep `@tl.kernel`.")
    moderate = np.linspace(-4, 4, 128, dtype="float32").reshape(8, 16)
    compile_incore(kernel, "a2a3").source(moderate, np.zeros_like(moderate))
    if not (result := _one_task(kernel, {"source": moderate}, np.tanh(moderate))).passed:
        return result
    result = _one_task(kernel, {"source": 50 * moderate}, np.tanh(50 * moderate))
    hint = "For a large input, `exp` gives infinity. Rearrange the formula so that `exp` occurs only once."
    return result if result.passed else replace(result, hint=hint)
