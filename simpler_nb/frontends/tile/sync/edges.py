"""Finds the loads and stores that leave their tensor. A `pad=` or a mask says that an overhang is meant."""

from collections.abc import Iterator, Mapping

from simpler_nb.analysis.findings.diagnostic import Group
from simpler_nb.analysis.rules.tile_edges import Overhang
from simpler_nb.frontends.tile.language.ir import clip
from simpler_nb.frontends.tile.sync.hazards import Unrolled, spell_iteration


def edge_groups(unrolled: Unrolled, task_of: Mapping[int, int]) -> Iterator[Group]:
    """Yield a group for each such op. `task_of` maps the position of an instance to its task."""
    routine, alike = unrolled.routine, dict[tuple[int, bool], list[int]]()
    for position, instance in enumerate(unrolled.instances):
        if (op := instance.op).tensor:
            inside = tuple(span.stop - span.start for span in clip(op, instance.iteration)[0])
            if 0 in inside or (inside != op.window_shape and not op.padded and len(op.operands) == 1):
                alike.setdefault((op.id, 0 in inside), []).append(position)
    for (_, wholly), positions in alike.items():
        first = unrolled.instances[positions[0]]
        op, starts = first.op, [part.at(first.iteration) for part in first.op.origin]
        assert op.tensor is not None
        finding = Overhang(
            severity="error" if wholly else "note",
            tasks=(task_of[positions[0]],),
            loads=op.kind == "load",
            tensor=routine.names[op.tensor],
            shape=op.tensor.shape,
            window=tuple((start, start + length) for start, length in zip(starts, op.window_shape, strict=True)),
            iterations=[spell_iteration(routine, op, unrolled.instances[at].iteration) for at in positions],
        )
        name = finding.kind, f"{op.kind}@{op.source.line}"
        yield Group(name, finding.severity, [finding], times=len(positions), rank=(2,))
