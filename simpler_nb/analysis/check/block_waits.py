"""Findings about blocks that wait for each other, which is safe only if all of them are sure to be on cores."""

from collections.abc import Iterator
from functools import partial

from simpler_nb.analysis.check.findings import Details, FindingRecord, Fix, Severity
from simpler_nb.analysis.ordering.pairs import Site
from simpler_nb.machine.accesses import Accesses
from simpler_nb.machine.config import Machine
from simpler_nb.program.records import Program, TaskRecord


def block_wait_findings(program: Program, accesses: Accesses, machine: Machine) -> Iterator[FindingRecord]:
    for index, needed in accesses.at_once.items():
        task = program.tasks[index]
        room = machine.clusters * (2 if task.kind == "aiv" else 1)
        if needed > room or (needed > 1 and not task.sync_start):
            severity: Severity = "error" if needed > room else "warning"
            yield FindingRecord("block_wait", severity, (index,), None, partial(_describe, task, needed, room))


def _describe(task: TaskRecord, needed: int, room: int) -> Details:
    site = Site(task.label, task.source, f"has {task.blocks} blocks, of which {needed} ran at once")
    places = f"{room} {'AIV cores' if task.kind == 'aiv' else 'clusters'}"
    rule = "A block keeps its core until it returns. "
    if needed > room:
        headline = f"The blocks of {task.label} wait for each other, and the machine has only {places}"
        rule += "Those on cores wait for one that never gets a core, and upstream ends with code 100."
        python = f"blocks={room}, sync_start=True"
        fix = Fix(f"Use at most {room} blocks, and start them together.", python, "set_require_sync_start(true)")
    else:
        headline = f"The blocks of {task.label} wait for each other, but are not told to start together"
        rule += "They start as cores fall free, so two such tasks can each hold a part of the cores for ever."
        fix = Fix("Start them together.", "sync_start=True", "args.launch_spec.set_require_sync_start(true);")
    return Details(headline, rule, (site,), (fix,))
