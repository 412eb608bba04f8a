"""Diagnostic, the base class of every rule and its findings; and Group, the findings that share a cause."""

from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, Literal

from msgspec import Struct
from msgspec.structs import replace

from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.findings.pypto import as_compiler_bug, without_code
from simpler_nb.model.kernel import family_of
from simpler_nb.model.labels import is_written_in_cpp
from simpler_nb.model.message import Message
from simpler_nb.model.program import Program
from simpler_nb.simulator.execution import Settings
from simpler_nb.simulator.scheduler import DryExecutor

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
Proof = Literal["witness", "dump"]
_PROOFS: dict[Proof, str] = {
    "witness": "A run in an order that the edges allow gives a wrong value.",
    "dump": "The dump shows that this happened, and gave a wrong value.",
}
_UNPROVEN = "No wrong value has been seen, but nothing shows that it is safe."


class Diagnostic(Struct, frozen=True, eq=False, kw_only=True):
    """One finding, as data. Each subclass is a rule: it finds its own instances, and puts them into words.

    A rule's docstring is its explanation for users. There can be millions of findings, so a finding holds only values,
    and its words and its schedule are made on request.
    """

    name: ClassVar[str]
    example: ClassVar[RuleExample]
    usual_severity: ClassVar[Severity] = "error"
    is_inside_kernel: ClassVar[bool] = False  # whether it is about the instructions of one kernel
    is_compilers_choice: ClassVar[bool] = False  # whether, in a PyPTO program, the compiler decides what it is about

    severity: Severity
    tasks: tuple[int, ...]  # in submission order
    buffer: int | None = None
    proof: Proof | None = None  # what turned a warning into an error

    @property
    def kind(self) -> str:
        return self.name

    @classmethod
    def find(cls, facts: Facts) -> Iterable["Diagnostic"]:
        """Yield this rule's findings. A rule overrides either this method or `groups`."""
        return ()

    @classmethod
    def groups(cls, facts: Facts) -> Iterable["GroupRecord"]:
        """Yield this rule's findings, grouped by cause."""
        return grouped(facts, cls.find(facts))

    def describe(self, program: Program) -> Message:
        """Put this finding into words."""
        raise NotImplementedError

    @property
    def has_schedule(self) -> bool:
        """Whether some order of the tasks could turn this finding into a wrong value."""
        return False

    def schedule(self, program: Program) -> Settings:
        """The machine and the order that are most likely to give that wrong value."""
        raise NotImplementedError

    def dry_executor(self) -> DryExecutor | None:
        """What makes the calls wait for each other in that order, where their kernels cannot be run."""
        return None

    def in_pypto(self, program: Program, message: Message) -> Message:
        """Reword the description for the author of a PyPTO program. A rule that has a fix for them overrides this."""
        return as_compiler_bug(message) if self.is_compilers_choice else without_code(message)

    def message(self, program: Program) -> Message:
        """Return what renderers show: the description, how sure it is, and fixes in the user's own language."""
        message = self.describe(program)
        if program.known.generated:
            message = self.in_pypto(program, message)
        elif is_written_in_cpp(program, self.tasks):
            message = replace(message, fixes=tuple(replace(fix, python="") for fix in message.fixes))
        if self.proof:
            return replace(message, why=f"{message.why} {_PROOFS[self.proof]}")
        if self.severity == "warning" and self.has_schedule:
            return replace(message, why=f"{message.why} {_UNPROVEN}")
        return message


class GroupRecord(Struct, frozen=True, eq=False):
    """Findings with one cause. Within a severity, a lower `rank` comes first.

    A user can say that a group is intended by giving its key. `name` has the key's parts, such as ("waw", "fill", "y").
    """

    name: tuple[str, ...]
    severity: Severity
    findings: Sequence[Diagnostic]
    usual_severity: Severity | None = None  # for this name, if that can be another
    times: int = 1  # in how many iterations of a loop, or on how many buffers
    remark: str = ""
    rank: tuple[float, ...] = (1,)
    untried: int = 0  # warnings that a witness might have shown to be errors

    @property
    def key(self) -> str:
        return self._key(self.name, self.severity)

    @property
    def common_name(self) -> tuple[str, ...]:
        """The name without the numbers that a compiler gives to copies of a kernel: `quant_0`, `quant_1` ..."""
        return tuple("+".join(".".join(map(family_of, k.split("."))) for k in part.split("+")) for part in self.name)

    @property
    def accepted_keys(self) -> set[str]:
        """The keys that acknowledge this group. The key of a warning never covers the error that it may become."""
        as_bad = SEVERITIES[: SEVERITIES.index(self.severity) + 1]
        return {self._key(name, severity) for name in (self.name, self.common_name) for severity in as_bad}

    def _key(self, name: tuple[str, ...], severity: Severity) -> str:
        is_usual = severity == (self.usual_severity or self.severity)
        return ":".join(name if is_usual else (*name, severity))


def grouped(
    facts: Facts, findings: Iterable[Diagnostic], rank: tuple[float, ...] | None = None
) -> Iterator[GroupRecord]:
    """Group findings by kind, and by what their buffer is for or else by their kernel. The worst leads its group."""
    by_name: dict[tuple[str, str], list[Diagnostic]] = {}
    for finding in findings:
        kernel = facts.program.tasks[finding.tasks[0]].kernel_name if finding.tasks else "run"
        subject = kernel if finding.buffer is None else facts.buffer_names.of(finding.buffer)
        by_name.setdefault((finding.kind, subject), []).append(finding)
    for name, members in by_name.items():
        members.sort(key=lambda finding: SEVERITIES.index(finding.severity))
        worst, times = members[0], len({finding.buffer for finding in members})
        beside_races = (1,) if worst.severity == "error" else (1, 1)  # before or after races that are not repeated
        yield GroupRecord(name, worst.severity, members, worst.usual_severity, times, rank=rank or beside_races)
