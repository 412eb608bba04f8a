"""Writes lessons that have been run as a folder of offline pages."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nbformat

from simpler_nb.publishing.lesson_page import MARK, lesson_page, linked_lessons
from simpler_nb.publishing.lessons import INDEX_NAMES, title_of
from simpler_nb.publishing.prose import Prose

Notebooks = Mapping[Path, Any]
Complain = Callable[[Path, str], None]


def write_offline_site(folder: Path, notebooks: Notebooks, complain: Complain) -> None:
    """Write a page for each lesson, and an index. The pages of an earlier export are removed."""
    index_path, index = complete_index(notebooks)
    notebooks = {**notebooks, index_path: index}
    names = {path.stem: "index-2.html" if path.stem == "index" else f"{path.stem}.html" for path in notebooks}
    names[index_path.stem] = "index.html"
    pages = {
        names[path.stem]: lesson_page(
            notebook, title_of(notebook, path), names, Prose(path.parent, partial(complain, path))
        )
        for path, notebook in notebooks.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    remove_pages(folder)
    for name, html in pages.items():
        (folder / name).write_text(html, "utf-8")


def remove_pages(folder: Path) -> None:
    """Remove the pages that an export has written into a folder. Other files stay."""
    for path in folder.glob("*.html"):
        if path.is_file() and MARK.encode() in path.read_bytes():
            path.unlink()


def complete_index(notebooks: Notebooks) -> tuple[Path, Any]:
    """Return the index, with a link added for each lesson that it lacks. If there is no index, make one."""
    by_name = {path.stem: path for path in notebooks}
    path = next((by_name[name] for name in INDEX_NAMES if name in by_name), None)
    cells = list(notebooks[path].cells) if path else []
    index = nbformat.v4.new_notebook(metadata=notebooks[path].metadata if path else {})
    index.cells = cells
    linked = linked_lessons(index)
    links = [
        f"- [{title_of(notebook, other).replace('[', '(').replace(']', ')')}]({quote(other.name)})"
        for other, notebook in notebooks.items()
        if other != path and other.stem not in linked
    ]
    if links:
        index.cells.append(
            nbformat.v4.new_markdown_cell("\n".join(["## More lessons" if path else "# Lessons", "", *links]))
        )
    return path or next(iter(notebooks)).with_name(f"{INDEX_NAMES[0]}.ipynb"), index
