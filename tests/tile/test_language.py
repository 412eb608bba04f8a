"""What the tile language computes, and what it refuses."""

import numpy as np
import pytest

from simpler_nb import tile as tl
from tests.tile.kernels import adder, arrays, multiplier


def apply(function, values, dtype=None):
    """`function` of the tile that holds `values`."""
    values = np.atleast_2d(values)
    out = np.zeros(values.shape, dtype or values.dtype)
    tl.kernel(lambda a, c: tl.store(c, (0, 0), function(tl.load(a, (0, 0), a.shape))))(values, out)
    return out


def refusal(body):
    with pytest.raises(tl.TileError) as caught:
        tl.kernel(body)(*arrays((8, 8), (8, 8)), 2.0)
    return caught.value


def test_add_and_matmul_agree_with_numpy():
    a, b, c = arrays((100, 128), (100, 128), (100, 128))
    adder()(a, b, c)
    np.testing.assert_array_equal(c, a + b)
    a, b, c = arrays((20, 50), (50, 33), (20, 33))
    multiplier()(a, b, c)
    np.testing.assert_allclose(c, a @ b, atol=1e-3)


def test_ragged_and_masked():
    @tl.kernel
    def clamp(a, c, peak):
        for i in tl.range(0, 100, 32):
            x = tl.load(a, (i, 0), (32, 128), pad=-np.inf)
            tl.store(peak, (i, 0), tl.reduce(x, "max", 1))
            tl.store(c, (i, 0), x, mask=x < -2)

    a, peak = -np.abs(arrays((100, 100))[0]) - 1, np.zeros((100, 1), "float32")
    whole = np.full((130, 130), 7, "float32")
    clamp(a, whole[5:105, 9:109], peak)
    expected = np.full((130, 130), 7, "float32")
    expected[5:105, 9:109] = np.where(a < -2, a, 7)
    np.testing.assert_array_equal(whole, expected)
    np.testing.assert_array_equal(peak, a.max(1, keepdims=True))


def test_a_view_of_one_axis_is_one_row():
    @tl.kernel
    def shift(a, c, by):
        for i in tl.range(0, len(a), 4):
            tl.store(c, (0, i), tl.load(a, i - 1, 4, pad=-1) + by)

    a, c = np.arange(10, dtype="int32"), np.zeros(10, "int32")
    for by in (0, 100):
        shift(a, c, by)
        np.testing.assert_array_equal(c, np.arange(-1, 9) + by)
    with pytest.raises(tl.TileError, match="does not fit this int32"):
        shift(a, c, 2**31)


def test_sums_go_in_index_order_and_fma_rounds_twice():
    values = np.array([1e8, *[1] * 31], "float32")
    assert apply(lambda x: tl.reduce(x, "sum", 1), values)[0, 0] == 1e8 != values.sum()
    near_one = np.float32(1 + 2**-12)
    assert apply(lambda x: tl.fma(x, x, -1), [near_one])[0, 0] == 2**-11


def test_edge_values():
    odd = np.array([np.nan, np.inf, -np.inf, 3e9, -2.7, 2.7], "float32")
    top = 2**31 - 1
    assert apply(lambda x: tl.cast(x, "int32"), odd, "int32").tolist() == [[0, top, -top - 1, top, -2, 2]]
    assert apply(lambda x: x + 1, np.array([top], "int32")).tolist() == [[-top - 1]]
    assert np.isnan(apply(lambda x: tl.scan(x, "max", 1), odd)).all()
    assert np.isnan(apply(lambda x: tl.minimum(0, x), odd)[0, 0])
    assert np.signbit(apply(lambda x: tl.scan(x, "max", 1), np.array([-1, -0.0, 0.0], "float32"))).all()


def test_float16_operands_add_to_float32():
    a, b = arrays((16, 32), (32, 16), dtype="float16")
    c = np.zeros((16, 16), "float32")
    multiplier()(a, b, c)
    np.testing.assert_allclose(c, a.astype("float32") @ b.astype("float32"), atol=1e-3)


def test_a_kernel_is_traced_once_for_each_signature():
    traces = []
    kernel = tl.kernel(lambda a, b, scale: traces.append(a.shape))
    a, b = arrays((4, 4), (4, 4))
    for arguments in [
        (a, b, 1.0),
        (b, a, 2.0),
        (a, a, 1.0),
        (a.T, b, 1.0),
        (a, b, 1),
        (a[1:], a[:3], 1),
        (b[1:], b[:3], 5),
    ]:
        kernel(*arguments)
    assert len(traces) == 5


def test_one_kernel_can_call_another():
    a, b, c = arrays((32, 128), (32, 128), (32, 128))
    vadd = adder()
    tl.kernel(lambda a, b, c: (vadd(a, b, c), vadd(c, b, c))[1])(a, b, c)
    np.testing.assert_array_equal(c, a + b + b)


def test_rebinding_in_loop():
    def body(a, c, s):
        acc = tl.fill((1, 8), 0, "float32")
        for i in tl.range(8):
            acc = acc + tl.load(a, (i, 0), (1, 8))

    error = refusal(body)
    assert "+=" in str(error)
    assert error.source.text.startswith("acc = acc +")


def counter(a, c, s):
    row = 0
    for _ in tl.range(4):
        tl.load(a, (row, 0), (1, 8))  # here
        row += 2


def counter_that_shows_only_later(a, c, s):
    count = 0
    for _ in tl.range(4):  # here
        count += 1
    tl.store(c, (0, 0), tl.fill((1, 1), count, "float32"))


def leaves_early(a, c, s):
    for i in tl.range(4):
        tl.load(a, (i, 0), (1, 8))
        break  # here


def branches_on_a_tile(a, c, s):
    if tl.load(a, (0, 0), (1, 1)) > 0:  # here
        pass


def branches_on_a_counter(a, c, s):
    for i in tl.range(4):
        if i == 0:  # here
            pass


def uses_a_tile_after_its_loop(a, c, s):
    for i in tl.range(4):
        x = tl.load(a, (i, 0), (1, 8))
    tl.store(c, (0, 0), x)  # here


def carries_a_tile_across_a_grid(a, c, s):
    acc = tl.fill((1, 8), 0, "float32")
    for i in tl.grid(4):
        acc += tl.load(a, (i, 0), (1, 8))  # here


def multiplies_counters(a, c, s):
    for i in tl.range(4):
        tl.load(a, (i * i, 0), (1, 8))  # here


def never_ends(a, c, s):
    while True:
        tl.fill((1024, 1024), 0, "float32")  # here


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (counter, "so does `row`"),
        (counter_that_shows_only_later, "`count` changes"),
        (leaves_early, "left early"),
        (branches_on_a_tile, "tl.where"),
        (branches_on_a_counter, "A loop variable can be"),
        (uses_a_tile_after_its_loop, "which has ended"),
        (carries_a_tile_across_a_grid, "independent"),
        (multiplies_counters, "A loop variable can be"),
        (never_ends, "more than 1 GiB"),
    ],
)
def test_control_flow_outside_the_language_is_refused_at_its_line(body, words):
    error = refusal(body)
    assert words in str(error)
    assert error.source.text.endswith("# here")


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        (lambda x, a, s: x + tl.iota((8, 8), 0), "no implicit promotion"),
        (lambda x, a, s: tl.iota((8, 8), 0) * 0.5, "no implicit promotion"),
        (lambda x, a, s: tl.iota((8, 8), 0) / 2, "takes float tiles"),
        (lambda x, a, s: tl.cast(x, "float16") + x, "Use tl.cast"),
        (lambda x, a, s: x + tl.fill((3, 8), 0, "float32"), "differ on an axis"),
        (lambda x, a, s: x + np.ones(8, "float32"), "tl.const"),
        (lambda x, a, s: x + a, "not a tensor"),
        (lambda x, a, s: x * (s * 2), "not known until the kernel runs"),
        (lambda x, a, s: tl.load(a, (s, 0), (1, 1)), "not a scalar argument"),
        (lambda x, a, s: a[0], "only through tl.load"),
        (lambda x, a, s: x[0], "A tile supports"),
        (lambda x, a, s: x**2, "A tile supports"),
        (lambda x, a, s: np.exp(x), "does not support"),
        (lambda x, a, s: x.sum(), "does not support"),
        (lambda x, a, s: max(x, x), "cannot test"),
        (lambda x, a, s: tl.reduce(x, "mean", 1), "'sum'"),
        (lambda x, a, s: tl.mma(x, x, x), "cannot also be an operand"),
        (lambda x, a, s: tl.store(a, (0, 0), x > 0), "Cannot store a bool"),
        (lambda x, a, s: tl.set_flag("V", "MTE3", 8), "0 to 7"),
        (lambda x, a, s: tl.set_flag("V", "DMA", 0), "no pipe 'DMA'"),
        (lambda x, a, s: list(tl.range(8, 0, -1)), "step is 1 or more"),
    ],
)
def test_expressions_outside_the_language_are_refused_at_their_line(expression, words):
    error = refusal(lambda a, c, s: expression(tl.load(a, (0, 0), (8, 8)), a, s))
    assert words in str(error)
    assert error.source.line == expression.__code__.co_firstlineno


def test_bad_arguments_are_named():
    a, b = arrays((32, 128), (32, 128))
    frozen = a.copy()
    frozen.flags.writeable = False
    repeated = np.lib.stride_tricks.as_strided(b, (32, 128), (0, 4))
    for c, words in [
        (a.astype("uint8"), "`c` has dtype uint8"),
        (a.reshape(2, 16, 128), "one or two axes"),
        (a.tolist(), "`c` is a list"),
        (frozen, "`c` is read-only"),
        (repeated, "share memory with each other"),
    ]:
        with pytest.raises(tl.TileError, match=words):
            adder()(a, a, c)
    with pytest.raises(TypeError, match="cannot take 2"):
        adder()(a, b)
    with pytest.raises(tl.TileError, match="only inside a function"):
        tl.fill((1, 1), 0, "float32")
    with pytest.raises(tl.TileError, match="returns a value"):
        tl.kernel(lambda a: tl.load(a, (0, 0), (1, 1)))(a)
