"""The configuration of a run: the chip, the ring sizes, and what to record."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntFlag
from numbers import Integral

from simpler_nb.targets.target import DEFAULT_TARGET, RING_RUNTIME

RINGS = DEFAULT_TARGET.runtimes[RING_RUNTIME].rings
PLATFORM_CLUSTERS = {"a2a3sim": 8, "a5sim": 8, "a2a3": 24, "a5": 36}
RingSize = int | Iterable[int] | None


class Profile(IntFlag):
    """Flags that choose what a run records, with upstream's values. PMU is accepted, but the model has no counters."""

    NONE = 0
    DUMP_ARGS = 1
    CHIP_SWIMLANE = 2
    PMU = 4
    DEP_GEN = 8
    SCOPE_STATS = 16
    ALL = 31


@dataclass(frozen=True, init=False)
class Machine:
    """The chip and the ring sizes that a graph runs with.

    A cluster is one AIC core and two AIV cores. Each ring size is either one value for all rings, or four values. 0 or
    None means upstream's default.
    """

    platform: str
    clusters: int
    task_window: tuple[int, ...]
    heap_bytes: tuple[int, ...]
    dep_pool: tuple[int, ...]

    def __init__(
        self,
        platform: str = "a2a3sim",
        clusters: int | None = None,
        task_window: RingSize = None,
        heap_bytes: RingSize = None,
        dep_pool: RingSize = None,
    ) -> None:
        if platform not in PLATFORM_CLUSTERS:
            raise ValueError(f"Unknown platform {platform!r}. Choose from {', '.join(PLATFORM_CLUSTERS)}.")
        most = PLATFORM_CLUSTERS[platform.removesuffix("sim")]
        if clusters is not None and not (isinstance(clusters, Integral) and 1 <= clusters <= most):
            raise ValueError(f"clusters must be a whole number from 1 to {most} on {platform}; got {clusters!r}.")
        windows = _per_ring("task_window", task_window, default=16384, least=4)
        if any(window & (window - 1) for window in windows):
            raise ValueError(f"task_window must be a power of 2; got {task_window}.")
        vars(self).update(
            platform=platform,
            clusters=int(clusters or PLATFORM_CLUSTERS[platform]),
            task_window=windows,
            heap_bytes=_per_ring("heap_bytes", heap_bytes, default=256 << 20, least=1024),
            dep_pool=_per_ring("dep_pool", dep_pool, default=16384, least=4),
        )

    @classmethod
    def _with_clusters(cls, clusters: int) -> "Machine":
        """Return a Machine on the first platform that has this many clusters, or on the largest platform."""
        platform = next((name for name, most in PLATFORM_CLUSTERS.items() if most >= clusters), "a5")
        return cls(platform, min(max(clusters, 1), PLATFORM_CLUSTERS[platform]))

    def __repr__(self) -> str:
        default = vars(Machine(self.platform)) | {"platform": "a2a3sim"}
        changed = {name: value for name, value in vars(self).items() if value != default[name]}
        short = {name: v[0] if isinstance(v, tuple) and len(set(v)) == 1 else v for name, v in changed.items()}
        return f"Machine({', '.join(f'{name}={value!r}' for name, value in short.items())})"


def _per_ring(name: str, setting: RingSize, default: int, least: int) -> tuple[int, ...]:
    """Check a ring size that the user gave, and return one value for each ring."""
    values = list(setting) if isinstance(setting, Iterable) else [setting] * RINGS
    if len(values) != RINGS:
        raise ValueError(f"{name} takes one value, or one for each of the {RINGS} rings; got {setting!r}.")
    sizes = [value or default for value in values]
    if not all(isinstance(size, Integral | float) and size % 1 == 0 and size >= least for size in sizes):
        raise ValueError(f"{name} must be a whole number of at least {least}; got {setting!r}.")
    return tuple(map(int, sizes))
