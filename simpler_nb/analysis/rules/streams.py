"""Rules about an offload plan, whose tasks are its steps on the host and on the device's streams."""

from simpler_nb.analysis.findings.diagnostic import Diagnostic
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.sync.hazards import VERBS, HazardKind
from simpler_nb.analysis.sync.lane_builder import overtaking
from simpler_nb.model.geometry.view import View
from simpler_nb.model.labels import format_view
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program
from simpler_nb.simulator.execution import Settings
from simpler_nb.support.text import count


class UnorderedSteps(Diagnostic, frozen=True, kw_only=True):
    """A step of a plan does not wait for an earlier one. It is a race if they share `views`, and else `missing`."""

    hazard: HazardKind | None = None
    views: tuple[View, ...] = ()

    @property
    def kind(self) -> str:
        return self.hazard or "missing"

    @property
    def has_schedule(self) -> bool:
        return True

    def schedule(self, program: Program) -> Settings:
        return overtaking(*self.tasks)

    def describe(self, program: Program) -> Message:
        first, second = (program.tasks[task] for task in self.tasks)
        if self.hazard:
            name = program.buffer_name(self.views[1].buffer)
            headline = f"Unordered {self.hazard.upper()} on `{name}`: {first.label} and {second.label}"
            parts = zip(self.tasks, VERBS[self.hazard], self.views, strict=True)
            locations = tuple(_location(program, *part) for part in parts)
        else:
            headline = f"{second.label} does not wait for {first.label}"
            reason = "ends the program" if second is program.tasks[-1] else "was submitted with after="
            locations = (
                _location(program, first.index, "may still be running"),
                _location(program, second.index, reason),
            )
        stream, waiter = program.lanes[first.place.lane], program.lanes[second.place.lane]
        waiter = waiter if second.place.lane else "the host"
        why = f"Work on {stream} runs whenever the device gets to it, and {waiter} does not wait for it."
        fix = Fix(f"Record an event after {first.label}, and make {waiter} wait for it before {second.label}.")
        return Message(headline, why, locations, (fix,))


class Stale(Diagnostic, frozen=True, kw_only=True):
    """A step of an offload plan reads elements that the other side wrote last.

    The host and the device each have a copy of a tensor. After one side writes, the elements must be uploaded or
    downloaded before the other side reads them.
    """

    name = "stale"
    example = RuleExample("""
          @tl.kernel
          def move(source, out):
              tl.store(out, (0, 0), tl.load(source, (0, 0), (1, 4)))

          g.submit(move, Input(x), Output(y))
          plan = offload(g)
        - plan = plan.without(next(step for step in plan.steps if step.name == "upload x"))
          print(plan.check())
    """)

    view: View
    elements: int

    @property
    def has_schedule(self) -> bool:
        return True

    def schedule(self, program: Program) -> Settings:
        return Settings()

    def describe(self, program: Program) -> Message:
        label, name = program.tasks[self.tasks[0]].label, program.buffer_name(self.view.buffer)
        headline = f"{label} reads {count(self.elements, 'stale element')} of `{name}`"
        why = "These elements were last written on the other side (host or device), and have not been copied since."
        return Message(
            headline,
            why,
            (_location(program, self.tasks[0], "reads", self.view),),
            (Fix("Copy these elements before this step."),),
        )


def _location(program: Program, index: int, does: str, view: View | None = None) -> Location:
    task, what = program.tasks[index], f" {format_view(program, view)}" if view else ""
    return Location(f"{task.label} on {program.lanes[task.place.lane]}", task.source, does + what, view)
