"""The rule of evidence. A verdict is computed from obligations: things that have to be true for it to be good.

Each one ends held, broken or unseen. Whatever is limited, sampled or skipped is unseen, so it can never pass as held.
"""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Standing = Literal["held", "broken", "unseen"]


class Obligation(Struct, frozen=True, gc=False):
    """`text` says what holds, what is broken, or why it could not be seen."""

    standing: Standing
    text: str


def unseen(*reasons: str) -> list[Obligation]:
    return [Obligation("unseen", reason) for reason in reasons]


def standing_of(obligations: Iterable[Obligation]) -> Standing:
    """Broken if any is. Held if all are, and there is at least one."""
    standings = {obligation.standing for obligation in obligations}
    return "broken" if "broken" in standings else "held" if standings == {"held"} else "unseen"


def reasons_unseen(obligations: Iterable[Obligation]) -> list[str]:
    return list(dict.fromkeys(obligation.text for obligation in obligations if obligation.standing == "unseen"))
