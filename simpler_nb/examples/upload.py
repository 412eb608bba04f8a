"""A box in which a visitor of the live site opens their own log or output folder."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simpler_nb.api.loading import load
from simpler_nb.render import markup

if TYPE_CHECKING:
    from ipywidgets import Widget

MOST_BYTES = 200 << 20  # a browser holds several copies of the files


def upload_box() -> "Widget":
    """Return a button that takes the files of one run, and shows their findings and the debugger below it."""
    from IPython.display import display
    from ipywidgets import FileUpload, Output, VBox

    button, output = FileUpload(description="Choose files", multiple=True, layout={"width": "auto"}), Output()
    folders: list[tempfile.TemporaryDirectory[str]] = []  # the files must stay for as long as their debugger does

    def show(change: Any) -> None:
        if not change["new"]:
            return
        folders[:] = [tempfile.TemporaryDirectory()]
        with output:
            output.clear_output(wait=True)
            try:
                run = load(*_written(change["new"], Path(folders[0].name)))
                display(run.check(), run.debug())
            except (ValueError, TypeError, OSError) as problem:
                words = str(problem).replace(f"{folders[0].name}/", "")
                display({"text/html": markup.card("That could not be opened", [words], tone="error")}, raw=True)
        button.value = ()

    button.observe(show, "value")
    return VBox([button, output], layout={"align_items": "stretch"})


def _written(files: Any, folder: Path) -> list[Path]:
    if sum(file["size"] for file in files) > MOST_BYTES:
        raise ValueError(f"The files are larger than {MOST_BYTES >> 20} MiB. Install simpler-nb to open them.")
    paths = [folder / Path(file["name"]).name for file in files]
    for path, file in zip(paths, files, strict=True):
        path.write_bytes(file["content"])
    return paths
