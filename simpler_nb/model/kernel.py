"""Kernel, a function together with the kind of core that runs it; and Mix, up to three kernels that run as one task."""

import inspect
import re
from collections.abc import Callable, Iterable
from math import isfinite
from typing import Any, Literal

from msgspec import Struct

Core = Literal["aic", "aiv"]
SLOTS = ("aic", "aiv0", "aiv1")
MAX_FUNC_ID = 1023
SKELETON_MARK = "TODO: write this kernel"  # in the source of a kernel that is only a skeleton
_DIRECTIONS = ("scalar", "in", "out", "inout")  # in the order of upstream's enum
_SYNONYMS = {"input": "in", "output": "out", "new": "out"}


class Block(Struct, frozen=True, gc=False):
    """What a kernel's keyword-only `block` parameter receives."""

    index: int
    count: int
    lane: int


class SelfLimited:
    """A kernel's function that needs no time limit, because it always ends or has a limit of its own."""


class Kernel:
    """A function that tasks can run. A capture's kernels have a name and an id, but no function."""

    core: Core
    function: Callable[..., Any] | None
    name: str
    func_id: int | None
    signature: tuple[str, ...] | None
    cost: float
    takes_block: bool
    _alone: "Slots"  # which all of its tasks share
    _parameters: inspect.Signature | None
    _fitting_counts: set[int]

    def __init__(
        self,
        core: Core,
        function: Callable[..., Any] | None,
        name: str,
        func_id: int | None = None,
        signature: Iterable[Any] | None = None,
        cost: float = 1.0,
    ) -> None:
        if not (isinstance(cost, int | float) and isfinite(cost) and cost > 0):
            raise ValueError(f"cost must be a positive number of modelled ticks; got {cost!r}.")
        parameters = _parameters_of(function)
        block = parameters.parameters.get("block") if parameters else None
        vars(self).update(
            core=core,
            function=function,
            name=name,
            func_id=func_id,
            signature=None if signature is None else _as_directions(signature),
            cost=float(cost),
            takes_block=block is not None and block.kind is block.KEYWORD_ONLY,
            _alone=(self, None, None) if core == "aic" else (None, self, None),
            _parameters=parameters,
            _fitting_counts=set(),
        )

    def __setattr__(self, name: str, value: object) -> None:
        if name in Kernel.__annotations__:
            raise AttributeError(f"A kernel's {name} cannot change, because tasks keep their kernel. Make a new one.")
        super().__setattr__(name, value)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the function directly, on numpy arrays."""
        if self.function is None:
            raise TypeError(f"Kernel {self.name} comes from a capture, which holds no code.")
        if self.takes_block:
            kwargs.setdefault("block", Block(0, 1, 0))
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Kernel {self.name} on {self.core}>"

    def fits(self, arguments: int) -> bool:
        """Whether the function can be called with this many arguments."""
        try:
            self.check_fits(arguments, 0)
        except TypeError:
            return False
        return True

    def check_fits(self, tensors: int, scalars: int) -> None:
        """Raise a TypeError that explains the problem if the function cannot take this many arguments."""
        count = tensors + scalars
        if count in self._fitting_counts or self._parameters is None:
            return
        try:
            self._parameters.bind(*range(count), **({"block": None} if self.takes_block else {}))
        except TypeError as error:
            raise TypeError(
                f"Kernel {self.name}{self._parameters} cannot take this task's {tensors} tensor(s) and {scalars} "
                f"scalar(s): {error}. A kernel has one parameter for each argument, outputs included; "
                "a `block` parameter goes after a `*`."
            ) from None
        self._fitting_counts.add(count)


Slots = tuple[Kernel | None, Kernel | None, Kernel | None]
NO_KERNELS: Slots = (None, None, None)


class Mix:
    """Kernels that run on one cluster and share one argument list."""

    def __init__(self, aic: Kernel | None = None, aiv0: Kernel | None = None, aiv1: Kernel | None = None) -> None:
        self.aic, self.aiv0, self.aiv1 = aic, aiv0, aiv1
        for slot, lane in zip(SLOTS, (aic, aiv0, aiv1), strict=True):
            if lane is not None and not (isinstance(lane, Kernel) and slot.startswith(lane.core)):
                raise TypeError(f'Mix({slot}=) needs a function decorated with @kernel("{slot[:3]}"); got {lane!r}.')

    def __repr__(self) -> str:
        return f"Mix({', '.join(f'{slot}={lane.name}' for slot in SLOTS if (lane := getattr(self, slot)))})"


def kernel(
    core: Core,
    *,
    name: str | None = None,
    func_id: int | None = None,
    signature: Iterable[Any] | None = None,
    cost: float = 1.0,
) -> Callable[[Callable[..., Any]], Kernel]:
    """Make a kernel of a function that takes numpy views, then scalars, and writes its results in place.

    `core` is "aic" (cube) or "aiv" (vector). `signature` gives the roles that the dump records: "in", "out", "inout"
    or "scalar" for each position. `cost` is the modelled duration of one call, in ticks.
    """
    if core not in ("aic", "aiv"):
        raise ValueError('Name the core: @kernel("aiv") for a vector kernel, @kernel("aic") for a cube kernel.')

    if func_id is not None and not (isinstance(func_id, int) and 0 <= func_id <= MAX_FUNC_ID):
        raise ValueError(f"func_id must be a whole number from 0 to {MAX_FUNC_ID}; got {func_id!r}.")

    def decorate(function: Callable[..., Any]) -> Kernel:
        if not callable(function):
            raise TypeError(f"@kernel decorates a function, not {type(function).__name__}.")
        label = getattr(function, "__name__", type(function).__name__) if name is None else name
        made = Kernel(core, function, str(label), func_id, signature, cost)
        made.__doc__ = function.__doc__
        return made

    return decorate


def family_of(name: str) -> str:
    """Remove the number that a compiler adds to the name of a kernel's copy, so that `quant_1` gives `quant`."""
    return re.sub(r"(?<=.)(_\d+)+$", "", name)


def slots_of(work: Kernel | Mix) -> Slots:
    """Return the kernels for a cluster's cube core and its two vector cores. An unused core gets None."""
    if isinstance(work, Kernel):
        return work._alone
    if work.aic is None and work.aiv0 is None:  # upstream moves a lone AIV1 to AIV0
        return (None, work.aiv1, None)
    return (work.aic, work.aiv0, work.aiv1)


def _parameters_of(function: Callable[..., Any] | None) -> inspect.Signature | None:
    try:
        return None if function is None else inspect.signature(function)
    except (TypeError, ValueError):  # some built-in functions do not say
        return None


def _as_directions(signature: Iterable[Any]) -> tuple[str, ...]:
    directions = []
    entries = signature.replace(",", " ").split() if isinstance(signature, str) else signature
    for entry in entries:
        word = str(getattr(entry, "__name__", entry)).lower()
        word = _DIRECTIONS[int(word)] if word in ("0", "1", "2", "3") else _SYNONYMS.get(word, word)
        if word not in _DIRECTIONS:
            raise ValueError(f'A signature entry is "in", "out", "inout" or "scalar"; got {entry!r}.')
        directions.append(word)
    return tuple(directions)
