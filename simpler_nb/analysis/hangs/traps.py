"""What a core's trap means, and which rules find its cause when the program is checked."""

import re

from msgspec import Struct

from simpler_nb.model.logged import Trap
from simpler_nb.support.text import listing


class TrapKind(Struct, frozen=True):
    """One reason for a trap. The driver gives it in `words`, and on some chips as one of the `codes`."""

    words: str
    codes: tuple[int, ...]
    what: str
    rules: tuple[str, ...]


_KINDS = (
    TrapKind(
        r"((?<!a)ddr|gmaddr)\w*(outof|exceed)",
        (95,),
        "a load or a store had a global address that is out of range",
        ("outside_view", "missing_argument", "negative_extent", "use_after_scope", "garbage"),
    ),
    TrapKind(
        r"(un|not|mis)align",
        (0x10,),
        "an instruction was illegal, which usually means that a tile's address is not aligned",
        ("unaligned_tile",),
    ),
    TrapKind(
        r"(ub|l1|l0[abc]|on-chipbuffer)\w*(outof|exceed|overflow)",
        (0x4000000000000000,),
        "an instruction had an address in tile memory that is out of bounds",
        ("tile_overflow", "negative_extent", "reserved_memory", "garbage"),
    ),
    TrapKind(
        r"timeoutortrap",
        (0,),
        "it did not finish in time, or its kernel called trap()",
        ("unmatched", "unit_flag", "unpopped_push", "negative_extent", "unfinished"),
    ),
)
_OTHER = TrapKind(
    "",
    (),
    "it could not carry out an instruction",
    ("outside_view", "tile_overflow", "unaligned_tile", "negative_extent", "missing_argument"),
)


def kind_of(trap: Trap) -> TrapKind:
    """Classify a trap by the driver's words. Its code counts only if the log has no words, since chips differ."""
    if words := re.sub(r"\s", "", trap.reason.lower()):
        return next((kind for kind in _KINDS if re.search(kind.words, words)), _OTHER)
    return next((kind for kind in _KINDS if trap.code in kind.codes), _OTHER)


def name_of_core(trap: Trap) -> str:
    """Name the core that trapped, for the middle of a sentence."""
    core = f"{trap.unit} core".strip()
    return f"a {core}" if trap.core is None else f"{core} {trap.core}"


def advice_for(trap: Trap) -> str:
    """Say how to find the line that caused a trap."""
    rules = listing([f"`{rule}`" for rule in kind_of(trap).rules], most=9)
    return f"Run `simpler-nb check` on the test or the script, to find the kernel's line. Look first for {rules}."
