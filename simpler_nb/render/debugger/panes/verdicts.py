"""Turns a run's fault, report and comparison into the debugger's badges, banner and list of findings."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from simpler_nb.analysis.check.witness import Witness
from simpler_nb.analysis.findings.diagnostic import Diagnostic, GroupRecord
from simpler_nb.analysis.findings.report import ReportRecord
from simpler_nb.analysis.hangs.meanings import meaning_in
from simpler_nb.analysis.rules.arguments import InputWrite
from simpler_nb.analysis.rules.failures import RunFault
from simpler_nb.analysis.rules.signals.deadlocks import UnsatisfiedWait, WaitCycle
from simpler_nb.analysis.stepping_in import can_step_into
from simpler_nb.analysis.values.verdict import FINAL, ComparedValue, Verdict
from simpler_nb.backends.backend import Backend
from simpler_nb.model.dump import BEFORE
from simpler_nb.model.errors import RING_CODES, TIMEOUT, RuntimeFault
from simpler_nb.model.trace import State
from simpler_nb.render import comparison_text, report_text
from simpler_nb.render.cards.error_plot import error_plot
from simpler_nb.render.cards.report_card import group_footer, message_html
from simpler_nb.render.debugger.panes.compared import Compared
from simpler_nb.render.debugger.panes.moments import Moments
from simpler_nb.render.debugger.panes.source import KERNEL_CAUSES, blamed_lines
from simpler_nb.render.markup import TONE_OF_STATUS
from simpler_nb.render.messages import Badge, Banner, ComparisonEntry, Evidence, FindingEntry, MarkKind, Verdicts
from simpler_nb.simulator.execution import Execution, Failure
from simpler_nb.support.text import count

MOST_WARNINGS = 100  # errors are all listed
_MOST_MISMATCHES = 200


def tells_of_failure(group: GroupRecord, execution: Execution) -> bool:
    """Whether this group only reports the fault that stopped this run."""
    return execution.failure is not None and isinstance(group.findings[0], RunFault)


def listed_groups(report: ReportRecord, execution: Execution) -> list[GroupRecord]:
    """Choose the groups that the debugger lists. A finding's number is its group's position in this list."""
    groups = [group for group in report.groups if not tells_of_failure(group, execution)]
    return groups[: sum(group.severity == "error" for group in groups) + MOST_WARNINGS]


def _marks(
    fault: Badge | None, findings: list[FindingEntry], comparison: ComparisonEntry | None
) -> list[tuple[MarkKind, Evidence]]:
    """List the places to jump to. Where several of one kind are at the same step, the first is kept."""
    marks: list[tuple[MarkKind, Evidence]] = [("fault", fault.evidence)] if fault and fault.evidence else []
    marks += [("finding", each.evidence) for each in findings if each.severity != "note" and each.tasks]
    if comparison:
        marks += [("mismatch", evidence) for _, evidence in comparison.mismatches]
    first_at = {(evidence.step, kind): (kind, evidence) for kind, evidence in reversed(marks)}
    return [first_at[key] for key in sorted(first_at)]


class VerdictsBuilder:
    """Builds the Verdicts message for one run."""

    def __init__(
        self,
        execution: Execution,
        backend: Backend | None,
        report: ReportRecord,
        comparison: Verdict | None,
        compared: Compared,
        moments: Moments,
    ) -> None:
        self._backend = backend
        self._program, self._trace, self._failure = execution.program, execution.trace, execution.failure
        self._execution = execution
        self._report, self._comparison, self._compared, self._moments = report, comparison, compared, moments
        self._groups = listed_groups(report, execution)
        self._tally = Counter[str](g.severity for g in report.groups if not tells_of_failure(g, execution))

    def verdicts(self, notes: Sequence[str], about: str, found: Witness | None) -> Verdicts:
        """Return the message. `about` says how this run came about, and `found` is set if it is a witness."""
        finding = self._number_of(found.finding) if found and found.finding else -1
        findings = [self._finding(number, group, number == finding) for number, group in enumerate(self._groups)]
        comparison, fault = self._comparison_entry(), self._fault_badge()
        badges = [badge for badge in (fault, self._comparison_badge(comparison), self._check_badge(findings)) if badge]
        worst = next((badge for badge in badges if badge.tone == "error"), None)
        banner = Banner("error", worst.title) if worst else None
        opening = (worst.evidence if worst else None) or Evidence()
        if found:
            banner = Banner("error" if found.wrong else "note", f"{about or 'Witness.'} {found.verdict}")
            opening = self._witness_evidence(found, finding) if found.wrong or not fault else opening
        elif about:
            banner = Banner("plain", about)
        return Verdicts(
            badges,
            banner,
            self._failure.message if self._failure else "",
            self._ring_advice(),
            self._headline,
            findings,
            self._tally.total() - len(findings),
            comparison,
            [*self._report.assumptions, *self._report.unchecked],
            [note for note in notes if note != about and (not found or note != found.verdict)],
            _marks(fault, findings, comparison),
            opening,
        )

    @property
    def _mismatched(self) -> bool:
        return self._comparison is not None and self._comparison.status == "mismatch"

    @property
    def _headline(self) -> str:
        """The check's headline, worded so that a run that stopped or went wrong does not seem to be fine."""
        if self._failure:
            others = report_text.tally_text(self._tally)
            return f"Besides the fault: {others}" if others else "The run stops before its end"
        if self._mismatched:
            return report_text.report_headline(self._report, no_error="The check found no cause for the mismatch")
        return report_text.report_headline(self._report)

    def _ring_advice(self) -> str:
        """Say what to do about the full ring that stopped this run, if one did."""
        if (failure := self._failure) is None or failure.code not in RING_CODES or not self._trace.rings:
            return ""
        if isinstance(failure.error, RuntimeFault) and failure.error.advice:
            return failure.error.advice
        fixes = failure.diagnosis.fixes if failure.diagnosis else ()
        return "\n".join(map(str, fixes)) or failure.message

    def _fault_badge(self) -> Badge | None:
        if (failure := self._failure) is None:
            return None
        evidence = Evidence(len(self._trace), failure.task, pane="Rings" if self._ring_advice() else "Findings")
        if (stuck := self._stuck_finding) is not None:
            evidence = replace(evidence, finding=stuck)
        name = "did not end" if failure.diagnosis or failure.unfinished else "kernel failed"
        return Badge(
            "fault", "error", f"fault {failure.code}" if failure.code else name, self._summary(failure), evidence
        )

    @property
    def _stuck_finding(self) -> int | None:
        """The number of the finding that says why this run waits for ever, if one does."""
        if self._failure is None or self._failure.code != TIMEOUT:
            return None
        firsts = enumerate(group.findings[0] for group in self._groups)
        return next(
            (at for at, each in firsts if isinstance(each, WaitCycle | UnsatisfiedWait) and each.severity == "error"),
            None,
        )

    def _summary(self, failure: Failure) -> str:
        """Why the run stopped, in a line or two. If a finding explains that, its fix says where to edit."""
        if failure.diagnosis:
            return f"{failure.diagnosis.headline}."
        if (stuck := self._stuck_finding) is not None:
            return f"{self._groups[stuck].findings[0].message(self._program).headline}."
        if failure.code and failure.task >= 0:
            stopped = RunFault(severity="error", tasks=(failure.task,), failure=failure).describe(self._program)
            return f"{stopped.headline}: {meaning_in(self._program, failure.code)}."
        for finding in (group.findings[0] for group in self._groups):
            if finding.kind == InputWrite.name and finding.tasks == (failure.task,):
                message = finding.describe(self._program)
                return " ".join([f"This run stops: {message.headline}.", *map(str, message.fixes)])
        return f"This run stops: {failure.message}"

    def _check_badge(self, findings: list[FindingEntry]) -> Badge | None:
        """Return the badge for the check. A run that stopped gets no badge that says "no error"."""
        if findings and (worst := findings[0]).severity != "note":
            number = count(self._tally[worst.severity], worst.severity)
            return Badge("check", worst.severity, number, f"{worst.headline}.", worst.evidence)
        if self._failure:
            return None
        if not self._report.verified:
            return Badge("check", "warning", "not checked", self._headline, None)
        if self._mismatched:
            return Badge("check", "plain", "no race found", self._headline, None)
        return Badge("check", "good", "no error found", self._headline, None)

    def _comparison_badge(self, entry: ComparisonEntry | None) -> Badge | None:
        """Return the badge for the comparison. It is green only if there are golden values."""
        if entry is None or self._comparison is None:
            return None
        if first := self._comparison.first:
            where = f" at {self._program.tasks[first.item.task].name}" if first.item.task >= 0 else ""
            title = f"Mismatch (cause: {first.cause}). {first.item.summary(self._program)}"
            return Badge("comparison", "error", f"mismatch{where}", title, self._item_evidence(first.item))
        if self._mismatched:
            title = " ".join(comparison_text.first_lines(self._program, self._comparison))
            return Badge("comparison", "error", "mismatch", title, Evidence(len(self._trace), pane="Findings"))
        if not self._compared.has_golden:
            return Badge("comparison", "plain", "no golden", entry.headline, None)
        return Badge(
            "comparison", entry.tone, "match" if entry.tone == "good" else "values unknown", entry.headline, None
        )

    def _comparison_entry(self) -> ComparisonEntry | None:
        if (comparison := self._comparison) is None:
            return None
        first, status = comparison.first, comparison.status
        others = comparison_text.other_mismatches(comparison)
        ordered = [*([first.item] if first else []), *others[:_MOST_MISMATCHES]]
        sources = dict.fromkeys(item.source for item in comparison.items[:1] + comparison.items[-1:])
        against = " and ".join("the golden values" if source == "golden" else source for source in sources)
        verdict = comparison_text.comparison_headline(self._program, comparison)
        headline = f"Against {against}: {verdict}" if against else f"Values: {verdict}"
        own_order = status == "match" and not self._compared.has_golden
        changes = [
            *comparison.view_changes[: comparison_text.MOST_VALUES],
            *comparison.edge_changes[: comparison_text.MOST_VALUES],
        ]
        changes = [change for change in changes if not first or change not in first.explanation]
        lines = [
            *comparison_text.first_lines(self._program, comparison)[1 if first else 0 :],
            *changes,
            *comparison.unchecked,
        ]
        return ComparisonEntry(
            "plain" if own_order else TONE_OF_STATUS[status],
            "no golden" if own_order else status,
            headline,
            ["This shows only that the order of the tasks did not change the values.", *lines] if own_order else lines,
            [(item.summary(self._program), self._item_evidence(item)) for item in ordered],
            max(len(others) - _MOST_MISMATCHES, 0),
            self._blamed_task(comparison),
            [(line.place, line.line) for line in blamed_lines(self._program, comparison)],
            error_plot(self._program, comparison),
        )

    def _blamed_task(self, comparison: Verdict) -> int:
        """Return the task whose kernel may have made the first wrong value, if it has pipes to step into."""
        first = comparison.first
        if first is None or first.cause not in KERNEL_CAUSES or first.item.task < 0 or self._program.lanes:
            return -1
        task = self._program.tasks[first.item.task]
        return task.index if can_step_into(self._execution, self._backend, task) else -1

    def _item_evidence(self, item: ComparedValue) -> Evidence:
        """Point at the first step at which the value is as it was compared."""
        moment, step = self._compared.moment_of(item), len(self._trace)
        if item.task >= 0:
            step = self._trace.step_of(item.task, State.RUNNING if item.stage == BEFORE else State.COMPLETED)
            if item.stage == BEFORE and moment.arg >= 0 and self._moments.changes_before_reading(item.task, item.arg):
                step = self._moments.recorded_at(item.task, BEFORE)
            if item.stage == FINAL and item.view and item.arg >= 0:
                step = max(self._moments.write_steps(self._program.view_of(item.task, item.arg)), default=step)
        return Evidence(min(step, len(self._trace)), item.task, moment.arg, moment=moment, pane="Findings")

    def _witness_evidence(self, found: Witness, finding: int) -> Evidence:
        moment = self._compared.moment_of(found.item) if found.item else None
        if not self._program.tasks:
            return Evidence()
        return Evidence(found.step, found.task, found.arg, finding, moment, "Findings")

    def _number_of(self, finding: Diagnostic) -> int:
        listed = [(group.findings[0].kind, group.findings[0].tasks, group.findings[0].buffer) for group in self._groups]
        return listed.index(key) if (key := (finding.kind, finding.tasks, finding.buffer)) in listed else -1

    def _task_holding(self, finding: Diagnostic) -> int:
        """The task whose pipes a finding is about."""
        if self._program.lanes or not finding.tasks or not finding.is_inside_kernel:
            return -1
        task = self._program.tasks[finding.tasks[-1]]
        return task.index if can_step_into(self._execution, self._backend, task) else -1

    def _finding(self, number: int, group: GroupRecord, witnessed: bool) -> FindingEntry:
        finding, message = group.findings[0], group.findings[0].message(self._program)
        steps = [self._trace.step_of(task, State.COMPLETED) for task in finding.tasks]
        evidence = Evidence(min(max(steps, default=0), len(self._trace)), finding=number, pane="Findings")
        if finding.tasks:
            args = self._program.tasks[finding.tasks[-1]].args
            on_buffer = (at for at, arg in enumerate(args) if arg.view and arg.view.buffer == finding.buffer)
            evidence = replace(evidence, task=finding.tasks[-1], arg=next(on_buffer, -1))
        html = message_html(self._program, message) + group_footer(group)
        extent, has_witness = report_text.group_extent(group), finding.has_schedule and not witnessed
        sites = [(frame.place, frame.line) for location in message.locations for frame in location.frames]
        head = group.severity, message.headline[:1].upper() + message.headline[1:], extent, html
        return FindingEntry(*head, finding.tasks, evidence, has_witness, self._task_holding(finding), sites)
