"""Reads what the runtime logs when it gives up, in today's spelling and in the older and newer ones.

The patterns apply to text without blanks. Each fact has its own, so a fragment gives what it holds, and lines of other
threads may come in between.
"""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from msgspec.structs import replace

from simpler_nb.formats.files import BadFile, File
from simpler_nb.model.errors import RING_CODES, TIMEOUT
from simpler_nb.model.ids import RING_SHIFT
from simpler_nb.model.logged import FullRing, Logged, Stalled, StalledTask

_N = r"(\d{1,19})"
_HEADLINES = {
    "ScopeDeadlock": 1,
    "TaskAllocatorDeadlock-HeapExhausted": 2,
    "GraphHeapExhausted": 2,
    "TaskAllocatorDeadlock-TaskRingFull": 3,
    "TaskWindowExhausted": 3,
    "DependencyPool": 4,
    "FaninSpillPool": 4,
    "FaninCapacityExhausted": 4,
    "InvalidArg": 5,
    "TensorMapEntryPool": 11,
}
_HEADLINE = re.compile(rf"FATAL:({'|'.join(_HEADLINES)})|FATAL\(code={_N}\)")
_CODE = re.compile(
    r"(?:[Ff]atalerror(?:detected)?\(code=|(?:orch|sched)_error_code=|runtimefailedwithrc=-|failedwithcode-"
    r"|runtime_status=-)([1-9]\d{0,3})(?!\d)"
)
_TIMEOUT = re.compile(r"TIMEOUT_EXIT|sub_class=S\d|stuck_task_id=|timeoutafter\d+idle")
_ENDING = re.compile(r"runtimefailed|failedwithcode")
_BLOCKED = re.compile(
    rf"(?:ring={_N}\])?BLOCKED:tasks={_N}/{_N},heap(_used)?={_N}/{_N}(?:[\w=,]{{0,99}}?,on=(heap|task))?"
)
_TASK = re.compile(
    rf"TASKring={_N}task_id={_N}state=(RUNNING|READY|WAIT)(?:fanin_(?:refcount|met)={_N}/{_N})?"
    r"(?:kernels=\[aic:(-?\d{1,9})aiv0:(-?\d{1,9})aiv1:(-?\d{1,9})\])?(?:running_on=\[[^][]{0,30}\[([^]]{0,999})\])?"
)
_OLDER_TASK = re.compile(rf"STUCK-(READY|WAIT)ring={_N}task_id={_N}(?:kernel_id=(-?\d{{1,9}})refcount={_N}fanin={_N})?")
_BUSY_CORE = re.compile(rf"core{_N}\(busykernel=-?\d+task={_N}")
_ROUND = re.compile(rf"idle_iterations={_N}\]TASK|stall:noprogress")
_STALL = re.compile(r"\[STALL|STUCK-(?:READY|WAIT)|BLOCKED:tasks")
_RECOVERY = re.compile(r"PASSED|completedtasks(\d+)/\1(?!\d)")
_ON_HOST = re.compile(r"GraphHeapExhausted|TaskWindowExhausted|FaninCapacity|EntryPoolExhausted")
_SAID = re.compile(r"FATAL\(code=\d+\): *(.+)|\bError: +(.+)")
_STATES: dict[str, Stalled] = {"RUNNING": "running", "READY": "ready", "WAIT": "waiting"}
_SIZE_NAMES = {"task_window": "task_window", "heap": "heap_bytes", "dep_pool": "dep_pool"}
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


class SilentLog(BadFile):
    """It tells of no failure."""


def read_log(files: Sequence[File]) -> Logged:
    """Several are read as one, as a host's log and a device's are."""
    texts = {file.name: telling_text(file) for file in files}
    telling = {name: text for name, text in texts.items() if _facts(name, text)}
    if found := _facts(" and ".join(telling), "\n".join(telling.values())):
        return found
    names = ", ".join(texts)
    if any(_STALL.search(squeezed(text)) for text in texts.values()):
        raise SilentLog(f"{names} tells of no failure: the run was held up for a while, and then it ended well.")
    raise SilentLog(
        f"{names} is no file of a capture, and holds no failure of the runtime that simpler_nb knows. If it is the log "
        "of a run that hung, run again with --log-level debug; on hardware, give the device's log too."
    )


def _facts(name: str, text: str) -> Logged | None:
    whole = squeezed(text)
    flat, later_failures = _first_failure(whole)
    code, host_code, stalls = _code(flat), _host_code(text), list(_STALL.finditer(flat))
    if code is None and stalls and _RECOVERY.search(flat, stalls[-1].end()):
        stalls = []
    blocked = _last(_BLOCKED, flat) if stalls else None
    in_fragment = _number(rf"Taskring\d*:current={_N}", flat), _number(rf"Heapring\d*:top={_N}", flat)
    gave_up = code is not None or host_code is not None
    if code is None and in_fragment != (None, None):
        used, window = _numbers(rf",active={_N}/{_N}", flat, 2)
        code, gave_up = 3 if used is not None and window == used + 1 else 2, True
    elif code is None and stalls:
        code = TIMEOUT if not blocked else 3 if blocked[7] == "task" else 2
    if code is None and host_code is None:
        return None
    said = _SAID.search(text) if code not in (*RING_CODES, TIMEOUT) and re.search(r"FATAL[(:]", text) else None
    ring, local = _numbers(rf"producer\(ring={_N},local={_N}\)", flat, 2)
    sub_class, progress = re.search(r"sub_class=(S\d|unknown)", flat), _last(re.compile(rf"completed={_N}/{_N}"), flat)
    return Logged(
        name,
        code,
        gave_up,
        (said[1] or said[2]).strip()[:300] if said else "",
        host_code,
        bool(_ON_HOST.search(flat)),
        _ring(flat, code, blocked) if code in RING_CODES else FullRing(),
        _sizes(flat),
        sub_class[1] if sub_class else None,
        (int(progress[1]), int(progress[2])) if progress else None,
        _stalled_tasks(flat),
        None if ring is None or local is None else _id(ring, local),
        later_failures,
    )


def _first_failure(flat: str) -> tuple[str, int]:
    """A log of several runs is cut where the second failure begins. Also how many follow the first."""
    starts, position = [], 0
    while headline := _HEADLINE.search(flat, position):
        starts.append(headline.start())
        ending = _ENDING.search(flat, headline.end())
        position = ending.end() if ending else len(flat)
    return (flat[: starts[1]], len(starts) - 1) if len(starts) > 1 else (flat, 0)


def _code(flat: str) -> int | None:
    """As in the runtime, the first wins."""
    found = []
    if headline := _HEADLINE.search(flat):
        found.append((headline.start(), _HEADLINES[headline[1]] if headline[1] else int(headline[2])))
    if stated := _CODE.search(flat):
        found.append((stated.start(), int(stated[1])))
    if timeout := _TIMEOUT.search(flat):
        found.append((timeout.start(), TIMEOUT))
    return min(found)[1] if found else None


def _host_code(text: str) -> int | None:
    """Any counter can have such a value, so it must be called an error or stand alone."""
    for match in HOST_CODE.finditer(text):
        before = text[max(match.start() - 200, 0) : match.start()].rpartition("\n")[2]
        counts = re.search(r"\w=$", before) and not re.search(r"(?i)(code|rc|ret|status|err\w*|result)=$", before)
        if not counts and (text.strip() == match[0] or re.search(r"(?i)err|fail|code|\b(rc|ret)\b", before)):
            return int(match[0])
    return None


def _ring(flat: str, code: int | None, blocked: re.Match[str] | None) -> FullRing:
    ring = FullRing()
    if blocked:  # where it says heap= and not heap_used=, that is a position in the heap
        used = int(blocked[5]) if blocked[4] else None
        number, slots, window, size = (None if blocked[at] is None else int(blocked[at]) for at in (1, 2, 3, 6))
        ring = FullRing(number, slots_used=slots, task_window=window, heap_used=used, heap_bytes=size)
    refused, tail, slots, window = _numbers(rf"current={_N},last_alive={_N},active={_N}/{_N}", flat, 4)
    if window is None:
        slots, window = _numbers(rf"(?:Taskwindow:used=|currentscope\(){_N}(?:/|\)>=task_window_size\(){_N}", flat, 2)
        refused = slots if _ON_HOST.search(flat) else _number(rf"current_task(?:_index)?:{_N}", flat)
    top, bottom, size = _numbers(rf"top={_N},tail={_N},size={_N}", flat, 3)
    if top is not None and bottom is not None and size:  # its own `used` is 0 for a heap that is exactly full
        used = top - bottom if top >= bottom else size - bottom + top
    else:
        used, size = _numbers(rf"Graphheap:used={_N}/{_N}", flat, 2)
    pool_used, pool = _numbers(rf"(?:Poolused:|exhausted:){_N}(?:/|entriesalive\(capacity=){_N}", flat, 2)
    head, state, done, readers, released = _numbers(
        rf"Headtask{_N}:state={_N},consumers={_N}/{_N},scope_released={_N}", flat, 5
    )
    pinned = code == 1 or bool(re.search("ownedbyanopenscope|Provablehead-of-line", flat))
    stated = {
        "number": 0 if _ON_HOST.search(flat) else _number(rf"(?:!\(?ring=?|(?:Task|Heap)ring|ring_id:){_N}", flat),
        "tail": next((n for n in (tail, head, _number(rf"-last_task_alive:{_N}", flat)) if n is not None), None),
        "refused": refused,
        "slots_used": slots,
        "task_window": window,
        "heap_used": used,
        "heap_bytes": size,
        "requested": _number(rf"Requested:{_N}bytes", flat),
        "pool_used": pool_used,
        "dep_pool": pool if code == 4 else None,
        "tail_completed": None if state is None else state > 0,
        "tail_pinned": pinned or (None if released is None else not released),
        "tail_readers": None if done is None or readers is None else readers - done,
        "timed_out": not pinned and "~500ms" in flat,
    }
    return replace(ring, **{name: value for name, value in stated.items() if value is not None})


def _sizes(flat: str) -> dict[str, tuple[int, ...]]:
    line = _last(re.compile(r"Ringbuffersizes:((?:\w+?=(?:\[[\d,]{1,99}\]|\d{1,19}))+)"), flat)
    pairs = re.findall(rf"({'|'.join(_SIZE_NAMES)})=\[?([\d,]+)", line[1]) if line else []
    return {_SIZE_NAMES[name]: tuple(int(size) for size in sizes.split(",") if size) for name, sizes in pairs}


def _stalled_tasks(flat: str) -> tuple[StalledTask, ...]:
    """As the latest round of reports has them, with the one that the scheduler names first."""
    rounds = list(_ROUND.finditer(flat))
    latest = rounds[-1:] if rounds and not rounds[-1][1] else [each for each in rounds if each[1] == rounds[-1][1]]
    start = latest[0].start() if latest else 0
    tasks = {task.id: task for task in _task_lines(flat[start:])}
    stuck, core = _number(rf"stuck_task_id={_N}", flat), _number(rf"stuck_core={_N}", flat)
    busy = [] if stuck is None else [(core, stuck)]
    for number, task_id in [*busy, *((int(m[1]), int(m[2])) for m in _BUSY_CORE.finditer(flat, start))]:
        task = tasks.get(task_id, StalledTask(task_id, "running"))
        cores = task.cores if number is None or number in task.cores else (*task.cores, number)
        tasks[task_id] = replace(task, state="running", cores=cores)
    return tuple(sorted(tasks.values(), key=lambda task: (task.id != stuck, list(_STATES.values()).index(task.state))))


def _task_lines(flat: str) -> Iterator[StalledTask]:
    for ring, task, state, met, wanted, aic, aiv0, aiv1, cores in _TASK.findall(flat):
        yield StalledTask(
            _id(int(ring), int(task)),
            _STATES[state],
            int(wanted) - int(met) if wanted else None,
            (int(aic), int(aiv0), int(aiv1)) if aic else None,
            tuple(map(int, re.findall(r"core=?(\d{1,4})", cores))),
        )
    for state, ring, task, aic, met, wanted in _OLDER_TASK.findall(flat):  # it gives only the AIC's kernel
        kernels = (int(aic), -1, -1) if aic and int(aic) >= 0 else None
        yield StalledTask(
            _id(int(ring), int(task)), _STATES[state], int(wanted) - int(met) if wanted else None, kernels
        )


def _id(ring: int, task: int) -> int:
    return task if task >> RING_SHIFT else ring << RING_SHIFT | task


def _numbers(pattern: str, flat: str, wanted: int) -> list[int | None]:
    match = re.search(pattern, flat)
    return [int(match[group + 1]) if match else None for group in range(wanted)]


def _number(pattern: str, flat: str) -> int | None:
    return _numbers(pattern, flat, 1)[0]


def _last(pattern: re.Pattern[str], flat: str) -> re.Match[str] | None:
    return next(reversed(list(pattern.finditer(flat))), None)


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
