"""Everything that Python sends to the debugger in the browser. debugger/requests.py has what the browser may ask.

`npm run lint` generates TypeScript declarations from these classes, to check the JavaScript against. Tasks, lines and
findings are numbers, and -1 stands for none.
"""

from typing import Annotated, Literal

from msgspec import Struct

from simpler_nb.analysis.inner import BufferSides, BuffersPane, ListingPane  # noqa: F401 (declared for the browser)
from simpler_nb.model.dtypes import Array

Bytes = Annotated[Array, "Uint8Array"]
Shorts = Annotated[Array, "Int16Array"]
Ints = Annotated[Array, "Int32Array"]
Unsigned = Annotated[Array, "Uint32Array"]
Floats = Annotated[Array, "Float64Array"]
Elements = Annotated[Array, "Float32Array | Float64Array | BigInt64Array | BigUint64Array"]
Tone = Literal["error", "warning", "note", "good", "plain"]
MarkKind = Literal["fault", "finding", "mismatch"]


class Message(Struct, frozen=True, rename="camel"):
    pass


# Values


class Moment(Struct, frozen=True, array_like=True):
    """Names a value: an argument at a stage (or at `step`), and the compared `item` that judges it."""

    task: int
    arg: int
    stage: str
    step: int = 0
    item: int = -1


class Cut(Message, frozen=True):
    """The row and column axes, the position on every other axis, and the top, bottom, left and right of a part."""

    axes: tuple[int, int]
    at: tuple[int, ...]
    window: tuple[int, int, int, int] | None = None


class Plane(Message, frozen=True):
    """The cells of a cut. Where one cell stands for many elements, `rows` and `columns` say which of them it shows."""

    axes: tuple[int, int]
    at: tuple[int, ...]
    window: tuple[int, int, int, int]
    cells: tuple[int, int]
    flags: Bytes
    got: Elements
    want: Elements | None
    writers: Ints | int
    rows: Ints | None = None
    columns: Ints | None = None


class TensorValue(Message, frozen=True):
    """`planes` has the plane to open on, then those that show the first and the worst mismatch; none if not known.

    A tensor of one axis is laid out `wrap` elements to a row. `remark` stands where there is no difference.
    """

    summary: str
    tone: Tone = "plain"
    shape: tuple[int, ...] = ()
    wrap: int = 0
    golden: str = "Golden"
    remark: str = ""
    judged: bool = False
    gaps: str = ""
    first: tuple[int, ...] | None = None
    worst: tuple[int, ...] | None = None
    planes: tuple[Plane, ...] = ()


class ViewHistory(Message, frozen=True):
    """From each of `steps` on, the moment that holds a view's value. It is written at each but the first."""

    steps: list[int]
    moments: list[Moment]


class ArgumentStages(Message, frozen=True):
    """`ahead` is what the argument should come to hold, for the steps before its task has written it."""

    stages: list[tuple[str, Moment]]
    ahead: Moment | None


class TaskStages(Message, frozen=True):
    args: list[ArgumentStages]


# Tasks and edges


class ArgumentDetail(Message, frozen=True):
    """`view` is the first (task, argument) with the same view, and so tells apart tensors that have one name."""

    tag: str
    writes: bool
    name: str
    layout: str
    view: tuple[int, int] | None
    write_label: str


class TaskDetail(Message, frozen=True):
    """Each of `edges` is a producer, the argument that made the edge, and its source."""

    facts: list[str]
    kernels: list[int]
    inside: Literal["pipes", "nodes", ""]
    edges: list[tuple[int, int, str]]
    consumers: list[int]
    scalars: list[str]
    args: list[ArgumentDetail]


class TaskPage(Message, frozen=True):
    tasks: list[TaskDetail]


class EdgeDetail(Message, frozen=True):
    lines: list[str]
    picture: str


# The run, in columns


class SpanColumns(Message, frozen=True):
    """Each stay of a task on a lane: from step `start` to `end`, and from time `since` to `until`."""

    lane: Shorts
    task: Ints
    start: Ints
    end: Ints
    since: Floats
    until: Floats


class RunColumns(Message, frozen=True):
    """`milestones[state - 1][task]` is the step at which a task reaches a state. `arrows` are edges across lanes."""

    names: list[str]
    name: Ints
    kind: Bytes
    ring: Unsigned
    local: Unsigned
    line: Ints
    milestones: list[Ints]
    kernels: list[tuple[str, Ints]]
    spans: SpanColumns
    arrows: list[tuple[int, int]]


class EventChunk(Message, frozen=True):
    """`line` is where the event's own source is, and `standing` where the orchestrator has got to."""

    code: Bytes
    task: Ints
    lane: Shorts
    detail: Ints
    time: Floats
    line: Ints
    standing: Ints
    orchestrator: Bytes
    texts: dict[str, str]


class RingGauge(Message, frozen=True):
    """Each task of the ring has a block at `start`. The bar is `length` long, which may be less than the resource."""

    length: float
    partial: bool
    start: Floats
    size: Floats


class RingTimeline(Message, frozen=True):
    """From each of `steps` on, `tasks[tail:head]` are live, and `reasons[why]` with `holder` keeps the tail there."""

    number: int
    slots: int
    heap_bytes: int
    dep_pool: int
    tasks: Ints
    slot_gauge: RingGauge
    heap_gauge: RingGauge
    steps: Ints
    tail: Ints
    head: Ints
    bytes: Floats
    links: Ints
    why: Ints
    holder: Ints


class Rings(Message, frozen=True):
    rings: list[RingTimeline]
    reasons: list[str]


# Source and pictures


class SourceRow(Message, frozen=True):
    """`html` is the highlighted text. `lines` are the scene's lines that begin here."""

    number: int
    html: str
    lines: list[int]
    stops: list[int]


class SourceFile(Message, frozen=True):
    place: str
    remark: str
    rows: list[SourceRow]


class SourceFiles(Message, frozen=True):
    files: list[SourceFile]


class Pager(Message, frozen=True):
    """A repeat is opened `per_page` rounds at a time, at `path` followed by the page's number."""

    noun: str
    path: tuple[int, ...]
    start: int
    length: int
    rounds: int
    per_page: int


class Crumb(Message, frozen=True):
    title: str
    path: tuple[int, ...]
    pager: Pager | None = None


class Picture(Message, frozen=True):
    """Each of `tasks` is drawn in the node at the same position of `nodes`."""

    svg: str
    legend: str
    tasks: Ints
    nodes: Shorts
    crumbs: list[Crumb]
    hides_allocs: bool


# Verdicts, and the scene


class Evidence(Message, frozen=True):
    """Where to look: a step, what to select there, the value to show, and the side pane to bring forward."""

    step: int = 0
    task: int = -1
    arg: int = -1
    finding: int = -1
    moment: Moment | None = None
    pane: Literal["Findings", "Rings", ""] = ""


class Badge(Message, frozen=True):
    kind: Literal["fault", "check", "comparison"]
    tone: Tone
    text: str
    title: str
    evidence: Evidence | None


class Banner(Message, frozen=True):
    tone: Tone
    text: str


class FindingEntry(Message, frozen=True):
    """`inside` is the task on whose pipes it lies. `sites` are the lines that it names, as a place and a number."""

    severity: Tone
    headline: str
    extent: str
    html: str
    tasks: tuple[int, ...]
    evidence: Evidence
    has_witness: bool
    inside: int
    sites: list[tuple[str, int]]


class ComparisonEntry(Message, frozen=True):
    tone: Tone
    status: str
    headline: str
    lines: list[str]
    mismatches: list[tuple[str, Evidence]]
    more: int


class Verdicts(Message, frozen=True):
    badges: list[Badge]
    banner: Banner | None
    fault: str
    headline: str
    findings: list[FindingEntry]
    more_findings: int
    comparison: ComparisonEntry | None
    limits: list[str]
    notes: list[str]
    marks: list[tuple[int, MarkKind]]
    opening: Evidence


class Scene(Message, frozen=True):
    """What is known of a run from the start. `lines` are (place, text), and `layers` are the outermost repeats."""

    steps: int
    measured: bool
    duration: float
    lanes: tuple[str, ...]
    pinned: bool
    orchestrated: bool
    has_values: bool
    can_fork: bool
    shows_allocs: bool
    refused: int
    sentences: list[str]
    lines: list[tuple[str, str]]
    layers: list[Pager]
    chunk_length: int
    page_length: int
    colour_stops: tuple[tuple[int, int, int], ...]
    inner: ListingPane | BuffersPane | None
    verdicts: Verdicts


class TimingPage(Message, frozen=True):
    """HTML for before the changes and for after them, and the tasks of the chain that ended last."""

    before: str
    after: str
    chain: Ints


class TimingChanges(Message, frozen=True):
    html: str


class Breakpoint(Message, frozen=True):
    """`key` is a task, a kernel, a (file, row) or an argument's `view`. One made in Python may bring its `steps`."""

    kind: Literal["task", "kernel", "line", "write", "given"]
    key: tuple[int, ...]
    label: str
    steps: list[int] = []


class Delivery(Message, frozen=True):
    """A scene, with the answers that will probably be wanted. `depth` counts the runs that it was opened from."""

    scene: Scene
    answers: dict[str, Message]
    live: bool
    depth: int = 0
    left_out: str = ""


class Reply(Message, frozen=True):
    """`also` has answers, by their keys, to what will probably be asked next."""

    id: str
    answer: Message | None = None
    also: dict[str, Message] = {}
    error: str = ""


class SavedDebugger(Message, frozen=True):
    """All that a page holds. `witnesses` are by finding, and leave out the answers that are about the program.

    `insides` are by task.
    """

    delivery: Delivery
    witnesses: dict[str, Delivery]
    insides: dict[str, Delivery]
    position: int
    selection: dict[str, int | list[int]]
