"""What the worker says of a scene: its sources, how upstream would compile them, and its arguments."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from simpler_nb.model.kernel import Core


class Selection(Struct, frozen=True):
    """What the user asked for. `path` is a test file or a PyPTO build folder."""

    path: str
    case: str | None
    platform: str | None
    seed: int
    params: dict[str, Any]
    python: str


class Checkout(Struct, frozen=True):
    """Upstream as the user has it. The host's compiler builds orchestrations."""

    root: str
    commit: str
    isa: str
    host_compiler: str
    host_flags: list[str]
    host_includes: list[str]
    host_sources: list[str]
    kernel_compiler: str
    kernel_flags: dict[str, list[str]]
    kernel_includes: list[str]

    @property
    def folders(self) -> tuple[Path, ...]:
        """Where upstream's own source lies, as opposed to the user's."""
        return Path(self.root, "src"), Path(self.root, "simpler_setup"), Path(self.isa)


class KernelSource(Struct, frozen=True):
    func_id: int
    name: str
    source: str
    core: Core
    signature: list[str] | None
    includes: list[str]


class Description(Struct, frozen=True, tag="description"):
    case: str
    platform: str
    for_simulator: bool  # whether the case lists a simulator among its platforms
    runtime: str
    rings: dict[str, list[int]]
    rtol: float
    atol: float
    own_comparison: bool  # whether the test overrides compare_outputs
    orchestration: str
    entry: str
    config_entry: str
    kernels: list[KernelSource]
    checkout: Checkout
    files: list[str]  # the test's own modules, and the files that it has read


class TensorPlace(Struct, frozen=True):
    """One tensor of the test. `initial` and `golden` are offsets in the file that the worker was given."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    direction: str
    initial: int
    golden: int | None


class Arguments(Struct, frozen=True, tag="values"):
    tensors: list[TensorPlace]
    scalars: list[int]
    files: list[str]  # as in Description, once the values have been made


class Judgement(Struct, frozen=True, tag="judgement"):
    """The test's own verdict on a run. One that is not `finished` gave no outputs."""

    passed: bool
    reason: str
    finished: bool = True


class Complaint(Struct, frozen=True, tag="unusable"):
    reason: str


class Exited(Struct, frozen=True, tag="exited"):
    status: int
    too_large: bool
