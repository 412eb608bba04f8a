"""The answers that the worker sends: a scene's sources and arguments, and how upstream would compile them."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from simpler_nb.model.geometry.view import WindowPart
from simpler_nb.model.kernel import Core


class Selection(Struct, frozen=True):
    """The program that the user asked for.

    For the kind "scene", `path` is a scene test or a PyPTO build folder. A "script" is run with `args`. For "pytest",
    pytest is run with `args` on one test, whose node id is `path::node`.
    """

    path: str
    case: str | None
    platform: str | None
    seed: int
    params: dict[str, Any]
    python: str
    kind: Literal["scene", "script", "pytest"] = "scene"
    node: str = ""
    args: tuple[str, ...] = ()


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
    rtol: float | None  # None if the program does not say
    atol: float | None
    own_comparison: bool  # whether the test overrides compare_outputs
    orchestration: str
    entry: str
    config_entry: str
    kernels: list[KernelSource]
    checkout: Checkout
    files: list[str]  # the test's own modules, and the files that it has read
    orchestration_includes: list[str] = []
    generated: dict[str, str] = {}  # for the copy of each source that PyPTO generated, the path of the original
    other_cases: list[str] = []  # that fit the selection too
    made_up: list[str] = []  # the inputs that a build folder has no values for
    nan_accepts_any: bool = False  # whether a NaN among the golden values means that the element does not matter


class TensorPlace(Struct, frozen=True):
    """A tensor of the test. `initial` and `golden` are the offsets of its values in the file that the worker wrote."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    direction: str
    initial: int
    golden: int | None
    window: WindowPart | None = None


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


class ListedCase(Struct, frozen=True):
    """A `case` of a scene test, or the `node` of a test for pytest. `left_out` says why it is not to be checked."""

    case: str | None = None
    node: str = ""
    platform: str | None = None
    left_out: str = ""


class CaseList(Struct, frozen=True, tag="listing"):
    """The cases or the tests in one file."""

    cases: list[ListedCase]


class ChipTensor(Struct, frozen=True):
    """A tensor that the host gives a chip. It begins at byte `start` of one of the request's tensors, its `memory`."""

    memory: int
    start: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_on_chip: bool


class ChipCall(Struct, frozen=True):
    """One dispatch of a plan. It starts when the calls in `after` have ended.

    Each scalar is -1 and a value, or else a memory and an offset into it. `file` and `line` are the host's.
    """

    name: str
    program: int
    chip: int
    tensors: list[ChipTensor]
    scalars: list[tuple[int, int]]
    after: list[int]
    file: str = ""
    line: int = 0


class HostPlan(Struct, frozen=True):
    """What a host asks its chips to do, before it needs their results."""

    programs: list[Description]
    calls: list[ChipCall]


class HostScene(Struct, frozen=True, tag="host"):
    """The chosen case has a Python orchestration for several chips, so it has to be run as a script is."""


class DispatchRequest(Struct, frozen=True, tag="dispatch"):
    """A script wants a program to be run. `aliases` names the tensors that share memory with another argument.

    With a `plan`, it wants several chips to run programs, and `arguments` has all the memory that those use.
    """

    description: Description
    arguments: Arguments
    aliases: list[str]
    plan: HostPlan | None = None


class ScriptComparison(Struct, frozen=True, tag="compared"):
    """A script has compared the output `name` of a dispatch. The golden value is at the start of the worker's file.

    If the comparison failed, `in_torch` says what the same PyPTO program gives when it is run as torch functions.
    """

    number: int
    name: str
    passed: bool
    rtol: float
    atol: float
    where: str
    in_torch: Literal["golden", "same", "unknown"] = "unknown"


class ScriptEnd(Struct, frozen=True, tag="ending"):
    """How a script or a test has ended. "failed" is an assertion, and "exited" is an exit status other than 0."""

    how: Literal["passed", "failed", "exited", "raised", "skipped", "stopped", "out of time"]
    reason: str
    files: list[str]  # as in Description


class Rejection(Struct, frozen=True, tag="unusable"):
    """The worker could not carry out the request. `reason` is a message for the user."""

    reason: str


class Exited(Struct, frozen=True, tag="exited"):
    """The process that handled the request has ended. `too_large` says that it was killed for its use of memory."""

    status: int
    too_large: bool
