"""Runs one case of a scene test of level 3, whose orchestration is a Python function, on the stand-in for its chips."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from . import binaries
from .cases import choose, seed_everything


def run_host_scene(selection: dict[str, Any]) -> None:
    """Run the case as upstream's test runner does. A wrong output raises AssertionError."""
    import torch
    from simpler_setup import SceneTestCase

    selector = (selection["case"] or "").partition("#")[0]  # a case's later batches are named Case#2 and so on
    seed_everything(selection["seed"])
    test, case, platform, _ = choose(Path(selection["path"]), selector, selection["platform"], selection["params"])
    chosen_scene = f"{type(test).__name__}::{case['name']}"  # noqa: F841 (a batch is named after this variable)
    compare = test.compare_outputs

    def compare_all(args: Any, golden: Any, names: list[str], params: Any) -> None:
        """Upstream stops at the first output that is wrong, but every rank's golden values are wanted."""
        for name in names:
            torch.allclose(getattr(args, name), getattr(golden, name), rtol=test.RTOL, atol=test.ATOL)
        compare(args, golden, names, params)

    if type(test).compare_outputs is SceneTestCase.compare_outputs:
        test.compare_outputs = compare_all
    host = host_for(type(test), platform)
    seed_everything(selection["seed"])
    test._run_and_validate_l3(host, test._st_chip_handles, test._st_sub_handles, case)


def host_for(owner: Any, platform: str) -> Any:
    """Make the Worker for a scene test's class, and register its callables, as upstream's conftest.py does."""
    from simpler.worker import Worker

    chips = max(case.get("config", {}).get("device_count", 1) for case in owner.CASES)
    host = Worker(level=3, device_ids=list(range(chips)), platform=platform, runtime=owner._st_runtime)
    owner._st_sub_handles, owner._st_chip_handles = {}, {}
    for entry in owner.CALLABLE.get("callables", []):
        name = entry["name"]
        if "callable" in entry:
            owner._st_sub_handles[name] = host.register(entry["callable"])
        else:
            program = binaries.assemble(entry["orchestration"], entry["incores"])
            owner._st_chip_handles[name] = host.register(program, name=name)
            owner._st_chip_handles[f"{name}_sig"] = entry["orchestration"].get("signature", [])
    return host
