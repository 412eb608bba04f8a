"""Why the first wrong value is wrong: stale or unwritten memory, a race, a wrong input, or the kernel itself."""

from msgspec.structs import replace

from simpler_nb.analysis.ordering.hazards import HOST, PREDICATE, Conflict
from simpler_nb.analysis.ordering.lifetimes import stale_uses
from simpler_nb.analysis.ordering.pairs import RACE_NAMES, pair_of, rule_for, site_of
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.analysis.values.difference import Difference
from simpler_nb.analysis.values.verdict import FINAL, Blame, Item, Verdict
from simpler_nb.machine.dump import AFTER, BEFORE, Unknown
from simpler_nb.machine.trace import State
from simpler_nb.program.dtypes import bits
from simpler_nb.program.geometry.elements import shares_element
from simpler_nb.program.geometry.view import EXTERNAL, View
from simpler_nb.program.records import Tag, Use
from simpler_nb.program.spelling import spell_region, spell_view
from simpler_nb.program.text import listing


def blame(flow: Dataflow, comparison: Verdict, schedule_errors: list[Item]) -> Blame:
    """`schedule_errors` are the values in which this run differs from submission order."""
    item = comparison.mismatches[0]
    if item.task < 0:
        return Blame(item, "input", "No task writes the wrong elements: they still hold what they were given.", ())
    right = [other for other in comparison.items if isinstance(other.outcome, Difference) and not other.outcome.wrong]
    trusted = _trusted_values(flow, right)
    feeders = flow.feeders(_writers_of_wrong(flow, comparison, item), trusted)
    for earlier in schedule_errors:
        if earlier.task in feeders and (found := _hazard(flow, earlier, feeders)):
            return found
    return _hazard(flow, item, feeders) or _kernel_or_input(flow, item, right, feeders)


def _writers_of_wrong(flow: Dataflow, comparison: Verdict, item: Item) -> list[Use]:
    if item.view is None or item.stage != FINAL:
        return [(item.task, item.arg)]
    return flow.responsible(item.view, item.wrong(comparison.tolerance))


def _trusted_values(flow: Dataflow, right: list[Item]) -> set[Use]:
    """The outputs that agree with a value from outside this Program."""
    trusted: set[Use] = set()
    for item in right:
        if item.source in ("golden", "the other run") and item.view is not None:
            if item.stage == FINAL:
                trusted.update(flow.last_writers(item.view, None, flow.writers(item.view)))
            elif item.stage != BEFORE or not flow.program.tasks[item.task].args[item.arg].tag.writes:
                trusted.add((item.task, item.arg))
    return trusted


def _hazard(flow: Dataflow, item: Item, feeders: set[int]) -> Blame | None:
    program, task = flow.program, flow.program.tasks[item.task]
    changed = _changed_views(flow, item)
    for use in stale_uses(program) if changed else ():
        hits_here = use.access.arg != HOST and use.access.who == task.index and use.access.view in changed
        if hits_here or (use.access.writes and _may_have_trampled(flow, use.access.view, changed)):
            site, name = site_of(program, use.access), program.buffer_name(use.access.view.buffer)
            why = f"{site.who} {site.does} when the ring had already given the bytes of `{name}` to another tensor."
            return Blame(item, "stale", why, (task.index,))
    places = [(task.index, view) for view in changed]
    if flow.execution.reference is None and item.source == "golden":  # any race on the way may have done it
        places += [(t, arg.view) for t in sorted(feeders) for arg in program.tasks[t].args if arg.view]
    for index, view in places:
        if (race := _race_on(flow, index, view)) and (index == task.index or not race[0].opted_out):
            pair = pair_of(program, *race)
            sites = [site_of(program, access) for access in (pair.earlier, pair.later)]
            why = f"Nothing orders {sites[0].who}, which {sites[0].does}, and {sites[1].who}, which {sites[1].does}: "
            why += f"a {RACE_NAMES[pair.kind]} race. {rule_for(program, pair)}"
            return Blame(item, "race", why, tuple(a.who for a in (pair.earlier, pair.later) if a.arg != HOST))
    for position, arg in enumerate(task.args):
        if arg.tag is Tag.NO_DEP and arg.view and arg.view in changed and flow.writers(arg.view):
            why = f"Argument {position} of {task.label} is NoDep, so nothing orders it with the writers of "
            return Blame(item, "race", f"{why}`{spell_view(program, arg.view)}`.", (task.index,))
    observed = flow.observed
    for index, position in sorted(observed.poison_matters) if observed else ():
        view = program.view_of(index, position)
        if index in feeders and (unwritten := flow.coverage.unwritten(view, index)).any():
            where = f"{spell_region(unwritten)} of `{spell_view(program, view)}`"
            return Blame(
                item, "unwritten", f"{program.tasks[index].label} reads {where}, which nobody wrote.", (index,)
            )
    return None


def _changed_views(flow: Dataflow, item: Item) -> list[View]:
    """The views through which the schedule may have reached this value: those that differ from submission order."""
    task, reference, dump = flow.program.tasks[item.task], flow.execution.reference, flow.execution.dump
    if reference is None:  # no intended values: go by the record that differs, or else by every input
        if item.source == "reference function":
            return []
        inputs = [arg.view for arg in task.args if arg.view and arg.tag.reads and item.source == "golden"]
        return [*filter(None, [item.view if item.stage != AFTER else None]), *inputs]
    if item.source != "submission order":
        return []
    changed = [item.view] if item.stage == FINAL and item.view else []
    for position, arg in enumerate(task.args):
        if arg.view is not None and arg.tag not in (Tag.NEW, Tag.OUTPUT):
            saw, intended = dump.array(task.index, position, BEFORE), reference.dump.array(task.index, position, BEFORE)
            if isinstance(saw, Unknown) or isinstance(intended, Unknown) or (bits(saw) != bits(intended)).any():
                changed.append(arg.view)
    return [*changed, task.predicate.view] if task.predicate else changed


def _race_on(flow: Dataflow, task: int, view: View) -> tuple[Conflict, int] | None:
    """A race that the task is in, or else one between two writers of the view. In a capture, one that took place."""
    candidates = list(flow.racers(task, view))
    for conflict in flow.conflicts_by_buffer.get(view.buffer, ()):
        if (conflict.kind == "waw" or conflict.arg in (HOST, PREDICATE)) and shares_element(conflict.view, view):
            candidates.append((conflict, next(iter(conflict.earlier))))
    trace = flow.execution.trace

    def struck(conflict: Conflict, earlier: int) -> bool:
        if conflict.arg == HOST or conflict.by_predicate:
            return True
        later_state = State.RUNNING if trace.measured else State.COMPLETED
        return trace.step_of(conflict.later, later_state) < trace.step_of(earlier, State.COMPLETED)

    order_known = flow.program.known.order
    return next((race for race in candidates if not order_known or struck(*race)), None)


def _may_have_trampled(flow: Dataflow, stale: View, views: list[View]) -> bool:
    """Whether the stale buffer's heap block shares bytes with the block of one of these views."""
    program, addresses = flow.program, flow.execution.trace.addresses

    def block(view: View) -> tuple[int, range]:
        owner = program.tasks[program.buffers[view.buffer].owner]
        start = int(addresses[owner.index]) if addresses is not None else 0
        return owner.ring, range(start, start + sum(program.buffers[output].nbytes for output in owner.outputs))

    ring, taken = block(stale)
    others = [block(view) for view in views if program.buffers[view.buffer].owner != EXTERNAL and view != stale]
    return addresses is not None and any(ring == r and taken.start < b.stop and b.start < taken.stop for r, b in others)


def _kernel_or_input(flow: Dataflow, item: Item, right: list[Item], feeders: set[int]) -> Blame:
    program, task = flow.program, flow.program.tasks[item.task]
    racing = any(True for t in feeders for a in program.tasks[t].args if a.view for _ in flow.racers(t, a.view))
    sound = "The ordering is sound" if program.known.edges and not racing else "No race is seen to cause it"
    if task.index in flow.execution.trace.skipped:
        return Blame(item, "input", f"{task.label} would have written it, but its predicate was false.", ())
    if item.stage == BEFORE:
        sources = [t for t, _ in flow.writers(item.view) if t < task.index] if item.view else []
        if item.view and not sources and program.buffers[item.view.buffer].owner != EXTERNAL:
            return Blame(
                item, "unwritten", "No task has written this memory yet, so the difference may be harmless.", ()
            )
        why = f"{task.label} was given this value, so its kernel is not at fault."
        return Blame(item, "input", why, tuple(sorted(feeders - {task.index})) if item.source == "golden" else ())
    cleared = {other.task for other in right if other.source == "reference function"}
    suspects = (task.index,) if item.source == "reference function" else tuple(sorted(feeders - cleared))
    if item.source == "submission order" and _changed_views(flow, replace(item, stage=AFTER)):
        return Blame(
            item, "input", f"{task.label} was given other values than in submission order.", tuple(sorted(feeders))
        )
    assert isinstance(item.outcome, Difference)
    if item.source == "submission order" and (task.blocks > 1 or task.kind == "mix") and not item.outcome.not_finite:
        why = f"The inputs are as in submission order, so the result depends on the order of the calls of {task.label}."
        return Blame(item, "race", f"{why} Nothing orders the blocks or lanes of one task.", (task.index,))
    if item.source == "submission order":
        why = f"{sound}, and the inputs are as in submission order: {task.label} gives NaN, or is not deterministic."
        return Blame(item, "kernel", why, (task.index,))
    if suspects == (task.index,):
        return Blame(item, "kernel", f"{sound}: look inside kernel `{task.kernel_name}` of {task.label}.", suspects)
    names = listing([program.tasks[suspect].label for suspect in suspects], most=6)
    if task.index in cleared:
        origin = f"Look at {names}." if suspects else "So are the tasks before it: check the inputs and the golden."
        return Blame(item, "input", f"{task.label} is right given its inputs. {origin}", suspects)
    why = f"{sound}, so look inside the kernels that feed the wrong elements: {names}. "
    return Blame(item, "undecided", f"{why}Pass reference= or golden intermediates to name the one.", suspects)
