"""Passes a script's dispatches and comparisons to simpler_nb, and puts the model's outputs in the script's tensors."""

from __future__ import annotations

import ctypes
import linecache
import os
import re
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import binaries, device, pypto_hooks
from .batches import Batch
from .checkout import describe_checkout, describe_sources, find_isa, users_frame
from .comparisons import Comparisons, Operands, ReturnedOutput
from .host import HostStandIn, HostTask
from .naming import locals_on_stack

Exchange = Callable[[dict[str, Any]], dict[str, Any]]  # sends a message, and waits for the reply
_TORCH_NAMES = {"FP8E4M3FN": "float8_e4m3fn", "FP8E5M2": "float8_e5m2", "FP8E8M0": "float8_e8m0fnu"}
_ARGUMENT = re.compile(r"(\w+)\s*=\s*[\w.>-]+\.tensor\((\d+)\)(?:\.ref\(\))?\s*;")


class Enough(BaseException):
    """simpler_nb does not want the script to go on. Like SystemExit, this passes the script's handlers."""


class Dispatches:
    """The link between a running script and the model. Tensors are passed through `file`, one message at a time."""

    def __init__(self, file: Path, exchange: Exchange, platform: str | None) -> None:
        self._file, self._exchange, self._platform = file, exchange, platform
        self._environment, self._lock = dict(os.environ), threading.RLock()
        self._checkouts: dict[tuple[str, str], dict[str, Any]] = {}
        self._comparisons = Comparisons(self._report_comparison)
        self._compiler = binaries.install()
        self._pypto = pypto_hooks.PyPTO(self._comparisons)
        device.install(self._dispatch, self._run_batch)
        self._comparisons.install()

    def _dispatch(self, call: device.DeviceCall) -> None:
        """Have the model run one dispatch. If the model's run stops early, raise RuntimeError as upstream would."""
        orchestration, kernels = binaries.entries_of(call.program)
        tensors = [call.args.tensor(position) for position in range(call.args.tensor_count())]
        scalars = [call.args.scalar(position) for position in range(call.args.scalar_count())]
        names = _names_of(tensors, Path(orchestration["source"]))
        directions = [each.name.lower() for each in orchestration["signature"] if each.name != "SCALAR"]
        with self._lock, self._file.open("r+b") as stream:
            stream.truncate(0)
            places = []
            for tensor, name, direction in zip(tensors, names, directions + ["inout"] * len(tensors), strict=False):
                if tensor.child_memory and not (direction == "out" and tensor.data in call.unwritten):
                    direction = "inout"  # it stays on the device, so no copy can be left out
                place = {"name": name, "dtype": tensor.dtype.name, "shape": list(tensor.shapes) or [1]}
                places.append({**place, "direction": direction, "initial": stream.tell(), "golden": None})
                stream.write(_memory_of(tensor))
            stream.flush()
            description = self._describe(call.platform, call.runtime, call.config, orchestration, kernels)
            reply = self._request(description, places, scalars, aliases=_aliases(tensors, names))
            copies = zip(names, map(_copy_of, tensors), strict=True)
            self._pypto.remember(reply["number"], Path(orchestration["source"]), copies, scalars)
            with self._file.open("rb") as outputs:
                for tensor, place in zip(tensors, places, strict=True):
                    if place["direction"] != "in":
                        outputs.seek(place["initial"])
                        outputs.readinto(_memory_of(tensor))
                        call.unwritten.discard(tensor.data)
                        self._returned(reply["number"], place["name"], tensor)

    def _run_batch(self, host: HostStandIn, tasks: list[HostTask]) -> None:
        """Have the model run some tasks of a host on their chips, and raise RuntimeError if that stops early."""

        def describe(task: HostTask) -> dict[str, Any]:
            orchestration, kernels = binaries.entries_of(task.target)
            description = self._describe(host.platform, host.runtime, task.config, orchestration, kernels)
            return {**description, "case": Path(orchestration["source"]).stem}

        batch = Batch(host, tasks, describe)
        blocks = [_bytes_at(memory.address, memory.nbytes) for memory in batch.memories]
        with self._lock:
            with self._file.open("wb") as stream:
                for place, block in zip(batch.places, blocks, strict=True):
                    place |= {"initial": stream.tell(), "golden": None}
                    stream.write(block)
            description = {**batch.programs[0], "case": _case_name() or batch.calls[0]["name"]}
            plan = {"programs": batch.programs, "calls": batch.calls}
            reply = self._request(description, batch.places, [], aliases=[], plan=plan)
            with self._file.open("rb") as outputs:
                for memory, place, block in zip(batch.memories, batch.places, blocks, strict=True):
                    if place["direction"] != "in":
                        outputs.seek(place["initial"])
                        outputs.readinto(block)
                        value = None if memory.window else _as_torch(block, place["dtype"], place["shape"])
                        if value is not None:
                            self._comparisons.outputs.append(
                                ReturnedOutput(reply["number"], place["name"], memory.address, value)
                            )

    def _request(
        self, description: dict[str, Any], places: list[dict[str, Any]], scalars: list[int], **more: Any
    ) -> dict[str, Any]:
        arguments = {"type": "values", "tensors": places, "scalars": scalars, "files": []}
        reply = self._exchange({"type": "dispatch", "description": description, "arguments": arguments, **more})
        if reply.get("stop"):
            raise Enough
        if reply.get("error"):
            raise RuntimeError(reply["error"])
        return reply

    def _returned(self, number: int, name: str, tensor: Any) -> None:
        if (value := _copy_of(tensor)) is not None:
            self._comparisons.outputs.append(ReturnedOutput(number, name, tensor.data, value))

    def _describe(
        self, asked_for: str, runtime: str, config: Any, orchestration: dict[str, Any], kernels: list[dict[str, Any]]
    ) -> dict[str, Any]:
        platform = self._platform or asked_for
        key = platform.removesuffix("sim"), runtime
        if key not in self._checkouts:
            self._checkouts[key] = describe_checkout(*key, find_isa(may_fetch=True), self._compiler)
        sizes = getattr(config, "runtime_env", None)
        return {
            "type": "description",
            "case": _case_name() or Path(orchestration["source"]).stem,
            "platform": platform,
            "for_simulator": asked_for.endswith("sim"),
            "clusters": (config.block_dim or 24) if hasattr(config, "block_dim") else None,
            "ring_sizes": {name: getattr(sizes, name) for name in dir(sizes) if name.startswith("ring_")},
            "environment": {name: text for name, text in os.environ.items() if self._environment.get(name) != text},
            "rtol": None,
            "atol": None,
            "own_comparison": True,
            **describe_sources(orchestration, kernels),
            "checkout": self._checkouts[key],
            "files": [],
        }

    def _report_comparison(self, output: ReturnedOutput, golden: Any, pair: Operands) -> None:
        frame = users_frame(traceback.extract_stack())
        if not pair.passed and frame and "assert not " in linecache.getline(frame.filename, frame.lineno or 0):
            return  # the script wants these values to differ
        message = {"type": "compared", "number": output.dispatch, "name": output.name, "passed": pair.passed}
        message |= {"rtol": pair.rtol, "atol": pair.atol, "where": format_frame(frame)}
        if not pair.passed:
            message["in_torch"] = self._pypto.result_in_torch(output, golden, pair)
        with self._lock:
            self._file.write_bytes(_bytes_at(golden.data_ptr(), golden.numel() * golden.element_size()))
            self._exchange(message)


def format_frame(frame: traceback.FrameSummary | None) -> str:
    """Return `path:line` for a frame, or an empty text for none."""
    return f"{frame.filename}:{frame.lineno}" if frame else ""


def _case_name() -> str:
    """Return the name of the scene test's case that is running, if one is."""
    if chosen := next(iter(locals_on_stack("chosen_scene")), None):
        return str(chosen)
    cases = [case for case in locals_on_stack("case") if isinstance(case, dict) and "platforms" in case]
    return str(cases[0].get("name", "")) if cases else ""


def _names_of(tensors: list[Any], orchestration: Path) -> list[str]:
    """Name each tensor as the scene test does, or else as the orchestration's source does."""
    in_test = {
        getattr(args, name).data_ptr(): name
        for args in locals_on_stack("test_args")
        for name in getattr(args, "tensor_names", list)()
    }
    matches = _ARGUMENT.findall(orchestration.read_text(errors="replace"))
    in_source = {int(position): name.removeprefix("ext_") for name, position in reversed(matches)}
    names: list[str] = []
    for position, tensor in enumerate(tensors):
        name = in_test.get(tensor.data) or in_source.get(position)
        names.append(name if name and name not in names else f"arg{position}")
    return names


def _aliases(tensors: list[Any], names: list[str]) -> list[str]:
    """Name the tensors in device memory that share bytes with another. Each tensor of the host gets its own copy."""
    named = zip(names, tensors, strict=True)
    spans = {name: (tensor.data, tensor.data + tensor.nbytes()) for name, tensor in named if tensor.child_memory}
    return [
        name
        for name, (start, end) in spans.items()
        if any(start < other[1] and other[0] < end for other_name, other in spans.items() if other_name != name)
    ]


def _bytes_at(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address) if size else bytearray()).cast("B")


def _memory_of(tensor: Any) -> memoryview:
    return _bytes_at(tensor.data, tensor.nbytes())


def _copy_of(tensor: Any) -> Any:
    """Return a copy of one of upstream's tensors as a torch tensor, or None if torch has no such type."""
    return _as_torch(_memory_of(tensor), tensor.dtype.name, list(tensor.shapes))


def _as_torch(memory: memoryview, dtype_name: str, shape: list[int]) -> Any:
    import torch

    dtype = getattr(torch, _TORCH_NAMES.get(dtype_name, dtype_name.lower()), None)
    if dtype is None or not memory.nbytes:
        return None
    return torch.frombuffer(memory, dtype=dtype).clone().reshape(shape or [1])
