"""The targets that follow a chip, and loads and stores that leave their tensor."""

import numpy as np
import pytest

from simpler_nb import tile as tl
from simpler_nb.examples import tiles
from tests.tile.kernels import adder, arrays, exp_then_reduce, is_exposed

CHIPS = ["a2a3", "a5"]
SQUARES = arrays((128, 128), (128, 128), (128, 128))


@tl.kernel
def product(a, b, c):
    tl.store(c, (0, 0), tl.load(a, (0, 0), (32, 32)) @ tl.load(b, (0, 0), (32, 32)))


@tl.kernel
def numbered(c):
    for i in tl.range(0, 32, 8):
        tl.store(c, (i, 0), tl.iota((8, 8), 1) + i)


def graded(program, target="a2a3"):
    return [(finding.kind, finding.severity) for finding in program.sync(target).check().findings]


def test_only_a2a3_needs_a_barrier_on_the_vector_pipe():
    program = exp_then_reduce.trace(*arrays((8, 64), (8, 1)))
    assert [barrier.pipes for barrier in program.sync("a2a3").barriers] == [("V",)]
    assert program.sync("a5").barriers == ()
    (finding,) = program.sync("a5").check("a2a3").findings
    assert finding.kind == "vector_barrier" and 'tl.pipe_barrier("V")' in finding.fix
    assert not finding.witness().compare().ok


@pytest.mark.parametrize("chip", CHIPS)
def test_each_sync_is_needed_and_the_values_are_right(chip):
    scores = [*arrays((16, 10)), *arrays((16, 16), dtype="float16"), *arrays((16, 1), (16, 1)), 0.5]
    for kernel, arguments in [
        (tiles.softmax, arrays((16, 64), (16, 64))),
        (tiles.softmax_prepare, scores),
        (tiles.matmul, arrays((16, 48), (48, 32), (16, 32))),
        (numbered, arrays((32, 8), dtype="int32")),
    ]:
        program = kernel.trace(*arguments).sync(chip)
        assert not program.check().findings and program.sync() == program and program.run(seed=1).compare().ok
        for sync in (*program.flags, *program.barriers):
            assert is_exposed(program.without(sync), chip), sync


@pytest.mark.parametrize("chip", CHIPS)
def test_iota_runs_on_the_scalar_pipe(chip):
    program = numbered.trace(*arrays((32, 8), dtype="int32"))
    assert ("S", "V") in [flag.pipes for flag in program.sync(chip).flags]
    assert [line.split("# ")[1] for line in str(program.sync(chip)).splitlines() if "= iota(" in line] == ["S"]


@pytest.mark.parametrize("chip", CHIPS)
def test_rows_are_multiples_of_32_bytes(chip):
    with pytest.raises(tl.TileError, match=r"`x` has rows of 40 bytes.*Make it 16 elements"):
        adder(columns=10).trace(*SQUARES).sync(chip)
    assert adder(columns=10).trace(*SQUARES).sync("cuda").check().ok


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("dtype", "wide"), [("float16", "float32"), ("bfloat16", "float32"), ("int8", "int32")])
def test_matmul_takes_the_narrow_dtypes_and_adds_in_a_wide_one(chip, dtype, wide):
    a, b, c = *arrays((32, 32), (32, 32), dtype=dtype), np.zeros((32, 32), wide)
    assert np.allclose(product.trace(a, b, c).sync(chip).run()["c"], a.astype(wide) @ b.astype(wide), atol=1e-3)


@pytest.mark.parametrize(
    ("chip", "dtype"), [("a2a3", "float16"), ("a5", "float16"), ("a5", "bfloat16"), ("a5", "int8")]
)
def test_add_takes_what_the_chip_takes(chip, dtype):
    a, b, c = arrays(*[(32, 128)] * 3, dtype=dtype)
    assert np.array_equal(adder().trace(a, b, c).sync(chip).run()["c"], a + b)


@pytest.mark.parametrize(
    ("kernel", "chip", "dtype", "words"),
    [
        (adder(), "a2a3", "bfloat16", "takes float16, float32 and int32 tiles, not bfloat16"),
        (adder(), "a5", "float64", "has no float64"),
        (product, "a2a3", "float64", "has no float64"),
        (product, "a5", "int32", "`mma` takes .* not int32"),
    ],
)
def test_other_dtypes_are_refused(kernel, chip, dtype, words):
    program = kernel.trace(*arrays(*[(32, 128)] * 3, dtype=dtype))
    with pytest.raises(tl.TileError, match=words):
        program.sync(chip)
    assert program.sync("cuda").check().ok


def test_each_chip_has_its_own_buffer_sizes():
    program = adder(slots=1, rows=160).trace(*arrays(*[(160, 128)] * 3))
    assert program.sync("a5").check().ok
    with pytest.raises(tl.TileError, match=r"needs 240 KiB .* has 192 KiB"):
        program.sync("a2a3")


@pytest.mark.parametrize("target", [*CHIPS, "cuda"])
def test_a_tile_wholly_outside_is_an_error_and_an_overhang_is_a_note(target):
    def copier(stop, **pad):
        @tl.kernel
        def copy(a, c):
            for i in tl.range(0, stop, 8):
                tl.store(c, (i, 0), tl.load(a, (i, 0), (8, 8), **pad))

        return copy

    assert graded(copier(24, pad=0).trace(*arrays((16, 8), (16, 8))), target) == [("outside_view", "error")] * 2
    assert graded(copier(16).trace(*arrays((12, 8), (16, 8))), target) == [("overhang", "note")]
    assert graded(copier(16, pad=0).trace(*arrays((12, 8), (16, 8))), target) == []
    finding = copier(24).trace(*arrays((24, 8), (16, 8))).sync(target).check().findings[0]
    assert "writes c[16:24, 0:8]" in str(finding) and "(i = 16)" in str(finding) and finding._repr_html_()
