"""Reads the log of a run that failed, in the wording of commit 6ebaf77 and of older and newer versions.

The patterns are matched against the text with its blanks removed, so wrapped lines do no harm. Each fact has its own
pattern, so a fragment of a log still gives the facts that it holds, even among the lines of other threads.
"""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from msgspec.structs import replace

from simpler_nb.formats.files import BadFile, File
from simpler_nb.formats.upstream.log_chips import by_named_chip, names_a_chip_process, timeout_reports
from simpler_nb.model.errors import RING_CODES, TIMEOUT
from simpler_nb.model.ids import RING_SHIFT
from simpler_nb.model.logged import ChipLog, FullRing, Logged, Stalled, StalledTask, Trap

_N = r"(\d{1,19})"
_ID = r"(0x[0-9a-f]{1,16}?(?=cond_reg|[^0-9a-f]|$)|\d{1,19})"  # the key that follows may start with a hexadecimal digit
_NO_TASK = (1 << 64) - 1
_HEADLINES = {
    "ScopeDeadlock": 1,
    "TaskAllocatorDeadlock-HeapExhausted": 2,
    "GraphHeapExhausted": 2,
    "TaskAllocatorDeadlock-TaskRingFull": 3,
    "TaskWindowExhausted": 3,
    "GraphTooLarge": 3,
    "DependencyPool": 4,
    "FaninSpillPool": 4,
    "FaninCapacityExhausted": 4,
    "InvalidArg": 5,
    "TensorMapEntryPool": 11,
}
_HEADLINE = re.compile(rf"FATAL:({'|'.join(_HEADLINES)})|FATAL\(code={_N}\)")
_CODE = re.compile(
    r"(?:[Ff]atalerror(?:detected)?\(code=|(?:orch|sched)_error_code=|runtimefailedwithrc=-"
    r"|runtime_status=-)([1-9]\d{0,2})(?!\d)"
)
_FAILED_CALL = re.compile(r"(\w{0,60})failedwithcode(-[1-9]\d{0,5}|[1-9]\d{5})(?!\d)")
_RUN_CALL = re.compile(r"(?:finalize_native_run|wait_native_run|run_prepared|run_runtime|simpler_run|(?<!_)run)$")
_LATER_WORDING = re.compile(r"simplerruntimefailed|GraphTooLarge|Tasks:used=|stuck_task_id=0x|FANIN_CAPACITY_EXCEEDED")
_TIMEOUT = re.compile(r"TIMEOUT_EXIT|sub_class=S\d|stuck_task_id=|timeoutafter\d+idle")
_ENDING = re.compile(r"runtimefailed|failedwithcode")
_BLOCKED = re.compile(
    rf"(?:ring={_N}\])?BLOCKED:tasks={_N}/{_N},heap(_used)?={_N}/{_N}(?:[\w=,]{{0,99}}?,on=(heap|task))?"
)
_TASK = re.compile(
    rf"TASK(?:ring={_N})?task_id={_ID}state=(RUNNING|READY|WAIT)(?:fanin_(?:refcount|met)={_N}/{_N})?"
    r"(?:kernels=\[aic:(-?\d{1,9})aiv0:(-?\d{1,9})aiv1:(-?\d{1,9})\])?(?:running_on=\[[^][]{0,30}\[([^]]{0,999})\])?"
)
_OLDER_TASK = re.compile(rf"STUCK-(READY|WAIT)ring={_N}task_id={_N}(?:kernel_id=(-?\d{{1,9}})refcount={_N}fanin={_N})?")
_BUSY_CORE = re.compile(rf"core{_N}\(busykernel=-?\d+task={_ID}")
_ROUND = re.compile(rf"idle_iterations={_N}\]TASK|stall:noprogress")
_STALL = re.compile(r"\[STALL|STUCK-(?:READY|WAIT)|BLOCKED:tasks")
_RECOVERY = re.compile(r"PASSED|completedtasks(\d+)/\1(?!\d)")
_ON_HOST = re.compile(r"GraphHeapExhausted|GraphTooLarge|TaskWindowExhausted|FaninCapacity|EntryPoolExhausted")
_SAID = re.compile(r"FATAL\(code=\d+\): *(.+)|\bError: +(.+)")
_STATES: dict[str, Stalled] = {"RUNNING": "running", "READY": "ready", "WAIT": "waiting"}
_SIZE_NAMES = {"task_window": "task_window", "heap": "heap_bytes", "dep_pool": "dep_pool"}
HOST_CODES = (107022, 207001, 507000, 507014, 507015, 507017, 507018, 507034, 507035, 507046, 507899, 507901)
# It matches from a code's second digit on, because a pattern that starts with fixed characters is much faster.
HOST_CODE = re.compile(rf"07\d{{3}}(?<=(?<![0-9a-fx.])({'|'.join(map(str, HOST_CODES))}))(?![0-9a-f])")
_TRAP = re.compile(
    rf"(aivec|aivector|aicore|aicube)?error(?:exception)?,coreidis{_N},errorcode=(0x[0-9a-f]{{1,16}}|\d{{1,19}})"
)
_TRAP_REASON = re.compile(r"errcode:\((0x[0-9a-f]{1,16}|\d{1,19})[^()]{0,60}\)errorStr:")
_TRAP_WORDS = re.compile(r"errorStr: ?([^.[]{0,200}?) ?(?:[.[]|fixp_error|subErrType|$)")

_CHUNK = 1 << 18
_FIRST_KEPT, _LAST_KEPT = 12, 6  # chunks: a failure's cause comes early, and the latest state of a stall late
_BLANKS = b" \t\r\n\0\xc2\xa0"
_FAILURE_WORDS = (
    b"FATAL",
    b"atalerror",
    b"runtimefailed",
    b"failedwithcode",
    b"_error_code=",
    b"TIMEOUT_EXIT",
    b"sub_class=",
    b"coreidis",
    b"errorStr:",
)
_STALL_WORDS = (b"STALL", b"STUCK-", b"BLOCKED", b"stuck_task", b"Taskring", b"Heapring", b"timeoutafter", b"PASSED")
_SIZES = b"Ringbuffersizes"
_HOST_CODE = re.compile(HOST_CODE.pattern.encode())
_COLOUR = re.compile(r"(?:\x1b|\u241b|\^\[|\\e|\\x1b|\\u001b|[#\\]033)\[[0-9;?]*[A-Za-z]")
_QUOTE = re.compile(r"^(?:> ?)+", re.MULTILINE)
_NEW_RECORD = re.compile(r"\d+[-:/.]")  # a time, a date, or the line number that grep gives


class SilentLog(BadFile):
    """The file shows no failure."""


def read_log(files: Sequence[File]) -> Logged:
    """Return the first failure in these logs. Several files, such as the host's and the device's, are read as one."""
    texts = {file.name: relevant_text(file) for file in files}
    relevant = {name: text for name, text in texts.items() if _facts(name, text)}
    if found := _facts(" and ".join(relevant), "\n".join(relevant.values())):
        return _by_chip(found, relevant)
    names = ", ".join(texts)
    if any(_STALL.search(without_blanks(text)) for text in texts.values()):
        raise SilentLog(f"{names} shows no failure. The run was stuck for a while, but then it finished.")
    raise SilentLog(
        f"{names} is not a file of a capture, and shows no failure that simpler_nb knows. If it is the log of a run "
        "that hung, run again with --log-level debug. On hardware, give the device's log too."
    )


def _by_chip(merged: Logged, texts: dict[str, str]) -> Logged:
    """Tell the chips of a log apart. A chip with a failure of its own comes first, and else the one that did least."""
    compact, named = without_blanks("\n".join(texts.values())), by_named_chip(texts)
    chips = [ChipLog(f"chip {at}", at, own) for at, text in named.items() if (own := _facts(merged.name, text))]
    reports, overlap = timeout_reports(compact)
    if len(chips) < 2 and len(reports) > 1 and merged.is_a_wait:
        each = [replace(own, sizes=merged.sizes) for text in reports if (own := _facts(merged.name, text))]
        if not overlap:
            return replace(each[0], later_failures=len(each) - 1, host_code=merged.host_code)
        chips = [ChipLog(f"the chip of report {at}", None, own) for at, own in enumerate(each, 1)]
    if len(chips) < 2:
        return replace(merged, has_other_chips=len(named) > 1 or names_a_chip_process(compact))
    chips.sort(key=lambda chip: (chip.logged.is_a_wait, chip.logged.progress or (0, 0)))
    return replace(chips[0].logged, chips=tuple(chips), has_other_chips=True)


def _facts(name: str, text: str) -> Logged | None:
    """Return what this text says about a failure, or None if it shows no failure."""
    whole = without_blanks(text)
    compact, later_failures = _first_failure(whole)
    code, host_code, host_call = _code(compact), _driver_code(text), ""
    if failed := _FAILED_CALL.search(compact):
        if _is_runtime_code(failed[1], int(failed[2])):
            code = code or -int(failed[2])
        elif host_code in (None, int(failed[2])):
            named = re.search(rf"(\w+) failed with code {failed[2]}", text)
            host_code, host_call = int(failed[2]), named[1] if named else ""
    stalls = list(_STALL.finditer(compact))
    if code is None and stalls and _RECOVERY.search(compact, stalls[-1].end()):
        stalls = []
    blocked = _last(_BLOCKED, compact) if stalls else None
    in_fragment = _number(rf"Taskring\d*:current={_N}", compact), _number(rf"Heapring\d*:top={_N}", compact)
    trap = _trap(compact, text)
    gave_up = code is not None or host_code is not None or trap is not None
    if code is None and in_fragment != (None, None):
        used, window = _numbers(rf",active={_N}/{_N}", compact, 2)
        code, gave_up = 3 if used is not None and window == used + 1 else 2, True
    elif code is None and stalls:
        code = TIMEOUT if not blocked else 3 if blocked[7] == "task" else 2
    if code is None and not gave_up:
        return None
    message = _SAID.search(text) if code not in (*RING_CODES, TIMEOUT) and re.search(r"FATAL[(:]", text) else None
    awaited = re.search(rf"producer\(ring={_N},local={_N}\)", compact)
    sub_class, progress = (
        re.search(r"sub_class=(S\d|unknown)", compact),
        _last(re.compile(rf"completed={_N}/{_N}"), compact),
    )
    return Logged(
        name,
        code,
        gave_up,
        (message[1] or message[2]).strip()[:300] if message else "",
        host_code,
        bool(_ON_HOST.search(compact)),
        _ring(compact, code, blocked) if code in RING_CODES else FullRing(),
        _sizes(compact),
        sub_class[1] if sub_class else None,
        (int(progress[1]), int(progress[2])) if progress else None,
        _stalled_tasks(compact),
        _id(awaited[1], awaited[2]) if awaited else None,
        later_failures,
        host_call,
        bool(_LATER_WORDING.search(compact)),
        trap,
        _number(rf"stuck_core={_N}", compact),
    )


def _trap(compact: str, text: str) -> Trap | None:
    """Return the first trap that has a code of its own. The driver also lists the cores that it then had to stop."""
    words = _TRAP_WORDS.findall(" ".join(_unwrapped(text).split())) if "errorStr:" in compact else []
    reasons = dict(reversed(list(zip(map(_integer, _TRAP_REASON.findall(compact)), words, strict=False))))
    traps = [
        Trap(int(core), "vector" if unit.startswith("aiv") else "cube" if unit == "aicube" else "", _integer(code), "")
        for unit, core, code in _TRAP.findall(compact)
    ]
    traps = traps or [Trap(None, "", code, "") for code in reversed(reasons)]
    if (first := min(traps, key=lambda trap: trap.may_be_a_timeout, default=None)) is None:
        return None
    others = len({(trap.core, trap.unit) for trap in traps}) - 1
    return replace(first, reason=reasons.get(first.code or 0, ""), others=others)


def _integer(digits: str) -> int:
    return int(digits, 16 if digits.startswith("0x") else 10)


def _is_runtime_code(call: str, status: int) -> bool:
    """Whether the status that a call on the host returned is one of the runtime's error codes, negated.

    Until the host got its own codes, from -1000 down, it returned -1 for any error, and -2 or -3 if it could not
    prepare a run. host_build_graph builds its graph while the run is prepared, so its faults arrive there too.
    """
    if call.endswith("prepare_native_run"):
        return -1000 < status < -3
    return bool(_RUN_CALL.search(call)) and -1000 < status < -1


def _first_failure(compact: str) -> tuple[str, int]:
    """Return the text up to the start of the second failure, and the number of failures after the first."""
    starts, position = [], 0
    while headline := _HEADLINE.search(compact, position):
        starts.append(headline.start())
        ending = _ENDING.search(compact, headline.end())
        position = ending.end() if ending else len(compact)
    return (compact[: starts[1]], len(starts) - 1) if len(starts) > 1 else (compact, 0)


def _code(compact: str) -> int | None:
    """Return the runtime's error code. As in the runtime itself, the first error is the one that counts."""
    found = []
    if headline := _HEADLINE.search(compact):
        found.append((headline.start(), _HEADLINES[headline[1]] if headline[1] else int(headline[2])))
    if stated := _CODE.search(compact):
        found.append((stated.start(), int(stated[1])))
    if timeout := _TIMEOUT.search(compact):
        found.append((timeout.start(), TIMEOUT))
    return min(found)[1] if found else None


def _driver_code(text: str) -> int | None:
    """Find an error code of the driver. A counter can have the same value, so it must stand alone or be called an
    error.
    """
    for match in HOST_CODE.finditer(text):
        before = text[max(match.start() - 200, 0) : match.start(1)].rpartition("\n")[2]
        counts = re.search(r"\w=$", before) and not re.search(r"(?i)(code|rc|ret|status|err\w*|result)=$", before)
        if not counts and (text.strip() == match[1] or re.search(r"(?i)err|fail|code|\b(rc|ret)\b", before)):
            return int(match[1])
    return None


def _ring(compact: str, code: int | None, blocked: re.Match[str] | None) -> FullRing:
    """Return what the log says about the ring that is full. `blocked` is the last BLOCKED line, if there is one."""
    ring = FullRing()
    if blocked:  # where it says heap= and not heap_used=, that is a position in the heap
        used = int(blocked[5]) if blocked[4] else None
        number, slots, window, size = (None if blocked[at] is None else int(blocked[at]) for at in (1, 2, 3, 6))
        ring = FullRing(number, slots_used=slots, task_window=window, heap_used=used, heap_bytes=size)
    refused, tail, slots, window = _numbers(rf"current={_N},last_alive={_N},active={_N}/{_N}", compact, 4)
    if window is None:
        slots, window = _numbers(
            rf"(?:Taskwindow:used=|Tasks:used=|currentscope\(){_N}(?:/|\)>=task_window_size\(){_N}", compact, 2
        )
        refused = slots if _ON_HOST.search(compact) else _number(rf"current_task(?:_index)?:{_N}", compact)
    top, bottom, size = _numbers(rf"top={_N},tail={_N},size={_N}", compact, 3)
    if top is not None and bottom is not None and size:  # its own `used` is 0 for a heap that is exactly full
        used = top - bottom if top >= bottom else size - bottom + top
    else:
        used, size = _numbers(rf"Graphheap:used={_N}/{_N}", compact, 2)
    pool_used, pool = _numbers(rf"(?:Poolused:|exhausted:){_N}(?:/|entriesalive\(capacity=){_N}", compact, 2)
    head, state, done, readers, released = _numbers(
        rf"Headtask{_N}:state={_N},consumers={_N}/{_N},scope_released={_N}", compact, 5
    )
    pinned = code == 1 or bool(re.search("ownedbyanopenscope|Provablehead-of-line", compact))
    stated = {
        "number": 0
        if _ON_HOST.search(compact)
        else _number(rf"(?:!\(?ring=?|(?:Task|Heap)ring|ring_id:){_N}", compact),
        "tail": next((n for n in (tail, head, _number(rf"-last_task_alive:{_N}", compact)) if n is not None), None),
        "refused": refused,
        "slots_used": slots,
        "task_window": window,
        "heap_used": used,
        "heap_bytes": size,
        "requested": _number(rf"Requested:{_N}bytes", compact),
        "pool_used": pool_used,
        "dep_pool": pool if code == 4 else None,
        "tail_completed": None if state is None else state > 0,
        "tail_pinned": pinned or (None if released is None else not released),
        "tail_readers": None if done is None or readers is None else readers - done,
        "timed_out": not pinned and "~500ms" in compact,
    }
    return replace(ring, **{name: value for name, value in stated.items() if value is not None})


def _sizes(compact: str) -> dict[str, tuple[int, ...]]:
    """Return the ring sizes that the runtime printed when it started."""
    line = _last(re.compile(r"Ringbuffersizes:((?:\w+?=(?:\[[\d,]{1,99}\]|\d{1,19}))+)"), compact)
    pairs = re.findall(rf"({'|'.join(_SIZE_NAMES)})=\[?([\d,]+)", line[1]) if line else []
    return {_SIZE_NAMES[name]: tuple(int(size) for size in sizes.split(",") if size) for name, sizes in pairs}


def _stalled_tasks(compact: str) -> tuple[StalledTask, ...]:
    """Return the unfinished tasks in the latest stall report. The task that the scheduler blames comes first."""
    rounds = list(_ROUND.finditer(compact))
    latest = rounds[-1:] if rounds and not rounds[-1][1] else [each for each in rounds if each[1] == rounds[-1][1]]
    start = latest[0].start() if latest else 0
    tasks = {task.id: task for task in _task_lines(compact[start:])}
    named = re.search(rf"stuck_task_id={_ID}", compact)
    stuck = _id("0", named[1]) if named else _NO_TASK
    busy = [] if stuck == _NO_TASK else [(_number(rf"stuck_core={_N}", compact), stuck)]
    busy += [(int(core), _id("0", task)) for core, task in _BUSY_CORE.findall(compact, start)]
    for number, task_id in busy:
        task = tasks.get(task_id, StalledTask(task_id, "running"))
        cores = task.cores if number is None or number in task.cores else (*task.cores, number)
        tasks[task_id] = replace(task, state="running", cores=cores)
    return tuple(sorted(tasks.values(), key=lambda task: (task.id != stuck, list(_STATES.values()).index(task.state))))


def _task_lines(compact: str) -> Iterator[StalledTask]:
    for ring, task, state, met, wanted, aic, aiv0, aiv1, cores in _TASK.findall(compact):
        yield StalledTask(
            _id(ring, task),
            _STATES[state],
            int(wanted) - int(met) if wanted else None,
            (int(aic), int(aiv0), int(aiv1)) if aic else None,
            tuple(map(int, re.findall(r"core=?(\d{1,4})", cores))),
        )
    for state, ring, task, aic, met, wanted in _OLDER_TASK.findall(compact):  # it gives only the AIC's kernel
        kernels = (int(aic), -1, -1) if aic and int(aic) >= 0 else None
        yield StalledTask(_id(ring, task), _STATES[state], int(wanted) - int(met) if wanted else None, kernels)


def _id(ring: str, task: str) -> int:
    """Return a task's full id. The log gives either that, in decimal or hexadecimal, or its number within the ring."""
    number = _integer(task)
    return number if number >> RING_SHIFT else int(ring or 0) << RING_SHIFT | number


def _numbers(pattern: str, compact: str, wanted: int) -> list[int | None]:
    """Return the numbers that the groups of a pattern match, or None for each if the pattern is not found."""
    match = re.search(pattern, compact)
    return [int(match[group + 1]) if match else None for group in range(wanted)]


def _number(pattern: str, compact: str) -> int | None:
    return _numbers(pattern, compact, 1)[0]


def _last(pattern: re.Pattern[str], compact: str) -> re.Match[str] | None:
    return next(reversed(list(pattern.finditer(compact))), None)


def relevant_text(file: File) -> str:
    """Return the parts of a log that may describe a failure. However long the log is, these are a few megabytes."""
    first: dict[int, bytes] = {}
    last: deque[tuple[int, bytes]] = deque(maxlen=_LAST_KEPT)
    sizes, previous, wanted_until = dict[int, bytes](), b"", -1
    for number, chunk in enumerate(_chunks(file)):
        compact = chunk.translate(None, _BLANKS)
        fails = any(word in compact for word in _FAILURE_WORDS)
        if _SIZES in compact and not first:
            sizes = {number: chunk}
        if fails and len(first) < _FIRST_KEPT:
            first |= {number - 1: previous, number: chunk}
            wanted_until = number + 1
        elif number == wanted_until:
            first[number] = chunk
        elif (
            fails
            or not number
            or any(word in compact for word in _STALL_WORDS)
            or _HOST_CODE.search(compact)
            or (last and last[-1] == (number - 1, previous) and number - 2 not in dict(last))
        ):
            last.append((number, chunk))
        previous = chunk
    kept = b"".join(chunk for _, chunk in sorted((sizes | first | dict(last)).items()))
    text = kept.replace(b"\0", b"").decode("utf-8", "replace").replace("\r\n", "\n").replace("\r", "\n")
    return _QUOTE.sub("", _COLOUR.sub("", text))


def without_blanks(text: str) -> str:
    """Remove all blanks, so that a line reads the same wherever it was wrapped. A `|` keeps two numbers apart."""
    return re.sub(r"\s+", "", re.sub(r"(?<=\d)\s+(?=\d)", "|", _unwrapped(text)))


def _unwrapped(text: str) -> str:
    """Join all lines. A word continues on the next line only if its line is as wide as those that were wrapped."""
    lines = text.split("\n")
    lengths = Counter(map(len, filter(None, lines)))
    widths = {max(lengths, default=0), *(length for length, times in lengths.most_common(1) if times > 2)}
    for at, (line, following) in enumerate(pairwise(lines.copy())):
        goes_on = len(line) in widths and not (line[-1:].isdigit() and _NEW_RECORD.match(following))
        lines[at] = line if goes_on else f"{line} "
    return "".join(lines)


def _chunks(file: File) -> Iterator[bytes]:
    """Yield the file in pieces that end at the end of a line. A gzipped log that is cut off yields what it has."""
    with file.unpacked() as stream, suppress(EOFError):
        while chunk := stream.read(_CHUNK):
            yield chunk + stream.readline(_CHUNK)
