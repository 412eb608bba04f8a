"""The edits of the corpus's planted bugs, each made in a copy of upstream's example, and named by one command."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from simpler_nb.cli import main


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """One place for each example, so that its kernels are compiled once."""
    return tmp_path_factory.mktemp("planted")


@pytest.mark.parametrize(
    ("name", "command", "cause"),
    [
        ("arithmetic_slip", "compare", "kernel"),
        ("wrong_output_offset", "compare", "view"),
        ("use_after_scope", "check", "use_after_scope"),
        ("dropped_dependency", "check", "waw"),
        ("ring_deadlock", "check", "fault"),
        ("wrong_tag", "check", "input_write"),
    ],
)
def test_one_command_names_the_cause_and_a_line(upstream, copies, capsys, name, command, cause):
    if not (corpus := os.environ.get("SIMPLER_NB_CORPUS")):
        pytest.skip("SIMPLER_NB_CORPUS is not set")
    about = json.loads(Path(corpus, "planted", name, "about.json").read_text())
    edit, original = about["edit"], upstream / about["edit"]["example"]
    copy = shutil.copytree(original, copies / original.name, dirs_exist_ok=True)
    (copy / edit["file"]).write_text((original / edit["file"]).read_text().replace(edit["old"], edit["new"]))
    golden = ["--golden", str(original / edit["test"])] if cause == "kernel" else []
    assert main([command, str(copy / edit["test"]), "--case", edit["case"], "--json", *golden]) == 1
    result = json.loads(capsys.readouterr().out)
    first = result["first"] if command == "compare" else result["groups"][0]["findings"][0]
    assert first.get("cause", first.get("kind")) == cause and re.search(r"\.cpp:\d+", first["text"])
    assert (first.get("task") or first["tasks"][0])["label"] in about["truth"]["tasks"]
    assert "[up_outs]" not in (first.get("fix") or "")  # which is the later task's own variable
