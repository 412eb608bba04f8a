"""A quick first pass that finds the views that cannot race. Its cost grows with the number of edges.

A view cannot race if every access to it, or to a view that overlaps it, follows its latest writer, and every write also
follows the readers since that writer. All earlier accesses are then ordered too. Only the remaining views need the full
search.
"""

from collections.abc import Mapping

from msgspec import Struct

from simpler_nb.model.accesses import Part
from simpler_nb.model.geometry.footprints import Footprints
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.program import HostAccess, Op, Program, Tag, TaskRecord, Use
from simpler_nb.model.reachability import Link, predecessors, without_path

PREDICATE, HOST = -2, -3  # in place of an argument's position
_MOST_READERS = 8  # that are held against each write of a neighbour; with more, the view is simply in doubt


class Footprint:
    """One distinct view, with its latest writer, its readers since then, and the views that overlap it.

    Accesses are given as positions in the Program's `ops`.
    """

    __slots__ = ("may_race", "neighbours", "readers", "view", "writer")

    def __init__(self, view: View) -> None:
        self.view, self.may_race, self.writer = view, False, -1
        self.readers: list[int] = []
        self.neighbours = [self] if view.size else []


class Visit(Struct, frozen=True, gc=False):
    """One access to a view.

    If `footprint` is None, it reads a buffer that only its creator writes, and the edge from the creator may be
    missing.
    """

    arg: int
    view: View
    footprint: Footprint | None
    writes: bool = False
    opted_out: bool = False  # by a manual scope, manual_dep or NoDep


class Prefilter:
    """Lists the accesses of each operation (`visits`), and marks which of their views (`footprints`) may race.

    `unlinked_readers` has the positions of the tasks that may not be ordered after the creator of a buffer that they
    read.
    """

    def __init__(
        self,
        program: Program,
        undeclared: Mapping[Use, bool],
        parts: Mapping[Use, list[Part]],
        beyond: Mapping[Use, list[View]],
    ) -> None:
        self._program, self._undeclared, self._parts, self._beyond = program, undeclared, parts, beyond
        self._rewritten = {a.view.buffer for t in program.tasks for a in t.args if a.tag.registers and a.view}
        self._rewritten |= {program.view_of(*key).buffer for key, writes in undeclared.items() if writes}
        self._rewritten |= {program.view_of(*key).buffer for key in (*parts, *beyond)}
        self._rewritten |= {access.view.buffer for access in program.host_accesses.values() if access.writes}
        self.footprints: dict[View, Footprint] = {}
        self._indexes: dict[int, Footprints] = {}
        self._latest_wait = -1  # the position of the latest host access
        self._position_of: list[int] = []
        self._needs: list[tuple[Link, Footprint | None]] = []  # those that no single edge meets

        self.visits = [self._visits_of(op) for op in program.ops]
        for position, (op, visits) in enumerate(zip(program.ops, self.visits, strict=True)):
            if type(op) is TaskRecord:
                self._position_of.append(position)
                self._screen(position, visits, op.producers)
            elif type(op) is HostAccess:
                self._screen(position, visits, op.waits)
                self._latest_wait = position
        unmet = without_path(predecessors(program), [link for link, _ in self._needs]) if self._needs else set()
        self.unlinked_readers = {link[1] for link, who in self._needs if who is None and link in unmet}
        for link, who in self._needs:
            if who and link in unmet:
                who.may_race = True

    def _visits_of(self, op: Op) -> list[Visit]:
        if type(op) is HostAccess and op.view.buffer in self._rewritten:
            return [self._visit(HOST, op.view, op.writes)]
        if type(op) is not TaskRecord or not op.runs_kernel:
            return []
        visits: list[Visit] = []
        for at, arg in enumerate(op.args):
            use, view, tag = (op.index, at), arg.view, arg.tag
            if view is None:
                continue
            if view.buffer in self._rewritten:
                if tag.writes or tag.reads or use in self._undeclared:
                    opted_out = tag is not Tag.NEW and (op.manual or arg.manual_dep or tag is Tag.NO_DEP)
                    whole = view, tag.writes or self._undeclared.get(use, False)
                    for part, writes in self._parts.get(use, (whole,)):
                        visits.append(self._visit(at, part, writes, opted_out))
                for part in self._beyond.get(use, ()):
                    visits.append(self._visit(at, part, False, True))
            elif tag.reads or use in self._undeclared:
                self._follow_creator(op, at, view, visits)
        if op.predicate and op.predicate.view.buffer in self._rewritten:
            visits.append(self._visit(PREDICATE, op.predicate.view, False))
        elif op.predicate:
            self._follow_creator(op, PREDICATE, op.predicate.view, visits)
        return visits

    def _follow_creator(self, task: TaskRecord, arg: int, view: View, visits: list[Visit]) -> None:
        """Handle the common case of a read from a buffer that only its creator writes."""
        owner = self._program.buffers[view.buffer].owner
        if owner != EXTERNAL and owner not in task.producers and self._program.tasks[owner].runs_kernel and view.size:
            visits.append(Visit(arg, view, None, False, task.manual and arg != PREDICATE))

    def _screen(self, position: int, visits: list[Visit], producers: tuple[int, ...]) -> None:
        direct = {-1, *map(self._position_of.__getitem__, producers)}
        latest = max(*direct, self._latest_wait)  # no path leads here from anything after this
        for visit in visits:
            if visit.footprint is None:
                creator = self._program.buffers[visit.view.buffer].owner
                self._needs.append(((self._position_of[creator], position), None))
                continue
            for other in visit.footprint.neighbours:
                if other.may_race:
                    continue
                readers = other.readers if visit.writes else []
                crowded = len(readers) > _MOST_READERS and (other is not visit.footprint or visit.arg == HOST)
                if crowded or other.writer > latest or (readers and readers[-1] > latest):
                    other.may_race = True
                    continue
                for earlier in (other.writer, *readers):
                    if earlier not in direct:
                        self._needs.append(((earlier, position), other))
        for visit in visits:
            if (own := visit.footprint) is None or own.may_race or visit.arg == HOST:
                continue
            if visit.arg == PREDICATE:
                own.may_race = True
            elif visit.writes:
                own.writer, own.readers = position, []
            elif own.writer != position:
                own.readers.append(position)

    def _visit(self, arg: int, view: View, writes: bool, opted_out: bool = False) -> Visit:
        footprint = self.footprints.get(view)
        if footprint is None:
            footprint = self.footprints[view] = Footprint(view)
            if view.buffer not in self._indexes:
                self._indexes[view.buffer] = Footprints(self._program.buffers[view.buffer])
            for other in map(self.footprints.__getitem__, self._indexes[view.buffer].add(view)):
                footprint.neighbours.append(other)
                other.neighbours.append(footprint)
        return Visit(arg, view, footprint, writes, opted_out)
