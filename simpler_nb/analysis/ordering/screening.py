"""Lists who accesses which view, and clears the views that cannot race, in time and memory that grow with the edges.

A view is clear if each access to it or to a neighbour follows its latest writer, and each write also follows its
readers since. Every earlier access is then ordered too, so only the other views need sets of ancestors. In a small
program those sets are cheaper than a search for paths, so there a view is clear only if single edges show it.
"""

from collections.abc import Mapping

from msgspec import Struct

from simpler_nb.machine.accesses import Part
from simpler_nb.program.geometry.footprints import Footprints
from simpler_nb.program.geometry.view import EXTERNAL, View
from simpler_nb.program.reachability import Link, predecessors, without_path
from simpler_nb.program.records import HostAccess, Program, Tag, TaskRecord, Use

PREDICATE, HOST = -2, -3  # in place of an argument's position
SMALL = 20_000  # tasks
_MOST_READERS = 8  # that are held against each write of a neighbour; with more, the view is simply in doubt


class Footprint:
    """One distinct view, and the others that share an element with it. Accesses are positions in `ops`."""

    __slots__ = ("in_doubt", "neighbours", "readers", "view", "writer")

    def __init__(self, view: View) -> None:
        self.view, self.in_doubt, self.writer = view, False, -1
        self.readers: list[int] = []
        self.neighbours = [self] if view.size else []


class Visit(Struct, frozen=True, gc=False):
    """One access. Without a `footprint`, it reads a buffer that only its creator writes, and may lack that edge."""

    arg: int
    view: View
    footprint: Footprint | None
    writes: bool = False
    opted_out: bool = False  # by a manual scope, manual_dep or NoDep


class Screening:
    """`strays` has the positions in `ops` of the tasks that may lack a path from the creator of what they read."""

    def __init__(
        self,
        program: Program,
        undeclared: Mapping[Use, bool],
        parts: Mapping[Use, list[Part]],
        beyond: Mapping[Use, list[View]],
    ) -> None:
        self._program, self._undeclared, self._parts, self._beyond = program, undeclared, parts, beyond
        self._rewritten = {a.view.buffer for t in program.unrepeated for a in t.args if a.tag.registers and a.view}
        self._rewritten |= {program.view_of(*key).buffer for key, writes in undeclared.items() if writes}
        self._rewritten |= {program.view_of(*key).buffer for key in (*parts, *beyond)}
        self._rewritten |= {access.view.buffer for access in program.host_accesses.values() if access.writes}
        self._is_small = len(program.tasks) <= SMALL
        self._visits: dict[int, list[Visit]] = {}  # kept only in a small program
        self._shared: dict[int, list[Visit]] = {}  # by the identity of `args`, which a capture's siblings share
        self._spent: set[int] = set()  # the identities of those that have no view left to clear
        self._tags_decide = self._is_small and not (undeclared or parts or beyond)
        self.footprints: dict[View, Footprint] = {}
        self._first_view: dict[int, View] = {}
        self._indexes: dict[int, Footprints] = {}
        self._position_of: list[int] = []
        self._needs: list[tuple[Link, Footprint | None]] = []  # those that no single edge meets

        for position, op in enumerate(program.ops):
            if type(op) is TaskRecord:
                self._position_of.append(position)
                if (visits := self.visits_at(position)) and id(visits) not in self._spent:
                    self._screen(position, visits, op.producers)
            elif type(op) is HostAccess:
                self._screen(position, self.visits_at(position), op.waits)
        links = [link for link, _ in self._needs]
        unmet = without_path(predecessors(program), links) if links and not self._is_small else set(links)
        self.strays = {link[1] for link, who in self._needs if who is None and link in unmet}
        for link, who in self._needs:
            if who and link in unmet:
                who.in_doubt = True

    def visits_at(self, position: int) -> list[Visit]:
        if position in self._visits:
            return self._visits[position]
        op, visits = self._program.ops[position], []
        if type(op) is TaskRecord and op.runs_kernel:
            if not (op.manual and self._tags_decide and op.predicate is None):
                visits = self._visits_of(op)
            elif id(op.args) in self._shared:
                visits = self._shared[id(op.args)]
            else:
                visits = self._shared[id(op.args)] = self._visits_of(op)
        elif type(op) is HostAccess and op.view.buffer in self._rewritten:
            visits = [self._visit(HOST, op.view, op.writes)]
        if self._is_small:
            self._visits[position] = visits
        return visits

    def _visits_of(self, task: TaskRecord) -> list[Visit]:
        rewritten, undeclared, index, visits = self._rewritten, self._undeclared, task.index, []
        for at, arg in enumerate(task.args):
            view, tag = arg.view, arg.tag
            if view is None:
                continue
            if view.buffer in rewritten:
                writes = tag.writes or (bool(undeclared) and undeclared.get((index, at), False))
                if writes or tag.reads or (index, at) in undeclared:
                    opted_out = tag is not Tag.NEW and (task.manual or arg.manual_dep or tag is Tag.NO_DEP)
                    if self._parts and (index, at) in self._parts:
                        visits += [self._visit(at, *touch, opted_out) for touch in self._parts[index, at]]
                    else:
                        visits.append(self._visit(at, view, writes, opted_out))
                for part in self._beyond.get((index, at), ()) if self._beyond else ():
                    visits.append(self._visit(at, part, False, True))
            elif tag.reads or (index, at) in undeclared:
                self._follow_creator(task, at, view, visits)
        if task.predicate and task.predicate.view.buffer in rewritten:
            visits.append(self._visit(PREDICATE, task.predicate.view, False))
        elif task.predicate:
            self._follow_creator(task, PREDICATE, task.predicate.view, visits)
        return visits

    def _follow_creator(self, task: TaskRecord, arg: int, view: View, visits: list[Visit]) -> None:
        """The common case: a buffer that only its creator writes."""
        owner = self._program.buffers[view.buffer].owner
        has_edge = not task.manual and owner in task.producers  # siblings share their visits, but not their edges
        if owner != EXTERNAL and not has_edge and self._program.tasks[owner].runs_kernel and view.size:
            visits.append(Visit(arg, view, None, False, task.manual and arg != PREDICATE))

    def _screen(self, position: int, visits: list[Visit], producers: tuple[int, ...]) -> None:
        direct, is_spent = None, self._is_small
        for visit in visits:
            if visit.footprint is None:
                is_spent = False
                if (creator := self._program.buffers[visit.view.buffer].owner) not in producers:
                    self._needs.append(((self._position_of[creator], position), None))
            for other in visit.footprint.neighbours if visit.footprint else ():
                if other.in_doubt:
                    continue
                readers, is_spent = other.readers if visit.writes else [], False
                if len(readers) > _MOST_READERS and (other is not visit.footprint or visit.arg == HOST):
                    other.in_doubt = True
                    continue
                direct = direct or {-1, *[self._position_of[task] for task in producers]}
                if needs := [((at, position), other) for at in (other.writer, *readers) if at not in direct]:
                    other.in_doubt = self._is_small
                    self._needs += needs
        if is_spent:
            self._spent.add(id(visits))
        for visit in visits:
            if (own := visit.footprint) is None or own.in_doubt or visit.arg == HOST:
                continue
            if visit.arg == PREDICATE:
                own.in_doubt = True
            elif visit.writes:
                own.writer, own.readers = position, []
            elif own.writer != position:
                own.readers.append(position)

    def _visit(self, arg: int, view: View, writes: bool, opted_out: bool = False) -> Visit:
        footprint = self.footprints.get(view)
        if footprint is None:
            footprint = self.footprints[view] = Footprint(view)
            first = self._first_view.setdefault(view.buffer, view)
            if first is not view:
                if view.buffer not in self._indexes:
                    self._indexes[view.buffer] = Footprints(self._program.buffers[view.buffer])
                    self._indexes[view.buffer].add(first)
                for other in map(self.footprints.__getitem__, self._indexes[view.buffer].add(view)):
                    footprint.neighbours.append(other)
                    other.neighbours.append(footprint)
        return Visit(arg, view, footprint, writes, opted_out)
