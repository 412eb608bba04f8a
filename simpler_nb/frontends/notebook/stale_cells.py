"""Detects a graph that is out of date with its notebook, and finds the first cell to run again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from simpler_nb.frontends.notebook.cell_order import CellOrder, quoted, rebinds, same_code, would_change
from simpler_nb.frontends.notebook.cells import Cell, tracker
from simpler_nb.support.text import listing

_NOWHERE = 1 << 30


@dataclass(frozen=True)
class GraphCells:
    """The cells that have affected one graph.

    `creator` made the graph, `applied` are the cells whose changes it holds, in order, and `rewound` are the cells
    whose changes were dropped. `names` are the variables that hold the graph.
    """

    creator: Cell | None
    applied: Sequence[Cell]
    rewound: Mapping[str, Cell]
    finished: Mapping[str, Cell]  # the latest run of each cell that has ended well since the graph was made
    names: set[str]


def stale_note(
    past: GraphCells, cell_order: CellOrder | None, variables: Mapping[str, object], running: Cell | None
) -> str:
    """Return a message that says why the graph is out of date and which cell to run, or "" if it is up to date.

    Cells below the `running` cell that have never been run do not count.
    """
    if cell_order is None or (past.creator and not _belongs_to(past.creator, cell_order)):
        waiting = [str(cell) for cell in past.rewound.values()]
        if waiting:
            return f"The graph is out of date. Run {listing(waiting)} again."
        changes = sorted(_changed_variables(past, None), key=lambda change: change[0].sequence)
        return f"The graph is out of date: {changes[0][1]}. Run that cell and the cells below it." if changes else ""
    faults = [*_out_of_date(past, cell_order), *_not_run(past, cell_order, variables, running)]
    faults += [(cell_order.positions[cell.id], reason) for cell, reason in _changed_variables(past, cell_order)]
    if not faults:
        return ""
    position, reason = min(faults, key=lambda fault: fault[0])
    advice = "Run any cell to remove those tasks from the graph."
    if position != _NOWHERE:
        cell = list(cell_order.sources)[position]
        advice = f"Run {_name(cell_order, cell)} and the cells below it."
    return f"The graph is out of date: {reason}. {advice}"


def _belongs_to(cell: Cell, cell_order: CellOrder) -> bool:
    """Whether a cell ran in the notebook that this order describes. Several notebooks can share a Jupyter kernel."""
    return cell_order.continues(cell.cell_order) if cell.cell_order else cell.id in cell_order.positions


def is_removed(cell: Cell, cell_order: CellOrder) -> bool:
    """Return whether the cell has been deleted, emptied, or changed into a cell that is not code."""
    return (
        cell.cell_order is not None
        and cell_order.continues(cell.cell_order)
        and not cell_order.sources.get(cell.id, "").strip()
    )


def _out_of_date(past: GraphCells, cell_order: CellOrder) -> Iterator[tuple[int, str]]:
    """Yield the position to run from and the reason, for each applied cell that has changed or failed."""
    creator = past.creator
    cells = [*([creator] if creator else []), *(cell for cell in past.applied if not creator or cell.id != creator.id)]
    places = [
        _NOWHERE if is_removed(cell, cell_order) else cell_order.positions.get(cell.id, _NOWHERE) for cell in cells
    ]
    highest = _NOWHERE  # the topmost position of the cells that were applied after this one
    for cell, place in zip(reversed(cells), reversed(places), strict=True):
        if is_removed(cell, cell_order):
            if cell is not creator:
                yield highest, f"{cell} has been {'emptied' if cell.id in cell_order.sources else 'deleted'}"
            elif cell_order.sources:
                yield 0, f"{cell}, which made the graph, is gone"
        elif place == _NOWHERE:
            continue
        elif highest < place:
            yield highest, "cells have been moved"
        elif not same_code(cell.source, cell_order.sources[cell.id]):
            yield place, f"{cell} has been edited"
        elif cell.failed:
            yield place, f"{cell} failed"
        highest = min(highest, place)


def _changed_variables(past: GraphCells, cell_order: CellOrder | None) -> Iterator[tuple[Cell, str]]:
    """Yield each cell that used a variable which a cell above it has changed since, together with the reason.

    The search starts at the graph's own cells, and goes on to the cells that set the variables which they used.
    """
    readers = list(dict.fromkeys(filter(None, [past.creator, *past.applied])))
    seen = set(readers)
    for reader in readers:
        if cell_order and reader.id not in cell_order.positions:
            continue
        for name, fingerprint in sorted(reader.flow.read.items()):
            if (writer := _writer_of(name, reader, cell_order)) is None:
                continue
            if writer.sequence > reader.sequence and writer.flow.written[name] != fingerprint:
                yield reader, f"`{name}` has changed since {reader} used it"
            elif writer not in seen:
                seen.add(writer)
                readers.append(writer)


def _writer_of(name: str, reader: Cell, cell_order: CellOrder | None) -> Cell | None:
    """Return the last run of the nearest cell above `reader` that sets a variable.

    Without the notebook's order, the order in which the cells first ran stands in for it. If no earlier cell is known
    to set the variable, it was set before cells were followed, and any cell that sets it now may be that same cell.
    """
    cells = list(cell_order.sources if cell_order else tracker.latest)
    position = cells.index(reader.id) if reader.id in cells else len(cells)
    candidates = [*reversed(cells[:position]), *([] if cell_order else cells[position + 1 :])]
    runs = (tracker.latest[cell] for cell in candidates if cell in tracker.latest)
    return next((run for run in runs if name in run.flow.written), None)


def _not_run(
    past: GraphCells, cell_order: CellOrder, variables: Mapping[str, object], running: Cell | None
) -> Iterator[tuple[int, str]]:
    """Yield the position and the reason, for each cell whose changes are missing from the graph."""
    for cell in past.rewound.values():
        if cell.id in cell_order.positions and not is_removed(cell, cell_order):
            yield cell_order.positions[cell.id], f"the tasks of {cell} were dropped"
    if past.creator is None or past.creator.id not in cell_order.positions:
        return
    applied = {cell.id for cell in (*past.applied, *filter(None, [running]))}
    horizon = max(cell_order.positions.get(cell, 0) for cell in applied) if running else _NOWHERE
    for key, source in list(cell_order.sources.items())[cell_order.positions[past.creator.id] + 1 : horizon]:
        if key not in applied and rebinds(source, past.names):
            return
        done = key in applied or (key in past.finished and same_code(past.finished[key].source, source))
        if not done and would_change(source, past.names, variables):
            yield cell_order.positions[key], f"{_name(cell_order, key)} has not been run to its end"


def _name(cell_order: CellOrder, cell: str) -> str:
    number = tracker.numbers.get(cell)
    return (
        f"cell [{number}] ({quoted(cell_order.sources[cell])})"
        if number
        else f"the cell {quoted(cell_order.sources[cell])}"
    )
