"""Reads name_map*.json, which gives the name of each kernel id."""

import re
from typing import Any

from simpler_nb.formats.files import File


def is_of_several_chips(file: File) -> bool:
    """Whether a test for several chips (level 3) wrote this file."""
    return str(file.json(dict[str, Any]).get("level")) == "3"


def read_names(file: File) -> dict[int, str]:
    """Return the name of each kernel id. The file of a run on several chips (level 3) has none."""
    raw = file.json(dict[str, Any])
    table = raw.get("callable_id_to_name", raw)
    if is_of_several_chips(file) or not isinstance(table, dict):
        return {}
    return {int(key): name for key, name in table.items() if re.fullmatch("[0-9]{1,9}", key) and isinstance(name, str)}
