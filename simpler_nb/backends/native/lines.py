"""Finds the user's source line for an address in a compiled library, even inside an inlined function."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from simpler_nb.backends.build_cache import cache_folder
from simpler_nb.backends.native.names import call_arguments
from simpler_nb.model.errors import SceneError
from simpler_nb.model.instructions import Branches
from simpler_nb.model.program import Origins, SourceLine
from simpler_nb.model.source_text import read_lines

_PLACE = re.compile(r"(.+):(\d+)(?: \(discriminator \d+\))?")


class LineTable:
    """The source lines of one library. The source is read at once, because the user may edit it later.

    If the source was generated, `origins` leads back to the user's own lines and names. `branches` says which
    lines were left out of the library.
    """

    def __init__(
        self,
        library: str,
        source: str,
        upstream: Sequence[Path],
        origins: Origins | None = None,
        branches: Branches | None = None,
    ) -> None:
        self.branches = branches or Branches()
        self._origins, self.is_generated = origins, origins is not None
        self._library, self.source = library, os.path.normpath(source)
        roots = (*upstream, cache_folder())
        self._foreign = tuple(f"{root}{os.sep}" for each in roots for root in (each, each.resolve()))
        self._by_address: dict[int, list[tuple[str, int]]] = {0: []}
        self._texts: dict[str, list[str]] = {}
        self.text_of(self.source)
        if origins:
            self._texts[origins.path] = self._texts[self.source]
            for path in {line.path for line in origins.lines.values()}:
                self.text_of(path)
        self.file_name = Path(source).name

    def learn(self, addresses: Iterable[int]) -> None:
        """Look up many addresses in one call of addr2line, which is much faster than one at a time."""
        if not (unknown := sorted(set(addresses) - self._by_address.keys())):
            return
        if not (program := shutil.which("addr2line")):
            raise SceneError("addr2line is not on PATH. It is needed to find C++ source lines. Install binutils.")
        command, asked = [program, "-a", "-i", "-e", self._library], "\n".join(map(hex, unknown))
        output = subprocess.run(command, input=asked.encode(), capture_output=True, check=False).stdout
        self._by_address.update({address: [] for address in unknown})
        places: list[tuple[str, int]] = []
        for line in os.fsdecode(output).splitlines():
            if line.startswith("0x"):
                places = self._by_address[int(line, 16)]
            elif (match := _PLACE.fullmatch(line)) and int(match[2]):
                places.append((os.path.normpath(match[1]), int(match[2])))

    def of(self, stack: Sequence[int]) -> SourceLine | None:
        """Return the innermost line of a call stack that is in the user's own code."""
        self.learn(stack)
        for path, line in (place for address in stack for place in self._by_address[address]):
            foreign = path != self.source and (path.startswith(self._foreign) or "/include/c++/" in path)
            if not foreign and (text := self.text_of(path)):
                found = SourceLine(Path(path).name, line, "".join(text[line - 1 : line]).strip(), path)
                return self._origins.traced_back(found) if self._origins and path == self.source else found
        return None

    def operands_at(self, source: SourceLine, function: str) -> list[str]:
        """Return the user's name for each argument of the call at this line."""
        in_cpp = source.frames[-1]
        names = self._origins.names.get(in_cpp.line, {}) if self._origins else {}
        return [names.get(each, each) for each in call_arguments(self.text_of(in_cpp.path), in_cpp.line, function)]

    def text_of(self, path: str) -> list[str]:
        """Return the lines of a source file, as they were when it was first read."""
        if path not in self._texts:
            self._texts[path] = read_lines(path) if Path(path).is_file() else []
        return self._texts[path]
