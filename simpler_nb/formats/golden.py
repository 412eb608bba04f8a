"""Reads golden values from .npz, .npy, .safetensors and .pt files. No file is allowed to run code through pickle."""

import pickle
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from simpler_nb.formats.files import READ_ERRORS, File
from simpler_nb.model.dtypes import BY_UPSTREAM_NAME, UPSTREAM_NAME, Array, DType, usable

MAX_GOLDEN_BYTES = 8 << 30
_MAX_HEADER_BYTES = 100 << 20
_SAFETENSORS_DTYPES: dict[str, DType] = {
    "F64": np.dtype("<f8"),
    "F32": np.dtype("<f4"),
    "F16": np.dtype("<f2"),
    "BF16": BY_UPSTREAM_NAME["BFLOAT16"],
    "F8_E4M3": BY_UPSTREAM_NAME["FP8E4M3FN"],
    "F8_E8M0": BY_UPSTREAM_NAME["FP8E8M0"],
    "BOOL": np.dtype(bool),
    **{f"{kind}{8 * size}": np.dtype(f"<{kind.lower()}{size}") for kind in "IU" for size in (1, 2, 4, 8)},
}


class _Entry(msgspec.Struct):
    dtype: str
    shape: tuple[int, ...]
    data_offsets: tuple[int, int]


def read_golden(file: str | PathLike[str]) -> dict[str, Any]:
    """Return the arrays of a golden file by name. A single unnamed array is named after the file."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no golden file {path}.")
    if path.suffix.lower() not in _READERS:
        raise ValueError(
            f"{path.name}: the name of a golden file must end in .npz, .npy, .safetensors or .pt. "
            "To compare with a capture, pass its folder."
        )
    try:
        return _READERS[path.suffix.lower()](path)
    except Exception as error:  # each library has its own ways to reject a damaged file
        raise ValueError(f"{path.name} cannot be read as a {path.suffix} file: {error}") from None


def read_golden_member(file: File) -> dict[str, Any]:
    """Return the arrays of a golden file that is part of a capture, and so may be inside an archive."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, Path(file.name).name)
        if file.size > MAX_GOLDEN_BYTES:
            raise ValueError(f"{file.name} is larger than the limit of {MAX_GOLDEN_BYTES >> 30} GiB.")
        try:
            with file.open() as source, path.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        except READ_ERRORS as error:
            raise ValueError(f"{file.name} cannot be read: {error}") from None
        return {
            name: value.copy() if isinstance(value, np.ndarray) else value for name, value in read_golden(path).items()
        }


def as_array(value: Any, what: str) -> Array:
    """Convert a golden value to a numpy array of real numbers, or raise TypeError naming it as `what`."""
    if hasattr(value, "detach"):  # a torch tensor, whose small float types numpy does not know
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy()
    array = np.asarray(value)
    if array.dtype.kind == "V" and array.dtype not in UPSTREAM_NAME:
        raise TypeError(f"The golden value {what} has lost its dtype, as bfloat16 does in np.save. Save it as float32.")
    if array.dtype.kind not in "biufV":
        raise TypeError(f"The golden value {what} must hold real numbers, not {array.dtype}.")
    usable(array.dtype)
    return array


def _read_npz(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_GOLDEN_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_GOLDEN_BYTES >> 30} GiB")
    with np.load(path, allow_pickle=False) as arrays:
        return {name: arrays[name] for name in arrays}


def _read_npy(path: Path) -> dict[str, Any]:
    return {path.stem: np.lib.format.open_memmap(path, mode="r")}


def _read_safetensors(path: Path) -> dict[str, Any]:
    """Read a .safetensors file. The library's own numpy loader is not used, because it does not support fp8."""
    data = np.memmap(path, np.uint8, mode="r")
    header_end = 8 + int.from_bytes(data[:8].tobytes(), "little")
    if header_end > min(len(data), _MAX_HEADER_BYTES):
        raise ValueError("its header is cut off or too large")
    header = msgspec.json.decode(data[8:header_end].tobytes(), type=dict[str, Any])
    header.pop("__metadata__", None)
    arrays = {}
    for name, entry in msgspec.convert(header, dict[str, _Entry]).items():
        if entry.dtype not in _SAFETENSORS_DTYPES:
            raise ValueError(f"{name!r} has dtype {entry.dtype}, which is not supported")
        dtype, (start, stop) = _SAFETENSORS_DTYPES[entry.dtype], entry.data_offsets
        if start < 0 or header_end + stop > len(data) or stop - start != prod(entry.shape) * dtype.itemsize:
            raise ValueError(f"the data_offsets of {name!r} do not fit its shape or the file")
        arrays[name] = np.frombuffer(data[header_end + start : header_end + stop], dtype).reshape(entry.shape)
    return arrays


def _read_pt(path: Path) -> dict[str, Any]:
    try:
        import torch
    except ImportError:
        raise ValueError("reading it needs torch, which is not installed. Save the values as .npz instead") from None
    try:
        loaded = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(
            "it is damaged, or it holds objects other than tensors, which are not unpickled for safety"
        ) from None
    return {str(name): value for name, value in loaded.items()} if isinstance(loaded, Mapping) else {path.stem: loaded}


_READERS = {".npz": _read_npz, ".npy": _read_npy, ".safetensors": _read_safetensors, ".pt": _read_pt, ".pth": _read_pt}
