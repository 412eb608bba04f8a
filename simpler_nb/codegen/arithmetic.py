"""Generates the C++ for single elements: types, literals, and expressions that match the interpreter bit for bit."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from simpler_nb.frontends.tile.language.arguments import HALVES
from simpler_nb.frontends.tile.language.listing import SYMBOLS
from simpler_nb.frontends.tile.language.values import COMPARISONS
from simpler_nb.model.dtypes import DType

_FLOAT = np.dtype("float32")
TYPES = {
    "float16": "float16",
    "bfloat16": "bfloat16",
    "float32": "float",
    "float64": "double",
    "int8": "int8_t",
    "int32": "int32_t",
    "int64": "int64_t",
    "bool": "bool",
}

# INLINE stands for the target's way to declare a helper function.
HELPERS = {
    "float16": "struct float16 { uint16_t bits; };  // for storage only",
    "from_float16": """\
INLINE float from_float16(float16 x) {
    const int exponent = x.bits >> 10 & 31, fraction = x.bits & 1023;
    const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                     : exponent == 0  ? fraction * 0x1p-24f
                                      : (1024 + fraction) * 0x1p-25f * (1 << exponent);
    return x.bits >> 15 ? -size : size;
}""",
    "to_float16": """\
INLINE float16 to_float16(double x) {  // to nearest, ties to even
    const double size = std::fabs(x);
    const int sign = std::signbit(x) ? 0x8000 : 0;
    if (!(size < 65520.0)) return {uint16_t(x != x ? 0x7e00 : sign | 0x7c00)};
    const int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
    return {uint16_t(sign | (((exponent + 14) << 10) + int(std::rint(std::ldexp(size, 10 - exponent)))))};
}""",
    "bfloat16": "struct bfloat16 { uint16_t bits; };  // for storage only",
    "from_bfloat16": """\
INLINE float from_bfloat16(bfloat16 x) {
    const uint32_t bits = uint32_t(x.bits) << 16;
    float wide;
    memcpy(&wide, &bits, sizeof wide);
    return wide;
}""",
    "to_bfloat16": """\
INLINE bfloat16 to_bfloat16(float x) {  // to nearest, ties to even
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return {uint16_t(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}""",
    "exp_float": """\
template <class To, class From> INLINE To same_bits(From x) { To y; std::memcpy(&y, &x, sizeof y); return y; }
// e^x = 2^k * e^r, to about one unit in the last place. Unlike a call to std::exp, the compiler can vectorise it.
INLINE float exp_float(float x) {
    const int32_t bits = same_bits<int32_t>(x), size = bits & INT32_MAX, limit = same_bits<int32_t>(104.0f);
    x = same_bits<float>(bits - ((size - limit) & -((size > limit) & (x == x))));  // beyond, it is 0 or infinite
    const float rounder = 0x1.8p23f, shifted = x * 1.44269504f + rounder, k = shifted - rounder;
    const float r = (x - k * 0x1.62e4p-1f) - k * 0x1.7f7d1cp-20f;  // ln 2, in two parts
    const float s = r * r;
    const float high = (1 / 24.0f + r * (1 / 120.0f)) + s * (1 / 720.0f + r * (1 / 5040.0f));
    const float tail = (1 / 2.0f + r * (1 / 6.0f)) + s * high;  // of Taylor's series
    const uint32_t biased = same_bits<uint32_t>(shifted) - same_bits<uint32_t>(rounder) + 254, half = biased / 2;
    return (1 + (r + s * tail)) * same_bits<float>(half << 23) * same_bits<float>((biased - half) << 23);
}""",
    "maximum": "template <class T> INLINE T maximum(T x, T y) { return x >= y || x != x ? x : y; }  // keeps NaN",
    "minimum": "template <class T> INLINE T minimum(T x, T y) { return x <= y || x != x ? x : y; }  // keeps NaN",
    "saturate": """\
template <class To, class From> INLINE To saturate(From x) {
    const To high = To(~0ull >> (65 - 8 * sizeof(To))), low = -high - 1;
    return x != x ? 0 : x >= From(high) ? high : x <= From(low) ? low : To(x);
}""",
    **{
        f"wrapping_{kind}": f"template <class T> INLINE T wrapping_{kind}(T x, T y) "
        f"{{ return T(uint64_t(x) {SYMBOLS[kind]} uint64_t(y)); }}"
        for kind in ("add", "sub", "mul")
    },
}


def c_type(dtype: DType) -> str:
    """Return the name of the C++ type for a dtype."""
    return TYPES[dtype.name]


def literal(value: Any) -> str:
    """Return a C++ expression with exactly the type and the value of a numpy scalar."""
    dtype = value.dtype
    if dtype in HALVES:
        return f"{dtype.name}{{{int(value.view(np.uint16)):#06x}}}"
    if dtype.kind == "b":
        return "true" if value else "false"
    if dtype.kind == "i":
        text = f"{dtype.name.upper()}_MIN" if value == np.iinfo(dtype).min else str(value)
        return text if dtype == np.int32 else f"{c_type(dtype)}({text})"
    if not np.isfinite(value):
        text = ("-" if np.signbit(value) else "") + ("NAN" if np.isnan(value) else "INFINITY")
        return text if dtype == np.float32 else f"double({text})"
    usual = value == 0 or 1e-4 <= abs(value) < 1e15
    digits = np.format_float_positional(value, trim="0") if usual else np.format_float_scientific(value, trim="0")
    return digits + ("f" if dtype == np.float32 else "")


class Arithmetic:
    """Builds C++ expressions, and remembers which helper functions they call.

    CUDA (`device`) has no -fwrapv option, so there integer overflow is made to wrap by computing with unsigned
    integers.
    """

    def __init__(self, device: bool) -> None:
        self._device = device
        self._used: set[str] = set()

    def helpers(self) -> Iterable[str]:
        """Return the definitions of the helper functions and types that have been used so far."""
        inline = "__device__ inline" if self._device else "inline"
        return [text.replace("INLINE", inline) for name, text in HELPERS.items() if name in self._used]

    def type(self, dtype: DType) -> str:
        """Return the C++ type for a dtype, and remember that its definition is needed."""
        self._used.add(c_type(dtype))
        return c_type(dtype)

    def apply(self, kind: str, dtype: DType, *x: str) -> str:
        """Return the expression for an elementwise operation on operands of type `dtype`.

        The operands `x` are inserted as they are, so each must be safe to use without brackets.
        """
        if dtype in HALVES and kind not in ("where", "copy", "fill", "fma"):
            wide = self.apply(kind, _FLOAT, *(self.convert(each, dtype, _FLOAT) for each in x))
            return wide if kind in COMPARISONS else self.retype(wide, dtype)
        wraps = self._device and dtype.kind == "i"
        match kind:
            case "add" | "sub" | "mul" if wraps:
                return self._call(f"wrapping_{kind}", *x)
            case "neg":
                return self.apply("sub", dtype, literal(dtype.type(0)), x[0]) if wraps else f"-{x[0]}"
            case "abs":
                return (
                    f"std::fabs({x[0]})"
                    if dtype.kind == "f"
                    else f"{x[0]} < 0 ? {self.apply('neg', dtype, *x)} : {x[0]}"
                )
            case "fma":
                return self.apply("add", dtype, self.apply("mul", dtype, x[0], x[1]), x[2])
            case "not":
                return f"{'!' if dtype.kind == 'b' else '~'}{x[0]}"
            case "where":
                return f"{x[0]} ? {x[1]} : {x[2]}"
            case "maximum" | "minimum":
                return self._call(kind, *x)
            case "exp" if dtype == np.float32 and not self._device:
                return self._call("exp_float", *x)
            case "exp" | "log" | "sqrt" | "tanh":
                return f"std::{kind}({x[0]})"
            case "copy" | "fill":
                return x[0]
        return f"{x[0]} {SYMBOLS[kind]} {x[1]}"

    def convert(self, x: str, source: DType, target: DType) -> str:
        """Return the expression that casts `x` as `tl.cast` does, clamping it to the range of an integer target."""
        if source == target:
            return x
        if source in HALVES:
            return self.convert(self._call(f"from_{source.name}", x), _FLOAT, target)
        if target.kind == "i" and (source.kind == "f" or source.itemsize > target.itemsize):
            self._used.add("saturate")
            return f"saturate<{c_type(target)}>({x})"
        return self.retype(x, target)

    def retype(self, x: str, target: DType) -> str:
        """Return the expression that converts `x` to `target` without clamping, for a value that is known to fit."""
        return self._call(f"to_{target.name}", x) if target in HALVES else f"{c_type(target)}({x})"

    def _call(self, helper: str, *arguments: str) -> str:
        self._used.update([helper, helper.partition("_")[2]] if helper.endswith("float16") else [helper])
        return f"{helper}({', '.join(arguments)})"
