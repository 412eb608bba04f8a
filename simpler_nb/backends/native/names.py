"""Reads the C++ text around a call, to find the names of its operands and outputs."""

import re
from collections.abc import Container, Sequence

from simpler_nb.model.program import SourceLine

_REACH = 120  # lines from the submit
_LONGEST_NAME = 40


def output_names(text: Sequence[str], line: int, taken: Container[str | None]) -> dict[int, str]:
    """Return the variable for each output of the submit at this line, by the output's position.

    It looks for `outs = rt_submit...`, followed by `name = outs.get_ref(0)`.
    """
    before = " ".join(text[max(line - 2, 0) : line])
    if not (handles := re.findall(r"(\w+)\s*=\s*(?:rt_submit\w*|alloc_tensors)\s*\((?!.*;.*\()", before)):
        return {}
    handle, names = handles[-1], dict[int, str]()
    for later in text[line : line + _REACH]:
        if re.search(rf"\b{handle}\s*=[^=]", later):
            break
        if (match := re.search(rf"(\w+)\s*=\s*{handle}\.get_ref\((\d+)\)\s*;", later)) and match[1] not in taken:
            names.setdefault(int(match[2]), match[1])
    return names


def argument_lines(text: Sequence[str], submit: SourceLine) -> tuple[tuple[str, SourceLine], ...]:
    """Return the method and the line that add each argument of a submit, such as `args.add_input(x)`."""
    call = " ".join(text[submit.line - 1 : submit.line + 2])
    if not (passed := re.search(r"rt_submit\w*\s*\((?:[^;]*?,)?\s*(\w+)\s*\)", call)):
        return ()
    found: list[tuple[str, SourceLine]] = []
    for number in range(submit.line, max(submit.line - _REACH, 0), -1):
        code = text[number - 1].partition("//")[0]
        line = SourceLine(submit.place, number, text[number - 1].strip(), submit.path)
        added = re.findall(rf"\b{passed[1]}\.(add_(?:input|output|inout|no_dep))\(((?:[^()]|\([^()]*\))*)\)", code)
        found[:0] = [(method, line) for method, tensors in added for _ in re.sub(r"\([^()]*\)", "", tensors).split(",")]
        if re.search(rf"Args\S*\s+{passed[1]}\s*;|\b{passed[1]}\.(reset|clear)\(", code):
            return tuple(found)
    return ()


def call_arguments(text: Sequence[str], line: int, function: str) -> list[str]:
    """Return the text of each argument of the call at this line. A very long argument gives an empty text."""
    code = " ".join(each.partition("//")[0] for each in text[line - 1 : line + 4])
    if not (call := re.search(rf"\b{re.escape(function)}\s*(?:<[^;]*?>)?\s*\(([^;]*)\)\s*;", code)):
        return []
    arguments, depth = [""], 0
    for letter in call[1]:
        depth += (letter in "([{") - (letter in ")]}")
        if letter == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += letter
    return [each if len(each) <= _LONGEST_NAME else "" for each in map(str.strip, arguments)]
