import json

import pytest

from simpler_nb import examples


@pytest.fixture(scope="session")
def example():
    return examples.paged_attention()


@pytest.fixture(scope="session")
def run(example):
    return example.graph.run()


class Folder:
    """A saved run as upstream would have left it: without our own file."""

    def __init__(self, run, path):
        self.path = run.save(path)
        (path / "simpler_nb.json").unlink()
        (path / "perfetto_trace.json").unlink()

    def edit(self, name, change):
        document = json.loads((self.path / name).read_text())
        (self.path / name).write_text(json.dumps(change(document) or document))


@pytest.fixture
def as_upstream(tmp_path):
    return lambda run, name="out": Folder(run, tmp_path / name)


@pytest.fixture
def folder(run, as_upstream):
    return as_upstream(run)
