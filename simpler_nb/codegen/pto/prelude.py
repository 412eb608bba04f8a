"""The lines that a real kernel starts with, and the C++ names of types and numbers."""

import numpy as np

from simpler_nb.model.dtypes import Array, DType, dtype_label
from simpler_nb.targets.target import Spellings

ENTRY = 'extern "C" __aicore__ void kernel_entry(__gm__ int64_t *args)'
# What the lines below define, and the lower-case names of PTO and upstream that a kernel uses.
NAMES = (
    *("args", "pto", "half", "set_flag", "wait_flag", "pipe_barrier", "from_u64", "first_element", "TensorArgument"),
    *("Tile", "Shape", "Stride", "Window", "Block", "Column", "Staged"),
    *("block_index", "block_count", "block_lane", "at_most"),
)
ALIASES = {
    "Window": """// A part of a tensor in global memory, whose rows start `Pitch` elements apart.
template <typename T, int Rows, int Columns, int Pitch, Layout Order = Layout::ND>
using Window = GlobalTensor<T, Shape<1, 1, 1, Rows, Columns>, Stride<1, 1, 1, Pitch, 1>, Order>;""",
    "Block": """// A tile in the vector core's memory. Instructions use only its valid rows and columns.
template <typename T, int Rows, int Columns, int ValidRows = Rows, int ValidColumns = Columns,
          PadValue Pad = PadValue::Null>
using Block =
    Tile<TileType::Vec, T, Rows, Columns, BLayout::RowMajor, ValidRows, ValidColumns, SLayout::NoneBox, 512, Pad>;""",
    "Column": """// A tile of one column. Its elements lie next to each other, so it can also be used as one row.
template <typename T, int Rows, int ValidRows = Rows>
using Column = Tile<TileType::Vec, T, Rows, 1, BLayout::ColMajor, ValidRows, 1>;""",
    "Staged": """// A tile in the cube core's staging memory, from where it is moved to the multiplier.
template <typename T, int Rows, int Columns, int ValidRows = Rows, int ValidColumns = Columns>
using Staged = Tile<TileType::Mat, T, Rows, Columns, BLayout::ColMajor, ValidRows, ValidColumns, SLayout::RowMajor>;""",
    "at_most": """static __aicore__ inline int at_most(int limit, int64_t length) {
    return length < limit ? length : limit;
}""",
}
_TYPES = {"float32": "float", "float16": "half", "bfloat16": "bfloat16_t", "bool": "bool"}


def includes(spellings: Spellings, with_blocks: bool = False) -> str:
    """Return the includes of a kernel, and the function that finds a tensor argument's elements."""
    namespace = spellings.tensor_namespace.replace("{runtime}", "tmr")  # a kernel gets the same 128 bytes from both
    blocks = '#include "intrinsic.h"\n' if with_blocks else ""
    return f"""#include <cstdint>
#include <limits>
#include <pto/pto-inst.hpp>

{blocks}#include "tensor.h"

#ifndef __gm__
#define __gm__
#endif
#ifndef __aicore__
#define __aicore__ [aicore]
#endif

using namespace pto;
using TensorArgument = {f"{namespace}Tensor" if namespace else spellings.tensor};

template <typename T>
static __aicore__ inline __gm__ T *first_element(int64_t argument) {{
    auto *tensor = reinterpret_cast<__gm__ TensorArgument *>(argument);
    return reinterpret_cast<__gm__ T *>(tensor->buffer.addr) + tensor->start_offset;
}}"""


def element_type(dtype: DType) -> str:
    """Return the C++ type of a tensor's elements. A type that PTO has no plain name for is given as its bytes."""
    return f"{dtype.name}_t" if dtype.kind in "iu" else _TYPES.get(dtype_label(dtype), "uint8_t")


def literal(value: Array) -> str:
    """Return the C++ for one number, with its type."""
    kind, number = element_type(value.dtype), value.astype(np.float32)[0] if value.dtype.kind != "i" else value[0]
    if value.dtype.kind == "i":
        return str(number) if kind == "int32_t" else f"{kind}({number})"
    if np.isfinite(number):
        text = f"{number!s}f"
    else:
        sign = "-" if number < 0 else ""
        text = f"{sign}std::numeric_limits<float>::{'quiet_NaN' if np.isnan(number) else 'infinity'}()"
    return text if kind == "float" else f"{kind}({text})"
