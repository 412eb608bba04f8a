"""Task ids: `ring << 32 | local`, and the ways that upstream spells them."""

import re

RING_SHIFT = 32
LOCAL_MASK = (1 << RING_SHIFT) - 1
MAX_NODES = 1024  # of one replayed graph
NODE_SPACE = 1 << 62  # in later versions, marks the id of a task inside a recorded graph
# A program for several chips has ids of our own. They also hold the chip, and how many dispatches it has had before.
_CHIP_SHIFT, _TURN_SHIFT, _ON_CHIP = 40, 48, (1 << 40) - 1
MOST_CHIPS, MOST_TURNS = 255, 1 << 14
_HEXADECIMAL = re.compile(r"0x[0-9a-f]{1,16}")
_DECIMAL = re.compile(r"[0-9]{1,20}")
_CHIP_AND_TURN = re.compile(r"c(\d{1,3})(?:d(\d{1,5}))?(r\d+t\d+)")
_RING_AND_LOCAL = re.compile(r"r(\d+)t(\d+)|\(\s*(\d+)\s*,\s*(\d+)\s*\)")


def id_label(task_id: int) -> str:
    """Write a task's id as upstream's tools do, such as "r1t4" for ring 1, task 4.

    With several chips, "c2r1t4" is that task on chip 2, and "c2d1r1t4" is the one in the chip's next dispatch.
    """
    task_id = id_on_a_ring(task_id)
    chip, turn = task_id >> _CHIP_SHIFT & MOST_CHIPS, task_id >> _TURN_SHIFT
    if not chip or turn >= MOST_TURNS:
        return f"r{task_id >> RING_SHIFT}t{task_id & LOCAL_MASK}"
    return f"c{chip - 1}{f'd{turn}' if turn else ''}{id_label(task_id & _ON_CHIP)}"


def id_on_chip(task_id: int, chip: int, turn: int) -> int:
    """Return a task's id in a program for several chips. `turn` counts the chip's earlier dispatches."""
    return turn << _TURN_SHIFT | chip + 1 << _CHIP_SHIFT | id_on_a_ring(task_id)


def id_within_chip(task_id: int) -> int:
    """Return the id that the task's own chip gives it."""
    return task_id & _ON_CHIP


def ring_of(task_id: int) -> int:
    """Return the ring that an id belongs to."""
    return (task_id & _ON_CHIP) >> RING_SHIFT


def id_on_a_ring(task_id: int) -> int:
    """Return the id by which a task is labelled. It differs only for the later ids of tasks in a recorded graph."""
    if task_id >> 62 != 1:
        return task_id
    return node_id((task_id - NODE_SPACE) >> RING_SHIFT, task_id & LOCAL_MASK)


def node_id(outer_id: int, node: int, has_id_spaces: bool = False) -> int:
    """Return the id of a task inside a recorded graph. Without id spaces, it is numbered as if it were on ring 1."""
    if has_id_spaces:
        return NODE_SPACE | outer_id << RING_SHIFT | node
    return 1 << RING_SHIFT | outer_id * MAX_NODES + node


def parse_id(spelling: object) -> int | None:
    """The id in 4294967297, "4294967297", "0x0000000100000001", "r1t1", "(1, 1)" or (1, 1); else None."""
    text = str(spelling).strip().lower()
    if _HEXADECIMAL.fullmatch(text):
        return int(text, 16)
    if _DECIMAL.fullmatch(text):
        return int(text)
    if (match := _CHIP_AND_TURN.fullmatch(text)) and (on_chip := parse_id(match[3])) is not None:
        return id_on_chip(on_chip, int(match[1]), int(match[2] or 0))
    if match := _RING_AND_LOCAL.fullmatch(text):
        ring, local = (int(group) for group in match.groups() if group is not None)
        return ring << RING_SHIFT | local
    return None
