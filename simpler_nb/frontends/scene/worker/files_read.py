"""Notes the files that a test depends on, so that an edit to one of them can be noticed."""

from __future__ import annotations

import os
import site
import sys
from pathlib import Path
from typing import Any


class FilesRead:
    """The modules imported and the files read from now on, less those of the system and of installed packages."""

    def __init__(self) -> None:
        self._modules = set(sys.modules)
        self._read: set[str] = set()
        self._written: set[str] = set()
        sys.addaudithook(self._note)

    def so_far(self) -> list[str]:
        modules = [module for name, module in sys.modules.copy().items() if name not in self._modules]
        files = self._read | {str(getattr(module, "__dict__", {}).get("__file__")) for module in modules}
        roots = (str(Path(os.__file__).parent), *site.getsitepackages(), "/proc", "/sys", "/etc")
        paths = (Path(file).absolute() for file in files - self._written if not file.endswith(".pyc"))
        return sorted(str(path) for path in paths if path.is_file() and not any(map(path.is_relative_to, roots)))

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            path, _, flags = arguments
            noted = self._written if flags & (os.O_WRONLY | os.O_RDWR) else self._read
            noted.add(str(Path(os.fsdecode(path)).absolute()))
