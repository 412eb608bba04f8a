"""Finds the workshop's lines by their text, so that no test holds a line number."""

import re
from pathlib import Path

WORKSHOP = Path(__file__).with_name("workshop")


def at(name, text, folder=WORKSHOP):
    numbers = [number for number, line in enumerate((folder / name).read_text().split("\n"), 1) if text in line]
    return f"{name}:{numbers[0]}"


def portable(result):
    """The text of a result as a saved run gives it, which has neither the sources' folders nor the golden values."""
    text = str(result).replace("; the outputs against their golden values", "")
    return re.sub(r"[^\s(]*/(?:a workshop/)?(?=[\w.]+:\d)", "", text)  # the edited copy has a space in its name


def kinds(report, *severities):
    return {finding.kind for finding in report.findings if finding.severity in (severities or ("error", "warning"))}


def only(report, kind):
    (found,) = [group.findings[0] for group in report.groups if group.findings[0].kind == kind]
    return found
