import pytest

from simpler_nb.cli import main


@pytest.fixture
def log(tmp_path):
    def write(content, name="run.log"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def command(capsys):
    return lambda *words: (main(list(map(str, words))), "".join(capsys.readouterr()))
