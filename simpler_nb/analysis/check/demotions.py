"""Sets aside the findings that say nothing about the user's program, and says what that leaves unchecked."""

from msgspec.structs import replace

from simpler_nb.analysis.evidence import Check, not_checked
from simpler_nb.analysis.findings.diagnostic import GroupRecord
from simpler_nb.analysis.findings.facts import Facts
from simpler_nb.analysis.rules.races import Race
from simpler_nb.model.dtypes import DType
from simpler_nb.model.program import Program, Tag
from simpler_nb.support.text import listing

# These depend on which elements the kernels touch, or on which tasks the orchestration submits.
_DEPEND_ON_INDICES = frozenset(
    (
        *("raw", "war", "waw", "host_race", "block_race", "cache_line", "outside_view", "padding_read"),
        *("unwritten_read", "unwritten_output", "undeclared_read", "kernel_error", "unfinished", "fault"),
        *("negative_extent", "garbage", "unpopped_push", "mixed_stores", "pipe_barrier"),
    )
)


def with_evidence(facts: Facts, groups: list[GroupRecord]) -> tuple[list[GroupRecord], list[Check]]:
    """Return the groups that are worth reporting, and "not checked" lines that say why the others were dropped."""
    program, kept, in_parts, made_up = facts.program, [], dict[str, None](), dict[str, None]()
    affected = _affected_by_made_up_inputs(facts)
    for group in groups:
        first = group.findings[0]
        if isinstance(first, Race) and first.grounds == "in_parts" and not first.proof:
            in_parts[f"`{program.buffer_name(first.buffer)}`"] = None
        elif group.severity == "note" and program.known.generated:
            continue  # it does no harm, and it is about code that the user did not write
        elif affected and first.kind in _DEPEND_ON_INDICES:
            certain = [each for each in group.findings if each.tasks and affected.isdisjoint(each.tasks)]
            if certain:
                kept.append(replace(group, findings=certain))
            else:
                made_up[group.key] = None
        else:
            kept.append(group)
    reasons = []
    if in_parts:
        reasons.append(
            f"Unordered tasks are each given all of {listing(list(in_parts))}, and may each use a different part. "
            "Races there were not checked, because these kernels were not run."
        )
    if made_up:
        reasons.append(
            f"Some findings ({listing(list(made_up))}) may come from made-up indices or lengths, so they are not "
            "reported. To check with real inputs, name the script that calls the program."
        )
    return kept, not_checked(*reasons)


def _affected_by_made_up_inputs(facts: Facts) -> set[int]:
    """Return the tasks whose accesses may depend on a made-up integer, which may be an index or a length."""
    if not facts.made_up:
        return set()
    program = facts.program
    tensors = {buffer.name: buffer for buffer in program.buffers if buffer.name in facts.made_up}
    doubtful = {buffer.index for buffer in tensors.values() if _is_integer(buffer.dtype)}
    affected = set()
    for task in program.tasks:
        views = [(arg.view, arg.tag) for arg in task.args if arg.view]
        if any(view.buffer in doubtful and tag is not Tag.OUTPUT for view, tag in views):
            affected.add(task.index)
            doubtful.update(view.buffer for view, tag in views if tag.writes and _is_integer(view.dtype))
    has_made_up_scalar = len(tensors) < len(facts.made_up)
    return set(range(len(program.tasks))) if has_made_up_scalar or _host_reads(program, doubtful) else affected


def _is_integer(dtype: DType) -> bool:
    """One-byte integers are quantised values, not indices."""
    return dtype.kind in "iu" and dtype.itemsize > 1


def _host_reads(program: Program, buffers: set[int]) -> bool:
    return any(access.view.buffer in buffers and not access.writes for access in program.host_accesses.values())
