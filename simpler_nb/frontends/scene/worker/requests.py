"""What the worker can be asked. scenes/description.py has the shape of each answer."""

from __future__ import annotations

import ctypes
import os
import site
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import Unusable, unknown_version
from .cases import Choice, choose, seed_everything

Send = Callable[[dict[str, Any]], None]
_RING_SETTINGS = {"task_window": "ring_task_window", "heap_bytes": "ring_heap", "dep_pool": "ring_dep_pool"}


def answer(request: dict[str, Any], send: Send) -> None:
    files = FilesRead()
    seed_everything(request["seed"])
    choice = choose(Path(request["path"]), request["case"], request["platform"], request["params"])
    if request["verb"] == "describe":
        try:
            description = _describe(choice)
        except (AttributeError, ImportError, TypeError) as error:
            raise Unusable(unknown_version(str(error))) from None
        except KeyError as error:
            raise Unusable(f"An entry of the test's sources has no {error}: add it.") from None
        send({**description, "files": files.so_far()})
    seed_everything(request["seed"])
    args = choice.test.generate_args(choice.case["params"])
    verbs: dict[str, Any] = {"describe": _write_values, "judge": _judge, "capture": _capture}
    result = verbs[request["verb"]](choice, args, Path(request["place"]), **request["options"])
    send({**result, "files": files.so_far()})


def _describe(choice: Choice) -> dict[str, Any]:
    from simpler_setup import KernelCompiler, SceneTestCase, pto_isa

    test, case, platform = choice
    runtime, orchestration = test._st_runtime, test.CALLABLE["orchestration"]
    compiler = KernelCompiler(platform.removesuffix("sim") + "sim")
    isa = Path(pto_isa.get_pto_isa_clone_path())
    isa = isa if (isa / "include").is_dir() else Path(pto_isa.ensure_pto_isa_root())
    includes, sources = compiler.get_orchestration_cache_inputs(runtime)
    return {
        "type": "description",
        "case": f"{type(test).__name__}::{case['name']}",
        "platform": platform,
        "for_simulator": any(each.endswith("sim") for each in case["platforms"]),
        "runtime": runtime,
        "rings": _ring_sizes(choice),
        "rtol": float(test.RTOL),
        "atol": float(test.ATOL),
        "own_comparison": type(test).compare_outputs is not SceneTestCase.compare_outputs,
        "orchestration": str(orchestration["source"]),
        "entry": orchestration["function_name"],
        "config_entry": orchestration.get("config_name") or "aicpu_orchestration_config",
        "kernels": [_describe_kernel(kernel) for kernel in test.CALLABLE["incores"]],
        "checkout": {
            "root": str(compiler.project_root),
            "commit": _commit_of(compiler.project_root),
            "isa": str(isa),
            "host_compiler": compiler.host_gxx.cxx_path,
            "host_flags": compiler.host_gxx.get_compile_flags(),
            "host_includes": includes,
            "host_sources": sources,
            "kernel_compiler": compiler.gxx15.cxx_path,
            "kernel_flags": {core: compiler.gxx15.get_compile_flags(core_type=core) for core in ("aic", "aiv")},
            "kernel_includes": [
                *(str(isa / "include" / each) for each in ("", "pto")),
                *compiler.get_incore_include_dirs(),
                *compiler.get_orchestration_include_dirs(runtime),
            ],
        },
    }


def _describe_kernel(kernel: dict[str, Any]) -> dict[str, Any]:
    signature = kernel.get("signature")
    return {
        "func_id": kernel["func_id"],
        "name": str(kernel.get("name") or Path(kernel["source"]).stem),
        "source": os.path.normpath(kernel["source"]),
        "core": kernel["core_type"],
        "signature": [each.name.lower() for each in signature] if signature else None,
        "includes": [os.path.expandvars(each) for each in kernel.get("extra_include_dirs") or ()],
    }


def _ring_sizes(choice: Choice) -> dict[str, Any]:
    """For each ring, the case's setting beats the environment's."""
    environment = {**os.environ, **choice.test._resolve_env()}
    settings = choice.case.get("config", {}).get("runtime_env", {})
    sizes = {}
    for ours, theirs in _RING_SETTINGS.items():
        words = environment.get(f"PTO2_{theirs.upper()}", "").split(",")
        general = [int(word) for word in words] if all(word.strip().isdigit() for word in words) else [0]
        own = settings.get(theirs, 0)
        layers = [
            each if len(each) == 4 else each[:1] * 4 for each in ([own] if isinstance(own, int) else own, general)
        ]
        sizes[ours] = [layers[0][ring] or layers[1][ring] for ring in range(4)]
    return sizes


def _commit_of(root: Path) -> str:
    if not (root / ".git").exists():
        return ""
    try:
        return subprocess.run(["git", "rev-parse", "HEAD"], cwd=root, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""


def _directions(choice: Choice, args: Any) -> dict[str, str]:
    names, signature = args.tensor_names(), choice.test.CALLABLE["orchestration"].get("signature", [])
    if len(signature) < len(names):
        raise Unusable(f"The orchestration's signature has no entry for {names[len(signature)]!r}: add one.")
    return {name: signature[position].name.lower() for position, name in enumerate(names)}


def _outputs(choice: Choice, args: Any) -> list[str]:
    written = [name for name, direction in _directions(choice, args).items() if direction in ("out", "inout")]
    return list(getattr(choice.test, "OUTPUTS", None) or written)


def _golden(choice: Choice, args: Any) -> Any:
    if choice.case.get("skip_golden", choice.test.SKIP_GOLDEN):
        return None
    golden = args.clone()
    choice.test.compute_golden(golden, choice.case["params"])
    return golden


def _bytes_of(tensor: Any) -> Any:
    """The tensor's own memory; it must be contiguous."""
    return (ctypes.c_char * (tensor.numel() * tensor.element_size())).from_address(tensor.data_ptr())


def _write_values(choice: Choice, args: Any, file: Path) -> dict[str, Any]:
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
    """Make the test's own comparison of these outputs, which lie one after another in the file."""
    golden = _golden(choice, args)
    with file.open("rb") as stream:
        for name in names:
            if (result := getattr(args, name).contiguous().clone()).numel():
                stream.readinto(_bytes_of(result))
                getattr(args, name).copy_(result)
    return _verdict(choice, args, golden)


def _verdict(choice: Choice, args: Any, golden: Any) -> dict[str, Any]:
    try:
        if golden:
            choice.test.compare_outputs(args, golden, _outputs(choice, args), choice.case["params"])
    except AssertionError as error:
        return {"type": "judgement", "passed": False, "reason": str(error) or "an assertion failed"}
    return {"type": "judgement", "passed": True, "reason": ""}


def _capture(choice: Choice, args: Any, folder: Path, signatures: dict[str, list[str]]) -> dict[str, Any]:
    """Upstream's own way of running a case, on the arguments that were seeded here, and with every recorder on."""
    from simpler.task_interface import ArgDirection
    from simpler_setup import SceneTestCase

    test, case, platform = choice
    for kernel in test.CALLABLE["incores"]:
        if directions := signatures.get(str(kernel["func_id"])):
            kernel["signature"] = [getattr(ArgDirection, each.upper()) for each in directions]
    golden = _golden(choice, args)
    test.generate_args = lambda params: args
    recorders = {"enable_chip_swimlane": 4, "enable_dump_args": 2, "enable_pmu": 2}
    recorders.update(enable_dep_gen=True, enable_scope_stats=True)
    compiled = test.build_callable(platform)
    worker = test._create_worker(platform)
    try:
        SceneTestCase._run_and_validate_l2(
            test, worker, compiled, case, skip_golden=True, output_prefix=str(folder), **recorders
        )
    except RuntimeError as error:
        print(error, flush=True)
        return {"type": "judgement", "passed": False, "reason": str(error), "finished": False}
    finally:
        worker.close()
    return _verdict(choice, args, golden)


class FilesRead:
    """The modules imported and the files read from now on, less those of the system and of installed packages."""

    def __init__(self) -> None:
        self._modules = set(sys.modules)
        self._read: set[str] = set()
        self._written: set[str] = set()
        sys.addaudithook(self._note)

    def so_far(self) -> list[str]:
        modules = [module for name, module in sys.modules.copy().items() if name not in self._modules]
        files = self._read | {str(getattr(module, "__dict__", {}).get("__file__")) for module in modules}
        roots = (str(Path(os.__file__).parent), *site.getsitepackages(), "/proc", "/sys", "/etc")
        paths = (Path(file).absolute() for file in files - self._written if not file.endswith(".pyc"))
        return sorted(str(path) for path in paths if path.is_file() and not any(map(path.is_relative_to, roots)))

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            path, _, flags = arguments
            noted = self._written if flags & (os.O_WRONLY | os.O_RDWR) else self._read
            noted.add(str(Path(os.fsdecode(path)).absolute()))
