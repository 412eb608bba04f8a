"""Imports a scene test, or makes one from a PyPTO build folder, and picks one case and one platform."""

from __future__ import annotations

import random
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from . import Unusable
from .build_folders import as_scene_test
from .checkout import import_file
from .host import SEVERAL_HOSTS

_PACKAGE = "scene_under_test"
_PLATFORMS = ("a2a3sim", "a5sim", "a2a3", "a5")


class Choice(NamedTuple):
    """A test, with the case and the platform that were chosen."""

    test: Any  # an instance of upstream's SceneTestCase
    case: dict[str, Any]
    platform: str
    others: list[str]  # the cases that would have fitted too


def choose(path: Path, selector: str | None, platform: str | None, params: dict[str, Any]) -> Choice:
    """Pick a case. `selector` is written as for upstream's --case. Without it, the first simulator case is taken."""
    classes = [as_scene_test(path, params)] if path.is_dir() else _classes_in(path)
    cases = [(owner, case) for owner in classes for case in owner.CASES]
    class_name, _, name = (selector or "").rpartition("::")
    chosen = [
        (owner, case) for owner, case in cases if class_name in ("", owner.__name__) and name in ("", case["name"])
    ]
    if not chosen:
        names = [f"{owner.__name__}::{case['name']}" if len(classes) > 1 else case["name"] for owner, case in cases]
        raise Unusable(f"{path.name} has no case {selector!r}. Choose from {', '.join(names) or 'none'}.")
    chosen = [(owner, case) for owner, case in chosen if owner._st_level <= 3]
    if not chosen:
        raise Unusable(f"{path.name} cannot be opened. {SEVERAL_HOSTS}")
    wanted = {platform} if platform else {each for each in _PLATFORMS if each.endswith("sim")}
    owner, case = min(chosen, key=lambda pair: (wanted.isdisjoint(pair[1]["platforms"]), bool(pair[1].get("manual"))))
    listed = [each for each in _PLATFORMS if each in case["platforms"]]
    if platform and listed and platform.removesuffix("sim") not in [each.removesuffix("sim") for each in listed]:
        raise Unusable(
            f"Case {case['name']} is not written for {platform}. Choose a platform from {', '.join(listed)}."
        )
    others = [_name_of(*pair) for pair in chosen if pair[0] is not owner or pair[1] is not case]
    case = {**case, "params": {**case.get("params", {}), **params}}
    return Choice(owner(), case, platform or (listed or _PLATFORMS)[0], others)


def list_cases(path: Path, selector: str | None, platform: str | None, params: dict[str, Any]) -> list[dict[str, str]]:
    """List the cases of a test file. A case that upstream would not run here has the reason in `left_out`.

    A class with a `test_run` of its own is listed once, as a test for pytest.
    """
    from simpler_setup import SceneTestCase

    class_name, _, name = (selector or "").rpartition("::")
    listed: list[dict[str, str]] = []
    for owner in [as_scene_test(path, params)] if path.is_dir() else _classes_in(path):
        for case in owner.CASES:
            if class_name not in ("", owner.__name__) or name not in ("", case["name"]):
                continue
            if path.is_dir():
                listed.append({"case": _name_of(owner, case)})
                continue
            platforms = [each for each in _PLATFORMS if each in case["platforms"]]
            chosen = platform or (platforms or _PLATFORMS)[0]
            entry = {"case": _name_of(owner, case), "platform": chosen}
            if owner._st_level > 3:
                entry["left_out"] = SEVERAL_HOSTS
            elif not name and platform and platform not in platforms:
                entry["left_out"] = f"It is not written for {platform}."
            elif not name and not platform and not chosen.endswith("sim"):
                entry["left_out"] = f"It runs only on the device. To check it, add --platform {chosen}."
            elif not name and _is_manual(case.get("manual"), chosen):
                entry["left_out"] = "It is marked as manual. To check it, name it with --case."
            elif owner.test_run is not SceneTestCase.test_run:
                entry = {"node": f"{owner.__name__}::test_run", "platform": chosen}
            if entry not in listed:
                listed.append(entry)
    return listed


def _name_of(owner: Any, case: dict[str, Any]) -> str:
    return f"{owner.__name__}::{case['name']}"


def _is_manual(manual: Any, platform: str) -> bool:
    """Whether upstream runs a case only on request. A case can be manual on all platforms, on one, or on several."""
    if isinstance(manual, str):
        return manual == platform
    return platform in manual if isinstance(manual, (list, tuple, set, frozenset)) else bool(manual)


def seed_everything(seed: int) -> None:
    """Seed the random numbers of Python, torch and numpy."""
    import torch

    random.seed(seed)
    torch.manual_seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % (1 << 32))


def _classes_in(path: Path) -> list[Any]:
    """Import a test file, and return its scene tests. Its relative imports and those from its own folder both work."""
    from simpler_setup import SceneTestCase

    package = ModuleType(_PACKAGE)
    package.__path__ = [str(path.parent.parent)]
    inner = ModuleType(f"{_PACKAGE}.folder")
    inner.__path__ = [str(path.parent)]
    sys.modules.update({package.__name__: package, inner.__name__: inner})
    sys.path.insert(0, str(path.parent))
    module = import_file(path, f"{inner.__name__}.{path.stem.replace('.', '_')}")
    classes = [
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, SceneTestCase) and hasattr(value, "_st_level")
    ]
    if not classes:
        raise Unusable(f"{path.name} has no class under @scene_test. Name a scene test or a PyPTO build folder.")
    return [each for each in classes if each.__module__ == module.__name__] or classes
