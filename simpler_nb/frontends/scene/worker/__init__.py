"""Runs under the user's Python, where simpler_nb is not installed: only the standard library, torch and upstream."""

PINNED_COMMIT = "6ebaf77"


class Unusable(Exception):
    """One sentence for the user, which says what to do."""


def unknown_version(detail: str) -> str:
    return (
        f"This version of simpler is not one that simpler_nb knows ({detail}): check out commit {PINNED_COMMIT}, "
        "or run the test yourself and open its output folder."
    )
