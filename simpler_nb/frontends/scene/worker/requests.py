"""Carries out the requests that the worker gets. `frontends/scene/description.py` has the shape of each answer."""

from __future__ import annotations

import ctypes
import os
import site
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import Unusable, scripts, unsupported_version
from .cases import Choice, choose, list_cases, seed_everything
from .checkout import ALL_RECORDERS, cluster_count, describe_checkout, describe_sources, find_isa, run_case
from .dispatches import Exchange
from .probing import run_probe

Send = Callable[[dict[str, Any]], None]


def answer(request: dict[str, Any], send: Send, exchange: Exchange) -> None:
    """Carry out one request, and send its answers."""
    verb, options = request["verb"], request["options"]
    if verb == "checkout":
        send(describe_checkout(options["chip"], options["runtime"], find_isa(may_fetch=False)))
    elif verb == "probe":
        run_probe(Path(request["place"]), **options)
    elif verb == "list":
        send({"type": "listing", "cases": _list(request["selection"])})
    elif verb == "script":
        files = FilesRead()
        ending = scripts.run(request["selection"], Path(request["place"]), exchange, **options)
        send({**ending, "files": files.so_far()})
    else:
        _answer_about_scene(verb, request["selection"], Path(request["place"]), options, send)


def _list(selection: dict[str, Any]) -> list[dict[str, str]]:
    """List the cases of a scene test, or the tests that pytest finds in a file."""
    if selection["kind"] == "pytest":
        return [{"node": node} for node in scripts.list_tests(selection)]
    return list_cases(Path(selection["path"]), selection["case"], selection["platform"], selection["params"])


def _answer_about_scene(verb: str, selection: dict[str, Any], place: Path, options: dict[str, Any], send: Send) -> None:
    """Import the test and make its arguments. The description goes first, so that compiling can start early."""
    files = FilesRead()
    seed_everything(selection["seed"])
    choice = choose(Path(selection["path"]), selection["case"], selection["platform"], selection["params"])
    if choice.test._st_level > 2:
        send({"type": "host"})
        return
    if verb == "describe":
        try:
            description = _describe(choice)
        except (AttributeError, ImportError, TypeError) as error:
            raise Unusable(unsupported_version(str(error))) from None
        except KeyError as error:
            raise Unusable(
                f"In the test's CALLABLE, which lists its C++ files, an entry lacks the key {error}."
            ) from None
        send({**description, "files": files.so_far()})
    seed_everything(selection["seed"])
    args = choice.test.generate_args(choice.case["params"])
    verbs: dict[str, Any] = {"describe": _write_values, "judge": _judge, "capture": _capture}
    send({**verbs[verb](choice, args, place, **options), "files": files.so_far()})


def _describe(choice: Choice) -> dict[str, Any]:
    from simpler_setup import SceneTestCase

    test, case, platform, others = choice
    sizes = case.get("config", {}).get("runtime_env", {})
    usual_comparison = getattr(SceneTestCase, "compare_outputs", None)  # older versions never call such a method
    return {
        "type": "description",
        "case": f"{type(test).__name__}::{case['name']}",
        "platform": platform,
        "for_simulator": any(each.endswith("sim") for each in case["platforms"]),
        "clusters": cluster_count(case),
        "ring_sizes": {name: sizes[name] for name in sizes if name.startswith("ring_")},
        "environment": test._resolve_env(),
        "rtol": None if test.RTOL is None else float(test.RTOL),
        "atol": None if test.ATOL is None else float(test.ATOL),
        "own_comparison": usual_comparison is not None and type(test).compare_outputs is not usual_comparison,
        **describe_sources(test.CALLABLE["orchestration"], test.CALLABLE["incores"]),
        "other_cases": others,
        "made_up": getattr(test, "MADE_UP", []),
        "nan_accepts_any": getattr(test, "NAN_ACCEPTS_ANY", False),
        "checkout": describe_checkout(platform.removesuffix("sim"), test._st_runtime, find_isa(may_fetch=True)),
    }


def _directions(choice: Choice, args: Any) -> dict[str, str]:
    """Return "in", "out" or "inout" for each of the test's tensors."""
    names, signature = args.tensor_names(), choice.test.CALLABLE["orchestration"].get("signature", [])
    if len(signature) < len(names):
        raise Unusable(f"The orchestration's signature has no entry for {names[len(signature)]!r}. Add one.")
    return {name: signature[position].name.lower() for position, name in enumerate(names)}


def _outputs(choice: Choice, args: Any) -> list[str]:
    written = [name for name, direction in _directions(choice, args).items() if direction in ("out", "inout")]
    return list(getattr(choice.test, "OUTPUTS", None) or written)


def _golden(choice: Choice, args: Any) -> Any:
    """Return a copy of the arguments with the expected outputs, or None if the case has no golden values."""
    if choice.case.get("skip_golden", getattr(choice.test, "SKIP_GOLDEN", False)):
        return None
    golden = args.clone()
    choice.test.compute_golden(golden, choice.case["params"])
    return golden


def _bytes_of(tensor: Any) -> Any:
    """Return the memory of a contiguous tensor, without copying it."""
    return (ctypes.c_char * (tensor.numel() * tensor.element_size())).from_address(tensor.data_ptr())


def _write_values(choice: Choice, args: Any, file: Path) -> dict[str, Any]:
    """Write the initial and the golden values to the file, and return where each of them is."""
    from simpler.task_interface import scalar_to_uint64
    from simpler_setup import torch_dtype_to_datatype

    def write(tensor: Any) -> int:
        whole, offset = tensor.detach().contiguous(), file.stat().st_size
        with file.open("ab") as stream:
            stream.write(_bytes_of(whole) if whole.numel() else b"")
        return offset

    directions, outputs, golden = _directions(choice, args), _outputs(choice, args), _golden(choice, args)
    tensors = [
        {
            "name": name,
            "dtype": torch_dtype_to_datatype(getattr(args, name).dtype).name,
            "shape": list(getattr(args, name).shape) or [1],
            "direction": direction,
            "initial": write(getattr(args, name)),
            "golden": write(getattr(golden, name)) if golden and name in outputs else None,
        }
        for name, direction in directions.items()
    ]
    scalars = [scalar_to_uint64(spec.value) for spec in args.specs if spec.name not in directions]
    return {"type": "values", "tensors": tensors, "scalars": scalars}


def _judge(choice: Choice, args: Any, file: Path, names: list[str]) -> dict[str, Any]:
    """Apply the test's own comparison to these outputs, which lie one after another in the file."""
    golden = _golden(choice, args)
    with file.open("rb") as stream:
        for name in names:
            if (result := getattr(args, name).contiguous().clone()).numel():
                stream.readinto(_bytes_of(result))
                getattr(args, name).copy_(result)
    return _verdict(choice, args, golden)


def _verdict(choice: Choice, args: Any, golden: Any) -> dict[str, Any]:
    from simpler_setup import SceneTestCase

    test, outputs = choice.test, _outputs(choice, args)
    if test.RTOL is None:  # a build folder with no golden.py has no comparison of its own
        golden = None
    try:
        if golden and hasattr(SceneTestCase, "compare_outputs"):
            test.compare_outputs(args, golden, outputs, choice.case["params"])
        elif golden:
            sys.modules[SceneTestCase.__module__]._compare_outputs(args, golden, outputs, test.RTOL, test.ATOL)
    except AssertionError as error:
        return {"type": "judgement", "passed": False, "reason": str(error) or "an assertion failed"}
    return {"type": "judgement", "passed": True, "reason": ""}


def _capture(choice: Choice, args: Any, folder: Path, signatures: dict[str, list[str]], device: int) -> dict[str, Any]:
    """Run the case on upstream's runtime, with the seeded arguments and with every recorder on."""
    from simpler.task_interface import ArgDirection

    test, case, platform, _ = choice
    for kernel in test.CALLABLE["incores"]:
        if directions := signatures.get(str(kernel["func_id"])):
            kernel["signature"] = [getattr(ArgDirection, each.upper()) for each in directions]
    golden = _golden(choice, args)
    test.generate_args = lambda params: args
    compiled = test.build_callable(platform)
    try:
        run_case(test, compiled, case, platform, device, folder, ALL_RECORDERS)
    except RuntimeError as error:
        print(error, flush=True)
        return {"type": "judgement", "passed": False, "reason": str(error), "finished": False}
    return _verdict(choice, args, golden)


class FilesRead:
    """Keeps track of the modules and files that the test reads, apart from the system's and installed packages."""

    def __init__(self) -> None:
        self._modules = set(sys.modules)
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._began = time.time()
        sys.addaudithook(self._note)

    def so_far(self) -> list[str]:
        """Return the paths of those files. What was generated while the test ran is left out."""
        modules = [module for name, module in sys.modules.copy().items() if name not in self._modules]
        files = self._read | {str(getattr(module, "__dict__", {}).get("__file__")) for module in modules}
        roots = (str(Path(os.__file__).parent), *site.getsitepackages(), "/proc", "/sys", "/etc")
        paths = (Path(file).absolute() for file in files - self._written if not file.endswith(".pyc"))
        own = (path for path in paths if path.is_file() and not any(map(path.is_relative_to, roots)))
        return sorted(str(path) for path in own if path.suffix == ".py" or not self._is_new(path))

    def _is_new(self, path: Path) -> bool:
        return self._began <= path.stat().st_mtime <= time.time()

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            path, _, flags = arguments
            noted = self._written if flags & (os.O_WRONLY | os.O_RDWR) else self._read
            noted.add(str(Path(os.fsdecode(path)).absolute()))
