"""What the rules about signals share: how findings are grouped, the order for a witness, and the list of checks."""

from collections.abc import Iterable, Iterator

from simpler_nb.analysis.evidence import Check, not_checked
from simpler_nb.analysis.findings.diagnostic import SEVERITIES, Diagnostic, GroupRecord
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.signals.order import Order
from simpler_nb.analysis.timing.sizing import roomy_machine
from simpler_nb.model.program import Program
from simpler_nb.simulator.execution import Settings
from simpler_nb.simulator.policy import Policy
from simpler_nb.support.text import listing

_TWO_BLOCKS = """\
  // In the orchestration
  args.add_inout(y);
  args.launch_spec.set_block_num(2);
  args.launch_spec.set_require_sync_start(true);
  rt_submit_aiv_task(KERNEL, args);
  // In the kernel, where `values` points at argument 0
  GlobalTensor<float, Shape<1, 1, 1, 1, 16>, Stride<1, 1, 1, 16, 1>> box(values);
  comm::Signal bell(reinterpret_cast<int32_t *>(values + 32));
  Tile<TileType::Vec, float, 1, 16> tile;
  TASSIGN(tile, 0);
"""


def on_two_blocks(text: str) -> RuleExample:
    """Make the example of a kernel whose two blocks share a `box` and a `bell`."""
    return RuleExample(_TWO_BLOCKS + "\n".join(RuleExample(text)._lines), "cpp")


def by_kernel(program: Program, findings: Iterable[Diagnostic], rank: float = 1) -> Iterator[GroupRecord]:
    """Group findings by their kind and their first task's kernel, since every chip has its own buffers."""
    groups: dict[tuple[str, str], list[Diagnostic]] = {}
    for finding in findings:
        groups.setdefault((finding.kind, program.tasks[finding.tasks[0]].kernel_name), []).append(finding)
    for name, members in groups.items():
        members.sort(key=lambda finding: SEVERITIES.index(finding.severity))
        yield GroupRecord(name, members[0].severity, members, members[0].usual_severity, rank=(rank,))


def slowing(program: Program, order: Order, calls: Iterable[int]) -> Settings:
    """Return the schedule in which these calls of a script go on only when nothing else can."""
    slow = frozenset(order.script.logs[call].key for call in calls)
    return Settings(roomy_machine(program), Policy(slow_calls=slow))


def signal_checks(facts: Facts) -> Iterator[Check]:
    """Say what was checked about signals, and what was not."""
    order, signals, tasks = facts.signal_order, facts.accesses.signals, facts.program.tasks

    def named(indices: Iterable[int]) -> str:
        return listing(list(dict.fromkeys(f"`{tasks[index].kernel_name}`" for index in sorted(indices))))

    if signals.standstill:
        yield from not_checked("The run is stuck, so races between kernels that wait for each other were not checked.")
    elif signals.spinning:
        yield from not_checked(
            f"{named(signals.spinning)} waits by reading memory in a loop, without TWAIT or TTEST. The order that this "
            "gives is not known, so races between kernels that wait for each other were not checked."
        )
    elif order.unordered and not order.is_cut_short:
        yield Check("passed", "the order that signals give")
    if order.is_cut_short:
        yield from not_checked(
            "So many calls wait for each other that not all races among them were checked. Check a smaller case."
        )
    if signals.calls and not signals.standstill and not order.script.only_rises:
        yield from not_checked(
            "Some signals are also lowered, set again, or awaited at an exact value. Each call was held back in turn, "
            "but not every order was tried."
        )
    if signals.unwritten:
        yield from not_checked(
            f"{named(signals.unwritten)} reads memory that nothing has written. It cannot be run on its own, so it is "
            "not known whether that matters."
        )
    traces = {log.call_trace: log.key[0] for log in signals.calls if log.call_trace}
    if copying := [task for each, task in traces.items() if any(step.name.endswith("T_ASYNC") for step in each.steps)]:
        yield from not_checked(f"{named(copying)} starts copies in the background. They are taken to end at once.")
