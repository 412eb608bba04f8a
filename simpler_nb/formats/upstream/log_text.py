"""Finds the few stretches of a log that tell of a failure, and undoes what terminals and pasting did to them."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from simpler_nb.formats.files import File

HOST_CODES = (507014, 507015, 507017, 507018, 507046, 507899, 507901)
HOST_CODE = re.compile(rf"507(?<![0-9a-fx.]507)(?:{'|'.join(str(code)[3:] for code in HOST_CODES)})(?![0-9a-f])")

_CHUNK = 1 << 18
_FIRST_KEPT, _LAST_KEPT = 12, 6  # chunks: a failure's cause comes early, and the latest state of a stall late
_BLANKS = b" \t\r\n\0\xc2\xa0"
_FAILING = (
    b"FATAL",
    b"atalerror",
    b"runtimefailed",
    b"failedwithcode",
    b"_error_code=",
    b"TIMEOUT_EXIT",
    b"sub_class=",
)
_STRUGGLING = (b"STALL", b"STUCK-", b"BLOCKED", b"stuck_task", b"Taskring", b"Heapring", b"timeoutafter", b"PASSED")
_SIZES = b"Ringbuffersizes"
_HOST_CODE = re.compile(HOST_CODE.pattern.encode())
_COLOUR = re.compile(r"(?:\x1b|\u241b|\^\[|\\e|\\x1b|\\u001b|[#\\]033)\[[0-9;?]*[A-Za-z]")
_QUOTE = re.compile(r"^(?:> ?)+", re.MULTILINE)
_NEW_RECORD = re.compile(r"\d+[-:/.]")  # a time, a date, or the line number that grep gives


def telling_text(file: File) -> str:
    """The log is streamed, and a few megabytes at most are kept."""
    first: dict[int, bytes] = {}
    last: deque[tuple[int, bytes]] = deque(maxlen=_LAST_KEPT)
    sizes, previous, wanted_until = dict[int, bytes](), b"", -1
    for number, chunk in enumerate(_chunks(file)):
        squeezed = chunk.translate(None, _BLANKS)
        fails = any(word in squeezed for word in _FAILING)
        if _SIZES in squeezed and not first:
            sizes = {number: chunk}
        if fails and len(first) < _FIRST_KEPT:
            first |= {number - 1: previous, number: chunk}
            wanted_until = number + 1
        elif number == wanted_until:
            first[number] = chunk
        elif (
            fails
            or not number
            or any(word in squeezed for word in _STRUGGLING)
            or _HOST_CODE.search(squeezed)
            or (last and last[-1] == (number - 1, previous) and number - 2 not in dict(last))
        ):
            last.append((number, chunk))
        previous = chunk
    kept = b"".join(chunk for _, chunk in sorted((sizes | first | dict(last)).items()))
    text = kept.replace(b"\0", b"").decode("utf-8", "replace").replace("\r\n", "\n").replace("\r", "\n")
    return _QUOTE.sub("", _COLOUR.sub("", text))


def squeezed(text: str) -> str:
    """Without any blank, so that a line reads the same wherever it was wrapped. A `|` keeps two numbers apart.

    A number goes on in the next line only if its own is as long as a terminal makes the lines that it wraps.
    """
    lines = text.split("\n")
    lengths = Counter(map(len, filter(None, lines)))
    widths = {max(lengths, default=0), *(length for length, times in lengths.most_common(1) if times > 2)}
    for at, (line, following) in enumerate(pairwise(lines.copy())):
        goes_on = len(line) in widths and not (line[-1:].isdigit() and _NEW_RECORD.match(following))
        lines[at] = line if goes_on else f"{line} "
    return re.sub(r"\s+", "", re.sub(r"(?<=\d)\s+(?=\d)", "|", "".join(lines)))


def _chunks(file: File) -> Iterator[bytes]:
    """Each ends with a line. A packed log that is cut off gives what it has."""
    with file.unpacked() as stream, suppress(EOFError):
        while chunk := stream.read(_CHUNK):
            yield chunk + stream.readline(_CHUNK)
