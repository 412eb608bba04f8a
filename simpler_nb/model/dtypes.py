"""The runtime's element types, their upstream names, and the poison that fills unwritten memory."""

from functools import cache
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]
DType: TypeAlias = np.dtype[Any]

BY_UPSTREAM_NAME: dict[str, DType] = {
    "FLOAT32": np.dtype("float32"),
    "FLOAT16": np.dtype("float16"),
    "BFLOAT16": np.dtype(ml_dtypes.bfloat16),
    "INT8": np.dtype("int8"),
    "INT16": np.dtype("int16"),
    "INT32": np.dtype("int32"),
    "INT64": np.dtype("int64"),
    "UINT8": np.dtype("uint8"),
    "UINT16": np.dtype("uint16"),
    "UINT32": np.dtype("uint32"),
    "UINT64": np.dtype("uint64"),
    "BOOL": np.dtype("bool"),
    "FP8E4M3FN": np.dtype(ml_dtypes.float8_e4m3fn),
    "FP8E8M0": np.dtype(ml_dtypes.float8_e8m0fnu),
    "FP4E2M1": np.dtype([("packed", "uint8")]),  # two 4-bit values in each element
}
UPSTREAM_NAME = {dtype: name for name, dtype in BY_UPSTREAM_NAME.items()}

# Floats get a NaN that arithmetic does not produce by itself; everything else gets 0xA5 bytes.
_NAN_BITS = {"FLOAT32": 0x7FDEAD5A, "FLOAT16": 0x7EAD, "BFLOAT16": 0x7FDE, "FP8E4M3FN": 0xFF, "FP8E8M0": 0xFF}


@cache
def as_dtype(spec: Any) -> DType:
    """The runtime's dtype for a numpy dtype or an upstream name."""
    if isinstance(spec, str) and spec.upper() in BY_UPSTREAM_NAME:
        return BY_UPSTREAM_NAME[spec.upper()]
    try:
        dtype = np.dtype(spec).newbyteorder("=")
    except TypeError:
        dtype = np.dtype(object)
    if dtype in UPSTREAM_NAME:
        return BY_UPSTREAM_NAME[UPSTREAM_NAME[dtype]]
    if dtype == np.float64:
        raise TypeError('The runtime has no float64. Use dtype="float32", or convert with .astype("float32").')
    raise TypeError(f"The runtime has no dtype {spec!s}. It has {', '.join(map(str.lower, BY_UPSTREAM_NAME))}.")


def dtype_label(dtype: DType) -> str:
    """Return the name that messages use for a type."""
    return "fp4e2m1" if dtype.names else dtype.name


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
    """Mark the elements that hold poison. A kernel can write the same bits, so this does not prove them unwritten."""
    return np.asarray(bits(array) == poison_bits(array.dtype))


def widen(array: Array) -> NDArray[np.float64]:
    """Convert to float64, in which values of every type can be subtracted and summed."""
    with np.errstate(invalid="ignore"):
        return (bits(array) if array.dtype.names else array).astype(np.float64)
