"""CUDA kernels: where tiles live, where barriers go, and that the emulator notices when one is missing."""

import ctypes
import re

import numpy as np
import pytest

from simpler_nb import tile as tl
from simpler_nb.examples import tiles
from simpler_nb.lowering import compile_incore
from tests.lowering.tools import HAS_GPU, needs_gpu, needs_nvcc, without_line
from tests.tile.kernels import adder, arrays, awkward, every_cast, multiplier, random_arguments, random_kernel

FACTORS = arrays((32, 64), (64, 20), (32, 20))


def emulated(kernel):
    return compile_incore(kernel, target="cuda-emulated")


def shared_tiles(source):
    return re.findall(r"__shared__ __align__\(64\) \w+ (\w+)\[\d", source)


def doubler(elements):
    @tl.kernel
    def double(a):
        x = tl.load(a, 0, elements)
        x += x
        tl.store(a, 0, x)

    return double


def everything():
    """One kernel with awkward names, every cast, dynamic shared memory and random ops, to spare nvcc many runs."""
    (names, named), (casts, cast) = awkward(), every_cast()
    mixed, drawn = random_kernel(3, "int32", size=30), random_arguments(3, "int32")
    ends = np.cumsum([len(named), len(cast), len(drawn)])

    @tl.kernel
    def combined(*args):
        names(*args[: ends[0]])
        casts(*args[ends[0] : ends[1]])
        mixed(*args[ends[1] : ends[2]])
        tiles.softmax(*args[ends[2] :])

    return combined, [*named, *cast, *drawn, *arrays((16, 1024), (16, 1024))]


@pytest.mark.parametrize("barrier", [0, 1])
def test_emulator_sees_missing_sync(barrier):
    matmul = emulated(multiplier(slots=1))
    source = matmul.source(*FACTORS)
    assert (source.count("__syncthreads();"), source.level) == (2, "checked")
    assert re.findall(r"// (\w+) on a_tile", source) == ["WAR", "RAW"]
    matmul._natives = {
        key: without_line(native, "__syncthreads();", barrier) for key, native in matmul._natives.items()
    }
    result = matmul.verify(*FACTORS)
    assert (result.status, result.level) == ("mismatch", "generated")


def test_a_match_in_the_emulator_claims_no_more():
    matmul = emulated(multiplier())
    result = matmul.verify(*FACTORS)
    assert (result.status, result.level, matmul.source(*FACTORS).level) == ("match", "emulated", "emulated")
    assert matmul.source(*FACTORS) == compile_incore(multiplier(), target="cuda").source(*FACTORS)
    assert "dim3(2, 2)" in matmul.source(*FACTORS)


def test_shared_tile_stays_shared():
    assert shared_tiles(emulated(multiplier(size=2)).source(*FACTORS)) == ["a_tile", "b_tile"]


def test_register_limit():
    (a,) = arrays((4096,))
    assert "float x[16];" in emulated(doubler(16 * 128)).source(a)
    assert shared_tiles(emulated(doubler(16 * 128 + 1)).source(a)) == ["x"]


def test_dynamic_shared():
    (a,) = arrays((20_000,))
    static, dynamic = emulated(doubler(12 * 1024)), emulated(doubler(12 * 1024 + 1))
    assert "dynamic_shared" not in static.source(a)
    assert not shared_tiles(dynamic.source(a))
    assert re.search(r"CHECK\(cudaFuncSetAttribute\(.*, 49216\)\);\n.*arguments, 49216, ", dynamic.source(a))
    assert dynamic.verify(a).ok
    dynamic._natives = {
        key: without_line(native, "cudaFuncSetAttribute", 0) for key, native in dynamic._natives.items()
    }
    with pytest.raises(RuntimeError, match="invalid argument, from cudaLaunchKernel"):
        dynamic(a)
    with pytest.raises(tl.TileError, match="227 KiB"):
        emulated(doubler(60_000)).source(a)


def test_all_is_given_back_when_a_call_fails():
    (a,) = arrays((20_000,))
    (kernel := emulated(doubler(12 * 1024 + 1))).source(a)
    (right,) = kernel._natives.values()
    failing = without_line(right, "cudaFuncSetAttribute", 0)
    for native, leaks in ((right, 0), (failing, 0), (without_line(failing, "cudaFree(address)", 0), 1)):
        getattr(native.build(), native.entry)(ctypes.c_void_p(a.ctypes.data))
        assert native.build().emulator_taken() == leaks


def test_memory_that_threads_share_is_not_restrict():
    @tl.kernel
    def shift(a, c):
        tl.store(c, 1, tl.load(c, 0, 300) + tl.load(a, 0, 300))

    arguments = arrays((301,), (301,))
    assert re.findall(r"__restrict__ (\w+)", emulated(shift).source(*arguments)) == ["a"]
    assert emulated(shift).verify(*arguments).ok


def test_accumulator_counted_once():
    @tl.kernel
    def row_sums(a, c):
        acc = tl.fill((4, 1), 100, "float32")
        for k in tl.range(0, 600, 200):
            acc += tl.reduce(tl.load(a, (0, k), (4, 200)), "sum", 1)
        tl.store(c, (0, 0), acc)

    c = np.zeros((4, 1), "float32")
    emulated(row_sums)(np.ones((4, 600), "float32"), c)
    assert c.ravel().tolist() == [700] * 4


def test_awkward_names():
    kernel, arguments = awkward()
    assert emulated(kernel).verify(*arguments).ok
    assert re.findall(r"__restrict__ (\w+)", emulated(kernel).source(*arguments)) == [
        "int_",
        "threadIdx_",
        "stream",
        "stream_0",
    ]


def test_a_grid_after_a_store_runs_inside_one_block():
    @tl.kernel
    def spread(a, c, stores_first):
        bias = tl.load(a, (0, 0), (1, 20))
        if stores_first.shape[0] == 1:
            tl.store(c, (0, 0), bias)
        for i in tl.grid(0, 32, 8):
            tl.store(c, (i, 0), tl.load(c, (i, 0), (8, 20)) + bias)

    for length, blocks in ((2, "dim3(4)"), (1, "dim3(1)")):
        arguments = FACTORS[0], FACTORS[2], np.zeros(length, "float32")
        assert f"kernel, {blocks}" in emulated(spread).source(*arguments)
        assert emulated(spread).verify(*arguments).ok


@pytest.mark.parametrize("seed", range(100, 108))
def test_random_programs_give_the_interpreters_bits(seed):
    dtype = ["float32", "int32", "float64", "int64"][seed % 4]
    kernel = random_kernel(seed, dtype, size=16, cube=seed % 5 == 4, by_hand=seed % 3 == 0)
    result = emulated(kernel).verify(*random_arguments(seed, dtype))
    assert result.ok, result


def test_everything_at_once_in_the_emulator():
    kernel, arguments = everything()
    assert emulated(kernel).verify(*arguments).ok


@needs_nvcc
def test_nvcc_compiles_it():
    for kernel, arguments in (everything(), awkward()):
        assert compile_incore(kernel, target="cuda").build(*arguments).level == "compiled"


@needs_nvcc
@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_without_a_device_calling_raises():
    kernel, arguments = awkward()
    with pytest.raises(RuntimeError, match="cuda-emulated"):
        compile_incore(kernel, target="cuda")(*arguments)


@needs_gpu
def test_on_a_gpu():
    for kernel, arguments in (everything(), (multiplier(1), FACTORS), (adder(), arrays(*[(100, 128)] * 3))):
        assert compile_incore(kernel, target="cuda").verify(*arguments).level == "ran on GPU"
