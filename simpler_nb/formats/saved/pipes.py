"""The patterns of real kernels' calls, to the rows of simpler_nb.json and back. Nothing in a row is trusted."""

from collections.abc import Callable

from simpler_nb.formats.saved.schema import PatternRow, Pipes, StepRow
from simpler_nb.model.instructions import MOST_STEPS_KEPT, CallPatterns, Pattern, Step
from simpler_nb.model.program import Program, SourceLine
from simpler_nb.targets.chips import PIPES

_LARGEST_TILE, _FARTHEST = 1 << 22, 1 << 62


def pipes_form(patterns: CallPatterns, source: Callable[[SourceLine | None], int | None]) -> Pipes:
    steps: dict[Step, int] = {}
    rows = [
        PatternRow(
            pattern.kernel,
            "a5" if pattern.chip == "a5" else "a2a3",
            [steps.setdefault(step, len(steps)) for step in pattern.steps],
            pattern.whole,
            pattern.unknown,
            pattern.excerpts,
            calls,
        )
        for pattern, calls in patterns.calls.items()
    ]
    numbers = {pattern: number for number, pattern in enumerate(patterns.calls)}
    tasks = [(task, [numbers[pattern] for pattern in own]) for task, own in patterns.of_task.items()]
    return Pipes([_step_row(step, source(step.source)) for step in steps], rows, tasks, list(patterns.dropped))


def restored_patterns(
    pipes: Pipes, program: Program, source: Callable[[int | None], SourceLine | None]
) -> CallPatterns:
    """Raises LookupError or ValueError where the rows do not fit together."""
    if sum(len(row.steps) for row in pipes.patterns) > MOST_STEPS_KEPT:
        raise ValueError(f"its kernels have over {MOST_STEPS_KEPT:,} steps")
    steps = [_step(row, source(row.source)) for row in pipes.steps]
    patterns = [_pattern(row, steps) for row in pipes.patterns]
    restored = CallPatterns(dropped=dict.fromkeys(pipes.dropped))
    restored.of_task = {program.tasks[task].index: tuple(patterns[n] for n in own) for task, own in pipes.tasks if own}
    used = restored.first_tasks()
    restored.calls.update({each: row.calls for each, row in zip(patterns, pipes.patterns, strict=True) if each in used})
    return restored


def _step_row(step: Step, source: int | None) -> StepRow:
    effects = step.follows, step.tensor, step.stores, step.implied
    return StepRow(step.kind, step.name, step.pipe, source, step.channel, step.tiles, *effects)


def _step(row: StepRow, source: SourceLine | None) -> Step:
    on_a_pipe = row.pipe in PIPES or (row.kind, row.pipe) == ("barrier", "ALL")
    if not on_a_pipe or (row.channel is None) == (row.kind in ("set", "wait")):
        raise ValueError("a step has no pipe or no flag")
    if row.kind != "work" and (row.tiles or row.follows or row.stores):
        raise ValueError("a flag touches memory")
    if not all(
        0 < t.width <= t.pitch <= t.rows * t.pitch <= _LARGEST_TILE and abs(t.start) < _FARTHEST for t in row.tiles
    ):
        raise ValueError("a tile has an impossible size")
    return Step(
        row.kind, row.name, row.pipe, source, row.channel, row.tiles, row.follows, row.tensor, row.stores, row.implied
    )


def _pattern(row: PatternRow, steps: list[Step]) -> Pattern:
    own = tuple(steps[number] for number in row.steps)
    links = ((earlier, position) for position, step in enumerate(own) for earlier, _, _ in step.follows)
    if not all(earlier < position and own[earlier].kind == "work" for earlier, position in links):
        raise ValueError("a step follows no earlier instruction")
    return Pattern(row.kernel, row.chip, own, row.whole, row.unknown, row.excerpts)
