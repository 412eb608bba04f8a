"""Opens a capture: reads the files that exist, skips damaged files, and combines the rest into one Execution."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from simpler_nb.formats.files import BadFile, File
from simpler_nb.formats.locate import Folder, locate
from simpler_nb.formats.pypto.captures import build_folder_around, with_lines
from simpler_nb.formats.pypto.orchestration import kernel_names
from simpler_nb.formats.recover.assemble import Assembler
from simpler_nb.formats.recover.recorded_graphs import nodes_by_graph, with_nodes
from simpler_nb.formats.recover.recorded_trace import recorded_trace
from simpler_nb.formats.recover.rules import with_inferred_target
from simpler_nb.formats.recover.scopes import lay_out
from simpler_nb.formats.recover.substitute_deps import deps_without_graph
from simpler_nb.formats.recover.unfinished import ProgressEvidence, stuck_state
from simpler_nb.formats.runs import other_program
from simpler_nb.formats.saved.reader import read_own_file
from simpler_nb.formats.saved.scene_file import read_scene_file
from simpler_nb.formats.upstream.args_dump import ArgsDump, FileDump, read_args_dump
from simpler_nb.formats.upstream.deps import Deps, read_deps
from simpler_nb.formats.upstream.log import SilentLog, read_log
from simpler_nb.formats.upstream.name_map import is_of_several_chips, read_names
from simpler_nb.formats.upstream.pmu import read_counters
from simpler_nb.formats.upstream.scope_stats import ScopeStats, read_scope_stats
from simpler_nb.formats.upstream.swimlane import Swimlane, read_timing
from simpler_nb.model.dump import Dump, NoDump
from simpler_nb.model.ids import RING_SHIFT
from simpler_nb.model.logged import Logged
from simpler_nb.model.message import Fix, Message
from simpler_nb.model.program import Program
from simpler_nb.model.trace import Trace
from simpler_nb.simulator.execution import Execution, Failure, Settings, schedule
from simpler_nb.simulator.machine import Machine
from simpler_nb.simulator.runtimes import DEFAULT_RUNTIME
from simpler_nb.simulator.stopping import stopped
from simpler_nb.support.text import count, listing
from simpler_nb.targets.target import DEFAULT_TARGET, HOST_RUNTIME

Contents = TypeVar("Contents")


def read_capture(
    paths: Sequence[Path | Folder], announce: Callable[[str], None] = lambda step: None
) -> tuple[Execution, Folder]:
    """Read the capture at these paths, and return its Execution together with the first path's Folder.

    A file that a path names directly is always used. Every other kind of file comes from the first folder that has it,
    or else from the folder of a named file.
    """
    folders = [path if isinstance(path, Folder) else locate(path) for path in paths]
    if other := other_program(folders):
        raise BadFile(f"{other.name} has a different graph from {folders[0].name}. Open the two runs separately.")
    build = build_folder_around(paths[0]) if isinstance(paths[0], Path) else None
    return _Reader(folders, announce, build).execution(), folders[0]


def read_logs(paths: list[Path]) -> tuple[Logged, Folder]:
    """Read only the logs at these paths. Return what they say, together with the first path's Folder."""
    folders = [locate(path) for path in paths]
    if not_logs := [
        str(path)
        for path, f in zip(paths, folders, strict=True)
        if "log" not in f.kinds or f.named not in (None, "log")
    ]:
        raise BadFile(f"{not_logs[0]} is not a log and contains no logs. With a scene or a graph, pass only log files.")
    return read_log([file for folder in folders for file in folder.kinds["log"]]), folders[0]


class _Reader:
    """Combines the files of some Folders into an Execution, and collects notes about damaged or missing data."""

    def __init__(self, folders: list[Folder], announce: Callable[[str], None], build: Path | None) -> None:
        self._folders, self._announce, self._build = folders, announce, build
        self._notes: list[str] = []
        self._problems = [problem for folder in folders for problem in folder.problems]
        self._suppliers: dict[str, Folder] = {}
        self._has_other_chips = False

    def execution(self) -> Execution:
        deps = self._read("deps", lambda _, file: read_deps(file, self._notes))
        dumped = self._read("dump", lambda folder, file: read_args_dump(folder, file, self._problems))
        stats = self._read("scopes", lambda _, file: read_scope_stats(file, self._problems))
        logged = self._read_logs(
            needed=not any(set(f.kinds) - {"log", "names", "golden", "pmu"} for f in self._folders)
        )
        counters = self._read("pmu", lambda _, file: read_counters(file, self._problems))
        alone = sum(folder.named not in ("log", "pmu") or "own" in folder.kinds for folder in self._folders) == 1
        execution = self._read("own", lambda _, file: read_own_file(file, deps)) if alone else None
        if execution is None:
            timing = self._read("timing", lambda _, file: read_timing(file, self._notes))
            scene = self._read("scene", lambda _, file: read_scene_file(file))
            if not (deps or dumped or timing or stats or scene or logged):
                raise BadFile(
                    " ".join(self._problems) or "pmu.csv alone is not a capture. Pass the run's timing file too."
                )
            traced = scene.execution if scene and scene.describes(deps) else None
            program = traced.program if traced else self._program(deps, dumped, timing, stats, logged)
            if self._build and not traced:
                program = with_lines(program, self._build)
            if scene:
                program = program if traced else scene.named(program)
                scene.tell(traced is not None, self._notes, self._problems)
            trace = traced.trace if traced and timing is None else self._trace(program, timing)
            one_run = dumped is None or self._suppliers["dump"] is self._suppliers.get("timing")
            known = replace(
                program.known, order=one_run and not trace.presubmitted and timing is not None, times=trace.measured
            )
            execution = Execution(
                replace(program, known=known), trace, NoDump(""), test=scene.result if scene else None
            )
            if traced:
                execution = replace(execution, failure=traced.failure, accesses=traced.accesses)
            if execution.failure is None and (dumped or timing or stats):
                died = (logged is not None and not self._is_from_a_good_run()) or (stats is not None and stats.fatal)
                execution = self._as_far_as_it_got(execution, dumped, timing if one_run else None, stats, died)
        known = replace(execution.program.known, values=dumped is not None and dumped.payloads is not None)
        known = replace(known, all_chips=not (self._has_other_chips or (logged and logged.has_other_chips)))
        return replace(
            execution,
            program=replace(execution.program, known=known),
            dump=self._dump(execution, dumped),
            scope_stats=tuple(stats.lines) if stats else None,
            notes=(*self._problems, *execution.notes, *self._notes),
            heap_reused=stats is not None and stats.heap_reused,
            damage=tuple(self._problems),
            logged=logged,
            counters=counters or {},
        )

    def _read_logs(self, needed: bool) -> Logged | None:
        """Read the logs. A log that was only found next to a capture is allowed to hold nothing useful."""
        named = [folder for folder in self._folders if folder.named == "log"]
        files = [file for folder in named or self._folders for file in folder.kinds.get("log", ())]
        try:
            self._announce("Reading the log")
            return read_log(files) if files else None
        except BadFile as error:
            if named or needed:
                raise
            if not isinstance(error, SilentLog):
                self._problems.append(str(error))
        return None

    def _is_from_a_good_run(self) -> bool:
        """Return whether the dump or timing has its own deps.json, which only a successful run writes."""
        recorder = self._suppliers.get("dump") or self._suppliers.get("timing")
        return recorder is not None and "deps" in recorder.kinds

    def _as_far_as_it_got(
        self,
        execution: Execution,
        dumped: ArgsDump | None,
        timing: Swimlane | None,
        stats: ScopeStats | None,
        died: bool,
    ) -> Execution:
        """If the files show that the run did not finish, cut its trace short and attach a Failure."""
        program, trace, calls = execution.program, execution.trace, None
        if timing is not None and not timing.lossy and (trace.measured or not len(timing.calls)):
            calls = Counter(trace.spans["task"].tolist() if trace.measured else ())
        stuck = stuck_state(program, ProgressEvidence(dumped, calls, trace.skipped, died, self._is_from_a_good_run()))
        is_fatal = stats is not None and stats.fatal
        if not (stuck.running or stuck.waiting or is_fatal):
            return execution
        culprit = next(iter(stuck.running), -1)
        words = f"{program.tasks[culprit].label} started and never ended." if stuck.running else "The run did not end."
        diagnosis = None if stuck.running else Message("The run did not end", "Some tasks never started.")
        if stats and is_fatal:
            headline = f'The runtime gave up: {stats.name} says "fatal": true'
            diagnosis = Message(
                headline, "The files do not hold the error code.", (), (Fix("Give the run's log too."),)
            )
            words = words if stuck.running else f"{headline}."
        failure = Failure(culprit, words, None, unfinished=tuple(stuck.running), diagnosis=diagnosis)
        reason = "it never ends." if stuck.running else words
        return replace(execution, trace=stopped(program, trace, stuck, culprit, reason), failure=failure)

    def _read(self, kind: str, reader: Callable[[Folder, File], Contents]) -> Contents | None:
        """Read the preferred file of this kind, or the next one if it is damaged. Return None if none can be read."""
        for folder in sorted(self._folders, key=lambda folder: (folder.named != kind, folder.named is not None)):
            for file in reversed(folder.kinds.get(kind, ())):
                self._announce(f"Reading {file.name}")
                try:
                    self._suppliers[kind] = folder
                    contents = reader(folder, file)
                except BadFile as error:
                    if folder.named == kind:
                        raise
                    self._problems.append(str(error))
                    continue
                for other in self._folders:
                    if kind in ("dump", "timing") and other is not folder and not other.named and kind in other.kinds:
                        unread = f"{other.kinds[kind][-1].name} of {other.name}"
                        self._notes.append(
                            f"{unread} is not read, because an earlier path has a file of the same kind. "
                            "To read it, pass its path first."
                        )
                return contents
        return None

    def _program(
        self,
        deps: Deps | None,
        dumped: ArgsDump | None,
        timing: Swimlane | None,
        stats: ScopeStats | None,
        logged: Logged | None,
    ) -> Program:
        names = kernel_names(self._build) if self._build else {}
        for file in (file for folder in reversed(self._folders) for file in folder.kinds.get("names", ())):
            try:
                names |= read_names(file)
                self._has_other_chips |= is_of_several_chips(file)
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
        program = self._assemble(deps_without_graph(dumped, timing, logged), dumped, timing, None, names)
        if timing is None or timing.edges is None:
            if logged and not (dumped or timing):
                self._notes.append(
                    "Only the tasks that the log names are known. "
                    "To see all tasks, also pass the scene, or the deps.json of a successful run."
                )
            else:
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
        named_runtime = deps.runtime or (timing.runtime if timing else None)
        runtime = _runtime(named_runtime, deps, timing, stats)
        nodes = nodes_by_graph(deps, deps_without_graph(dumped, timing, None).tasks) if runtime == HOST_RUNTIME else {}
        layout = lay_out(deps, stats, "deps.json", self._notes, self._problems)
        assembler = Assembler("deps.json", layout, deps, dumped.rows if dumped else {}, names)
        program = assembler.program(
            runtime, DEFAULT_TARGET.runtimes[runtime].retains, stats is not None and stats.heap_reused
        )
        program = with_inferred_target(program, deps, named_runtime)
        inferred = [
            (len(layout.allocs), "alloc task"),
            (sum(buffer.owner >= 0 for buffer in program.buffers), "heap buffer"),
            (sum(scope.inferred for scope in program.scopes), "scope"),
        ]
        if any(number for number, _ in inferred) and self._suppliers.keys() & {"deps", "dump", "timing"}:
            self._notes.append(
                "The files do not record these, so they were inferred: "
                f"{listing([count(n, noun) for n, noun in inferred if n])}."
            )
        return with_nodes(program, nodes, assembler.launch) if nodes else program

    def _trace(self, program: Program, timing: Swimlane | None) -> Trace:
        if timing is not None:
            index = program.index_of_id
            tasks = np.array([index.get(task_id, -1) for task_id in timing.calls["task"].tolist()], int)
            if unknown := int(np.count_nonzero(tasks < 0)):
                self._notes.append(f"{timing.name}: ignored {count(unknown, 'row')} whose task is not in the graph.")
            timing.calls, tasks = timing.calls.compress(tasks >= 0), tasks[tasks >= 0]
            if len(tasks):
                skipped = {index[task_id] for task_id in timing.skipped if task_id in index}
                return recorded_trace(program, timing, tasks, skipped)
        if self._suppliers.keys() & {"deps", "dump", "timing", "scopes"}:
            self._notes.append("There is no recorded timing, so the debugger steps through a modelled schedule.")
        return schedule(program, Settings(Machine("a2a3"))).trace

    def _dump(self, execution: Execution, dumped: ArgsDump | None) -> Dump:
        program, failure = execution.program, execution.failure
        if dumped is None:
            return NoDump("the capture has no args dump")
        known = program.index_of_id
        if unknown := sum(len(rows) for task_id, rows in dumped.rows.items() if task_id not in known):
            self._notes.append(f"{dumped.name}: ignored {count(unknown, 'record')} whose task is not in the graph.")
            dumped.losses.append(self._notes[-1])
        dumped.unfinished = {program.tasks[task].id for task in failure.unfinished} if failure else set()
        dumped.from_a_device = not program.known.orchestration or "scene" in self._suppliers
        return FileDump(dumped, lambda task: program.tasks[task].id)


def _runtime(named: str | None, deps: Deps, timing: Swimlane | None, stats: ScopeStats | None) -> str:
    """Return the name of the runtime that made the capture.

    Only newer files state it. In older files, host_build_graph is recognised by having one ring, no edge flags and no
    scope lines.
    """
    if named and named in DEFAULT_TARGET.runtimes:
        return named
    if any(row.task_id >> RING_SHIFT for row in deps.tasks) or any(edge.flags for edge in deps.edges):
        return DEFAULT_RUNTIME
    on_host = (timing and timing.on_host) or (stats.on_host if stats else bool(deps.edges))
    return HOST_RUNTIME if on_host else DEFAULT_RUNTIME
