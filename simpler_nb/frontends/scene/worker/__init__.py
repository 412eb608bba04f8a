"""The worker, which runs under the user's Python. It can import only the standard library, torch and upstream."""


class Unusable(Exception):
    """The request cannot be carried out. The message is for the user, and says what to do."""


def unsupported_version(detail: str) -> str:
    """Return the sentence that refuses a version of upstream which we cannot work with."""
    return (
        f"Scenes cannot be opened with this version of simpler ({detail}), so use a version that docs/versions.md "
        "lists, or run the test yourself and open its output folder."
    )
