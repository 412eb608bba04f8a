"""A small plot of how a mismatch's error grows along the chain of tasks, for the card and the debugger."""

import math
from html import escape

from simpler_nb.analysis.values.growth import ROUNDING_FLOOR, TaskError, error_chain
from simpler_nb.analysis.values.verdict import Verdict
from simpler_nb.model.program import Program

PLOT_TITLE = "Relative L2 error after each task"
_WIDTH, _HEIGHT = 290, 122
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 280, 26, 100
_MOST_POINTS = 60
_LONGEST_NAME = 16
_TEXT = 'style="font: 11px var(--snb-sans); fill: var(--snb-muted)"'


def error_plot(program: Program, comparison: Verdict, style: str = "") -> str:
    """Return the plot as an SVG with this CSS, or "" if fewer than two tasks of the chain were compared."""
    if len(chain := error_chain(program, comparison)) < 2:
        return ""
    powers = [_power_of(each) for each in chain if 0 < each.error < math.inf] or [0]
    low = math.floor(min(powers))
    high = max(math.ceil(max(powers)), low + 1)
    ticks: dict[float, str] = {low: f"1e{low}", high: f"1e{high}"}
    gap = max((high - low) / 3, 0.5)
    if any(each.error == 0 for each in chain):
        ticks[low - gap] = "0"
    if not all(math.isfinite(each.error) for each in chain):
        ticks[high + gap] = "NaN, inf"

    def height_of(power: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (power - min(ticks)) / (max(ticks) - min(ticks)), 1)

    shapes = [f'<text x="0" y="11" {_TEXT}>{PLOT_TITLE} (■ is wrong)</text>']
    for power, label in ticks.items():
        y = height_of(power)
        shapes.append(f'<path d="M{_LEFT} {y}H{_RIGHT}" style="stroke: var(--snb-line)"/>')
        shapes.append(f'<text x="{_LEFT - 6}" y="{y + 4:g}" text-anchor="end" {_TEXT}>{label}</text>')
    points = {}
    for position in _shown(chain):
        each, x = chain[position], round(_LEFT + (_RIGHT - _LEFT) * position / (len(chain) - 1), 1)
        power = min(ticks) if each.error == 0 else _power_of(each) if math.isfinite(each.error) else max(ticks)
        points[each] = x, height_of(power)
    line = " ".join(f"{x},{y}" for x, y in points.values())
    shapes.append(f'<polyline points="{line}" style="fill: none; stroke: var(--snb-stroke)"/>')
    shapes += [_mark(program, each, *point) for each, point in points.items()]
    for each, x, anchor in ((chain[0], _LEFT, "start"), (chain[-1], _RIGHT, "end")):
        name = escape(program.tasks[each.task].name[:_LONGEST_NAME])
        shapes.append(f'<text x="{x}" y="{_HEIGHT - 4}" text-anchor="{anchor}" {_TEXT}>{name}</text>')
    size = f'width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="snb-picture" role="img" aria-label="{PLOT_TITLE}" {size}>'
    )
    return f"{opening}{f'<style>{style}</style>' if style else ''}{''.join(shapes)}</svg>"


def _power_of(point: TaskError) -> float:
    return math.log10(max(point.error, ROUNDING_FLOOR))


def _shown(chain: list[TaskError]) -> list[int]:
    """Thin out a long chain. Its ends stay, and so do the first wrong task and the task before that one."""
    first_wrong = next((position for position, each in enumerate(chain) if each.is_wrong), 0)
    spread = range(0, len(chain), -(-len(chain) // _MOST_POINTS))
    return sorted({*spread, max(first_wrong - 1, 0), first_wrong, len(chain) - 1})


def _mark(program: Program, point: TaskError, x: float, y: float) -> str:
    error = f"{point.error:.2g}" if math.isfinite(point.error) else "not finite"
    title = f"<title>{escape(program.tasks[point.task].label.replace('`', ''))}: {error}</title>"
    if point.is_wrong:
        return f'<rect x="{x - 3:g}" y="{y - 3:g}" width="6" height="6" style="fill: var(--snb-error)">{title}</rect>'
    return f'<circle cx="{x}" cy="{y}" r="2.5" style="fill: var(--snb-good)">{title}</circle>'
