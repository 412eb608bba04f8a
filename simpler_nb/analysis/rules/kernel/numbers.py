"""The rule about sums whose last bits depend on the schedule."""

from collections.abc import Iterator

from simpler_nb.analysis.findings.diagnostic import Diagnostic, Severity
from simpler_nb.analysis.findings.examples import RuleExample
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.values.atomic_order import UnorderedSum, other_orders, unordered_sums
from simpler_nb.model.accesses import line_of
from simpler_nb.model.message import Fix, Location, Message
from simpler_nb.model.program import Program
from simpler_nb.support.text import count


class AtomicOrder(Diagnostic, frozen=True, kw_only=True):
    """Blocks or unordered tasks add floats atomically to the same elements, so the sum depends on their order.

    Each addition rounds, and on the device the order changes from run to run (pypto-lib's issue 951). The program is
    run in up to two other orders. It is a warning if the test passes in one order and fails in another. Then widen the
    tolerance, or store the parts separately and add them in a fixed order.
    """

    name, usual_severity = "atomic_order", "note"
    example = RuleExample(
        """
          // In the orchestration
          args.add_inout(y);
          args.launch_spec.set_block_num(4);
          rt_submit_aiv_task(KERNEL, args);
          // In the kernel, where `values` points at argument 0
          using Row = GlobalTensor<float, Shape<1, 1, 1, 1, 16>, Stride<1, 1, 1, 16, 1>>;
        - Row out(values);
        + Row out(values + 16 * get_block_idx(args));
          Tile<TileType::Vec, float, 1, 16> part;
          TASSIGN(part, 0);
          TEXPANDS(part, 0.1f * get_block_idx(args));
          pipe_barrier(PIPE_ALL);
          TSTORE<decltype(part), Row, AtomicType::AtomicAdd>(out, part);
          pipe_barrier(PIPE_ALL);
    """,
        "cpp",
    )

    buffer: int
    sum: UnorderedSum
    passes: tuple[bool, ...]  # whether the outputs are within the tolerance, in this run and in each other order

    @classmethod
    def find(cls, facts: Facts) -> Iterator[Diagnostic]:
        if not facts.accesses.recorded or not (sums := unordered_sums(facts.accesses, facts.conflicts)):
            return
        passes = _passes(facts, sums[0])
        severity: Severity = "warning" if len(set(passes)) > 1 else "note"
        yield from (
            cls(severity=severity, tasks=each.tasks, buffer=each.buffer, sum=each, passes=passes) for each in sums
        )

    def describe(self, program: Program) -> Message:
        tasks = [program.tasks[task] for task in self.tasks]
        who = f"{tasks[0].label} and {tasks[1].label}" if len(tasks) > 1 else f"The blocks of {tasks[0].label}"
        name = program.buffer_name(self.buffer)
        locations = [
            Location(f"kernel `{tasks[-1].kernel_name}`", line_of(self.sum.at), f"adds to `{name}` atomically")
        ]
        locations += [Location(task.label, task.source, "is submitted") for task in tasks]
        why, fixes = "Each addition rounds, and on the device the order changes from run to run. ", []
        others = count(len(self.passes) - 1, "other order")
        if len(self.passes) < 2:
            why += "No other order was compared with golden values."
        elif self.severity == "warning":
            first, then = ("within", "outside") if self.passes[0] else ("outside", "within")
            why += f"The outputs are {first} the test's tolerance in this order, and {then} it in another."
            fixes.append(Fix("Widen the tolerance. Or store each part separately, and add them in a fixed order."))
        else:
            side = "within" if self.passes[0] else "outside"
            why += f"The outputs are {side} the test's tolerance in this order, and in the {others} tried."
        headline = f"{who} add floats to `{name}` atomically, so the sum depends on their order"
        return Message(headline, why, tuple(locations), tuple(fixes))


def _passes(facts: Facts, first: UnorderedSum) -> tuple[bool, ...]:
    verdict = facts.outputs if facts.backend and facts.accesses.failure is None else None
    if not (facts.backend and verdict and (items := [item for item in verdict.items if item.is_final_golden])):
        return ()
    orders = other_orders(facts.backend, facts.accesses, facts.conflicts, first)
    return not any(item.differs for item in items), *(all(item.agrees_in(dump) for item in items) for dump in orders)
