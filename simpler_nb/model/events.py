"""The events that can happen in a run, each with the sentence that describes it.

A sentence can name the event's {task} and its {lane}. An event also has one more number, `detail`. A sentence shows
that as a number ({n}), as another task ({other}), or as one of the Trace's texts ({text}).
"""

from typing import NamedTuple


class Template(NamedTuple):
    """The kind of an event, and the sentence that describes it."""

    kind: str
    sentence: str


TEMPLATES: list[Template] = []


def _event(kind: str, sentence: str) -> int:
    """Define an event, and return its number. Saved traces hold these numbers, so new events go at the end."""
    TEMPLATES.append(Template(kind, sentence))
    return len(TEMPLATES) - 1


SCOPE_BEGIN = _event("scope_begin", "The orchestrator enters {text}.")
SCOPE_END = _event("scope_end", "The orchestrator leaves {text}, without waiting for its tasks.")
SUBMIT = _event("submit", "{task} is submitted.")
SUBMIT_BEHIND_ONE = _event("submit", "{task} is submitted, and waits for {other}.")
SUBMIT_BEHIND_MANY = _event("submit", "{task} is submitted, and waits for {n} unfinished producers.")
READY_AT_ONCE = _event("ready", "{task} is ready at once: it has no unfinished producer.")
READY = _event("ready", "{task} is ready: its last producer, {other}, completed.")
START = _event("start", "{task} starts on {lane}.")
START_BLOCK = _event("start", "Block {n} of {task} starts on {lane}.")
FINISH_BLOCK = _event("finish", "Block {n} of {task} finishes on {lane}.")
COMPLETE_ON_LANE = _event("complete", "{task} completes on {lane}: its outputs are written.")
COMPLETE_BLOCKS = _event("complete", "{task} completes: all {n} of its kernel calls have returned.")
COMPLETE_ALLOC = _event("complete", "{task} completes at once: it only allocates.")
COMPLETE_DUMMY = _event("complete", "{task} completes: a dummy task has no kernel to run.")
SKIP = _event("complete", "{task} completes without running: its predicate is false.")
CONSUMED = _event(
    "consumed",
    "{task} is consumed, so its memory can be freed: it has completed, its scope has ended, and no task retains it.",
)
RECLAIM = _event("reclaim", "Ring {n} reclaims the slot and heap of {task}, its oldest task.")
BLOCKED = _event("blocked", "The orchestrator blocks before {task}: {text}.")
HOST_WAIT = _event("blocked", "The orchestrator blocks until {task} completes, for {text}.")
HOST_READ = _event("read", "The orchestrator reads {text}.")
HOST_WRITE = _event("write", "The orchestrator writes {text}.")
ORCHESTRATED = _event("scope_end", "The orchestration returns, which ends the top-level scope.")
FAULT = _event("fault", "The run stops at {task}: {text}")
COMPLETE_UNTIMED = _event("complete", "{task} has no recorded timing; it is shown as complete once its producers are.")
FINISH_CALL = _event("finish", "A kernel call of {task} finishes on {lane}.")
START_UNTIMED = _event("start", "{task} is dispatched, and never ends.")
STOP = _event("fault", "The run stops: {text}")
COMPLETE_GRAPH = _event("complete", "{task} completes, because the last task of its recorded graph has completed.")
STAGE = _event("stage", "{task} is dispatched early: it holds {lane} until its producers complete.")
SEND = _event("signal", "{task} {text}.")
WAIT = _event("wait", "{task} {text}.")
RECEIVE = _event("signal", "{task} goes on: the signal that it needs came at step {n}.")
GO_ON = _event("signal", "{task} goes on, with no notification behind it.")
COMPLETE_DEFERRED = _event("complete", "{task} completes: the signals that it left to the scheduler have come.")
CHIP_ORCHESTRATED = _event("scope_end", "The orchestration on chip {n} returns, which ends its top-level scope.")

STARTS = (START, START_BLOCK)
FINISHES = (FINISH_BLOCK, FINISH_CALL, COMPLETE_ON_LANE)


def of_kind(kind: str) -> list[int]:
    """List the numbers of the events of one kind."""
    return [code for code, template in enumerate(TEMPLATES) if template.kind == kind]
