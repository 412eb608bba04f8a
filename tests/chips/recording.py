"""Saves a run of each variant of the ring of chips: `python -m tests.chips.recording`, where upstream is installed."""

from pathlib import Path

import simpler_nb as snb
from tests.real_scenes import as_far_as_it_gets, save

PROGRAMS, SAVED = Path(__file__).with_name("programs"), Path(__file__).with_name("saved")
# The kinds of error and warning that each variant has.
EXPECTED = {
    "Right": set(),
    "BothOfTwo": set(),
    "Polls": set(),
    "Deferred": set(),
    "ReadsRemote": set(),
    "SlowChip": set(),
    "Spins": set(),
    "NoWait": {"signal_race"},
    "AnyOfTwo": {"signal_race"},
    "Twice": {"signal_race"},
    "NoDrain": {"early_signal"},
    "LoadOvertaken": {"early_signal"},
    "OldThreshold": {"stale_wait"},
    "WaitFirst": {"deadlock"},
    "HoldsAllCores": {"deadlock", "signal_race"},
    "TooHigh": {"unsatisfied_wait"},
    "NoNotify": {"unsatisfied_wait"},
    "Missed": {"unsatisfied_wait"},
    "EarlyReset": {"unsatisfied_wait", "no_writeback"},
    "ReadsTooEarly": {"unsatisfied_wait"},
    "Swapped": {"collective_order"},
    "SwappedSharing": {"collective_order", "signal_race", "stale_wait"},
}

if __name__ == "__main__":
    for name in EXPECTED:
        scene = snb.scene(PROGRAMS / "scene.py", name)
        save(name, as_far_as_it_gets(scene), scene.golden, SAVED)
