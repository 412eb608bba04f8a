"""Imports a scene test, and picks one case and one platform of it."""

from __future__ import annotations

import random
import sys
import types
from pathlib import Path
from typing import Any, NamedTuple

from . import Unusable, pypto

_PACKAGE = "scene_under_test"
_PLATFORMS = ("a2a3sim", "a5sim", "a2a3", "a5")


class Choice(NamedTuple):
    test: Any  # an instance of upstream's SceneTestCase
    case: dict[str, Any]
    platform: str


def choose(path: Path, selector: str | None, platform: str | None, params: dict[str, Any]) -> Choice:
    """`selector` is spelled as upstream's --case. With none, the first case that the simulator runs by default."""
    classes = [pypto.as_scene_test(path)] if path.is_dir() else _classes_in(path)
    cases = [(owner, case) for owner in classes for case in owner.CASES]
    class_name, _, name = (selector or "").rpartition("::")
    chosen = [
        (owner, case) for owner, case in cases if class_name in ("", owner.__name__) and name in ("", case["name"])
    ]
    if not chosen:
        names = [f"{owner.__name__}::{case['name']}" if len(classes) > 1 else case["name"] for owner, case in cases]
        raise Unusable(f"{path.name} has no case {selector!r}: choose from {', '.join(names) or 'none'}.")
    chosen = [(owner, case) for owner, case in chosen if owner._st_level == 2]
    if not chosen:
        raise Unusable(
            f"{path.name} is a multi-chip scene, and simpler_nb models one chip: run it yourself, and open the "
            "output folder of one rank."
        )
    owner, case = min(chosen, key=lambda found: _preference(found[1], platform))
    listed = [each for each in _PLATFORMS if each in case["platforms"]]
    if platform and listed and platform.removesuffix("sim") not in [each.removesuffix("sim") for each in listed]:
        raise Unusable(
            f"Case {case['name']} is not written for {platform}: choose a platform from {', '.join(listed)}."
        )
    case = {**case, "params": {**case.get("params", {}), **params}}
    return Choice(owner(), case, platform or (listed or _PLATFORMS)[0])


def seed_everything(seed: int) -> None:
    import torch

    random.seed(seed)
    torch.manual_seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % (1 << 32))


def _preference(case: dict[str, Any], platform: str | None) -> tuple[bool, bool]:
    runs_here = any(each == platform if platform else each.endswith("sim") for each in case["platforms"])
    return not runs_here, bool(case.get("manual"))


def _classes_in(path: Path) -> list[Any]:
    """The file is imported as part of a package, so that its relative imports work, and with its folder on the path."""
    from simpler_setup import SceneTestCase

    package = types.ModuleType(_PACKAGE)
    package.__path__ = [str(path.parent.parent)]
    inner = types.ModuleType(f"{_PACKAGE}.folder")
    inner.__path__ = [str(path.parent)]
    sys.modules.update({package.__name__: package, inner.__name__: inner})
    sys.path.insert(0, str(path.parent))
    module = pypto.import_file(path, f"{inner.__name__}.{path.stem.replace('.', '_')}")
    classes = [
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, SceneTestCase) and hasattr(value, "_st_level")
    ]
    if not classes:
        raise Unusable(f"{path.name} has no class under @scene_test: name a scene test or a PyPTO build folder.")
    return [each for each in classes if each.__module__ == module.__name__] or classes
