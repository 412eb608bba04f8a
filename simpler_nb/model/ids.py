"""Task ids: `ring << 32 | local`, and the ways that upstream spells them."""

import re

RING_SHIFT = 32
LOCAL_MASK = (1 << RING_SHIFT) - 1
MAX_NODES = 1024  # of one replayed graph
NODE_SPACE = 1 << 62  # in later versions, marks the id of a task inside a recorded graph
_HEXADECIMAL = re.compile(r"0x[0-9a-f]{1,16}")
_DECIMAL = re.compile(r"[0-9]{1,20}")
_RING_AND_LOCAL = re.compile(r"r(\d+)t(\d+)|\(\s*(\d+)\s*,\s*(\d+)\s*\)")


def id_label(task_id: int) -> str:
    """Write a task's id as upstream's tools do, such as "r1t4" for ring 1, task 4."""
    task_id = id_on_a_ring(task_id)
    return f"r{task_id >> RING_SHIFT}t{task_id & LOCAL_MASK}"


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
    if match := _RING_AND_LOCAL.fullmatch(text):
        ring, local = (int(group) for group in match.groups() if group is not None)
        return ring << RING_SHIFT | local
    return None
