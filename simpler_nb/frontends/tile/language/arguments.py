"""Derives a signature from the arguments of a tile kernel, and checks and copies those arguments."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from simpler_nb.frontends.tile.language.ir import GlobalTensor, Routine, RuntimeValue, Scalar, Signature, TileError
from simpler_nb.model.dtypes import BY_UPSTREAM_NAME, Array, DType

DTYPES = {
    name: BY_UPSTREAM_NAME["BFLOAT16"] if name == "bfloat16" else np.dtype(name)
    for name in ("float16", "bfloat16", "float32", "float64", "int8", "int32", "int64", "bool")
}
HALVES = (DTYPES["float16"], DTYPES["bfloat16"])  # each operation is made in float32, and rounded
SUPPORTED = f"Tile kernels compute with {', '.join(DTYPES)}"
_WEAK_DTYPES = ((bool, DTYPES["bool"]), (int, DTYPES["int64"]), (float, DTYPES["float64"]))


def signature_of(values: Sequence[Any], names: Sequence[str]) -> Signature:
    """Describe each argument by its type, shape and overlap with the others. Raise TileError if one is unsupported."""
    places = _places(values)
    return tuple(
        _tensor(position, value, name, *places[position]) if position in places else _scalar(position, value, name)
        for position, (value, name) in enumerate(zip(values, names, strict=True))
    )


def weak_dtype(value: Any) -> DType | None:
    """Return bool, int64 or float64 for a Python number of that kind, and None for anything else."""
    return next((dtype for kind, dtype in _WEAK_DTYPES if isinstance(value, kind)), None)


def number_kind(dtype: DType) -> str:
    """Return "f", "i" or "b" for a float, integer or bool dtype. Unlike `dtype.kind`, it gives "f" for bfloat16."""
    return "f" if dtype in HALVES else dtype.kind


def fits(value: int, dtype: DType) -> bool:
    """Return whether `value` is in the range of an integer dtype. Always true for other dtypes."""
    return dtype.kind != "i" or np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def check_values(routine: Routine, values: Sequence[Any]) -> None:
    """Raise TileError if the kernel stores to a read-only array, or a scalar is too large for its tile."""
    for tensor in routine.stored:
        if not values[tensor.position].flags.writeable:
            store = next(op for op in routine.ops if op.kind == "store" and op.tensor == tensor)
            raise TileError(f"`{routine.names[tensor]}` is read-only, and this line stores to it.", store.source)
    check_scalars(routine, values)


def check_scalars(routine: Routine, values: Sequence[Any]) -> None:
    """Raise TileError if a scalar argument is too large for the integer tile that it is combined with."""
    for op in routine.ops:
        for operand in op.operands:
            if isinstance(operand, RuntimeValue) and isinstance(operand.value, Scalar):
                value = values[operand.value.position]
                if not fits(value, operand.dtype):
                    name = routine.names[operand.value]
                    raise TileError(f"`{name}` is {value}, which does not fit this {operand.dtype} tile.", op.source)


def group_sizes(signature: Signature) -> dict[int, int]:
    """Return the number of bytes that each group of overlapping tensors spans."""
    sizes: dict[int, int] = {}
    for tensor in signature:
        if isinstance(tensor, GlobalTensor):
            sizes[tensor.group] = max(sizes.get(tensor.group, 0), tensor.byte_range[1])
    return sizes


def copy_values(signature: Signature, values: Sequence[Any]) -> list[Any]:
    """Return copies of the arguments that have the same strides, and overlap in the same way, as the originals."""
    memory = {group: np.zeros(size, np.uint8) for group, size in group_sizes(signature).items()}
    copies = list(values)
    for tensor in signature:
        if isinstance(tensor, GlobalTensor):
            original = values[tensor.position]
            copy: Array = np.ndarray(
                original.shape, tensor.dtype, memory[tensor.group], tensor.offset, original.strides
            )
            copy[...] = original
            copies[tensor.position] = copy
    return copies


def _places(values: Sequence[Any]) -> dict[int, tuple[int, int]]:
    """Group the arrays whose memory overlaps. Return each array's group and its byte offset in that group.

    A group is identified by the position of its first member.
    """
    arrays = {position: value for position, value in enumerate(values) if isinstance(value, np.ndarray)}
    places = {position: (position, 0) for position in arrays}
    groups: list[tuple[int, list[int]]] = []
    end = 0
    for (start, stop), position in sorted((byte_bounds(array), p) for p, array in arrays.items() if array.size):
        if start >= end:
            groups.append((start, []))
        groups[-1][1].append(position)
        end = max(end, stop)
    for lowest, members in groups:
        places.update({position: (min(members), arrays[position].ctypes.data - lowest) for position in members})
    return places


def _tensor(position: int, array: Array, name: str, group: int, offset: int) -> GlobalTensor:
    if array.dtype not in DTYPES.values():
        raise TileError(f"`{name}` has dtype {array.dtype}. {SUPPORTED}.")
    if array.ndim not in (1, 2):
        raise TileError(
            f"`{name}` has shape {array.shape}, but a tile kernel takes arrays with one or two axes. Reshape it."
        )
    if not array.flags.aligned:
        raise TileError(f"The elements of `{name}` are not aligned to their size. Pass a copy.")
    rows, columns = (1, *array.shape)[-2:]
    row_stride, column_stride = (stride // array.itemsize for stride in (0, *array.strides)[-2:])
    strides = (row_stride if rows > 1 and columns else 0, column_stride if columns > 1 and rows else 0)
    return GlobalTensor(position, DTYPES[array.dtype.name], (rows, columns), strides, array.ndim, group, offset)


def _scalar(position: int, value: Any, name: str) -> Scalar:
    if (dtype := weak_dtype(value)) is not None:
        if not fits(value, dtype):
            raise TileError(f"`{name}` is {value}, which does not fit in 64 bits.")
        return Scalar(position, dtype, weak=True)
    if isinstance(value, np.generic) and value.dtype in DTYPES.values() and value.dtype not in HALVES:
        return Scalar(position, value.dtype, weak=False)
    hint = " Give a graph's tensors to g.submit." if type(value).__name__ == "GlobalTensor" else ""
    raise TileError(
        f"`{name}` is a {type(value).__name__}. A tile kernel takes numpy arrays, Python numbers, and numpy scalars "
        f"of float32, float64, int8, int32, int64 or bool.{hint}"
    )
