"""What the browser may ask of Python. A request travels as a list, its name and then its fields."""

from typing import ClassVar

from msgspec import Struct, json

from simpler_nb.render import messages


class Request(Struct, frozen=True, array_like=True, tag=lambda name: name.removeprefix("Ask").lower()):
    """A request from the browser. `answer` is the type of its reply."""

    answer: ClassVar[type[messages.Packet]] = messages.Packet

    @property
    def key(self) -> str:
        """The request as JSON, written exactly as the browser writes it, so that both sides can look up its answer."""
        return json.encode(self).decode()


class AskRun(Request, frozen=True):
    """Asks for the tasks and their times."""

    answer = messages.RunColumns


class AskEvents(Request, frozen=True):
    """Asks for one chunk of the events."""

    answer = messages.EventChunk
    chunk: int


class AskRings(Request, frozen=True):
    """Asks what the rings hold at each step."""

    answer = messages.Rings


class AskSource(Request, frozen=True):
    """Asks for the source files."""

    answer = messages.SourceFiles


class AskCpp(Request, frozen=True):
    """Asks for the graph as upstream's C++."""

    answer = messages.CppListing


class AskTiming(Request, frozen=True):
    """Asks where the time went."""

    answer = messages.TimingPage


class AskChanges(Request, frozen=True):
    """Asks which changes would make the run faster."""

    answer = messages.TimingChanges


class AskGraph(Request, frozen=True):
    """Asks for a picture of one part of the graph, with or without the alloc tasks."""

    answer = messages.Picture
    path: tuple[int, ...]
    allocs: bool


class AskNear(Request, frozen=True):
    """Asks for a picture of some tasks and their neighbours."""

    answer = messages.Picture
    tasks: tuple[int, ...]
    allocs: bool


class AskDetails(Request, frozen=True):
    """Asks for the details of one page of tasks."""

    answer = messages.TaskPage
    page: int


class AskEdge(Request, frozen=True):
    """Asks why one task waits for another."""

    answer = messages.EdgeDetail
    pred: int
    succ: int


class AskStages(Request, frozen=True):
    """Asks which values can be shown for a task's arguments."""

    answer = messages.TaskStages
    task: int


class AskHistory(Request, frozen=True):
    """Asks when a view is written."""

    answer = messages.ViewHistory
    view: tuple[int, int]


class AskValue(Request, frozen=True):
    """Asks for one value."""

    answer = messages.TensorValue
    moment: messages.Moment


class AskCut(Request, frozen=True):
    """Asks for a two-dimensional cut through one value."""

    answer = messages.Plane
    moment: messages.Moment
    cut: messages.Cut


# These replace the scene. `step` is the one that is being left.


class AskFork(Request, frozen=True):
    """Opens a run that is the same up to this step, and then lets this task go next."""

    step: int
    task: int


class AskWitness(Request, frozen=True):
    """Opens the witness of a finding."""

    step: int
    finding: int


class AskInside(Request, frozen=True):
    """Steps into a task."""

    step: int
    task: int


class AskBack(Request, frozen=True):
    """Goes back to the run that this one was opened from."""


AboutProgram = AskCpp | AskGraph | AskNear | AskDetails | AskEdge
AboutValues = AskStages | AskHistory | AskValue | AskCut
Question = AskRun | AskEvents | AskRings | AskSource | AskTiming | AskChanges | AboutProgram | AboutValues
Command = AskFork | AskWitness | AskInside | AskBack


class Envelope(Struct, frozen=True):
    """A request together with an id, which comes back in the reply."""

    id: str
    request: Question | Command
