"""Compares what the chips of one run wrote in its log: whether they are stuck together, and which one is behind."""

from collections.abc import Callable

from msgspec.structs import replace

from simpler_nb.model.ids import id_label, id_within_chip
from simpler_nb.model.logged import ChipLog, Logged
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program, TaskRecord
from simpler_nb.support.text import count, listing

_MOST_CHIPS = 16
_CHECK_THE_TEST = (
    "Check the test or the script itself. Its chips are then run here, and each wait is shown with its line."
)


def with_other_chips(message: Message, logged: Logged, label_of: Callable[[int], str]) -> Message:
    """Add to the explanation of the log's first chip what it says about all of them."""
    chips = logged.chips
    if len(chips) < 2:
        return message
    first, places = chips[0], {each.logged.stuck_in for each in chips}
    waiting = [each for each in chips if each.logged.is_a_wait]
    behind = [each.name for each in chips if _done(each) is not None and _done(each) == _done(first)]
    advice = "Look in that task for a wait for another chip, such as TWAIT, and for the notification that it needs."
    if not first.logged.is_a_wait:
        lead = f"Of {count(len(chips), 'chip')}, {first.name} failed"
        why = "The chips that only timed out may have been waiting for it." if waiting else ""
        advice = ""
    elif len(places) == 1 and (task := first.logged.stuck_in) is not None and len(set(map(_done, chips))) == 1:
        lead = f"{len(chips)} chips are stuck at the same task, {label_of(task)}"
        why = "When chips stop at the same place, each may be waiting for a signal from another."
    elif behind and len(behind) < len(chips) and None not in map(_done, chips):
        lead = f"{len(chips)} chips are stuck, and {listing(behind)} {'is' if len(behind) == 1 else 'are'} behind"
        why = "If all run the same program, the others may only be waiting for the chip that has done least."
        advice = f"Start with {first.name}."
    else:
        lead, why = f"{len(chips)} chips are stuck", "One of them may be waiting for a signal from another."
    locations = [Location(each.name, None, _state_of(each.logged)) for each in chips[:_MOST_CHIPS]]
    locations += [replace(each, who=f"on {first.name}, {each.who}") for each in message.locations]
    fixes = (*map(Fix, filter(None, [advice, _CHECK_THE_TEST])), *message.fixes)
    return Message(f"{lead}. {message.headline}", f"{why} {message.why}".strip(), tuple(locations), fixes)


def _done(chip: ChipLog) -> int | None:
    return chip.logged.progress[0] if chip.logged.progress else None


def _state_of(logged: Logged) -> str:
    if logged.leading_trap:
        return "has a core that trapped"
    if not logged.is_a_wait or logged.stuck_in is None:
        return f"stopped with code {logged.code or logged.host_code}"
    done = f", after {logged.progress[0]:,} of {count(logged.progress[1], 'task')}" if logged.progress else ""
    return f"{'is stuck in' if logged.awaited is None else 'waits for'} {id_label(logged.stuck_in)}{done}"


def with_logged_ids(program: Program, logged: Logged, notes: list[str]) -> Program:
    """Give one dispatch of a program for several chips the ids that its own chip uses in the log."""
    if not program.dispatches:
        return program
    number = logged.chips[0].number if logged.chips else None
    named = {logged.awaited, *(task.id for task in logged.tasks)} - {None}
    on_chip = [each for each in program.dispatches if number not in program.chips or each.chip == number]
    fitting = [
        each for each in on_chip if named <= {id_within_chip(program.tasks[at].id) for at in each.tasks}
    ] or on_chip
    chosen = fitting[0]
    if len(fitting) > 1:
        notes.append(
            f"The log fits {len(fitting)} dispatches. Its tasks are shown in the first of them, on chip {chosen.chip}."
        )
    tasks = tuple(
        replace(each, id=id_within_chip(each.id)) if each.index in chosen.tasks else each for each in program.tasks
    )
    ops = tuple(tasks[op.index] if isinstance(op, TaskRecord) else op for op in program.ops)
    return replace(program, tasks=tasks, ops=ops)
