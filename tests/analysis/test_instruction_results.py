"""Which instruction is named as the first whose result differs. A step is (name, tile written, tiles read, result)."""

import pytest

from simpler_nb.analysis.values.causes.instructions import first_difference
from simpler_nb.backends.native.interface import InstructionResult, TileBytes

GOOD = [
    ("TLOAD", "a", "", 1),
    ("TLOAD", "b", "", 2),
    ("TADD", "c", "ab", 3),
    ("TEXP", "c", "c", 4),
    ("TSTORE", "", "c", 4),
]


def results(steps):
    def tiles(names):
        return tuple(TileBytes("UB", 64 * ord(name), 64 * ord(name) + 64) for name in names)

    return [
        InstructionResult(name, None, tiles(reads), tiles(writes), (value,), name == "TSTORE")
        for name, writes, reads, value in steps
    ]


@pytest.mark.parametrize(
    ("steps", "position"),
    [
        (GOOD, None),
        ([*GOOD[:2], ("TSUB", "c", "ab", 7), ("TEXP", "c", "c", 8), ("TSTORE", "", "c", 8)], 2),
        ([GOOD[0], ("TLOAD", "b", "", 1), ("TADD", "c", "ab", 7), ("TEXP", "c", "c", 8), ("TSTORE", "", "c", 8)], 1),
        ([GOOD[1], GOOD[0], GOOD[2], ("TLOG", "c", "c", 8), ("TSTORE", "", "c", 8)], 3),
        ([("TABS", "d", "a", 9), *GOOD[:3], ("TLOG", "c", "c", 8), ("TSTORE", "", "c", 8)], 4),
        ([*GOOD[:3], ("TSTORE", "", "c", 3)], 3),
    ],
    ids=["equal", "other operation", "other input", "loads swapped", "unused extra", "operation left out"],
)
def test_the_first_difference_that_reaches_a_store_is_named(steps, position):
    ours = results(steps)
    assert first_difference(ours, results(GOOD)) is (None if position is None else ours[position])
