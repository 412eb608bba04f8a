"""The build cache gives an earlier product only while all that went into it is the same."""

import errno
import os
import shutil
import subprocess
import tempfile

import pytest

from simpler_nb.backends.build_cache import BuildCache, Compilation, cache_folder

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")


class Project:
    """A program that exits with the K of its header."""

    def __init__(self, folder):
        self.folder, self.compiler = folder, "c++"
        self.write("src/x.cpp", '#include "sub/k.h"\nint main() { return K; }')

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        return self.folder / name

    def build(self):
        """Return K, and whether it had to be compiled."""
        includes = tuple(f"-I{self.folder / name}" for name in ("first", "second"))
        job = Compilation((self.compiler,), includes, str(self.folder / "src/x.cpp"))
        found = BuildCache().find(job)
        self.product = found or BuildCache().compile(job)
        return self.product.path and subprocess.run([self.product.path]).returncode, not found


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return Project(tmp_path / "a $folder #1")


def test_it_goes_by_the_contents_of_headers(project):
    results = []
    for value in (1, 2, 1, "y"):
        project.write("second/sub/k.h", f"#define K {value}")
        results.append(project.build())
    assert results == [(1, True), (2, True), (1, False), (None, True)]
    assert "'y'" in project.product.output


def test_a_new_header_that_shadows_another_is_noticed(project):
    for value, folder in enumerate(("second", "first", "src")):
        header = project.write(f"{folder}/sub/k.h", f"#define K {value}")
        assert value == 0 or project.product.sources.changes() == [str(header)]
        assert project.build() == (value, True)
    header.unlink()
    assert project.build()[0] == 1


@pytest.mark.parametrize("variable", ["CPLUS_INCLUDE_PATH", "CPATH"])
def test_headers_that_the_environment_names_count(project, monkeypatch, variable):
    for value, folder in enumerate(("one", "one", "other")):
        project.write(f"{folder}/sub/k.h", f"#define K {value}")
        monkeypatch.setenv(variable, str(project.folder / folder))
        assert project.build() == (value, True)


def test_a_changed_compiler_compiles_again(project):
    project.write("first/sub/k.h", "")
    for value in (1, 2):
        project.compiler = str(project.write("compiler", f'#!/bin/sh\nexec c++ -DK={value} "$@"'))
        (project.folder / "compiler").chmod(0o755)
        assert project.build() == (value, True)


def test_a_full_disk_is_no_compile_error(project):
    project.write("first/sub/k.h", "#define K 0")
    project.compiler = str(project.write("compiler", '#!/bin/sh\nulimit -f 4\nexec c++ "$@"'))
    (project.folder / "compiler").chmod(0o755)
    with pytest.raises(OSError, match="cannot be written") as raised:
        project.build()
    assert str(cache_folder()) in str(raised.value)


def test_a_read_only_cache_serves_what_it_has_and_names_itself(project, monkeypatch):
    def refuse(*args, **options):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    project.write("first/sub/k.h", "#define K 3")
    project.build()
    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(tempfile, "mkdtemp", refuse)
    assert project.build() == (3, False)
    project.write("first/sub/k.h", "#define K 4")
    with pytest.raises(OSError, match="Read-only") as raised:
        project.build()
    assert str(cache_folder()) in str(raised.value)
