"""What the browser may ask of Python. A request travels as a list, its name and then its fields."""

from typing import ClassVar

from msgspec import Struct, json

from simpler_nb.render import messages


class Request(Struct, frozen=True, array_like=True, tag=lambda name: name.removeprefix("Ask").lower()):
    answer: ClassVar[type[messages.Message]] = messages.Message

    @property
    def key(self) -> str:
        """As JSON.stringify writes it."""
        return json.encode(self).decode()


class AskRun(Request, frozen=True):
    answer = messages.RunColumns


class AskEvents(Request, frozen=True):
    answer = messages.EventChunk
    chunk: int


class AskRings(Request, frozen=True):
    answer = messages.Rings


class AskSource(Request, frozen=True):
    answer = messages.SourceFiles


class AskTiming(Request, frozen=True):
    answer = messages.TimingPage


class AskChanges(Request, frozen=True):
    answer = messages.TimingChanges


class AskGraph(Request, frozen=True):
    answer = messages.Picture
    path: tuple[int, ...]
    allocs: bool


class AskNear(Request, frozen=True):
    answer = messages.Picture
    tasks: tuple[int, ...]
    allocs: bool


class AskDetails(Request, frozen=True):
    answer = messages.TaskPage
    page: int


class AskEdge(Request, frozen=True):
    answer = messages.EdgeDetail
    pred: int
    succ: int


class AskStages(Request, frozen=True):
    answer = messages.TaskStages
    task: int


class AskHistory(Request, frozen=True):
    answer = messages.ViewHistory
    view: tuple[int, int]


class AskValue(Request, frozen=True):
    answer = messages.TensorValue
    moment: messages.Moment


class AskCut(Request, frozen=True):
    answer = messages.Plane
    moment: messages.Moment
    cut: messages.Cut


# These replace the scene. `step` is the one that is being left.


class AskFork(Request, frozen=True):
    step: int
    task: int


class AskWitness(Request, frozen=True):
    step: int
    finding: int


class AskInside(Request, frozen=True):
    step: int
    task: int


class AskBack(Request, frozen=True):
    pass


AboutProgram = AskGraph | AskNear | AskDetails | AskEdge
AboutValues = AskStages | AskHistory | AskValue | AskCut
Question = AskRun | AskEvents | AskRings | AskSource | AskTiming | AskChanges | AboutProgram | AboutValues
Command = AskFork | AskWitness | AskInside | AskBack


class Envelope(Struct, frozen=True):
    """`id` comes back in the reply."""

    id: str
    request: Question | Command
