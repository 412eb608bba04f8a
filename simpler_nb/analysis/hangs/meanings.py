"""What each of the runtime's and the host's error codes means, and what to do about it."""

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.hangs import traps
from simpler_nb.model.errors import TIMEOUT
from simpler_nb.model.logged import Logged
from simpler_nb.model.program import Program, runtime_of

_LONGER = "If a kernel is only slow, raise SIMPLER_SCHEDULER_TIMEOUT_MS."
_SPINS = (
    "Look in the task's kernel for a loop that may not end, a wait_flag or TPOP with no partner, or a wait for "
    "another block."
)
_DEVICE_LOG = "Run again with --log-level debug, and give the device's log too. It has the runtime's own error code."
_EARLIER_LINES = "Read the lines just before this one in the log. The host prints the cause there."
_NOT_YOURS = "No orchestration should be able to cause this. Report it upstream, with the log."
_NOTHING_FREED = "host_build_graph frees nothing during a run, so scopes do not help."
_KERNEL_CHECK = "A kernel reported this itself, through one of upstream's validation macros."
_FIND_THE_CHECK = "Search the kernels for that check, and look at the inputs of the task that failed it."


class Meaning(Struct, frozen=True):
    """The explanation of an error code: what happened, why the runtime behaves so, and what to do."""

    what: str
    why: str
    advice: tuple[str, ...] = ()
    setting: str = ""  # the key of runtime_env that could be raised
    has_a_line: bool = False  # whether one line of the orchestration causes it


_OF_CODE = {
    1: Meaning(
        "one scope has more tasks than its ring has slots",
        "A task keeps its slot until its scope ends. A ring has one slot fewer than its task window.",
        ("Submit the tasks in several smaller scopes.",),
        "ring_task_window",
    ),
    2: Meaning(
        "a ring's heap has no room for a task's outputs",
        "A ring frees memory in the order of submission, so one task that is still in use blocks all later memory.",
        ("Allocate temporaries in an inner scope that ends sooner.",),
        "ring_heap",
    ),
    3: Meaning(
        "every slot of a ring's window is taken",
        "A ring frees slots in the order of submission, and all scopes of depth 3 and more share ring 3.",
        ("End scopes sooner, or nest them less deeply.",),
        "ring_task_window",
    ),
    4: Meaning(
        "there is no room for a task's edges",
        "Each edge from an unfinished producer takes an entry of the dep pool. If a task has more than 64 edges, each "
        "further edge also takes an entry of the spill pool.",
        ("Narrow the views that overlap many writers.",),
        "ring_dep_pool",
    ),
    5: Meaning(
        "the runtime refused the arguments of a call",
        "A task takes at most 32 tensors, then at most 16 scalars, and one list of valid dependencies. An automatic "
        "scope cannot open inside a manual scope.",
        has_a_line=True,
    ),
    7: Meaning(
        "a task wants more blocks to start together than there are cores",
        "With require_sync_start, every block needs a core or a cluster at the same moment.",
        ("Use at most rt_available_aiv_count() or rt_available_cluster_count() blocks.", "Drop require_sync_start."),
    ),
    8: Meaning(
        "the orchestration waited 15 s for a task, in order to read or write a tensor",
        "get_tensor_data and set_tensor_data wait for the tensor's writers. On host_build_graph no task runs until the "
        "orchestration has ended.",
        ("Look for a kernel that does not end, in that task or in a task that it waits for.",),
    ),
    9: Meaning(
        "the orchestration reported a fatal error",
        "It called rt_report_fatal, after which every call into the runtime does nothing.",
        ("Search the orchestration for the message in the log.",),
        has_a_line=True,
    ),
    10: Meaning(
        "the open scopes have more tasks than all the rings have slots",
        "The runtime should have stopped with code 1 or 3 before this.",
        (_NOT_YOURS,),
    ),
    11: Meaning(
        "the TensorMap is full",
        "Each InOut and Output takes one of its 65,536 entries until its task is freed. The size is fixed.",
        ("End scopes sooner, or write fewer and larger views.",),
    ),
    12: Meaning(
        "the graph needs more room than host_build_graph has",
        "It ran out of task slots, heap, room for arguments, or room for recorded graphs. The log says which.",
        ("Use fewer tasks, or fewer different recorded graphs.",),
        "ring_task_window",
    ),
    TIMEOUT: Meaning(
        "no task completed for longer than the scheduler allows",
        "The log does not say whether a task was on a core.",
        ("Run again with --log-level debug, which lists the tasks that had not completed.", _LONGER),
    ),
    101: Meaning(
        "a kernel deferred its completion with an invalid condition",
        "A kernel may return early, and leave a counter or a DMA event for the scheduler to wait on.",
        ("Check the address and the kind of each condition that a kernel registers.",),
    ),
    102: Meaning(
        "there are too many deferred completions",
        "One kernel call may register 64 conditions, and 64 tasks may wait for their conditions at a time.",
        ("Let several transfers add to one counter, or split the task.",),
    ),
    103: Meaning(
        "the scheduler could not register a deferred completion",
        "The runtime should have stopped with code 102 before this.",
        (_NOT_YOURS,),
    ),
    104: Meaning(
        "too many tasks are ready at the same time",
        "host_build_graph can queue 8,192 tasks for each kind of core, or up to 32,768 in later versions.",
        ("Use fewer tasks, with more blocks.",),
    ),
    105: Meaning("a kernel found that its output is invalid", _KERNEL_CHECK, (_FIND_THE_CHECK,)),
    106: Meaning("a kernel found an index that is out of range", _KERNEL_CHECK, (_FIND_THE_CHECK,)),
    107: Meaning("a kernel found a NaN or an infinity", _KERNEL_CHECK, (_FIND_THE_CHECK,)),
}
_OF_SUB_CLASS = {
    "S1": Meaning("a task stayed on its core (S1)", "Its kernel does not end, or is very slow.", (_SPINS, _LONGER)),
    "S3": Meaning(
        "tasks were ready while every core was idle (S3)",
        "The scheduler did not dispatch them.",
        ("Look for a require_sync_start task among them. If there is none, report it upstream.",),
    ),
    "S4": Meaning("tasks were left waiting, and none was ready (S4)", "An edge was never released.", (_NOT_YOURS,)),
    "S5": Meaning(
        "the orchestration had not ended, and no task was left (S5)",
        "The orchestration is stuck in its own code.",
        ("Look for a loop in the orchestration that may not end.",),
    ),
}
_ON_HOST = {
    2: Meaning("the graph's outputs do not fit in the heap", _NOTHING_FREED, setting="ring_heap"),
    3: Meaning("the graph has more tasks than the window", _NOTHING_FREED, setting="ring_task_window"),
    4: Meaning(
        "a task has more than 128 producers",
        "That limit of host_build_graph is fixed.",
        ("Narrow the task's views, or gather its producers in dummy tasks.",),
    ),
}
_OF_DRIVER_CODE = {
    107022: "the device's task was aborted, which usually follows a fault of another task on that device",
    207001: "the device is out of memory",
    507000: "the driver had an internal error, which is how a5 reports that the AICPU ran out of time",
    507014: "an AI core did not finish in time",
    507015: "an AI core raised an exception, for example on an access out of bounds",
    507017: "the AICPU did not finish in time",
    507018: "the AICPU stopped with an error, which can be a deadlock, a stall or a crash",
    507034: "a vector core did not finish in time",
    507035: "a vector core trapped, for example on an address that is out of bounds or not aligned",
    507046: "the stream did not finish in time",
    507899: "the driver failed, which usually follows an earlier error",
    507901: "the host lost its link to the device, which usually follows an earlier error",
}
_FIND_THE_TRAP = (
    "Give the lines with `core id is` and `errorStr` too, from the host's or the device's log. They have the core and "
    "the reason.",
    "Run `simpler-nb check` on the test or the script, to find the kernel's line.",
)
_ADVICE_FOR_DRIVER_CODE = {
    107022: ("Look for the first failure on this device, further up in the log.",),
    207001: ("Use smaller tensors or a smaller ring_heap.", "See whether another process holds the device's memory."),
    507015: _FIND_THE_TRAP,
    507035: _FIND_THE_TRAP,
}
_OF_HOST_CODE = {
    -1000: "the host's side of the runtime failed",
    -1001: "this platform or runtime does not support what was asked for",
    -1002: "the run does not fit one that was already prepared",
    -1003: "the call came at a time when it is not allowed",
}
_REPORTED = replace(_OF_CODE[9], what="the orchestration reported a fatal error with a code of its own")
_UNKNOWN = Meaning(
    "simpler_nb does not know this code",
    "It may come from a newer version of simpler, or it may be a code that your orchestration chose.",
    ("Search your orchestration, and the runtime_status.h of your version, for this number.",),
    has_a_line=True,
)


def meaning_in(program: Program, code: int) -> str:
    """Say in a few words what an error code means when the model raises it for this Program."""
    if code not in program.target.fault_names:
        return _REPORTED.what
    on_host = _ON_HOST.get(code) if runtime_of(program).builds_first else None
    return (on_host or _OF_CODE.get(code, _UNKNOWN)).what


def meaning_of(logged: Logged, is_modelled: bool) -> Meaning:
    """Explain the failure in a log. `is_modelled` says whether the model stops with the same code."""
    if trap := logged.leading_trap:
        why = (
            "A core that has trapped never completes its task. The simulator does not trap, so the test may pass there."
        )
        return Meaning(traps.kind_of(trap).what, why, (traps.advice_for(trap),))
    if logged.code is None:
        return _meaning_of_host_code(logged)
    if logged.code == TIMEOUT:
        on_a_core = logged.stuck_core is not None or any(task.state == "running" for task in logged.tasks)
        return _OF_SUB_CLASS.get(logged.sub_class or ("S1" if on_a_core else ""), _OF_CODE[TIMEOUT])
    if logged.on_host and logged.code == 2 and logged.is_later:  # that heap has no setting any more
        return replace(_ON_HOST[2], advice=("Make the graph's temporary tensors smaller.",), setting="")
    if logged.on_host and logged.code in _ON_HOST:
        return _ON_HOST[logged.code]
    return _OF_CODE.get(logged.code, _REPORTED if is_modelled else _UNKNOWN)


def _meaning_of_host_code(logged: Logged) -> Meaning:
    """Explain a failure for which the log has only the code of the driver or of the host's library."""
    code = logged.host_code or 0
    if code in _OF_DRIVER_CODE:
        why = "This code comes from the driver, and does not show the cause. The log has no error code of the runtime."
        return Meaning(_OF_DRIVER_CODE[code], why, _ADVICE_FOR_DRIVER_CODE.get(code, (_DEVICE_LOG,)))
    if code in _OF_HOST_CODE:
        return Meaning(_OF_HOST_CODE[code], "The log shows no fault in the graph or in a kernel.", (_EARLIER_LINES,))
    if -3 <= code <= -1:
        why = (
            "Older versions use -1 for any error on the host, -2 for an unsupported request, and -3 for a run that "
            "cannot be prepared. The runtime has faults with the same numbers, but the log has no report of one."
        )
        return Meaning("the log does not show the cause", why, (_EARLIER_LINES,))
    return Meaning(_UNKNOWN.what, "The log has no error code of the runtime.", (_EARLIER_LINES,))
