"""The small programs with which we measure a checkout, and what each known version of upstream does differently.

Every task is a dummy task, so no kernel is needed. Each experiment has a tensor of 8 by 8 floats to itself.
"""

from collections.abc import Callable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.model.program import Tag
from simpler_nb.targets.target import HOST_RUNTIME, Target
from simpler_nb.targets.versions import with_later_host_runtime

SIDE = 8
FULL_RINGS = "fault (for full rings)"
_ORDERING_RULES = ("raw", "war", "waw", "host_race", "false_edge")  # one edge more or less can change any of them
_LIFETIME_RULES = ("use_after_scope", "unretained")


class Dummy(Struct, frozen=True):
    """A task with one argument, which is a box in the experiment's tensor. A New takes that tensor's place."""

    tag: Tag
    corner: tuple[int, int] = (0, 0)
    shape: tuple[int, int] = (SIDE, SIDE)
    after_previous: bool = False


class InScope(Struct, frozen=True):
    """A scope with the steps inside it."""

    steps: tuple["Dummy | InScope", ...]
    manual: bool = False


class Experiment(Struct, frozen=True):
    """A program whose edges or whose fault show one thing about a version.

    `variant` makes the change to a Target that explains the other known outcome. If no known outcome is seen, the
    `rules` are not applied. An experiment with ring `settings` or environment `variables` is one about faults.
    """

    name: str
    steps: tuple[Dummy | InScope, ...]
    rules: tuple[str, ...]
    variant: Callable[[Target], Target] | None = None
    settings: Mapping[str, int] = {}
    variables: Mapping[str, str] = {}


def _with_automatic_write_after_read(target: Target) -> Target:
    return target.with_dependencies(tracks_readers=True)


def _with_earlier_host_runtime(target: Target) -> Target:
    return target.with_runtime(HOST_RUNTIME, limits_scopes=True)


def _without_ring_variables(target: Target) -> Target:
    return replace(target, spellings=replace(target.spellings, ring_variables=""))


_READ, _WRITE, _UPDATE, _NEW = Dummy(Tag.INPUT), Dummy(Tag.OUTPUT), Dummy(Tag.INOUT), Dummy(Tag.NEW)
_TOP, _BOTTOM, _LEFT, _RIGHT = ((0, 0), (4, 8)), ((4, 0), (4, 8)), ((0, 0), (8, 4)), ((0, 4), (8, 4))
_SIX_TASKS = (InScope((_READ,) * 6),)

EDGE_EXPERIMENTS = (
    Experiment(
        "a write after a read",
        (_READ, Dummy(Tag.INPUT, *_TOP), Dummy(Tag.OUTPUT, *_BOTTOM), _UPDATE, _READ, _WRITE),
        _ORDERING_RULES,
        _with_automatic_write_after_read,
    ),
    Experiment("a read after a write", (_WRITE, _READ, _READ, Dummy(Tag.NO_DEP)), _ORDERING_RULES),
    Experiment("a write after a write", (_WRITE, _WRITE, _UPDATE, _UPDATE, _WRITE), _ORDERING_RULES),
    Experiment(
        "views of one tensor",
        (
            *(Dummy(Tag.INOUT, *half) for half in (_LEFT, _RIGHT)),
            *(Dummy(Tag.INPUT, *box) for box in (_TOP, ((6, 5), (2, 2)))),
            Dummy(Tag.INOUT, (4, 0), (4, 4)),
        ),
        _ORDERING_RULES,
    ),
    Experiment(
        "scopes",
        (
            InScope(
                (
                    _NEW,
                    InScope((_READ, _WRITE)),
                    InScope((_UPDATE, _READ, Dummy(Tag.INPUT, after_previous=True)), manual=True),
                    _READ,
                )
            ),
        ),
        (*_ORDERING_RULES, *_LIFETIME_RULES),
    ),
)
FAULT_EXPERIMENTS = (
    Experiment("a full task window", _SIX_TASKS, (FULL_RINGS,), _with_earlier_host_runtime, {"ring_task_window": 4}),
    Experiment("a full heap", (InScope((_NEW, _NEW)),), (FULL_RINGS,), with_later_host_runtime, {"ring_heap": 1024}),
    Experiment(
        "PTO2_RING_TASK_WINDOW",
        _SIX_TASKS,
        (FULL_RINGS,),
        _without_ring_variables,
        variables={"PTO2_RING_TASK_WINDOW": "4"},
    ),
)
