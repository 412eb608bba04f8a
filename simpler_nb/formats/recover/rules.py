"""Works out which version's rules a capture follows. A capture comes without a checkout, so its edges must show it."""

from msgspec.structs import replace

from simpler_nb.building.tensormap import is_from_reader
from simpler_nb.formats.recover.assemble import SOURCES, TAGS
from simpler_nb.formats.upstream.deps import Deps
from simpler_nb.model.program import Program, Tag, runtime_of
from simpler_nb.support.text import listing
from simpler_nb.targets.target import Doubt, Spellings


def with_inferred_target(program: Program, deps: Deps, named_runtime: str | None) -> Program:
    """Return the Program with the dependency rules that its own edges follow, and with the words that we do not know.

    `named_runtime` is the runtime that the files name, if they name one.
    """
    tracks_readers, looks_up = False, set(program.target.dependencies.looks_up)
    for task in program.tasks:
        for edge in task.edges:
            if edge.producer_view and task.args[edge.arg].tag.writes:
                if is_from_reader(program.tasks[edge.pred], edge):
                    tracks_readers = True
                elif task.args[edge.arg].tag is Tag.OUTPUT:
                    looks_up.add(Tag.OUTPUT.spelling)
    lacks_flags = runtime_of(program).retains and any(edge.flags is None for edge in deps.edges[:1])
    target = program.target.with_dependencies(
        tracks_readers=tracks_readers, looks_up=frozenset(looks_up), lookups_retain=lacks_flags
    )

    doubts = []
    tags = {arg.type for task in deps.tasks for arg in task.args}
    if unknown := sorted(tag for tag in tags if tag.upper() not in TAGS):
        doubts.append(
            f"deps.json has a tag that simpler_nb does not know: {listing(unknown)}. The edges of such arguments are "
            "used, but their reads and writes were not checked."
        )
    if unknown := sorted({edge.source for edge in deps.edges} - SOURCES.keys()):
        doubts.append(
            f"deps.json has a kind of edge that simpler_nb does not know: {listing(unknown)}. Such edges are used, "
            "and are shown as explicit edges."
        )
    if named_runtime and named_runtime not in target.runtimes:
        doubts.append(
            f"The files name a runtime that simpler_nb does not know: {named_runtime}. Its edges are used, and they "
            f"are explained by the rules of {program.runtime}."
        )
    unknown_names = Spellings(task_id="", ring_variables="")
    return replace(program, target=replace(target, spellings=unknown_names, doubts=tuple(map(Doubt, doubts))))
