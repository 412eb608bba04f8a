"""Runs our probe scene on the checkout's real simulator. `frontends/scene/probe.py` says what it is for."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

from .checkout import run_case, tensor_argument

_SECONDS_PER_RUN = 20


def run_probe(folder: Path, checkout: dict[str, str], tensors: int, runs: list[dict[str, Any]]) -> None:
    """Compile the folder's probe.cpp, and make each run. Run number N leaves its files in the subfolder N.

    Each run has a process of its own, since a fault may leave the simulator unusable.
    """
    from simpler_setup import pto_isa

    pto_isa.ensure_pto_isa_root = lambda *_, **__: checkout["isa"]  # the probe must neither fetch nor replace it
    test, platform = _probe_test(folder / "probe.cpp", checkout["runtime"], tensors), f"{checkout['chip']}sim"
    compiled = test.build_callable(platform)
    for number, run in enumerate(runs):
        if not (child := os.fork()):
            _run_and_exit(test, compiled, platform, folder / str(number), {"number": number, **run})
        os.waitpid(child, 0)


def _probe_test(source: Path, runtime: str, tensors: int) -> Any:
    """Make a scene test that has no kernels. Its arguments are the tensors, and the number of the run."""
    import torch
    from simpler.task_interface import ArgDirection
    from simpler_setup import Scalar, SceneTestCase, TaskArgsBuilder

    def generate_args(_: Any, params: dict[str, Any]) -> Any:
        given = [tensor_argument(f"x{number}", torch.zeros(8, 8)) for number in range(tensors)]
        return TaskArgsBuilder(*given, Scalar("run", ctypes.c_int64(params["number"])))

    entry = {"source": str(source), "function_name": "aicpu_orchestration_entry"}
    members = {
        "_st_level": 2,
        "_st_runtime": runtime,
        "CALLABLE": {"orchestration": {**entry, "signature": [ArgDirection.INOUT] * tensors}, "incores": []},
        "generate_args": generate_args,
    }
    return type("SimplerNbProbe", (SceneTestCase,), members)()


def _run_and_exit(test: Any, compiled: Any, platform: str, folder: Path, run: dict[str, Any]) -> NoReturn:
    """Make one run, with its output in log.txt. A run without an error also leaves a file called `finished`."""
    try:
        signal.alarm(_SECONDS_PER_RUN)
        folder.mkdir()
        log = os.open(folder / "log.txt", os.O_WRONLY | os.O_CREAT, 0o666)
        os.dup2(log, 1)
        os.dup2(log, 2)
        for name in [name for name in os.environ if "_RING_" in name or name.endswith("_TIMEOUT_MS")]:
            del os.environ[name]
        os.environ.update(run["variables"])
        case = {"params": run, "config": {"block_dim": 3, "runtime_env": run["settings"]}}
        run_case(test, compiled, case, platform, 0, folder, {"enable_dep_gen": run["records_edges"]})
        (folder / "finished").touch()
    except Exception as error:
        print(*traceback.format_exception_only(type(error), error), file=sys.stderr, flush=True)
    finally:
        os._exit(0)
