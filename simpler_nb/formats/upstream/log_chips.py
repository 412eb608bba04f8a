"""Separates the lines of a log that several chips wrote together.

Some logs start each line with its chip. The runtime's own lines do not, so there each report of a timeout is one
chip's, provided that the runs overlap in time.
"""

import re
from collections.abc import Mapping
from itertools import pairwise

_TAG = re.compile(r"\[(?:device|dev|chip|rank)[ _=-]?(\d{1,4})\]", re.IGNORECASE)
_FOLDER = re.compile(r"(?:^|/)device-(\d{1,4})/")
_ROUND = re.compile(r"\[STALLthread=(\d+)idle_iterations=(\d+)\](TIMEOUT_EXIT)?")
_REPORT = re.compile(r"schedulertimeoutsub_class=|FATAL\(code=8\):Timeout")
_ENDING = re.compile(r"runtimefailed|failedwithcode|PASSED|FAILED")
_HOST_ENDING = re.compile(r"runtimefailed:orch_error_code|failedwithcode")
_OF_A_CHIP = re.compile(r"chip_processdev=\d")


def by_named_chip(texts: Mapping[str, str]) -> dict[int, str]:
    """Return the lines of each chip that the texts, or the folders of their files, give a number."""
    lines: dict[int, list[str]] = {}
    for name, text in texts.items():
        chip = int(folder[1]) if (folder := _FOLDER.search(name)) else None
        for line in text.split("\n"):
            chip = int(tag[1]) if (tag := _TAG.search(line)) else chip  # a line without one continues the last
            if chip is not None:
                lines.setdefault(chip, []).append(line)
    return {chip: "\n".join(lines[chip]) for chip in sorted(lines)}


def names_a_chip_process(compact: str) -> bool:
    """Whether a text without blanks has an error from a worker that drives one chip of several."""
    return bool(_OF_A_CHIP.search(compact))


def timeout_reports(compact: str) -> tuple[list[str], bool]:
    """Split a text without blanks into its reports of a timeout. Also say whether their runs overlap in time."""
    rounds = list(_ROUND.finditer(compact))
    exits = [each for each in rounds if each[3]]
    if not exits:
        starts = [each.start() for each in _REPORT.finditer(compact)]
        reports = [compact[start:end] for start, end in pairwise([*starts, len(compact)])]
        return reports, names_a_chip_process(compact) or not any(map(_ENDING.search, reports[:-1]))
    reports = [""] * len(exits)
    for line, end in zip(rounds, [*(each.start() for each in rounds[1:]), len(compact)], strict=True):
        own = [at for at, each in enumerate(exits) if each[2] == line[2]]  # a report's lines share their idle count
        if own:
            latest = max((at for at in own if exits[at].start() <= line.start()), default=own[0])
            reports[latest] += _ENDING.split(compact[line.start() : end], maxsplit=1)[0]
    if len({each[1] for each in exits}) == len(exits) and not names_a_chip_process(compact):
        endings = len(re.findall("runtimefailed:orch_error_code", compact))
        if endings < len(exits):  # these may be the threads of one chip
            return [compact], False
    is_ended_late = _HOST_ENDING.search(compact, exits[-1].end()) and not _HOST_ENDING.search(
        compact, exits[0].end(), exits[-1].start()
    )
    is_unended = not _ENDING.search(compact, exits[0].end(), exits[-1].start())
    return reports, bool(names_a_chip_process(compact) or is_ended_late or is_unended)
