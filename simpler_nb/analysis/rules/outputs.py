"""Rules about a program's results, so that no check passes a program whose own test fails."""

from collections.abc import Iterator

from msgspec.structs import replace

from simpler_nb.analysis.findings.diagnostic import Diagnostic, Severity
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.pypto import inout_fix
from simpler_nb.analysis.ordering.pairs import Access, location_of
from simpler_nb.analysis.values.verdict import Verdict
from simpler_nb.model.accesses import line_of
from simpler_nb.model.geometry.elements import PackedMask
from simpler_nb.model.geometry.view import EXTERNAL
from simpler_nb.model.labels import format_region
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program, SourceLine
from simpler_nb.support.text import count

_MOST_WRITERS = 3
_PROVEN_CAUSES = ("race", "stale")  # these do not depend on a tolerance


class UnwrittenOutput(Diagnostic, frozen=True, kw_only=True):
    """No task writes some elements of a tensor that was passed as an output only.

    The host's values are not copied to the device for such a tensor, so those elements come back as leftover device
    memory. The simulator often shows zeros there. Write every element, or pass the tensor in both directions. This is
    an error if a test compares those elements, and otherwise a warning.
    """

    name = "unwritten_output"
    example = RuleExample("""
          y = g.tensor(np.zeros(4, "float32"), name="y", direction="out")
        - g.submit(fill, Output(y[:3]), 1.0)
        + g.submit(fill, Output(y), 1.0)
    """)

    buffer: int
    elements: PackedMask
    writers: dict[Access, SourceLine | None]  # each with the kernel's line that stores

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        program, accesses = facts.program, facts.accesses
        if accesses.failure or any(task.fatal for task in program.tasks[-1:]):
            return
        for buffer in program.buffers:
            if (
                buffer.owner == EXTERNAL
                and not buffer.inferred
                and buffer.initial is None
                and (gaps := facts.coverage.unwritten(buffer.whole)).any()
            ):
                uses = [
                    use for use in program.uses.get(buffer.index, ()) if program.tasks[use[0]].args[use[1]].tag.writes
                ]
                writers = {
                    Access(*use, program.view_of(*use), True): line_of(accesses.recorded[use].write_at)
                    if use in accesses.recorded
                    else None
                    for use in uses[-_MOST_WRITERS:]
                }
                tasks, severity = tuple(dict.fromkeys(write.who for write in writers)), _severity_of_gaps(facts)
                yield cls(
                    severity=severity, tasks=tasks, buffer=buffer.index, elements=PackedMask.of(gaps), writers=writers
                )

    def describe(self, program: Program) -> Message:
        mask, name = self.elements.over(program.buffers[self.buffer].whole), program.buffer_name(self.buffer)
        part = "" if mask.all() else f"{count(int(mask.sum()), 'element')} ({format_region(mask)}) of "
        locations = []
        for write, line in self.writers.items():
            locations.append(location_of(program, write))
            if line:
                locations.append(Location(f"kernel `{program.tasks[write.who].kernel_name}`", line, "stores to it"))
        headline = f"No task writes {part}the output `{name}`"
        why = "A tensor that is passed as an output only starts as leftover device memory, and that is what comes back."
        if self.severity == "note":
            return Message(headline, f"{why} The test's own comparison passes.", tuple(locations), is_pair=False)
        advice = f"Write all of `{name}`. Or pass it in both directions, so that it starts with the host's values."
        fix = Fix(advice, f'g.tensor(data, name={name!r}, direction="inout")', "ArgDirection.INOUT")
        return Message(headline, why, tuple(locations), (fix,), is_pair=False)

    def in_pypto(self, program: Program, message: Message) -> Message:
        name = program.buffer_name(self.buffer)
        return replace(
            message,
            fixes=(
                inout_fix(
                    name,
                    f"Write every element of `{name}`. "
                    "Or declare it as an input too, so that the other elements keep the host's values. ",
                ),
            ),
        )


class WrongOutput(Diagnostic, frozen=True, kw_only=True):
    """The results differ from the golden values, or the test that made a capture failed.

    This is reported only when no other error explains it. `compare` finds the first task whose values are wrong. It is
    a warning for a capture or a build folder that merely has golden values, since the tolerance is then a guess.
    """

    name = "wrong_output"
    example = RuleExample("""
        - g.submit(fill, Output(y), 2.0)
        + g.submit(fill, Output(y), 1.0)
          folder = g.run().save("my-run")
          np.savez(folder / "golden.npz", y=np.ones(4))
          print(snb.load(folder).check())
    """)

    comparison: Verdict | None
    test_says: str = ""  # why the test that made the capture failed

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        comparison = facts.outputs if facts.outputs and facts.outputs.status == "mismatch" else None
        tasks = comparison.first.suspects if comparison and comparison.first else ()
        test = facts.execution.test if facts.execution else None
        if test and test.finished and not test.passed:
            yield cls(severity="error", tasks=tasks, comparison=comparison, test_says=test.reason)
        elif comparison:
            blame = comparison.first
            is_guessed = blame and blame.item.tolerance and blame.item.tolerance.rtol_from == "default"
            is_certain = (facts.program.known.kernels and not is_guessed) or (blame and blame.cause in _PROVEN_CAUSES)
            yield cls(severity="error" if is_certain else "warning", tasks=tasks, comparison=comparison)

    def describe(self, program: Program) -> Message:
        blame, reasons = self.comparison.first if self.comparison else None, []
        if self.test_says:
            reasons.append(f"The test says: {self.test_says}")
        elif self.comparison and not blame:
            reasons += [each.text for each in self.comparison.checks if each.status == "failed"]
        if blame:
            reasons += [blame.item.summary(program), blame.explanation]
        if self.comparison and self.comparison.origin:
            reasons.append(self.comparison.origin)
        headline = "The outputs differ from the golden values" if blame and not self.test_says else "The test failed"
        fix = Fix("Run `compare`, or open the debugger, to see the wrong values.")
        return Message(headline, " ".join(reasons), blame.locations(program) if blame else (), (fix,))


def _severity_of_gaps(facts: Facts) -> Severity:
    """A test with a comparison of its own may leave the unwritten elements out."""
    if facts.outputs is None or (facts.outputs.status == "unknown" and not facts.outputs.items):
        return "warning"
    return "note" if facts.outputs.status == "match" else "error"
