"""Opens a capture: reads whichever files there are, sets aside what is damaged, and joins the rest."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from simpler_nb.formats.files import BadFile, File
from simpler_nb.formats.locate import Folder, locate
from simpler_nb.formats.recover.assemble import SUB_GRAPH, Assembler
from simpler_nb.formats.recover.graphless import deps_without_graph
from simpler_nb.formats.recover.recorded_trace import recorded_trace
from simpler_nb.formats.recover.scopes import lay_out
from simpler_nb.formats.saved.reader import read_own_file
from simpler_nb.formats.saved.scene_file import read_scene_file
from simpler_nb.formats.upstream.args_dump import ArgsDump, FileDump, read_args_dump
from simpler_nb.formats.upstream.deps import Deps, read_deps
from simpler_nb.formats.upstream.name_map import read_names
from simpler_nb.formats.upstream.scope_stats import ScopeStats, read_scope_stats
from simpler_nb.formats.upstream.swimlane import Swimlane, read_timing
from simpler_nb.machine.config import Machine
from simpler_nb.machine.dump import Dump, NoDump
from simpler_nb.machine.execution import Execution, Settings, schedule
from simpler_nb.machine.runtimes import DEFAULT_RUNTIME, registry
from simpler_nb.machine.trace import Trace
from simpler_nb.program.collector import collector_paused
from simpler_nb.program.ids import LOCAL_MASK, RING_SHIFT
from simpler_nb.program.records import Program
from simpler_nb.program.text import count, listing

Contents = TypeVar("Contents")
HOST_RUNTIME = "host_build_graph"


def read_capture(paths: list[Path], announce: Callable[[str], None] = lambda step: None) -> tuple[Execution, Folder]:
    """Also the first folder. A file that is named is read; any other kind comes from the first path that has one."""
    folders = [locate(path) for path in paths]
    with collector_paused():
        return _Reader(folders, announce).execution(), folders[0]


class _Reader:
    def __init__(self, folders: list[Folder], announce: Callable[[str], None]) -> None:
        self._folders, self._announce = folders, announce
        self._notes: list[str] = []
        self._problems = [problem for folder in folders for problem in folder.problems]
        self._suppliers: dict[str, Folder] = {}
        self._sub_tasks: dict[int, list[int]] = {}

    def execution(self) -> Execution:
        deps = self._read("deps", lambda _, file: read_deps(file))
        dumped = self._read("dump", lambda folder, file: read_args_dump(folder, file, self._problems))
        stats = self._read("scopes", lambda _, file: read_scope_stats(file, self._problems))
        alone = len(self._folders) == 1
        execution = self._read("own", lambda _, file: read_own_file(file, deps)) if alone else None
        if execution is None:
            timing = self._read("timing", lambda _, file: read_timing(file, self._notes))
            scene = self._read("scene", lambda _, file: read_scene_file(file))
            if not (deps or dumped or timing or stats or scene):
                raise BadFile(" ".join(self._problems))
            traced = scene.execution if scene and scene.describes(deps) else None
            program = traced.program if traced else self._program(deps, dumped, timing, stats)
            if scene:
                self._folders[0].tolerance = scene.record.rtol, scene.record.atol
                program = program if traced else scene.named(program)
                scene.tell(traced is not None, self._notes, self._problems)
            trace = traced.trace if traced and timing is None else self._trace(program, timing)
            one_run = dumped is None or self._suppliers["dump"] is self._suppliers.get("timing")
            known = replace(
                program.known, order=one_run and not trace.presubmitted and timing is not None, times=trace.measured
            )
            execution = Execution(replace(program, known=known), trace, NoDump(""))
            if traced:
                execution = replace(execution, failure=traced.failure, observed=traced.observed)
        known = replace(execution.program.known, values=dumped is not None and dumped.payloads is not None)
        return replace(
            execution,
            program=replace(execution.program, known=known),
            dump=self._dump(execution.program, dumped),
            scope_stats=tuple(stats.lines) if stats else None,
            notes=(*self._problems, *execution.notes, *self._notes),
            heap_reused=stats is not None and stats.heap_reused,
            damage=tuple(self._problems),
        )

    def _read(self, kind: str, reader: Callable[[Folder, File], Contents]) -> Contents | None:
        for folder in sorted(self._folders, key=lambda folder: folder.named != kind):
            for file in reversed(folder.kinds.get(kind, ())):
                self._announce(f"Reading {file.name}")
                try:
                    self._suppliers[kind] = folder
                    return reader(folder, file)
                except BadFile as error:
                    if folder.named == kind:
                        raise
                    self._problems.append(str(error))
        return None

    def _program(
        self, deps: Deps | None, dumped: ArgsDump | None, timing: Swimlane | None, stats: ScopeStats | None
    ) -> Program:
        names: dict[int, str] = {}
        for file in (file for folder in reversed(self._folders) for file in folder.kinds.get("names", ())):
            try:
                names |= read_names(file)
            except BadFile as error:
                self._problems.append(str(error))
        self._announce("Recovering buffers and scopes")
        if deps is not None:
            try:
                return self._assemble(deps, dumped, timing, stats, names)
            except BadFile as error:
                if not (dumped or timing) or any(folder.named == "deps" for folder in self._folders):
                    raise
                self._problems.append(str(error))
        program = self._assemble(deps_without_graph(dumped, timing), dumped, timing, None, names)
        if timing is None or timing.edges is None:
            self._notes.append("There is no readable deps.json, so edges and shared buffers are not known.")
            return replace(program, known=replace(program.known, edges=False))
        self._notes.append(f"The edges come from {timing.name}, which does not say what caused them.")
        return program

    def _assemble(
        self,
        deps: Deps,
        dumped: ArgsDump | None,
        timing: Swimlane | None,
        stats: ScopeStats | None,
        names: dict[int, str],
    ) -> Program:
        runtime = _runtime(deps, timing, stats)
        if runtime == HOST_RUNTIME:
            self._find_sub_graphs(
                deps, {*(dumped.rows if dumped else ()), *(timing.calls["task"].tolist() if timing else ())}
            )
        layout = lay_out(deps, stats, "deps.json", self._notes, self._problems)
        assembler = Assembler("deps.json", layout, deps, dumped.rows if dumped else {}, names)
        program = assembler.program(runtime, registry()[runtime].retains, stats is not None and stats.heap_reused)
        inferred = [
            (len(layout.allocs), "alloc task"),
            (sum(buffer.owner >= 0 for buffer in program.buffers), "heap buffer"),
            (sum(scope.inferred for scope in program.scopes), "scope"),
        ]
        if any(number for number, _ in inferred):
            self._notes.append(f"Inferred, not recorded: {listing([count(n, noun) for n, noun in inferred if n])}.")
        return program

    def _find_sub_graphs(self, deps: Deps, seen: set[int]) -> None:
        """The nodes of a replayed sub-graph are dumped and timed, but deps.json has only their outer task."""
        rows = {row.task_id: row for row in deps.tasks}
        for task_id in sorted(seen - rows.keys()):
            if task_id >> 62 == 1:
                outer = rows.get(task_id >> RING_SHIFT & 0xFFFFF)
            else:
                outer = rows.get((task_id & LOCAL_MASK) >> 10) if task_id >> RING_SHIFT == 1 else None
            if outer and max(outer.kernel_ids or [0]) < 0:
                outer.kernel_ids = (-1, SUB_GRAPH, -1)
                self._sub_tasks.setdefault(outer.task_id, []).append(task_id)
        if self._sub_tasks:
            tasks = count(len(self._sub_tasks), "task")
            self._notes.append(
                f"{tasks} replay a sub-graph. Its nodes count as their outer task; their edges are not known."
            )

    def _trace(self, program: Program, timing: Swimlane | None) -> Trace:
        if timing is not None:
            index = dict(program.index_of_id) | {
                n: program.index_of_id[o] for o, nodes in self._sub_tasks.items() for n in nodes
            }
            tasks = np.array([index.get(task_id, -1) for task_id in timing.calls["task"].tolist()], int)
            if strangers := int(np.count_nonzero(tasks < 0)):
                self._notes.append(
                    f"{timing.name}: set aside {count(strangers, 'row')} whose task is not in the graph."
                )
            timing.calls, tasks = timing.calls[tasks >= 0], tasks[tasks >= 0]
            if len(tasks):
                skipped = {index[task_id] for task_id in timing.skipped if task_id in index}
                return recorded_trace(program, timing, tasks, skipped)
        self._notes.append("There is no recorded timing, so stepping follows a modelled schedule.")
        return schedule(program, Settings(Machine("a2a3"))).trace

    def _dump(self, program: Program, dumped: ArgsDump | None) -> Dump:
        if dumped is None:
            return NoDump("the capture has no args dump")
        known = program.index_of_id.keys() | {node for nodes in self._sub_tasks.values() for node in nodes}
        if strangers := sum(len(rows) for task_id, rows in dumped.rows.items() if task_id not in known):
            self._notes.append(f"{dumped.name}: set aside {count(strangers, 'record')} whose task is not in the graph.")
            dumped.losses.append(self._notes[-1])
        sub_tasks = self._sub_tasks
        return FileDump(dumped, lambda task: [program.tasks[task].id, *sub_tasks.get(program.tasks[task].id, ())])


def _runtime(deps: Deps, timing: Swimlane | None, stats: ScopeStats | None) -> str:
    """Only newer files say. The others give it away: host_build_graph has one ring, no flags and no scope lines."""
    if deps.runtime in registry():
        return deps.runtime
    if any(row.task_id >> RING_SHIFT for row in deps.tasks) or any(edge.flags for edge in deps.edges):
        return DEFAULT_RUNTIME
    on_host = (timing and timing.on_host) or (stats.on_host if stats else bool(deps.edges))
    return HOST_RUNTIME if on_host else DEFAULT_RUNTIME
