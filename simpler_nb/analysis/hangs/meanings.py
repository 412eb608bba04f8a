"""What each error code means, and what to try."""

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.model.errors import TIMEOUT
from simpler_nb.model.logged import Logged
from simpler_nb.model.program import Program, runtime_of

_LONGER = "If a kernel is only slow, raise SIMPLER_SCHEDULER_TIMEOUT_MS."
_SPINS = (
    "Look in its kernel for a loop that may not end, a wait_flag or TPOP with no partner, or a wait for another block."
)
_DEVICE_LOG = "Give the device's log too, from a run with --log-level debug: the runtime's own code is there."
_NOT_YOURS = "No orchestration should be able to cause this. Report it upstream, with the log."


class Meaning(Struct, frozen=True):
    what: str
    why: str
    advice: tuple[str, ...] = ()
    setting: str = ""  # that could be raised
    has_a_line: bool = False  # whether one line of the orchestration causes it


_OF_CODE = {
    1: Meaning(
        "one scope holds more tasks than its ring's window",
        "A task keeps its slot until its scope ends, and a window holds one task fewer than its size.",
        ("Submit the tasks in several smaller scopes.",),
        "ring_task_window",
    ),
    2: Meaning(
        "a ring's heap has no room for a task's outputs",
        "A ring frees memory in order of submission, so one task that is not consumed holds all that came after it.",
        ("Allocate temporaries in an inner scope that ends sooner.",),
        "ring_heap",
    ),
    3: Meaning(
        "every slot of a ring's window is taken",
        "A ring frees slots in order of submission, and all scopes of depth 3 and more share ring 3.",
        ("End scopes sooner, or nest less deeply.",),
        "ring_task_window",
    ),
    4: Meaning(
        "there is no room for a task's edges",
        "An edge to an unfinished producer takes a link, and a task's edges past the first 64 take a spill entry each.",
        ("Narrow the views that overlap many writers.",),
        "ring_dep_pool",
    ),
    5: Meaning(
        "the runtime refused the arguments of a call",
        "A task takes at most 32 tensors and then 16 scalars, one list of valid dependencies, and no auto scope opens "
        "in a manual one.",
        has_a_line=True,
    ),
    7: Meaning(
        "a task wants more blocks to start together than there are cores",
        "With require_sync_start every block needs a core, or a cluster, at the same moment.",
        ("Use at most rt_available_aiv_count() or rt_available_cluster_count() blocks.", "Drop require_sync_start."),
    ),
    8: Meaning(
        "a blocking read or write waited 15 s for a task",
        "get_tensor_data and set_tensor_data wait for the tensor's writers. On host_build_graph no task runs until the "
        "orchestration has ended.",
        ("Look for a kernel that does not end, in that task or in one that it waits for.",),
    ),
    9: Meaning(
        "the orchestration gave up by itself",
        "It called rt_report_fatal, after which every call into the runtime does nothing.",
        ("Search the orchestration for the words in the log.",),
        has_a_line=True,
    ),
    10: Meaning("open scopes hold more tasks than all the windows", "Code 1 or 3 should come first.", (_NOT_YOURS,)),
    11: Meaning(
        "the TensorMap is full",
        "Each InOut and Output takes one of its 65,536 entries until its task is reclaimed. The size is fixed.",
        ("End scopes sooner, or write fewer and larger views.",),
    ),
    TIMEOUT: Meaning(
        "no task completed for longer than the scheduler allows",
        "The log does not say whether a task was on a core.",
        ("Run again with --log-level debug, which lists the tasks that had not completed.", _LONGER),
    ),
    101: Meaning(
        "a kernel deferred its completion with a condition that is malformed",
        "A kernel may return early, and leave a counter or a DMA event for the scheduler to wait on.",
        ("Check the address and the kind of each condition that a kernel registers.",),
    ),
    102: Meaning(
        "too many deferred completions",
        "One kernel call may register 64 conditions, and 64 tasks may wait on theirs at a time.",
        ("Have several transfers add to one counter, or split the task.",),
    ),
    103: Meaning(
        "the scheduler could not register a deferred completion", "Code 102 should come first.", (_NOT_YOURS,)
    ),
    104: Meaning(
        "a ready queue is full",
        "host_build_graph queues 8,192 tasks of one shape.",
        ("Use fewer tasks, with more blocks.",),
    ),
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
        "It is stuck in code of its own.",
        ("Look for a loop in the orchestration that may not end.",),
    ),
}
_ON_HOST = {
    2: Meaning(
        "the graph's outputs do not fit the heap",
        "host_build_graph reclaims nothing during a run, so scopes do not help.",
        setting="ring_heap",
    ),
    3: Meaning(
        "the graph has more tasks than the window",
        "host_build_graph reclaims nothing during a run, so scopes do not help.",
        setting="ring_task_window",
    ),
    4: Meaning(
        "a task has more than 128 producers",
        "That limit of host_build_graph is fixed.",
        ("Narrow its views, or gather its producers in dummy tasks.",),
    ),
}
_OF_HOST_CODE = {
    507014: "an AI core did not finish in time",
    507015: "an AI core raised an exception, as on an access out of bounds",
    507017: "the AICPU did not finish in time",
    507018: "the AICPU stopped with an error, which covers deadlocks, stalls and crashes alike",
    507046: "the stream did not finish in time",
    507899: "the driver failed, mostly after an earlier error",
    507901: "the host lost its link to the device, mostly after an earlier error",
}
_REPORTED = replace(_OF_CODE[9], what="the orchestration gave up with a code of its own")


def meaning_in(program: Program, code: int) -> str:
    """What an error code means on the Program's runtime, in a few words."""
    on_host = _ON_HOST.get(code) if runtime_of(program).builds_first else None
    return (on_host or _OF_CODE.get(code, _REPORTED)).what


def meaning_of(logged: Logged) -> Meaning:
    if logged.code is None:
        why = "This code is the driver's, and the log has none of the runtime's. It proves no deadlock."
        return Meaning(_OF_HOST_CODE[logged.host_code or 0], why, (_DEVICE_LOG,))
    if logged.code == TIMEOUT:
        on_a_core = any(task.state == "running" for task in logged.tasks)
        return _OF_SUB_CLASS.get(logged.sub_class or ("S1" if on_a_core else ""), _OF_CODE[TIMEOUT])
    return (_ON_HOST.get(logged.code) if logged.on_host else None) or _OF_CODE.get(logged.code, _REPORTED)
