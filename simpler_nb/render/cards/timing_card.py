"""A timing as HTML: the notebook's card with its plot, and the narrower parts that the debugger's pane shows."""

from collections.abc import Iterator, Sequence
from html import escape

import numpy as np

from simpler_nb.analysis.speed import Gap, TimingRecord
from simpler_nb.analysis.timing.chain import PARTS
from simpler_nb.analysis.timing.usage import BINS, CoreUse
from simpler_nb.model.dtypes import Array
from simpler_nb.render import markup
from simpler_nb.render import timing_text as words

_LEFT, _WIDTH, _STRIP, _BAND, _GAP = 64, 720, 16, 52, 12  # pixels
_TICKS = 5


def timing_card(record: TimingRecord) -> str:
    """Show a timing, with a plot of the cores in use."""
    legend = (
        '<span data-part="kernels"></span> busy cores <span data-part="idle"></span> idle cores while a task was ready'
    )
    body = [
        breakdown(record),
        markup.image(_plot(record), "The chain, and the cores in use, over time"),
        f'<p class="snb-small snb-legend">{legend}</p>',
        _small(list(words.idle_lines(record))),
        _table(words.kernel_table(record), len(record.by_kernel)),
        _table(words.counter_table(record)),
        changes(record),
    ]
    return markup.card(words.headline(record), words.chain_lines(record), "".join(body), after=record.notes)


def gap_card(here: TimingRecord, there: TimingRecord, gaps: Sequence[Gap]) -> str:
    """Show what accounts for the difference between two timings."""
    table = _table(words.gap_table(here, there, gaps), len(gaps))
    return markup.card(words.gap_headline(here, there), body=table, after=dict.fromkeys([*here.notes, *there.notes]))


def breakdown(record: TimingRecord) -> str:
    """Show the parts of the total time as a table with bars."""
    rows = (
        f"<tr><td>{escape(name)}</td><td>{time}</td><td>{share}</td>"
        f'<td><span data-part="{part}" style="width: {share}"></span></td></tr>'
        for part, name, time, share in words.parts(record)
    )
    return f'<table class="snb-figures snb-breakdown"><tbody>{"".join(rows)}</tbody></table>'


def changes(record: TimingRecord) -> str:
    """Show the changes that would make the run faster."""
    table, lines = words.change_table(record)
    return f"<p><b>What would help</b>, according to the model</p>{_table(table)}{_small(lines)}"


def pane_parts(record: TimingRecord) -> tuple[str, str]:
    """Return the HTML that the debugger shows above the suggested changes, and the HTML that it shows below."""
    narrow: words.Table = [(row[0], row[1], row[3], row[5]) for row in words.kernel_table(record)]
    lines = [*words.chain_lines(record), *words.idle_lines(record), *record.notes]
    before = f"<p><b>{markup.prose(words.headline(record))}</b></p>{breakdown(record)}"
    return before, _table(narrow, len(record.by_kernel)) + _small(lines)


def _table(table: words.Table, total: int = 0) -> str:
    return f'<div class="snb-figures">{markup.table(table[0], table[1:], total)}</div>' if table else ""


def _small(lines: Sequence[str]) -> str:
    return "".join(f'<p class="snb-small">{markup.prose(line)}</p>' for line in lines)


def _plot(record: TimingRecord) -> str:
    shapes, top = ['<text y="12">chain</text>', *_chain_strip(record)], _STRIP + _GAP
    for use in record.core_use:
        shapes += _band(use, top)
        top += _BAND + _GAP
    timeline, format_time = record.timeline, words.time_formatter(record)
    for tick in range(_TICKS):
        part, anchor = tick / (_TICKS - 1), "start" if tick == 0 else "end" if tick == _TICKS - 1 else "middle"
        time = format_time(timeline.began + part * timeline.makespan)
        shapes.append(f'<text x="{_LEFT + part * _WIDTH}" y="{top + 2}" text-anchor="{anchor}">{time}</text>')
    size = f'width="{_LEFT + _WIDTH}" height="{top + 6}" viewBox="0 0 {_LEFT + _WIDTH} {top + 6}"'
    style = f"{markup.picture_style()} text {{ font: 11px var(--snb-sans); fill: var(--snb-muted); }}"
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" class="snb-picture" {size}>'
    return f"{opening}<style>{style}</style>{''.join(shapes)}</svg>"


def _chain_strip(record: TimingRecord) -> Iterator[str]:
    """Draw what the chain was doing over time. Each column is split by the share of each part."""
    timeline, below = record.timeline, np.zeros(BINS)
    bins = timeline.began + np.linspace(0, timeline.makespan or 1, BINS + 1)
    moments = [timeline.began, *(stretch.end for stretch in record.stretches)]
    for part in PARTS:
        spent = np.cumsum([0, *(s.end - s.start if s.part == part else 0 for s in record.stretches)])
        above = below + np.diff(np.interp(bins, moments, spent)) / np.diff(bins)
        yield _area(below, above, 0, _STRIP, f"part-{part}")
        below = above


def _band(use: CoreUse, top: int) -> Iterator[str]:
    yield f'<text y="{top + 11}">{escape(use.kind)}</text><text y="{top + 25}">0 to {use.cores}</text>'
    yield f'<rect x="{_LEFT}" y="{top}" width="{_WIDTH}" height="{_BAND}" fill="var(--snb-panel)"/>'
    busy = use.busy / use.cores
    yield _area(busy, busy + use.starved / use.cores, top, _BAND, "part-idle")
    yield _area(np.zeros(BINS), busy, top, _BAND, "part-kernels")


def _area(low: Array, high: Array, top: int, height: int, colour: str) -> str:
    """Between two levels from 0 to 1, which hold for a bin each."""
    xs = np.repeat(np.linspace(_LEFT, _LEFT + _WIDTH, BINS + 1), 2)[1:-1]
    ys = top + height * (1 - np.concatenate([np.repeat(high, 2), np.repeat(low, 2)[::-1]])).round(3)
    turns = np.flatnonzero((ys != np.roll(ys, 1)) | (ys != np.roll(ys, -1)) | np.isin(np.r_[xs, xs[::-1]], xs[[0, -1]]))
    points = " ".join(f"{x:g},{y:.1f}" for x, y in zip(np.r_[xs, xs[::-1]][turns], ys[turns], strict=True))
    return f'<polygon points="{points}" fill="var(--snb-{colour})"/>'
