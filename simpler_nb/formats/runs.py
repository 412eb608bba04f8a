"""Decides whether several paths hold parts of one run, or separate runs."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from simpler_nb.formats.files import BadFile
from simpler_nb.formats.locate import Folder, SeveralRanks, locate
from simpler_nb.formats.upstream.deps import graph_of, read_deps

_RECORDS = {"deps", "dump", "timing", "scopes", "pmu", "log"}


def separate_runs(paths: Sequence[Path]) -> list[list[Path]]:
    """Group the paths by run. A path joins the run before it only if it supplies something that this run lacks."""
    runs: list[list[Path]] = []
    latest: list[Folder] = []
    for path in dict.fromkeys(paths):
        try:
            folder = locate(path) if len(paths) > 1 else None
        except (BadFile, FileNotFoundError):  # opening this path alone gives the error, or its ranks
            folder = None
        if folder and latest and _completes(latest, folder):
            runs[-1].append(path)
            latest.append(folder)
        else:
            runs.append([path])
            latest = [folder] if folder else []
    return runs


def is_capture(path: Path) -> bool:
    """Return whether this path holds a capture that has no log in it, or the captures of several ranks."""
    try:
        folder = locate(path)
    except (BadFile, FileNotFoundError) as error:
        return isinstance(error, SeveralRanks)
    return folder.named != "log" and "log" not in folder.kinds


def other_program(folders: Sequence[Folder]) -> Folder | None:
    """Return the first folder whose deps.json has a different graph from the first deps.json, or None."""
    with_graph = [folder for folder in folders if "deps" in folder.kinds and folder.named is None]
    if len(with_graph) < 2:
        return None
    graphs = []
    for folder in with_graph:
        with suppress(BadFile):  # which is reported when the folder is opened
            graphs.append((folder, graph_of(read_deps(folder.kinds["deps"][-1], notes=[]))))
    return next((folder for folder, graph in graphs if graph != graphs[0][1]), None)


def _completes(run: list[Folder], folder: Folder) -> bool:
    """Return whether `folder` adds missing files to `run`, rather than being a separate run."""
    if folder.named:  # a file that is named takes the place of a folder's; one run may have several logs
        return folder.named == "log" or all(folder.named != earlier.named for earlier in run)
    present = {kind for earlier in run for kind in earlier.kinds}
    has_both = {"deps", "dump"} <= present & folder.kinds.keys()
    return bool(_RECORDS & folder.kinds.keys() - present) and not has_both and not other_program([*run, folder])
