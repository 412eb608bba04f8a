"""Decoding text, and small pieces of wording that messages share."""

from collections.abc import Sequence


def as_text(data: bytes) -> str:
    """Decode a user's file. What is not UTF-8 may be UTF-16, or in a Chinese or Western code page of Windows."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        from charset_normalizer import from_bytes

        guess = from_bytes(data, cp_isolation=["utf_16", "gb18030", "cp1252"]).best()
        return str(guess) if guess else data.decode("utf-8", "replace")


def count(number: int, noun: str) -> str:
    """Write a number with its noun, such as "1 task" or "1,200 tasks"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Sequence[str], most: int = 4) -> str:
    """Join items as "a, b and c". If there are more than `most`, end with "and 9 more"."""
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else list(items)
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def byte_size(nbytes: int) -> str:
    """Write a number of bytes in the largest unit that fits, such as "1.5 MiB"."""
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if nbytes >= scale:
            return f"{nbytes / scale:.4g} {unit}"
    return count(nbytes, "byte")
