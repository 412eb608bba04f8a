"""C++ for one CPU thread: what the source says, and that it gives the interpreter's bits."""

import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import simpler_nb as snb
from simpler_nb import tile as tl
from simpler_nb.codegen.native import CPU_FLAGS
from simpler_nb.examples import tiles
from simpler_nb.lowering import BuildError, compile_incore
from tests.lowering.tools import without_line
from tests.tile.kernels import adder, arrays, awkward, every_cast, multiplier, random_arguments, random_kernel

SQUARES = arrays((128, 128), (128, 128), (128, 128))


def restricted(source):
    return re.findall(r"__restrict__ (\w+)", source)


def test_the_source_has_the_users_names_loops_and_lines():
    source = compile_incore(adder()).source(*SQUARES)
    assert "for (index_t i = 0; i < 128; i += 32)" in source
    assert re.search(r"// line \d+: x = tl.load\(a, \(i, 0\), \(rows, columns\)\)", source)
    assert "x[i_slot][row][col] = a[a_at(i + row, col)];" in source
    assert "cuda" not in source.lower()
    assert source.level == "generated"


def test_aliased_view_not_restrict():
    a, b, c = arrays((64, 128), (64, 128), (64, 128))
    vadd = compile_incore(adder())
    assert restricted(vadd.source(a, b, a)) == ["b"]
    assert restricted(vadd.source(a[:32], a[16:48], c[:32])) == ["a", "b", "c"]
    assert restricted(vadd.source(a[:32], b[:32], a[32:])) == ["a", "b", "c"]
    assert restricted(compile_incore(adder(), restrict=False).source(a, b, c)) == []
    expected = a + b
    assert vadd.verify(a, b, a).ok
    vadd(a, b, a)
    np.testing.assert_array_equal(a, expected)


def test_int32_counts_elements():
    def reaching(last):
        return as_strided(np.zeros(1, "float32"), (2, 128), (4 * (last - 127), 4))

    out = np.zeros((2, 128), "float32")
    narrow = compile_incore(adder(), index="int32")
    assert "using index_t = int32_t" in narrow.source(reaching(2**31 - 1), out, out)
    with pytest.raises(tl.TileError, match=r"offset in `a` reaches 2,147,483,648"):
        narrow.source(reaching(2**31), out, out)
    assert f"row * {2**31 - 127}" in compile_incore(adder(), index="int64").source(reaching(2**31), out, out)


def test_int32_counts_the_step_past_the_bound():
    @tl.kernel
    def far(a):
        for _ in tl.range(0, 2**31 - 1, 2**30):
            tl.load(a, (0, 0), (1, 1))

    with pytest.raises(tl.TileError, match="loop's variable reaches 2,147,483,648"):
        compile_incore(far, index="int32").source(SQUARES[0])


@pytest.mark.parametrize("extent", [7, 8])
def test_step_misses_bound(extent):
    a, b, c = arrays(*[(extent, 4)] * 3)
    compile_incore(adder(rows=2, columns=4))(a, b, c)
    np.testing.assert_array_equal(c, a + b)


def test_aligned_new_matches_delete(tmp_path):
    source = compile_incore(adder(slots=1, rows=128)).source(*SQUARES)
    assert source.count("::operator new[](65536, std::align_val_t{64})") == 3
    assert "operator new" not in compile_incore(adder(slots=1)).source(*SQUARES)
    probe = "    if (reinterpret_cast<uintptr_t>(x) % 64) __builtin_trap();\n    ::operator delete[](x,"
    main = "int main() { static float a[16384], b[16384], c[16384]; vadd_kernel(a, b, c); }"
    (tmp_path / "main.cpp").write_text(source.replace("    ::operator delete[](x,", probe) + main)
    flags = [flag for flag in CPU_FLAGS if flag not in ("-shared", "-O2")]
    built = subprocess.run(
        ["c++", *flags, "-fsanitize=address", "-Wall", "-Werror", "main.cpp"], cwd=tmp_path, capture_output=True
    )
    if b"asan" in built.stderr:
        pytest.skip("AddressSanitizer is not installed")
    assert built.returncode == 0, built.stderr
    ran = subprocess.run(["./a.out"], cwd=tmp_path, capture_output=True)
    assert (ran.returncode, ran.stderr) == (0, b"")


def test_literal_tile_promoted():
    @tl.kernel
    def totals(a, c):
        for i in tl.range(4):
            bias = tl.fill((1, 8), 0.1, "float32")
            acc = tl.fill((1, 8), 0, "float32")
            acc += tl.load(a, (i, 0), (1, 8)) + bias
            tl.store(c, (i, 0), acc)

    compiled = compile_incore(totals)
    before, inside = compiled.source(*SQUARES[:2]).split("for (index_t i")
    assert "static const float bias = 0.1f;" in before
    assert "acc[0][col] = 0.0f;" in inside
    assert "bias =" not in inside
    assert compiled.verify(*SQUARES[:2]).ok


def test_literals_round_trip():
    floats = [-0.0, np.inf, -np.inf, np.nan, 0.1, 1e-45, 5e-324, 3.4028235e38, 16777216, 1 / 3]
    tables = [np.array(floats, "float32"), np.array(floats), np.array([-(2**31), 2**31 - 1], "int32")]
    tables += [np.array([-(2**63), 2**63 - 1, 1]), np.array([True, False])]

    @tl.kernel
    def emit(*outs):
        for out, table in zip(outs, tables, strict=True):
            tl.store(out, 0, tl.const(table))

    outs = [np.zeros_like(table) for table in tables]
    compile_incore(emit)(*outs)
    assert [out.tobytes() for out in outs] == [table.tobytes() for table in tables]


def test_every_cast_gives_the_interpreters_bits():
    kernel, arguments = every_cast()
    result = compile_incore(kernel).verify(*arguments)
    assert result.ok
    assert result.exact


def test_exp_is_within_two_units_in_the_last_place():
    x = np.concatenate([np.linspace(-110, 95, 4090), [np.nan, np.inf, -np.inf, 1e30, -1e30, -0.0]]).astype("float32")
    got = np.zeros_like(x)
    compile_incore(tl.kernel(lambda a, c: tl.store(c, 0, tl.exp(tl.load(a, 0, a.shape)))))(x, got)
    with np.errstate(over="ignore"):
        want = np.exp(x.astype("float64")).astype("float32")
    np.testing.assert_array_equal(np.isnan(got), np.isnan(x))
    assert np.abs(got.view("int32").astype(int) - want.view("int32"))[~np.isnan(x)].max() <= 2


def test_knobs_keep_results():
    arguments = arrays((20, 50), (50, 33), (20, 33))
    results = set()
    for index, restrict in itertools.product(["int32", "int64"], [True, False]):
        result = compile_incore(multiplier(), index=index, restrict=restrict).verify(*arguments)
        assert (result.status, result.level) == ("match", "ran on CPU")
        results.add(result.values["c"].tobytes())
    assert len(results) == 1
    explicit = compile_incore(multiplier(), target="cpu", index="int64", restrict=True)
    assert explicit.source(*arguments) == compile_incore(multiplier()).source(*arguments)


@pytest.mark.parametrize("target", ["cpu", "cuda-emulated"])
@pytest.mark.parametrize(("dtype", "wide"), [("float16", "float32"), ("bfloat16", "float32"), ("int8", "int32")])
def test_the_narrow_dtypes_give_the_interpreters_bits(target, dtype, wide):
    @tl.kernel
    def both(a, b, out, scale, c):
        random_kernel(7, dtype, size=30)(a, b, out, scale)
        tl.store(c, (0, 0), tl.load(a, (0, 0), (8, 8)) @ tl.load(b, (0, 0), (8, 8)))

    result = compile_incore(both, target).verify(*random_arguments(1, dtype), np.zeros((8, 8), wide))
    assert result.ok and result.exact, result


@pytest.mark.parametrize("seed", range(16))
def test_random_programs_give_the_interpreters_bits(seed):
    dtype = ["float32", "int32", "float64", "int64"][seed % 4]
    kernel = random_kernel(seed, dtype, size=16, cube=seed % 5 == 4, by_hand=seed % 3 == 0)
    result = compile_incore(kernel, index="int32" if seed % 3 else "int64").verify(*random_arguments(seed, dtype))
    assert result.ok, result


def test_a_compiled_kernel_is_a_task_and_can_cross_to_another_process():
    vadd = compile_incore(adder())
    g = snb.Graph()
    a, b = map(g.tensor, SQUARES[:2])
    c = g.submit(vadd, snb.Input(a), snb.Input(b), snb.New(a.shape)).output
    np.testing.assert_array_equal(g.run()[c], SQUARES[0] + SQUARES[1])
    assert g.check().ok
    assert cloudpickle.loads(cloudpickle.dumps(vadd)).verify(*SQUARES).ok


def test_a_cast_to_float16_after_exp_is_no_false_alarm():
    scores, peak, total = arrays((512, 64), (512, 1), (512, 1))
    result = compile_incore(tiles.softmax_prepare).verify(scores, scores.astype("float16"), peak, total, 0.1)
    assert (result.status, result.exact) == ("match", False)


def test_awkward_names_stay_harmless():
    kernel, arguments = awkward()
    assert compile_incore(kernel).verify(*arguments).ok
    assert "<script>" not in compile_incore(kernel).source(*arguments)._repr_html_()


def test_verify_sees_a_wrong_source_and_claims_nothing_about_no_data():
    compiled = compile_incore(multiplier())
    arguments = arrays((16, 16), (16, 16), (16, 16))
    compiled.source(*arguments)
    compiled._natives = {key: without_line(native, "c[c_at", 0) for key, native in compiled._natives.items()}
    for native in compiled._natives.values():
        at = max(at for at, (text, _) in enumerate(native.code.lines) if "++col" in text)
        native.code.lines.insert(at + 1, ("c[c_at(row, col)] = row == 3 ? 0 : acc[row][col];", None))
    result = compiled.verify(*arguments)
    assert (result.status, result.level) == ("mismatch", "compiled")
    assert "rows 3:4" in result.mismatches["c"]
    assert compile_incore(tl.kernel(lambda a: None)).verify(SQUARES[0]).status == "unknown"


def test_cache_reuse(tmp_path):
    log, wrapper = tmp_path / "builds", tmp_path / "logged c++"
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in *--version*) ;; *) echo >> "{log}";; esac\nexec c++ "$@"\n')
    wrapper.chmod(0o755)
    script = (
        "from simpler_nb.lowering import compile_incore; from tests.tile.kernels import adder, arrays;"
        "assert compile_incore(adder()).verify(*arrays(*[(32, 128)] * 3)).ok"
    )

    def builds(*commands):
        log.write_text("")
        environments = [os.environ | {"CXX": command, "XDG_CACHE_HOME": str(tmp_path)} for command in commands]
        root = Path(__file__).parents[2]
        running = [subprocess.Popen([sys.executable, "-c", script], env=env, cwd=root) for env in environments]
        assert [process.wait() for process in running] == [0] * len(commands)
        return len(log.read_text())

    compiler = f'"{wrapper}"'
    assert builds(compiler, compiler) >= 1
    assert builds(compiler) == 0
    (entry,) = (path for path in tmp_path.glob("*/builds/*") if path.is_file() and not path.suffix)
    entry.write_text("damaged")
    assert builds(compiler, f"{compiler} -g") == 2


def test_a_missing_or_failing_compiler_is_explained(monkeypatch):
    a, b, c = arrays(*[(32, 128)] * 3)
    untouched = c.copy()
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "vadd_kernel" in compile_incore(adder()).source(a, b, c)
    with pytest.raises(BuildError, match=r"no-such-compiler.*Install a C\+\+17 compiler"):
        compile_incore(adder())(a, b, c)
    monkeypatch.setenv("CXX", "c++ -Dindex_t=")
    with pytest.raises(BuildError, match=r"(?s)c\+\+ -Dindex_t= .*-fwrapv.*error"):
        compile_incore(adder())(a, b, c)
    np.testing.assert_array_equal(c, untouched)


def test_bad_options_are_named():
    with pytest.raises(TypeError, match=r"@tl\.kernel"):
        compile_incore(np.add)
    with pytest.raises(ValueError, match="'cuda-emulated'"):
        compile_incore(adder(), target="gpu")
    with pytest.raises(ValueError, match="int64"):
        compile_incore(adder(), index="int16")
    with pytest.raises(TypeError, match="restrict must be"):
        compile_incore(adder(), restrict="always")
