"""The Dump: argument values for each task and stage, read only when asked for."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

from msgspec import Struct

from simpler_nb.model.dtypes import Array, DType
from simpler_nb.model.geometry.view import Shape, View
from simpler_nb.model.program import Tag, TaskRecord

BEFORE, AFTER = "before_dispatch", "after_completion"
DIRECTION_OF_TAG = {Tag.INPUT: "in", Tag.NEW: "out", Tag.OUTPUT: "out", Tag.INOUT: "inout", Tag.NO_DEP: "inout"}
ROLE_OF_TAG = {Tag.INPUT: "input", Tag.NEW: "output", Tag.OUTPUT: "output", Tag.INOUT: "inout", Tag.NO_DEP: "inout"}
ROLE_OF_DIRECTION = {"in": "input", "out": "output", "inout": "inout", "scalar": None}


class Unknown(Struct, frozen=True):
    """In place of a value that cannot be had."""

    reason: str


class Record(Struct, frozen=True, eq=False):
    """`load` gives a read-only array, a scalar (where `shape` is empty) or Unknown."""

    task: int
    arg: int
    stage: str
    role: str
    func_ids: tuple[int, ...]
    dtype: DType
    shape: Shape
    load: Callable[[], Any]


class Dump(ABC):
    @property
    @abstractmethod
    def level(self) -> int:
        """As upstream's --dump-args."""

    @cached_property
    def distrust(self) -> str | None:
        """Why no value in it should be believed."""
        return None

    @property
    def losses(self) -> tuple[str, ...]:
        """Sentences about records that are known to be lost."""
        return ()

    def doubt(self, task: int, arg: int, stage: str) -> str | None:
        """Why zeros at the end of this record may not be what the task saw or left."""
        return None

    @abstractmethod
    def of_task(self, task: int) -> list[Record]:
        """In upstream's order: before_dispatch first, then by argument. An SPMD task's first stage repeats."""

    def final(self, view: View) -> Array | Unknown | None:
        """The value after the last writer; None where that has to be rebuilt from the records."""
        return None

    def find(self, task: int, arg: int, stage: str) -> Record | None:
        return next((r for r in self.of_task(task) if r.arg == arg and r.stage == stage), None)

    def array(self, task: int, arg: int, stage: str) -> Array | Unknown:
        record = self.find(task, arg, stage)
        value: Array | Unknown = record.load() if record else Unknown(f"the dump has no {stage} record of it")
        return value


class NoDump(Dump):
    def __init__(self, reason: str) -> None:
        self._reason = reason

    @property
    def level(self) -> int:
        return 0

    def of_task(self, task: int) -> list[Record]:
        return []

    def array(self, task: int, arg: int, stage: str) -> Unknown:
        return Unknown(self._reason)


def widest_signature(task: TaskRecord) -> tuple[str, ...] | None:
    """The longest signature among the task's lanes; the first wins a tie."""
    widest = None
    for kernel in task.kernels:
        if kernel and kernel.signature is not None and (widest is None or len(kernel.signature) > len(widest)):
            widest = kernel.signature
    return widest


def roles_of(task: TaskRecord) -> list[str | None]:
    """Each tensor's role in the dump, None for one that is left out."""
    signature = widest_signature(task)
    if signature is None:
        return [ROLE_OF_TAG[arg.tag] for arg in task.args]
    return [ROLE_OF_DIRECTION[signature[at]] if at < len(signature) else None for at in range(len(task.args))]


def signature_problems(task: TaskRecord) -> list[str]:
    """Where the signature and the tags disagree."""
    if widest_signature(task) is None:
        return []
    problems = []
    for position, (arg, role) in enumerate(zip(task.args, roles_of(task), strict=True)):
        if role is None:
            problems.append(f"the signature does not describe argument {position}, so it is not dumped")
        elif role != ROLE_OF_TAG[arg.tag] and arg.tag is not Tag.NO_DEP:
            problems.append(f"argument {position} is tagged {arg.tag.spelling}, but the signature dumps it as {role}")
    return problems
