"""Watches a script compare its outputs, to learn the golden values and the tolerances without any file."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

_REMEMBERED = 256  # outputs, counted from the latest
_ASSERT_CLOSE_DEFAULTS = {
    "torch.float16": (1e-3, 1e-5),
    "torch.bfloat16": (1.6e-2, 1e-5),
    "torch.float32": (1.3e-6, 1e-5),
    "torch.float64": (1e-7, 1e-7),
}


class ReturnedOutput(NamedTuple):
    """What one dispatch left in one tensor. `value` is a copy, and `address` is where the script has the original."""

    dispatch: int
    name: str
    address: int
    value: Any


class Operands(NamedTuple):
    """Two things that the script compared. `ignores_nan` says that a NaN in `expected` accepts any value."""

    actual: Any
    expected: Any
    passed: bool
    rtol: float = 0.0
    atol: float = 0.0
    ignores_nan: bool = False
    is_custom: bool = False  # whether the script's own function decided, so that the tolerances may mean nothing


class Comparisons:
    """Calls `report` with the output, its golden value and the Operands, whenever the script compares an output."""

    def __init__(self, report: Callable[[ReturnedOutput, Any, Operands], None]) -> None:
        self.outputs: deque[ReturnedOutput] = deque(maxlen=_REMEMBERED)
        self._report, self._state = report, threading.local()
        self._golden: dict[tuple[int, str], Any] = {}

    def install(self) -> None:
        """Watch the functions of torch and numpy that compare whole tensors."""
        import torch

        for owner in (torch, torch.Tensor):
            self.watch(owner, "allclose", _close)
            self.watch(owner, "isclose", _close)
            self.watch(owner, "equal", _equal)
        self.watch(torch.testing, "assert_close", _assert_close)
        with contextlib.suppress(ImportError):
            import numpy

            self.watch(numpy, "allclose", _close)
            self.watch(numpy, "array_equal", _equal)
            self.watch(numpy.testing, "assert_allclose", _assert_allclose)
            self.watch(numpy.testing, "assert_array_equal", _equal)

    def watch(self, owner: Any, name: str, operands_of: Callable[..., Iterator[Operands]]) -> None:
        """Wrap a function. `operands_of` gets whether a call passed, and then the arguments of that call."""
        function = getattr(owner, name)

        @functools.wraps(function)
        def watched(*args: Any, **options: Any) -> Any:
            if getattr(self._state, "is_inside", False) or not self.outputs:
                return function(*args, **options)
            self._state.is_inside = True  # a watched function may call another
            try:
                result = function(*args, **options)
            except AssertionError:
                self._note(operands_of, False, args, options)
                raise
            else:
                if name != "isclose" or _wants_all(inspect.currentframe()):
                    passed = result is None or bool(result.all() if hasattr(result, "all") else result)
                    self._note(operands_of, passed, args, options)
                return result
            finally:
                self._state.is_inside = False

        setattr(owner, name, watched)

    def _note(
        self, operands_of: Callable[..., Iterator[Operands]], passed: bool, args: Any, options: dict[str, Any]
    ) -> None:
        import torch

        with contextlib.suppress(TypeError, ValueError, RuntimeError):  # the operands may be anything, such as texts
            for pair in operands_of(passed, *args, **options):
                first, second = (torch.as_tensor(each).detach() for each in (pair.actual, pair.expected))
                if found := self._find(first, second):
                    self._record(*found, pair)

    def _find(self, first: Any, second: Any) -> tuple[ReturnedOutput, Any, Any] | None:
        """Return the output that one operand is, that operand, and the other one. An address decides before a value."""
        orders, latest_first = ((first, second), (second, first)), list(reversed(self.outputs))
        for output in latest_first:
            for actual, expected in orders:
                if (part := _part_of(output, output.value, actual)) is not None and _is_same(part, actual):
                    return output, actual, expected
        for output in sorted(latest_first, key=lambda each: (each.dispatch, each.name) in self._golden):
            for actual, expected in orders:
                if actual.numel() == output.value.numel() and _is_same(output.value, actual):
                    return output, actual, expected
        return None

    def _record(self, output: ReturnedOutput, actual: Any, expected: Any, pair: Operands) -> None:
        """Report the golden value. Elements that the script does not care about keep the values that it got."""
        import torch

        golden = self._golden.setdefault((output.dispatch, output.name), output.value.clone())
        if not (pair.passed and pair.is_custom):
            part = _part_of(output, golden, actual)
            part = golden.view(actual.shape) if part is None else part
            expected = expected.broadcast_to(actual.shape).to(golden.dtype)
            part.copy_(torch.where(expected.isnan(), part, expected) if pair.ignores_nan else expected)
        self._report(output, golden, pair)


def validate_golden(
    ignores_nan: bool,
    passed: bool,
    outputs: dict[str, Any],
    golden: dict[str, Any],
    rtol: float = 1e-5,
    atol: float = 1e-5,
    compare_fn: dict[str, Any] | None = None,
    inputs: dict[str, Any] | None = None,
) -> Iterator[Operands]:
    """Yield what a call of `validate_golden` compared. PyPTO's ignores a NaN, and pypto-lib's takes functions."""
    for name, actual in outputs.items():
        own, is_right = (compare_fn or {}).get(name), passed
        if own and not passed:
            context = {"actual_outputs": outputs, "expected_outputs": golden, "inputs": inputs or {}}
            is_right = bool(own(actual, golden[name], rtol=rtol, atol=atol, **context)[0])
        elif not passed:
            close = actual.isclose(golden[name], rtol=rtol, atol=atol)
            is_right = bool((close | golden[name].isnan() if ignores_nan else close).all())
        yield Operands(actual, golden[name], is_right, rtol, atol, ignores_nan, own is not None)


def _close(passed: bool, *args: Any, **options: Any) -> Iterator[Operands]:
    given = dict(zip(("input", "other", "rtol", "atol"), args, strict=False)) | options
    tolerances = float(given.get("rtol", 1e-5)), float(given.get("atol", 1e-8))
    yield Operands(given.get("input", given.get("a")), given.get("other", given.get("b")), passed, *tolerances)


def _equal(passed: bool, first: Any, second: Any, *_: Any, **__: Any) -> Iterator[Operands]:
    yield Operands(first, second, passed)


def _assert_close(passed: bool, actual: Any, expected: Any, **options: Any) -> Iterator[Operands]:
    tolerances = _ASSERT_CLOSE_DEFAULTS.get(str(getattr(actual, "dtype", "")), (0.0, 0.0))
    if options.get("rtol") is not None:
        tolerances = float(options["rtol"]), float(options["atol"])
    yield Operands(actual, expected, passed, *tolerances)


def _assert_allclose(
    passed: bool, actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 0, *_: Any, **__: Any
) -> Iterator[Operands]:
    yield Operands(actual, desired, passed, float(rtol), float(atol))


def _wants_all(frame: Any) -> bool:
    """Whether the caller of `isclose` wants every element to be close, and does not just count the close ones."""
    return "all(" in "".join(inspect.getframeinfo(frame.f_back).code_context or ())


def _part_of(output: ReturnedOutput, copy: Any, tensor: Any) -> Any:
    """If `tensor` is a view of the output, return the same view of a copy of that output. Otherwise return None."""
    start, size = tensor.data_ptr() - output.address, copy.element_size()
    last = sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride(), strict=True))
    if tensor.dtype != copy.dtype or not tensor.numel() or start < 0 or start // size + last >= copy.numel():
        return None
    return copy.as_strided(tensor.shape, tensor.stride(), start // size)


def _is_same(value: Any, tensor: Any) -> bool:
    """Whether a tensor holds these values, perhaps in a wider type. A NaN equals a NaN here."""
    if tensor.element_size() < value.element_size() or (value.is_floating_point() and not tensor.is_floating_point()):
        return False
    value, tensor = value.reshape(-1).to(tensor.dtype), tensor.reshape(-1)
    return bool(((value == tensor) | ((value != value) & (tensor != tensor))).all())
