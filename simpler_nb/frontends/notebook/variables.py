"""Finds and restores the notebook's variables that refer to a graph, a task or a tensor."""

from collections.abc import Callable, Mapping, MutableMapping
from itertools import islice

_MOST_ITEMS = 1000


def names_of(value: object, variables: Mapping[str, object]) -> set[str]:
    """Return the names of the variables that hold `value`. Names that start with "_", such as `_3`, are ignored."""
    return {name for name, held in list(variables.items()) if held is value and not name.startswith("_")}


def put_back(
    variables: MutableMapping[str, object], before: Mapping[str, object], is_lost: Callable[[object], bool]
) -> None:
    """Restore each variable to its value in `before` if it now holds an object for which `is_lost` is true.

    The object may also be inside a list, tuple, set or dict.
    """

    def holds_lost(value: object, depth: int) -> bool:
        if type(value) in (list, tuple, set, dict) and isinstance(value, list | tuple | set | dict):
            items = value.values() if isinstance(value, dict) else value
            return depth > 0 and any(holds_lost(item, depth - 1) for item in islice(items, _MOST_ITEMS))
        return is_lost(value)

    for name, value in list(variables.items()):
        if name in before and value is not before[name] and holds_lost(value, 3):
            variables[name] = before[name]
