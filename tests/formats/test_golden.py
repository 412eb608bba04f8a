import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import simpler_nb as snb
from simpler_nb import Output
from simpler_nb.formats.golden import read_golden
from tests.kernels import fill, zeros


def save_pt(path, arrays):
    torch = pytest.importorskip("torch")
    torch.save({name: torch.from_numpy(array) for name, array in arrays.items()}, path)


WRITERS = {
    "golden.npz": lambda path, arrays: np.savez(path, **arrays),
    "out.npy": lambda path, arrays: np.save(path, arrays["out__out"]),
    "golden.safetensors": lambda path, arrays: safetensors.numpy.save_file(arrays, path),
    "golden.pt": save_pt,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("offset", "status"), [(0, "match"), (1, "mismatch")])
def test_golden_files(folder, example, run, tmp_path, name, offset, status):
    WRITERS[name](tmp_path / name, {"out__out": example.golden["out"] + offset, "in__out": np.zeros(64)})
    for subject in (run, snb.load(folder.path)):
        assert subject.compare(tmp_path / name, rtol=1e-4, atol=1e-4).status == status


def test_safetensors_keep_bfloat16(tmp_path):
    safetensors.numpy.save_file({"x": np.array([1.5, -2], ml_dtypes.bfloat16)}, tmp_path / "g.safetensors")
    assert read_golden(tmp_path / "g.safetensors")["x"].astype(float).tolist() == [1.5, -2]


def test_bad_golden_files(run, tmp_path):
    np.savez(tmp_path / "pickled.npz", out=np.array([{}], object))
    np.save(tmp_path / "out.npy", np.zeros(4, ml_dtypes.bfloat16))
    (tmp_path / "cut.safetensors").write_bytes(b"\xff" * 20)
    for name, message in (
        ("pickled.npz", "allow_pickle"),
        ("out.npy", "lost its dtype"),
        ("cut.safetensors", "header"),
        ("none.npz", "no golden file"),
    ):
        with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
            run.compare(tmp_path / name)


def test_an_ambiguous_name_is_refused_with_the_candidates(as_upstream):
    g = snb.Graph()
    for value in (1, 2):
        g.submit(fill, Output(zeros(g, 4)), value)
    capture = snb.load(as_upstream(g.run()).path)
    with pytest.raises(ValueError, match=r"(?s)r0t0:0 \(fill\) and r0t1:0 \(fill\).*--bind y=r0t0:0"):
        capture.compare({"y": [2] * 4})
    assert capture.compare({"y": [2] * 4}, bind={"y": ("r0t1", 0)}).ok
    assert capture.compare({"y": [2] * 5}).status == "unknown"
