"""The words and tables of a timing, which the card lays out as HTML and the terminal as text."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from math import isclose

from simpler_nb.analysis.speed import Gap, TimingRecord
from simpler_nb.analysis.timing.chain import TimeUse
from simpler_nb.model.ids import id_label
from simpler_nb.support.text import count, listing

MOST_KERNELS = 12
Table = list[Sequence[str]]  # with its header first
_WORTHWHILE = 0.005  # of the makespan
_MOST_HOPS = 6
_CLEARLY_LESS = 0.8
_PARTS: dict[str, str] = {
    "kernels": "in kernels",
    "cores": "waiting for a core",
    "scheduler": "in the scheduler",
    "orchestrator": "waiting for the orchestrator",
}


def time_formatter(record: TimingRecord) -> Callable[[float], str]:
    """Return the function that writes this timing's times with their unit."""
    return _microseconds if record.timeline.real else _ticks


def headline(record: TimingRecord) -> str:
    """Give the total time and its largest part, or say what a change would do to it."""
    format_time, makespan = time_formatter(record), record.timeline.makespan
    if record.change is None:
        largest = max(record.breakdown, key=record.breakdown.__getitem__)
        most = f"{share(record, record.breakdown[largest])} of it {part_name(record, largest)}"
        if largest == "kernels" and record.between_blocks > record.breakdown[largest] / 2:
            most += ", mostly between one block and the next"
        if largest == "orchestrator" and record.lost_to_rings > record.breakdown[largest] / 2:
            most += f", mostly because ring {record.timeline.program.tasks[record.timeline.blocked[0]].ring} is full"
        return f"{format_time(makespan)}, {'measured' if record.measured else 'modelled'}: {most}"
    before, change = record.timing_model.unchanged, record.change
    changes = [f"`{name}` {by:g} times as fast" for name, by in change.speedup.items()]
    changes += [count(change.clusters, "cluster")] if change.clusters else []
    changes += [f"{count(len(change.without), 'edge')} gone"] if change.without else []
    return f"Modelled, with {listing(changes) or 'nothing changed'}: {_compared(makespan, before, format_time)}"


def share(record: TimingRecord, time: float) -> str:
    """Write a time as a percentage of the whole run."""
    return f"{time / (record.timeline.makespan or 1):.0%}"


def part_name(record: TimingRecord, part: TimeUse | str) -> str:
    """Name a part of the time, as precisely as the records allow."""
    if part == "scheduler" and not record.timeline.program.known.edges:
        return "between kernels"
    unknown = part == "scheduler" and record.timeline.submitted is None
    return "in the scheduler or the orchestrator" if unknown else _PARTS[part]


def parts(record: TimingRecord) -> list[tuple[TimeUse, str, str, str]]:
    """List each part of the time with its name, its length and its share."""
    return [
        (part, part_name(record, part), time_formatter(record)(time), share(record, time))
        for part, time in record.breakdown.items()
        if time or part != "orchestrator" or record.timeline.submitted is not None
    ]


def chain_lines(record: TimingRecord) -> list[str]:
    """Describe the chain of tasks that decided when the run ended."""
    tasks, chain = record.timeline.program.tasks, record.chain
    ends = tasks[chain[0].task].label + (f" to {tasks[chain[-1].task].label}" if len(chain) > 1 else "")
    bystanders = sum(stretch.end - stretch.start for stretch in record.stretches if stretch.bystander)
    remarks = [
        f" Of its time in kernels, {time_formatter(record)(time)} is spent {what}."
        for time, what in (
            (record.between_blocks, "between the blocks of a task, with none of them running"),
            (bystanders if record.timeline.real else 0, "in tasks that only occupied a core that the chain needed"),
        )
        if time > _WORTHWHILE * record.timeline.makespan
    ]
    return [
        f"The chain of tasks that decided when the run ended has {count(len(chain), 'task')}: "
        f"{ends}.{''.join(remarks)}",
        *_chip_lines(record),
    ]


def _chip_lines(record: TimingRecord) -> Iterator[str]:
    """Say which chips the chain passes through, and which chip the others wait for."""
    program, format_time = record.timeline.program, time_formatter(record)
    if len(program.chips) < 2:
        return
    route = [f"chip {chip}" for chip, _ in groupby(program.tasks[link.task].chip for link in record.chain)]
    shown = route if len(route) <= _MOST_HOPS else [*route[: _MOST_HOPS - 1], "…", route[-1]]
    yield f"It goes through {', then '.join(shown)}." if len(route) > 1 else f"It stays on {route[0]}."
    if not record.waited_for:
        yield "No chip has to wait for another chip's signal."
        return
    (chip, longest), *others = record.waited_for
    if others and others[0][1] > _CLEARLY_LESS * longest:
        names = listing([f"chip {each}" for each, time in record.waited_for if time > _CLEARLY_LESS * longest])
        yield f"No one chip holds the others up: they wait about equally long for {names}."
    else:
        rest = f", and at most {format_time(others[0][1])} for any other chip" if others else ""
        yield f"The other chips wait for chip {chip}: {format_time(longest)} in all{rest}."


def kernel_table(record: TimingRecord) -> Table:
    """Make a table of the kernels that took the most time."""
    format_time, rows = time_formatter(record), list(record.by_kernel.items())[:MOST_KERNELS]
    return [
        ("Kernel", "Calls", "Total", "Mean", "Longest", "Share of the chain"),
        *(
            (
                f"`{name}`",
                f"{row.calls:,}",
                format_time(row.total),
                format_time(row.mean) + (f" ± {row.spread / row.mean:.0%}" if row.spread > row.mean / 200 else ""),
                format_time(row.longest),
                f"{row.share:.0%}",
            )
            for name, row in rows
        ),
    ]


def counter_table(record: TimingRecord) -> Table:
    """Make a table of the hardware counters. It is empty if there is no pmu.csv, or if that has only zeros."""
    rows = [(name, row.counters) for name, row in record.by_kernel.items() if row.counters][:MOST_KERNELS]
    if not rows:
        return []
    names = [name for name in rows[0][1] if any(counters[name] for _, counters in rows)]
    body = ((f"`{kernel}`", *(f"{counters[name]:,.0f}" for name in names)) for kernel, counters in rows)
    return [("Mean for each call", *names), *body] if names else []


def idle_lines(record: TimingRecord) -> Iterator[str]:
    """Say how busy each kind of core was, and when one was idle although a task could have run."""
    format_time, timeline, tasks = time_formatter(record), record.timeline, record.timeline.program.tasks
    for use in record.core_use:
        line = f"{use.kind}: {use.busy.mean():.2g} of {count(use.cores, 'core')} busy on average."
        if use.idle_total > _WORTHWHILE * timeline.makespan:
            ready = "a task was ready" if timeline.submitted is not None else "a task's producers had all finished"
            longest = [
                f"{format_time(idle.end - idle.start)} from {format_time(idle.start)} ({id_label(tasks[idle.task].id)})"
                for idle in use.longest_idle
            ]
            line += f" For {format_time(use.idle_total)}, a core was idle although {ready}."
            line += f" The longest gaps: {listing(longest)}."
        yield line


def change_table(record: TimingRecord) -> tuple[Table, list[str]]:
    """The changes that gain, and lines about the rest."""
    format_time, least = time_formatter(record), _WORTHWHILE * record.timeline.makespan
    gaining = [each for each in record.suggestions if each.gain > least]
    rows = [
        (each.text, f"{format_time(each.gain)} ({share(record, each.gain)})", each.source or "") for each in gaining
    ]
    columns = 3 if any(each.source for each in gaining) else 2
    others = "; ".join(each.text for each in record.suggestions if each.gain <= least)
    lines = [f"These changes would save less than {_WORTHWHILE:.1%}: {others}."] if others else []
    table: Table = [row[:columns] for row in [("Change", "Saves", "Where"), *rows]]
    return table if rows else [], [*lines, *record.model_notes]


def timing_text(record: TimingRecord) -> str:
    """Return the full text of a timing."""
    changes, about_changes = change_table(record)
    more = len(record.by_kernel) - MOST_KERNELS
    sections = [
        [f"{headline(record)}.", *chain_lines(record), *aligned([row[1:] for row in parts(record)])],
        [*aligned(kernel_table(record)), *([f"  and {count(more, 'more kernel')}"] if more > 0 else [])],
        aligned(counter_table(record)),
        list(idle_lines(record)),
        ["What would help, according to the model:", *aligned(changes), *(f"  {line}" for line in about_changes)],
        [f"note: {note}" for note in record.notes],
    ]
    return "\n\n".join("\n".join(section) for section in sections if section)


def gap_headline(here: TimingRecord, there: TimingRecord) -> str:
    """Compare the total times of two runs in one line."""
    format_time, kinds = time_formatter(here), {"measured" if each.measured else "modelled" for each in (here, there)}
    label = (
        kinds.pop()
        if len(kinds) == 1
        else "modelled against measured"
        if there.measured
        else "measured against modelled"
    )
    return f"{_compared(here.timeline.makespan, there.timeline.makespan, format_time)}; {label}"


def gap_table(here: TimingRecord, there: TimingRecord, gaps: Sequence[Gap]) -> Table:
    """Make a table of the kernels and waits that account for the difference between two runs."""
    format_time, vaguer = time_formatter(here), here if here.timeline.submitted is None else there

    def a_call(name: str) -> str:
        means = (format_time(run.by_kernel[name].mean) if name in run.by_kernel else "none" for run in (here, there))
        return " against ".join(means)

    rows = (
        (
            f"`{gap.what}`" if gap.is_kernel else part_name(vaguer, gap.what),
            format_time(gap.here),
            format_time(gap.there),
            "" if isclose(gap.here, gap.there) else _signed(gap.here - gap.there, format_time),
            a_call(gap.what) if gap.is_kernel else "",
        )
        for gap in gaps[:MOST_KERNELS]
    )
    return [("On the chain", "Here", "There", "Difference", "Mean call"), *rows]


def aligned(table: Table) -> list[str]:
    """Columns of numbers go to the right."""
    columns = list(zip(*table, strict=True))
    widths = [max(map(len, column)) for column in columns]
    right = [at > 0 and column[0] != "Where" for at, column in enumerate(columns)]
    cells = (
        [(cell.rjust if r else cell.ljust)(w) for cell, w, r in zip(row, widths, right, strict=True)] for row in table
    )
    return [f"  {'   '.join(row)}".rstrip() for row in cells]


def _compared(time: float, other: float, format_time: Callable[[float], str]) -> str:
    change = (time - other) / (other or 1)
    how = "the same as" if abs(change) < 5e-4 else f"{abs(change):.1%} {'more' if change > 0 else 'less'} than"
    return f"{format_time(time)}, {how} {format_time(other)}"


def _signed(change: float, format_time: Callable[[float], str]) -> str:
    return ("+" if change > 0 else "−") + format_time(abs(change))


def _microseconds(time: float) -> str:
    scale, unit = (1e6, "s") if time >= 1e6 else (1e3, "ms") if time >= 1e3 else (1, "µs")
    return f"{float(f'{time / scale:.3g}'):g} {unit}"


def _ticks(time: float) -> str:
    return f"{time:,.0f} ticks" if time >= 1e4 else "1 tick" if time == 1 else f"{time:.4g} ticks"
