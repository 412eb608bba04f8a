"""Reads pmu.csv: the hardware's counters, with one row for each kernel call."""

import csv
import re
from contextlib import suppress
from math import isfinite

import numpy as np

from simpler_nb.formats.files import BadFile, File
from simpler_nb.support.text import count

_NOT_COUNTERS = {"thread_id", "core_id", "task_id", "func_id", "core_type", "event_type", ""}


def read_counters(file: File, problems: list[str]) -> dict[int, dict[str, float]]:
    """Return the mean of each counter, for each kernel id."""
    lines = [line for line in re.split(r"[\r\n]+", file.text().decode()) if line.strip(",; \t")]
    lines = lines[next((at for at, line in enumerate(lines) if re.search("(?i)func.id", line)), len(lines)) :]
    if not lines:
        raise BadFile(f"{file.name} has no `func_id` column.")
    try:
        header, *rows = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count), skipinitialspace=True)
    except csv.Error as error:
        raise BadFile(f"{file.name} is not a table: {error}.") from None
    names = [name.strip().lower().replace(" ", "_") for name in header]
    numeric = {at for row in rows[:10] for at, cell in enumerate(row) if cell.strip()[:1].isdigit()}
    counters = {name: at for at, name in enumerate(names) if at in numeric and name not in _NOT_COUNTERS}

    by_kernel: dict[int, list[list[float]]] = {}
    for row in rows:
        with suppress(ValueError, IndexError, OverflowError):
            values = [_number(row[at]) for at in counters.values()]
            by_kernel.setdefault(int(_number(row[names.index("func_id")])), []).append(values)
    if invalid := sum(row != header for row in rows) - sum(map(len, by_kernel.values())):
        problems.append(f"{file.name}: ignored {count(invalid, 'row')} without a number in each column.")
    return {func_id: dict(zip(counters, np.mean(own, 0).tolist(), strict=True)) for func_id, own in by_kernel.items()}


def _number(text: str) -> float:
    """Parse a counter. Counters are whole numbers, so a separator from a spreadsheet can only mark thousands."""
    if re.fullmatch(r"\s*\d{1,3}([,.\s']\d{3})+\s*", text):
        text = re.sub(r"\D", "", text)
    if not isfinite(value := float(text.replace(",", "."))):
        raise ValueError(text)
    return value
