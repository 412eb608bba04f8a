"""The rule of evidence. A verdict is computed from obligations: things that have to be true for it to be good.

Each one ends held, broken or unseen. Whatever is limited, sampled or skipped is unseen, so it can never pass as held.
"""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

CheckStatus = Literal["passed", "failed", "not checked"]


class Check(Struct, frozen=True, gc=False):
    """`text` says what holds, what is broken, or why it could not be seen."""

    status: CheckStatus
    text: str


def not_checked(*reasons: str) -> list[Check]:
    return [Check("not checked", reason) for reason in reasons]


def overall_status(checks: Iterable[Check]) -> CheckStatus:
    """Broken if any is. Held if all are, and there is at least one."""
    statuses = {check.status for check in checks}
    return "failed" if "failed" in statuses else "passed" if statuses == {"passed"} else "not checked"


def reasons_not_checked(checks: Iterable[Check]) -> list[str]:
    return list(dict.fromkeys(check.text for check in checks if check.status == "not checked"))
