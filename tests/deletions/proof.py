"""A second opinion on the pipes of one call, which shares no code with the checker: all pairs, and vector clocks."""

from itertools import combinations

from simpler_nb.targets.chips import ISSUER, PIPES


def conflicts(steps):
    """Instructions on two pipes that touch the same bytes, one writing; and each store with the kernel's end."""
    work = [(position, step) for position, step in enumerate(steps) if step.kind == "work"]
    for (first, a), (second, b) in combinations(work, 2):
        meet = any(_clash(x, y) for x in a.tiles for y in b.tiles) or any(first == link[0] for link in b.follows)
        if meet and a.pipe != b.pipe:
            yield first, second
    yield from ((at, len(steps)) for at, step in work if step.stores and step.pipe != ISSUER and step.name != "TPUSH")


def orderings(steps, deleted=()):
    """For each conflict, the lines of the sync that orders it, or None."""
    clocks = {pipe: {} for pipe in PIPES}  # for each pipe, its last instruction known to have ended, and through what
    last, raised, starts = {}, {}, []
    for position, step in enumerate(steps):
        line = step.source.line if step.source else 0
        pipe = ISSUER if step.pipe == "ALL" else step.pipe
        clock = _latest(clocks[pipe], clocks[ISSUER])
        starts.append(clock)
        if position in deleted:
            continue
        if step.kind == "work":
            last[pipe] = position
            if pipe == ISSUER and not step.stores and all(tile.role == "read" for tile in step.tiles):
                clock = clock | {pipe: (position, ())}
        elif step.kind == "set":
            ended = clock | ({pipe: (last[pipe], ())} if pipe in last else {})
            raised[step.channel] = {other: (at, (*lines, line)) for other, (at, lines) in ended.items()}
        elif step.kind == "wait":
            clock = _latest(clock, raised.pop(step.channel, {}))
        elif step.pipe == "ALL":
            clock = _latest(clock, {other: (at, (line,)) for other, at in last.items()})
        clocks[pipe] = clock
    starts.append(clocks[ISSUER])
    found = {}
    for first, second in conflicts(steps):
        ended, lines = starts[second].get(steps[first].pipe, (-1, ()))
        found[first, second] = lines if ended >= first else None
    return found


def _latest(one, other):
    return one | {pipe: known for pipe, known in other.items() if known[0] > one.get(pipe, (-1,))[0]}


def _clash(x, y):
    return x.memory == y.memory and x.start < y.end and y.start < x.end and not x.role == y.role == "read"
