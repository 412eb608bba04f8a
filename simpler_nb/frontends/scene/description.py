"""The answers that the worker sends: a scene's sources and arguments, and how upstream would compile them."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from simpler_nb.model.kernel import Core


class Selection(Struct, frozen=True):
    """The scene that the user asked for. `path` is a test file or a PyPTO build folder."""

    path: str
    case: str | None
    platform: str | None
    seed: int
    params: dict[str, Any]
    python: str


class CompileCommand(Struct, frozen=True):
    """A command with which upstream compiles the user's code. `sources` are the files of its own that it adds."""

    compiler: str
    flags: list[str]
    includes: list[str]
    sources: list[str]


class Checkout(Struct, frozen=True, tag="checkout"):
    """The user's copy of upstream, and how it compiles for one runtime on one chip's simulator.

    `isa` is the folder of pto-isa. A commit is empty if its folder is not a git checkout.
    """

    root: str
    commit: str
    isa: str
    isa_commit: str
    chip: str
    runtime: str
    orchestration: CompileCommand
    kernels: dict[str, CompileCommand]  # for "aic" and "aiv"

    @property
    def folders(self) -> tuple[Path, ...]:
        """The folders that hold upstream's own source, as opposed to the user's."""
        return Path(self.root, "src"), Path(self.root, "simpler_setup"), Path(self.isa)


class KernelSource(Struct, frozen=True):
    """A kernel as the test lists it. `includes` are its extra include folders."""

    func_id: int
    name: str
    source: str
    core: Core
    signature: list[str] | None
    includes: list[str]


class Description(Struct, frozen=True, tag="description"):
    """The chosen case of a scene: its settings and its sources."""

    case: str
    platform: str
    for_simulator: bool  # whether the case lists a simulator among its platforms
    clusters: int | None  # None where the platform decides
    ring_sizes: dict[str, int | list[int]]  # the case's runtime_env
    environment: dict[str, str]  # the variables that the test sets for its run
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
    """A tensor of the test. `initial` and `golden` are the offsets of its values in the file that the worker wrote."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    direction: str
    initial: int
    golden: int | None


class Arguments(Struct, frozen=True, tag="values"):
    """The arguments that the test gives its orchestration."""

    tensors: list[TensorPlace]
    scalars: list[int]
    files: list[str]  # as in Description, once the values have been made


class Judgement(Struct, frozen=True, tag="judgement"):
    """The test's own verdict on a run. A run that is not `finished` gave no outputs."""

    passed: bool
    reason: str
    finished: bool = True


class Rejection(Struct, frozen=True, tag="unusable"):
    """The worker could not carry out the request. `reason` is a message for the user."""

    reason: str


class Exited(Struct, frozen=True, tag="exited"):
    """The process that handled the request has ended. `too_large` says that it was killed for its use of memory."""

    status: int
    too_large: bool
