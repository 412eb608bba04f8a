"""Everything that Python sends to the debugger in the browser. debugger/requests.py has what the browser may ask.

`npm run lint` generates TypeScript declarations from these classes, to check the JavaScript against. Tasks, lines and
findings are numbers, and -1 stands for none.
"""

from typing import Annotated, Literal

from msgspec import Struct

from simpler_nb.analysis.held_tiles import HeldBytes, MemoryPane  # noqa: F401 (declared for the browser)
from simpler_nb.analysis.inner import BufferSides, BuffersPane, ListingPane  # noqa: F401
from simpler_nb.model.dtypes import Array

Bytes = Annotated[Array, "Uint8Array"]
Shorts = Annotated[Array, "Int16Array"]
Ints = Annotated[Array, "Int32Array"]
Unsigned = Annotated[Array, "Uint32Array"]
Floats = Annotated[Array, "Float64Array"]
Elements = Annotated[Array, "Float32Array | Float64Array | BigInt64Array | BigUint64Array"]
Tone = Literal["error", "warning", "note", "good", "plain"]
MarkKind = Literal["fault", "finding", "mismatch"]


class Packet(Struct, frozen=True, rename="camel"):
    """The base of all that is sent to the browser. Field names travel in camelCase."""


# Values


class Moment(Struct, frozen=True, array_like=True):
    """Names one value: an argument at a stage or at a step. `item` is the number of its comparison, if it has one."""

    task: int
    arg: int
    stage: str
    step: int = 0
    item: int = -1


class Cut(Packet, frozen=True):
    """A two-dimensional cut through a tensor.

    It has the two axes, the position on each other axis, and perhaps a window: top, bottom, left and right.
    """

    axes: tuple[int, int]
    at: tuple[int, ...]
    window: tuple[int, int, int, int] | None = None


class Plane(Packet, frozen=True):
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


class TensorValue(Packet, frozen=True):
    """One value for the tensor pane.

    `planes` has the cut to open on, and then those through the first and the worst mismatch. A tensor with one axis is
    shown with `wrap` elements in a row. `remark` says why there is no difference to show, if there is none. `whole`
    names the tensor if the value is of more than the chosen argument.
    """

    summary: str
    tone: Tone = "plain"
    shape: tuple[int, ...] = ()
    wrap: int = 0
    golden: str = "Golden"
    remark: str = ""
    whole: str = ""
    judged: bool = False
    gaps: str = ""
    first: tuple[int, ...] | None = None
    worst: tuple[int, ...] | None = None
    planes: tuple[Plane, ...] = ()


class ViewHistory(Packet, frozen=True):
    """The values that a view holds during a run. From each of `steps` on, it holds the matching moment."""

    steps: list[int]
    moments: list[Moment]


class ArgumentStages(Packet, frozen=True):
    """The values that can be shown for one argument. `ahead` is what it should hold once its task has written it."""

    stages: list[tuple[str, Moment]]
    ahead: Moment | None


class TaskStages(Packet, frozen=True):
    """The values that can be shown for each argument of a task."""

    args: list[ArgumentStages]


# Tasks and edges


class ArgumentDetail(Packet, frozen=True):
    """One argument in the Task pane. `view` is the first (task, argument) that has the same view."""

    tag: str
    writes: bool
    name: str
    layout: str
    view: tuple[int, int] | None
    write_label: str


class TaskDetail(Packet, frozen=True):
    """One task in the Task pane. Each of its `edges` has a producer, the argument that caused it, and its source."""

    facts: list[str]
    kernels: list[int]
    inside: Literal["pipes", "nodes", ""]
    edges: list[tuple[int, int, str]]
    consumers: list[int]
    scalars: list[str]
    args: list[ArgumentDetail]


class TaskPage(Packet, frozen=True):
    """The details of some consecutive tasks."""

    tasks: list[TaskDetail]


class EdgeDetail(Packet, frozen=True):
    """The explanation of an edge, and a picture of its two views."""

    lines: list[str]
    picture: str


# The run, in columns


class SpanColumns(Packet, frozen=True):
    """The periods that tasks spend on lanes. Each is from step `start` to `end`, and from time `since` to `until`."""

    lane: Shorts
    task: Ints
    start: Ints
    end: Ints
    since: Floats
    until: Floats


class WaitBar(Packet, frozen=True):
    """A wait for a signal on one lane. `sender` is the lane that the signal left at the time `sent`, or -1.

    If the wait is `endless`, `sender` is the lane of the waiting call that holds the signal up.
    """

    lane: int
    since: float
    until: float
    sender: int
    sent: float
    endless: bool


class RunColumns(Packet, frozen=True):
    """The tasks of a run, as arrays.

    `milestones[state - 1][task]` is the step at which a task reaches a state. `arrows` are the edges between lanes.
    """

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
    waits: list[WaitBar]


class EventChunk(Packet, frozen=True):
    """Some consecutive events. `line` is each event's own source line, and `standing` is the orchestrator's line."""

    code: Bytes
    task: Ints
    lane: Shorts
    detail: Ints
    time: Floats
    line: Ints
    standing: Ints
    orchestrator: Bytes
    texts: dict[str, str]


class RingGauge(Packet, frozen=True):
    """A bar that shows where each task's slot or memory lies. If `partial`, it shows only the start of the ring."""

    length: float
    partial: bool
    start: Floats
    size: Floats


class RingTimeline(Packet, frozen=True):
    """What one ring holds during a run.

    From each of `steps` on, it holds `tasks[tail:head]`. `reasons[why]` and the task `holder` say why its tail is not
    freed.
    """

    number: int
    where: str  # with several chips, such as " of chip 1"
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


class Rings(Packet, frozen=True):
    """The timeline of each ring that is used, and the sentences that they refer to."""

    rings: list[RingTimeline]
    reasons: list[str]


# Source and pictures


class SourceRow(Packet, frozen=True):
    """One row of a source file, highlighted as `html`. `lines` has the numbers that the run uses for it."""

    number: int
    html: str
    lines: list[int]
    stops: list[int]


class SourceFile(Packet, frozen=True):
    """A cell or a file in the Source pane."""

    place: str
    remark: str
    rows: list[SourceRow]


class SourceFiles(Packet, frozen=True):
    """All the cells and files of a run."""

    files: list[SourceFile]


class CppListing(Packet, frozen=True):
    """A graph as C++, highlighted. The rows from `first` up to `end` submit each task."""

    rows: list[str]
    remarks: list[str]
    first: Ints
    end: Ints


class Pager(Packet, frozen=True):
    """Describes a loop that is shown `per_page` iterations at a time. A page's path is `path` plus its number."""

    noun: str
    path: tuple[int, ...]
    start: int
    length: int
    rounds: int
    per_page: int


class Crumb(Packet, frozen=True):
    """One step of the way from the whole graph to the part that is shown."""

    title: str
    path: tuple[int, ...]
    pager: Pager | None = None


class Picture(Packet, frozen=True):
    """A drawing of the graph. `nodes` says which node holds each of the `tasks`."""

    svg: str
    legend: str
    tasks: Ints
    nodes: Shorts
    crumbs: list[Crumb]
    hides_allocs: bool


# Verdicts, and the scene


class Evidence(Packet, frozen=True):
    """A place to look at: a step, what to select there, the value to show, and the side pane to open."""

    step: int = 0
    task: int = -1
    arg: int = -1
    finding: int = -1
    moment: Moment | None = None
    pane: Literal["Findings", "Rings", ""] = ""


class Badge(Packet, frozen=True):
    """A short verdict at the top of the debugger. A click on it goes to its evidence."""

    kind: Literal["fault", "check", "comparison"]
    tone: Tone
    text: str
    title: str
    evidence: Evidence | None


class Banner(Packet, frozen=True):
    """A line across the debugger that says what is wrong, or how this run came about."""

    tone: Tone
    text: str


class FindingEntry(Packet, frozen=True):
    """One group in the Findings pane. `inside` is the task to step into for it, and `sites` are its source lines."""

    severity: Tone
    headline: str
    extent: str
    html: str
    tasks: tuple[int, ...]
    evidence: Evidence
    has_witness: bool
    inside: int
    sites: list[tuple[str, int]]


class ComparisonEntry(Packet, frozen=True):
    """The comparison in the Findings pane. `more` counts the mismatches that are not listed.

    If a kernel is to blame, `sites` are its source lines, and `inside` is the task to step into for its pipes.
    """

    tone: Tone
    status: str
    headline: str
    lines: list[str]
    mismatches: list[tuple[str, Evidence]]
    more: int
    inside: int
    sites: list[tuple[str, int]]
    plot: str  # an SVG of the error along the chain of tasks, or nothing


class Verdicts(Packet, frozen=True):
    """All that the debugger says about whether the run is right, and the place that it opens on.

    `marks` are the places to jump to, in the order of their steps. `ring_advice` says what to do about a full ring.
    """

    badges: list[Badge]
    banner: Banner | None
    fault: str
    ring_advice: str
    headline: str
    findings: list[FindingEntry]
    more_findings: int
    comparison: ComparisonEntry | None
    limits: list[str]
    notes: list[str]
    marks: list[tuple[MarkKind, Evidence]]
    opening: Evidence


class Overview(Packet, frozen=True):
    """The first message about a run. `lines` has each line's place and text, and `layers` the outermost loops."""

    steps: int
    measured: bool
    duration: float
    lanes: tuple[str, ...]
    pinned: bool
    orchestrated: bool
    has_values: bool
    has_source: bool
    has_cpp: bool
    can_fork: bool
    shows_allocs: bool
    refused: int
    sentences: list[str]
    lines: list[tuple[str, str]]
    layers: list[Pager]
    chunk_length: int
    page_length: int
    colour_stops: tuple[tuple[int, int, int], ...]
    least_colour_range: float
    inner: ListingPane | BuffersPane | None
    memory: MemoryPane | None
    verdicts: Verdicts


class TimingPage(Packet, frozen=True):
    """HTML for before the changes and for after them, and the tasks of the chain that ended last."""

    before: str
    after: str
    chain: Ints


class TimingChanges(Packet, frozen=True):
    """The changes that would make the run faster, as HTML."""

    html: str


class Breakpoint(Packet, frozen=True):
    """A breakpoint on a task, a kernel, a source line or a view, which `key` identifies.

    A breakpoint that the browser cannot resolve by itself is "given", and comes with its `steps`.
    """

    kind: Literal["task", "kernel", "line", "write", "given"]
    key: tuple[int, ...]
    label: str
    steps: list[int] = []


class Delivery(Packet, frozen=True):
    """A scene, with the answers that will probably be wanted. `depth` counts the runs that it was opened from."""

    scene: Overview
    answers: dict[str, Packet]
    live: bool
    depth: int = 0
    left_out: str = ""


class Reply(Packet, frozen=True):
    """The reply to a request. `also` has the answers to what will probably be asked next, by their keys."""

    id: str
    answer: Packet | None = None
    also: dict[str, Packet] = {}
    error: str = ""


class SavedDebugger(Packet, frozen=True):
    """All that an exported page holds.

    `witnesses` are by finding, and leave out the answers that are the same in every run. `insides` are by task.
    """

    delivery: Delivery
    witnesses: dict[str, Delivery]
    insides: dict[str, Delivery]
    position: int
    selection: dict[str, int | list[int]]
