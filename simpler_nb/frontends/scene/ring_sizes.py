"""Works out a run's ring sizes from the case's runtime_env and the environment, as upstream does."""

import re
from collections.abc import Mapping

from simpler_nb.simulator.machine import RINGS
from simpler_nb.targets.target import Target

_INT32_MAX = (1 << 31) - 1
_SETTINGS = {  # for each of Machine's sizes: upstream's name, and the least and the greatest value that it accepts
    "task_window": ("task_window", 4, _INT32_MAX),
    "heap_bytes": ("heap", 1024, (1 << 64) - 1),
    "dep_pool": ("dep_pool", 4, _INT32_MAX),
}


def ring_sizes(
    settings: Mapping[str, int | list[int]], environment: Mapping[str, str], target: Target, notes: list[str]
) -> dict[str, list[int]]:
    """Return the sizes for a Machine, with 0 for a default. A setting comes before a variable.

    A note is added for each variable that upstream would ignore.
    """
    sizes = {}
    for ours, (theirs, least, most) in _SETTINGS.items():
        variable, fallback = f"PTO2_RING_{theirs.upper()}", [0] * RINGS
        if text := environment.get(variable):
            if not target.spellings.ring_variables:
                notes.append(f'This version of simpler ignores {variable}. Set "ring_{theirs}" in runtime_env instead.')
            elif values := _parse(text, least, most, must_be_power_of_2=ours == "task_window"):
                fallback = values
            else:
                notes.append(f"{variable}={text} is not a valid size, so it is ignored, as simpler ignores it.")
        given = settings.get(f"ring_{theirs}", 0)
        own = _for_each_ring([given] if isinstance(given, int) else given)
        sizes[ours] = [first or second for first, second in zip(own, fallback, strict=True)]
    return sizes


def _parse(text: str, least: int, most: int, must_be_power_of_2: bool) -> list[int] | None:
    """Return a size for each ring from the text of a variable, or None if any part of it is not valid."""
    words = text.split(",")
    if len(words) not in (1, RINGS) or not all(re.fullmatch(r"\s*\+?[0-9]{1,20}\s*", word) for word in words):
        return None
    values = [int(word) for word in words]
    if any(not least <= value <= most or (must_be_power_of_2 and value.bit_count() != 1) for value in values):
        return None
    return _for_each_ring(values)


def _for_each_ring(values: list[int]) -> list[int]:
    return values if len(values) == RINGS else (values or [0])[:1] * RINGS
