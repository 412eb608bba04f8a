"""Renders generated code as HTML, and prepares the debugger's Buffers pane for a plan."""

from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby, islice

import numpy as np

from simpler_nb.analysis.inner import BufferSides, BuffersPane
from simpler_nb.codegen.code import Code
from simpler_nb.codegen.offload.freshness import Freshness
from simpler_nb.codegen.offload.plan_program import PlanProgram, step_reason
from simpler_nb.codegen.offload.planning import Schedule
from simpler_nb.model.dtypes import Array
from simpler_nb.model.trace import NEVER, State, Trace
from simpler_nb.tile.display import code_table

_MOST_BUFFERS = 40
_MOST_REASONS = 5000
_CELLS = 48
MEANING_OF_LEVEL = {
    "generated": "this source has been generated, but nothing about it has been verified",
    "checked": "its barriers and waits cover the model's hazards; it has not been compiled with nvcc or run",
    "compiled": "it compiles and links, which says nothing about its results",
    "emulated": "it matched the interpreter when run on the CPU with an emulation of CUDA; it has not run on a GPU",
    "ran on CPU": "it ran and matched the interpreter",
    "ran on simulator": "it matched the interpreter on upstream's CPU simulator; it has not run on a chip",
    "ran on GPU": "it ran on a device and matched the interpreter",
}


def sides_pane(schedule: Schedule, plan: PlanProgram, trace: Trace) -> BuffersPane:
    """Build the Buffers pane, which shows for each step where a buffer is up to date on the host and on the device."""
    freshness, shown = Freshness(schedule, plan), list(islice(plan.device_copies, _MOST_BUFFERS))
    written = {buffer: freshness.stale[buffer][1].copy() for buffer in shown}
    rows = {buffer: BufferSides(plan.program.buffer_name(buffer), [], []) for buffer in shown}
    allocated: set[int] = set()

    def note(buffer: int, step: int) -> None:
        host, device = freshness.stale[buffer]
        written[buffer] |= host | device
        sides = _strip(host, written[buffer]), _strip(device, written[buffer]) if buffer in allocated else ""
        if rows[buffer].sides[-1:] != [sides]:
            rows[buffer].steps.append(step)
            rows[buffer].sides.append(sides)

    for buffer in shown:
        note(buffer, 0)
    completions = trace.milestones[State.COMPLETED - 1]
    for position in np.argsort(completions)[: np.count_nonzero(completions != NEVER)].tolist():
        step = schedule.steps[position]
        freshness.complete(position)
        if step.kind in ("alloc", "free"):
            allocated ^= {step.buffer}
        touched = [view.buffer for view in step.job.views] if step.job and step.buffer < 0 else [step.buffer]
        for buffer in rows.keys() & touched:
            note(buffer, int(completions[position]))
    cut = (
        f" These are the first {_MOST_BUFFERS} of {len(plan.device_copies):,}."
        if len(plan.device_copies) > _MOST_BUFFERS
        else ""
    )
    reasons = [step_reason(schedule, step) for step in schedule.steps[:_MOST_REASONS]]
    return BuffersPane(
        "Buffers",
        f"Each buffer on the host and on the device, from its first element to its last.{cut}",
        list(rows.values()),
        reasons,
    )


def _strip(stale: Array, written: Array) -> str:
    """Summarise a buffer as one letter for each cell: "s" if any element is stale, "c" if current, "u" if unwritten."""
    if not stale.size:
        return "u"
    starts = np.arange(_CELLS) * stale.size // _CELLS
    any_stale, any_written = (np.logical_or.reduceat(flags, starts) for flags in (stale, written))
    return "".join(np.where(any_stale, "s", np.where(any_written, "c", "u")))


def side_by_side(code: Code) -> str:
    """Return an HTML table of each Python line next to the code generated from it, with barriers marked."""

    def body() -> Iterator[tuple[Sequence[str], bool]]:
        for (source, is_barrier), lines in groupby(code.lines, lambda line: (line[1], "__syncthreads()" in line[0])):
            if text := "\n".join(text for text, _ in lines).strip("\n"):
                python = escape(f"{source.line}: {source.text}") if source and not is_barrier else ""
                yield (f'<pre class="snb-python">{python}</pre>', f"<pre>{escape(text)}</pre>"), is_barrier

    return code_table(("Python", "Generated"), body())
