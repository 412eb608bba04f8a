"""The rule of evidence: every verdict is computed from a list of checks.

A check is one thing that has to be true. It ends as passed, failed or not checked. Whatever is limited, sampled or
skipped counts as not checked, so it can never be mistaken for a pass.
"""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

CheckStatus = Literal["passed", "failed", "not checked"]


class Check(Struct, frozen=True, gc=False):
    """One thing that has to be true, and how it ended.

    `text` says what passed, what failed, or why it was not checked.
    """

    status: CheckStatus
    text: str


def not_checked(*reasons: str) -> list[Check]:
    """Return one check with the status "not checked" for each reason."""
    return [Check("not checked", reason) for reason in reasons]


def overall_status(checks: Iterable[Check]) -> CheckStatus:
    """Return "failed" if any check failed, "passed" if there are checks and all passed, and otherwise "not checked"."""
    statuses = {check.status for check in checks}
    return "failed" if "failed" in statuses else "passed" if statuses == {"passed"} else "not checked"


def reasons_not_checked(checks: Iterable[Check]) -> list[str]:
    """List the distinct reasons why some of the checks were not made."""
    return list(dict.fromkeys(check.text for check in checks if check.status == "not checked"))
