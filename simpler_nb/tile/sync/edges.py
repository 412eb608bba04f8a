"""Loads and stores that leave their tensor. The language pads and clips them; on the device nothing would."""

from collections.abc import Iterator

from simpler_nb.program.text import listing
from simpler_nb.tile.language.ir import clip
from simpler_nb.tile.sync.hazards import Unrolled, spell_iteration
from simpler_nb.tile.sync.problems import Problem


def edge_problems(unrolled: Unrolled) -> Iterator[Problem]:
    """A `pad=` or a mask says that an overhang is meant."""
    routine, alike = unrolled.routine, dict[tuple[int, bool], list[int]]()
    for position, instance in enumerate(unrolled.instances):
        if (op := instance.op).tensor:
            inside = tuple(span.stop - span.start for span in clip(op, instance.iteration)[0])
            if 0 in inside or (inside != op.window_shape and not op.padded and len(op.operands) == 1):
                alike.setdefault((op.id, 0 in inside), []).append(position)
    for (_, wholly), positions in alike.items():
        first = unrolled.instances[positions[0]]
        op = first.op
        assert op.tensor is not None
        starts = [part.at(first.iteration) for part in op.origin]
        spans = [f"{start}:{start + length}" for start, length in zip(starts, op.window_shape, strict=True)]
        name, loads = routine.names[op.tensor], op.kind == "load"
        sites = ((f"`{op.kind}`", op.source, f"{'reads' if loads else 'writes'} {name}[{', '.join(spans)}]"),)
        how = "lies wholly outside" if wholly else "hangs over the edge of"
        headline = f"The `{op.kind}` at line {op.source.line} {how} `{name}`, whose shape is {op.tensor.shape}"
        rule = f"Here the lanes outside {'are padded' if loads else 'are dropped'}; a real kernel would reach them."
        turns = [spell_iteration(routine, op, unrolled.instances[at].iteration) for at in positions]
        rule += f" It happens for {listing([f'({turn})' for turn in turns])}." if turns[0] else ""
        if wholly:
            fix = "Correct its origin, or the range of its loop."
        else:
            fix = f"If that is meant, say so with {'`pad=`' if loads else '`mask=`'}."
        yield Problem(
            "outside_view" if wholly else "overhang", headline, rule, fix, sites, (positions[0],), len(positions)
        )
