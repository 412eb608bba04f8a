"""`load`: tells what kind of thing each path is, and opens them together."""

from os import PathLike
from pathlib import Path

from simpler_nb.api.capture import Capture, open_capture, open_log
from simpler_nb.api.graph import Graph
from simpler_nb.api.ranks import Ranks, open_ranks
from simpler_nb.api.scene import Scene, scene
from simpler_nb.formats.locate import SeveralRanks

Loadable = str | PathLike[str] | Scene | Graph


def load(path: Loadable, *more: Loadable) -> Capture | Ranks:
    """Open an output folder, one file in it, a zip or tar of it, or a log ("-" for standard input).

    Further paths supply what the first lacks, such as timing from another run of the same program. Beside a log may
    stand its program: a Scene, a Graph, or a scene test's .py file, which is then run. A folder with a capture
    for each rank gives Ranks.
    """
    sources = [each if isinstance(each, Scene | Graph) else Path(each).expanduser() for each in (path, *more)]
    paths = [each for each in sources if isinstance(each, Path) and not (more and each.suffix == ".py")]
    programs = [each for each in sources if each not in paths]
    if not programs:
        try:
            return open_capture(paths)
        except SeveralRanks as several:
            if more:
                raise
            return open_ranks(paths[0].resolve().name, several)
    if len(programs) > 1 or not paths:
        raise ValueError("Give at most one scene or graph, together with the log of its run.")
    program = scene(programs[0]) if isinstance(programs[0], Path) else programs[0]
    return open_log(paths, program.graph if isinstance(program, Scene) else program)
