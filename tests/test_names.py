"""A reader who meets a class's name should not have to ask which class is meant."""

import ast
from collections import Counter
from pathlib import Path

import simpler_nb


def test_no_two_classes_share_a_name():
    modules = (ast.parse(path.read_text("utf-8")) for path in Path(simpler_nb.__file__).parent.rglob("*.py"))
    names = Counter(node.name for module in modules for node in module.body if isinstance(node, ast.ClassDef))
    assert [name for name, times in names.items() if times > 1 and not name.startswith("_")] == []
