"""What the rules about the instructions of one kernel share: their base class, and the words for a step."""

import hashlib
import re
from collections.abc import Iterable
from string import ascii_lowercase
from typing import ClassVar

from msgspec.structs import replace

from simpler_nb.analysis.findings.diagnostic import Diagnostic, GroupRecord
from simpler_nb.analysis.findings.pypto import as_compiler_bug
from simpler_nb.analysis.sync.breaches import Breach
from simpler_nb.analysis.sync.edits import SourceFix
from simpler_nb.analysis.sync.hazards import Hazard
from simpler_nb.analysis.sync.lane_builder import overtaking
from simpler_nb.analysis.sync.ordering import END, step_at
from simpler_nb.analysis.sync.problems import Problem, SyncCause, positions_of
from simpler_nb.model.instructions import InstructionTrace, Step, TileUse
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program, SourceLine
from simpler_nb.simulator.execution import Settings
from simpler_nb.support.text import listing
from simpler_nb.targets.chips import BLOCK

_NO_EDIT = " No edit that was tried passes the check, so none is offered."


class PipeFinding(Diagnostic, frozen=True, kw_only=True):
    """What the rules about pipes share. The finding is the `problem` as it occurs in one `call_trace`.

    In a graph, `tasks` has the first task that makes such a call, and `calls` counts the calls. Inside a kernel, the
    `tasks` are its instructions, and `calls` is 0.
    """

    is_inside_kernel = True
    is_one_group: ClassVar[bool] = False  # whether all of a kernel's findings of this kind share one key

    problem: Problem
    call_trace: InstructionTrace
    calls: int = 0

    @property
    def cause(self) -> SyncCause:
        return self.problem.causes[self.call_trace]

    @property
    def has_schedule(self) -> bool:
        return len(self.tasks) == 2 and self.problem.hazard_in(self.call_trace) is not None

    def schedule(self, program: Program) -> Settings:
        return overtaking(*self.tasks)

    def describe(self, program: Program) -> Message:
        message = self.describe_call()
        if not self.calls:
            why = message.why
            if self.has_schedule and self.problem.times > 1:
                first, second = (program.tasks[task].name for task in self.tasks)
                why += f" This happens {self.problem.times:,} times, first between `{first}` and `{second}`."
            return replace(message, headline=message.headline[0].upper() + message.headline[1:], why=why)
        task = program.tasks[self.tasks[0]]
        others = f" (the problem is in {self.calls:,} calls)" if self.calls > 1 else ""
        locations = *message.locations, Location(task.label, task.source, f"runs this kernel{others}")
        return replace(message, headline=f"In {self.call_trace.kernel}, {message.headline}", locations=locations)

    def in_pypto(self, program: Program, message: Message) -> Message:
        """A PyPTO program may also have kernels that were written by hand."""
        if self.call_trace.is_generated:
            return as_compiler_bug(replace(message, why=message.why.removesuffix(_NO_EDIT)))
        return message

    def describe_call(self) -> Message:
        """Describe the problem as it is inside one call of the kernel."""
        raise NotImplementedError

    def group(self) -> GroupRecord:
        """Return this finding as a group."""
        subject = self.call_trace.kernel
        if not self.is_one_group:
            steps = [step_at(self.call_trace, position) for position in positions_of(self.cause)]
            subject += f"@{'-'.join(step.name.replace(' ', '_') if step.source else 'end' for step in steps)}"
            subject += f":{_fingerprint(steps, self.call_trace)}"
        times = 1 if self.calls else self.problem.times
        return GroupRecord((self.name, subject), self.severity, [self], self.usual_severity, times, rank=(1, 2))

    def _with_fixes(self, headline: str, why: str, locations: Iterable[Location]) -> Message:
        fixes = [_fix(fix, self.call_trace) for fix in self.problem.fixes]
        if self.call_trace.language == "C++":
            why += " The simulator ignores flags, so only the device shows this."
        elif isinstance(self.cause, Hazard):
            source, destination = (step_at(self.call_trace, position).pipe for position in positions_of(self.cause))
            code = f'`tl.set_flag("{source}", "{destination}", id)` and its `tl.wait_flag`'
            if source == destination:
                code = f"`{code_of_sync(Step('barrier', '', source, None), self.call_trace)}`"
            fixes = fixes or [Fix(f"Put {code} between the two.")]
            fixes.append(Fix("Let `.sync()` place what is missing."))
        if not fixes:
            why += _NO_EDIT
        return Message(headline, why, tuple(locations), tuple(fixes))


class BreachFinding(PipeFinding, frozen=True, kw_only=True):
    """A finding whose cause is a Breach."""

    @property
    def breach(self) -> Breach:
        assert isinstance(self.cause, Breach)
        return self.cause

    @property
    def steps(self) -> list[Step]:
        return [self.call_trace.steps[position] for position in self.breach.positions]

    @property
    def tile(self) -> TileUse:
        assert self.breach.tile is not None
        return self.breach.tile

    def tile_locations(self) -> tuple[Location, ...]:
        """Return the line that gives the tile its address, if that is known, and the first line that uses the tile."""
        used = location_of_step(self.steps[0], f"uses {extent_of(self.tile)}")
        placed = self.call_trace.placed_at.get(self.tile.tile)
        return (Location(f"`{self.tile.name}`", placed, "gets its address"), used) if placed else (used,)


def _fingerprint(steps: list[Step], call_trace: InstructionTrace) -> str:
    """Tell these steps from others by the code on their lines, which stays the same when lines are added elsewhere."""

    def code_of(source: SourceLine) -> str:
        return re.sub(r"\s|(//|#).*", "", source.text)

    sources = {step.source for step in call_trace.steps if step.source}
    parts = []
    for step in steps:
        if source := step.source:
            equal_before = {
                each.line for each in sources if each.line < source.line and code_of(each) == code_of(source)
            }
            parts.append((code_of(source), len(equal_before), step.pipe, step.channel))
    return "".join(ascii_lowercase[byte % 26] for byte in hashlib.sha256(ascii(parts).encode()).digest()[:4])


def _fix(fix: SourceFix, call_trace: InstructionTrace) -> Fix:
    advice = listing(
        [
            f"{'replace' if edit.new else 'delete'} the {edit.old.name} at {edit.line}"
            if edit.old
            else f"insert this {edit.where} {edit.line}"
            for edit in fix
        ]
    )
    advice, code = (
        f"{advice[0].upper()}{advice[1:]}.",
        [code_of_sync(step, call_trace) for edit in fix for step in edit.new],
    )
    if call_trace.language == "tile":
        return Fix(advice, python="; ".join(code))
    return Fix(advice, cpp=" ".join(f"{statement};" for statement in code))


def code_of_sync(step: Step, call_trace: InstructionTrace) -> str:
    """Spell a flag or a barrier in the kernel's language."""
    if step.channel:
        form = 'tl.{}("{}", "{}", {})' if call_trace.language == "tile" else "{}(PIPE_{}, PIPE_{}, EVENT_ID{})"
        return form.format(step.name, *step.channel)
    if call_trace.language == "tile":
        return "tl.barrier()" if step.pipe == BLOCK else f'tl.pipe_barrier("{step.pipe}")'
    return f"pipe_barrier(PIPE_{step.pipe})"


def location_of_sync(step: Step, call_trace: InstructionTrace, does: str) -> Location:
    """Return the location of a flag or a barrier."""
    return Location(f"`{code_of_sync(step, call_trace)}`", step.source, does)


def location_of_step(step: Step, does: str) -> Location:
    """Return the location of an instruction."""
    return Location(f"`{step.name}`" if step.pipe == BLOCK else f"`{step.name}` on {step.pipe}", step.source, does)


def extent_of(tile: TileUse) -> str:
    """Name a tile, with the addresses that it uses."""
    return f"`{tile.name}`, {tile.memory} {tile.start:#x} to {tile.end:#x}"


def place_of(step: Step) -> str:
    """Name a step by its line, for the middle of a sentence."""
    return step.name if step is END else f"the `{step.name}`{f' at line {step.source.line}' if step.source else ''}"
