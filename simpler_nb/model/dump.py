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
    """Stands in for a value that is not available, and gives the reason."""

    reason: str


class Record(Struct, frozen=True, eq=False):
    """The dumped value of one argument of one task, before or after the task ran.

    `load` returns a read-only array, a scalar if `shape` is empty, or Unknown.
    """

    task: int
    arg: int
    stage: str
    role: str
    func_ids: tuple[int, ...]
    dtype: DType
    shape: Shape
    load: Callable[[], Any]


class Dump(ABC):
    """The recorded values of the tasks' arguments in one run."""

    @property
    @abstractmethod
    def level(self) -> int:
        """How much was dumped, numbered as upstream's --dump-args option numbers it."""

    @cached_property
    def distrust(self) -> str | None:
        """The reason that no value in this dump can be believed, or None if there is no such reason."""
        return None

    @property
    def losses(self) -> tuple[str, ...]:
        """Sentences about records that are known to be lost."""
        return ()

    def doubt(self, task: int, arg: int, stage: str) -> str | None:
        """Return the reason that zeros at the end of this record may be wrong, or None if there is none."""
        return None

    @abstractmethod
    def of_task(self, task: int) -> list[Record]:
        """List a task's records in upstream's order: by stage, then by argument.

        A task with several blocks repeats its first stage for each block.
        """

    def final(self, view: View) -> Array | Unknown | None:
        """Return a view's value after its last writer, or None if it has to be pieced together from records."""
        return None

    def find(self, task: int, arg: int, stage: str) -> Record | None:
        """Return the first record of this argument at this stage, or None."""
        return next((r for r in self.of_task(task) if r.arg == arg and r.stage == stage), None)

    def array(self, task: int, arg: int, stage: str) -> Array | Unknown:
        """Return the value of this argument at this stage."""
        record = self.find(task, arg, stage)
        value: Array | Unknown = record.load() if record else Unknown(f"the dump has no {stage} record of it")
        return value


class NoDump(Dump):
    """The dump of a run that kept no values. Every value is Unknown, for the given reason."""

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
    """Return the longest signature among the task's kernels. The first one wins a tie."""
    widest = None
    for kernel in task.kernels:
        if kernel and kernel.signature is not None and (widest is None or len(kernel.signature) > len(widest)):
            widest = kernel.signature
    return widest


def roles_of(task: TaskRecord) -> list[str | None]:
    """Return the role that the dump gives each tensor argument, or None for an argument that it leaves out."""
    signature = widest_signature(task)
    if signature is None:
        return [ROLE_OF_TAG[arg.tag] for arg in task.args]
    return [ROLE_OF_DIRECTION[signature[at]] if at < len(signature) else None for at in range(len(task.args))]


def signature_problems(task: TaskRecord) -> list[str]:
    """Describe each argument for which the kernel's signature and the task's tag disagree."""
    if widest_signature(task) is None:
        return []
    problems = []
    for position, (arg, role) in enumerate(zip(task.args, roles_of(task), strict=True)):
        if role is None:
            problems.append(f"the signature does not describe argument {position}, so it is not dumped")
        elif role != ROLE_OF_TAG[arg.tag] and arg.tag is not Tag.NO_DEP:
            problems.append(f"argument {position} is tagged {arg.tag.spelling}, but the signature dumps it as {role}")
    return problems
