"""What the stand-in needs to know about PyPTO. Each of its modules is changed when the script imports it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from . import binaries, in_torch
from .build_folders import read_config
from .comparisons import Comparisons, Operands, ReturnedOutput, validate_golden


class PyPTO:
    """Keeps PyPTO from compiling C++, watches its comparisons, and remembers the programs that it compiled."""

    def __init__(self, comparisons: Comparisons) -> None:
        self._comparisons = comparisons
        self._programs: dict[Path, Any] = {}  # by their build folders
        self._latest: dict[int, in_torch.ProgramInputs] = {}
        hooks = {
            "pypto.ir.compile": self._change_compiler,
            "pypto.runtime.device_runner": self._change_runner,
            "golden.validation": self._change_library,  # of pypto-lib
        }
        sys.meta_path.insert(0, _AfterImport(hooks))

    def remember(
        self, number: int, orchestration: Path, tensors: Iterable[tuple[str, Any]], scalars: list[int]
    ) -> None:
        """Keep the inputs of the latest dispatch, if it is of a PyPTO program."""
        self._latest.clear()
        if program := self._programs.get(orchestration.resolve().parents[1]):
            self._latest[number] = in_torch.ProgramInputs(program, orchestration.stem, dict(tensors), scalars)

    def result_in_torch(self, output: ReturnedOutput, golden: Any, pair: Operands) -> str:
        """Say what torch gives for an output that has failed its comparison."""
        inputs = self._latest.get(output.dispatch)
        return in_torch.result_in_torch(inputs, output, golden, pair) if inputs else "unknown"

    def _change_compiler(self, compiler: Any) -> None:
        original = compiler.compile

        @functools.wraps(original)
        def compile_and_remember(program: Any, *args: Any, **options: Any) -> Any:
            compiled = original(program, *args, **options)
            self._programs[Path(compiled.output_dir).resolve()] = program
            return compiled

        compiler.compile = compile_and_remember

    def _change_runner(self, runner: Any) -> None:
        def assemble(work_dir: Path, platform: str) -> Any:
            if not Path(work_dir, "kernel_config.py").exists():
                return original(work_dir, platform)  # which explains what is missing
            orchestration, kernels, settings = read_config(Path(work_dir).absolute())
            return binaries.assemble(orchestration, kernels), settings["runtime"], settings

        original, runner.compile_and_assemble = runner.compile_and_assemble, assemble
        runner._save_binary = runner._load_binary = lambda *_: None  # a placeholder must never be in PyPTO's cache
        self._comparisons.watch(runner, "validate_golden", functools.partial(validate_golden, True))

    def _change_library(self, validation: Any) -> None:
        if hasattr(validation, "validate_golden"):
            self._comparisons.watch(validation, "validate_golden", functools.partial(validate_golden, False))


class _AfterImport:
    """An import hook that passes each of some modules to a function, before any other code can see the module."""

    def __init__(self, hooks: dict[str, Callable[[ModuleType], None]]) -> None:
        self._hooks = hooks

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in self._hooks:
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, others), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_change(module: ModuleType) -> None:
                execute(module)
                self._hooks[name](module)

            spec.loader.exec_module = execute_and_change
        return spec
