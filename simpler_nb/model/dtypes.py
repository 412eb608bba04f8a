"""The runtime's element types, their upstream names, and the poison that fills unwritten memory."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]
DType: TypeAlias = np.dtype[Any]

HAS_ML_DTYPES = find_spec("ml_dtypes") is not None  # a live site may lack it


def _small_float(name: str, size: int) -> DType:
    """Return a type of ml_dtypes. Without that package, return a stand-in that has only the type's name and size."""
    return np.dtype(getattr(import_module("ml_dtypes"), name) if HAS_ML_DTYPES else [(name, f"u{size}")])


BY_UPSTREAM_NAME: dict[str, DType] = {
    "FLOAT32": np.dtype("float32"),
    "FLOAT16": np.dtype("float16"),
    "BFLOAT16": _small_float("bfloat16", 2),
    "INT8": np.dtype("int8"),
    "INT16": np.dtype("int16"),
    "INT32": np.dtype("int32"),
    "INT64": np.dtype("int64"),
    "UINT8": np.dtype("uint8"),
    "UINT16": np.dtype("uint16"),
    "UINT32": np.dtype("uint32"),
    "UINT64": np.dtype("uint64"),
    "BOOL": np.dtype("bool"),
    "FP8E4M3FN": _small_float("float8_e4m3fn", 1),
    "FP8E8M0": _small_float("float8_e8m0fnu", 1),
    "FP4E2M1": np.dtype([("packed", "uint8")]),  # two 4-bit values in each element
}
UPSTREAM_NAME = {dtype: name for name, dtype in BY_UPSTREAM_NAME.items()}
_STAND_INS = {} if HAS_ML_DTYPES else {d.names[0]: d for d in UPSTREAM_NAME if d.names and d.names != ("packed",)}

# Floats get a NaN that arithmetic does not produce by itself; everything else gets 0xA5 bytes.
_NAN_BITS = {"FLOAT32": 0x7FDEAD5A, "FLOAT16": 0x7EAD, "BFLOAT16": 0x7FDE, "FP8E4M3FN": 0xFF, "FP8E8M0": 0xFF}


@cache
def as_dtype(spec: Any) -> DType:
    """The runtime's dtype for a numpy dtype or an upstream name."""
    if isinstance(spec, str) and (named := BY_UPSTREAM_NAME.get(spec.upper(), _STAND_INS.get(spec))) is not None:
        return usable(named)
    try:
        dtype = np.dtype(spec).newbyteorder("=")
    except TypeError:
        dtype = np.dtype(object)
    if dtype in UPSTREAM_NAME:
        return BY_UPSTREAM_NAME[UPSTREAM_NAME[dtype]]
    if dtype == np.float64:
        raise TypeError('The runtime has no float64. Use dtype="float32", or convert with .astype("float32").')
    raise TypeError(f"The runtime has no dtype {spec!s}. It has {', '.join(map(str.lower, BY_UPSTREAM_NAME))}.")


def why_unusable(dtype: DType) -> str:
    """Say what is missing for values of this type, or return "" if nothing is."""
    is_stand_in = dtype in _STAND_INS.values()
    return f"{dtype_label(dtype)} needs the package ml_dtypes, which is not installed here" if is_stand_in else ""


def usable(dtype: DType) -> DType:
    """Return the type, or raise TypeError if its values cannot be worked with here."""
    if reason := why_unusable(dtype):
        raise TypeError(f"{reason}. Use float16 or float32, or run this where simpler-nb is fully installed.")
    return dtype


def dtype_label(dtype: DType) -> str:
    """Return the name that messages use for a type."""
    if dtype.names:
        return "fp4e2m1" if dtype.names == ("packed",) else dtype.names[0]
    return dtype.name


def is_float(dtype: DType) -> bool:
    """Whether this is a type of floats. Numpy does not count bfloat16 as one."""
    return dtype.kind not in "iub"


def finite_range(dtype: DType) -> tuple[float, float]:
    """Return the least and the greatest finite value of a type of numbers."""
    if dtype.kind in "iu":
        return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)
    limits = (import_module("ml_dtypes") if HAS_ML_DTYPES else np).finfo(dtype)
    return float(limits.min), float(limits.max)


def read_only(array: Array) -> Array:
    """Mark an array as read-only, and return it."""
    array.flags.writeable = False
    return array


def bits(array: Array) -> Array:
    """View an array as unsigned integers, so that a NaN equals itself in comparisons."""
    return array.view(f"u{array.itemsize}")


@cache
def poison_bits(dtype: DType) -> int:
    """Return the bit pattern that the model puts in unwritten memory of this type."""
    return _NAN_BITS.get(UPSTREAM_NAME.get(dtype, ""), int.from_bytes(b"\xa5" * dtype.itemsize))


def poisoned(shape: int | tuple[int, ...], dtype: DType) -> Array:
    """Make an array that is full of poison."""
    return np.full(shape, poison_bits(dtype), f"u{dtype.itemsize}").view(dtype)


def is_poison(array: Array) -> Mask:
    """Return a mask of the elements that hold poison. They need not be unwritten: a kernel can write those bits."""
    return np.asarray(bits(array) == poison_bits(array.dtype))


def widen(array: Array) -> NDArray[np.float64]:
    """Convert to float64, in which values of every type can be subtracted and summed."""
    usable(array.dtype)
    with np.errstate(invalid="ignore"):
        return (bits(array) if array.dtype.names else array).astype(np.float64)
