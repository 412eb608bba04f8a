"""Reads names and constants from the headers of the user's checkout. Behaviour is measured instead, in `probe.py`."""

import hashlib
import re
from pathlib import Path

from msgspec.structs import replace

from simpler_nb.frontends.scene.description import Checkout
from simpler_nb.frontends.scene.worker import unsupported_version
from simpler_nb.model.errors import SceneError
from simpler_nb.targets.target import DEFAULT_TARGET, HOST_RUNTIME, Limits, Spellings, Target

_LIMITS = {  # for each field of Limits, the end of the name of its constant
    "tensors": "CORE_MAX_TENSOR_ARGS",
    "scalars": "CORE_MAX_SCALAR_ARGS",
    "open_scopes": "_MAX_SCOPE_DEPTH",
    "inline_edges": "_FANIN_INLINE_CAP",
}
_HOST_LIMITS = {
    "host_producers": "_MAX_FANIN",
    "host_ready_queue": "_READY_QUEUE_SIZE",
    "graph_tensors": "GRAPH_MAX_TENSOR_ARGS",
    "graph_scalars": "GRAPH_MAX_SCALAR_ARGS",
}
_COMMENT = re.compile(rb"/\*[^*]*\*+(?:[^/*][^*]*\*+)*/|//[^\n]*")


class Headers:
    """The headers that describe one runtime of a checkout. `digest` is a hash of their contents."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        source = Path(checkout.root, "src")
        trees = source / checkout.chip / "runtime" / checkout.runtime, source / "common" / checkout.runtime
        folders = source / "common" / "task_interface", source / checkout.chip / "platform" / "include" / "common"
        files = [file for tree in trees for file in tree.rglob("*.h")]
        files += [file for folder in folders for file in folder.glob("*.h")]
        text = b"\n".join(file.read_bytes() for file in sorted(files))
        self._api_header = next((file.name for file in files if file.name.endswith("orchestration_api.h")), "")
        self.digest = hashlib.sha256(text).hexdigest()
        self._code = _COMMENT.sub(b"", text).decode(errors="replace")

    @property
    def context_accessor(self) -> str:
        """The function through which an orchestration finds its runtime. It has a different name in each version."""
        if not (name := self._find(r"return (framework_current_(?!blocking)\w+)\(\);")):
            raise SceneError(unsupported_version(f"{self._checkout.runtime} has no orchestration API that we know"))
        return name

    @property
    def tensor_namespace(self) -> str:
        """The namespace of the tensor type that kernels get, such as "simpler::tmr::". It is empty before the split."""
        namespace = self._find(r"using (?:Task)?Tensor = (simpler::\w+)::Tensor;")
        return f"{namespace}::" if namespace else ""

    def target(self) -> Target:
        """Return a Target with these headers' names, error codes and limits, and the behaviour of commit 6ebaf77."""
        checkout = self._checkout
        if checkout.runtime not in DEFAULT_TARGET.runtimes:
            raise SceneError(unsupported_version(f"it has the runtime {checkout.runtime}"))
        codes = re.findall(r"#define (?:PTO2|SIMPLER)_ERROR_(\w+) ([1-9]\d*)", self._code)
        target = replace(
            DEFAULT_TARGET,
            version=checkout.commit[:7] or "unknown",
            chip=checkout.chip,
            fault_names={**DEFAULT_TARGET.fault_names, **{int(code): name for name, code in codes}},
            limits=self._limits(),
            spellings=self._spellings(),
        )
        return target.with_runtime(
            checkout.runtime,
            has_fills="set_initial_value(" in self._code,
            zeroes_outputs=self._zeroes_outputs(),
            has_id_spaces="make_sub_task(" in self._code,
            implied_wait_window=self._constant("WAIT_REACH_WINDOW"),
        )

    def _zeroes_outputs(self) -> bool:
        """Whether the host clears output tensors before a run, as it did until July 2026.

        A run cannot show this, because memory that was not cleared is often zero on the simulator too.
        """
        checkout = self._checkout
        source = Path(checkout.root, "src", checkout.chip, "runtime", checkout.runtime, "host", "runtime_maker.cpp")
        return source.is_file() and b"is_pure_output && api->device_memset" in source.read_bytes()

    def _spellings(self) -> Spellings:
        return Spellings(
            task_id=self._find(r"void set_task_id\((\w+) "),
            tensor_namespace=self.tensor_namespace,
            header=self._api_header,
            tensor=self._find(r"const (\w+) &get_ref\("),
            task_args=self._find(r"rt_submit_dummy_task\(const (\w+) &"),
            entry_args=self._find(r"\b(ChipTaskArgs)\b") or self._find(r"\b(L2TaskArgs)\b"),
            config=self._find(r"struct (\w*OrchestrationConfig) "),
            scope=self._find(r"#define ([A-Z0-9]+_SCOPE)\("),
            scope_mode=self._find(r"rt_scope_begin\((\w+) "),
            set_blocks=self._find(r"void (set_(?:block|core)_num)\("),
            has_predicates="set_predicate(" in self._code,
        )

    def _limits(self) -> Limits:
        """Return the limits that the headers define. Any other limit keeps its default."""
        is_host = self._checkout.runtime == HOST_RUNTIME
        names = _LIMITS | _HOST_LIMITS if is_host else _LIMITS
        found = {field: value for field, name in names.items() if (value := self._constant(name))}
        if is_host and "inline_edges" in found and "host_producers" not in found:  # the rest go to a spill pool
            found["host_producers"] = 1 << 31
        timeouts = map(int, re.findall(r"SCHEDULER_TIMEOUT_MS = (\d+)", self._code))
        return Limits(**found, timeout_ms=max([Limits().timeout_ms, *timeouts]))

    def _constant(self, name: str) -> int:
        """Return the value of a macro or a constant that is a plain number, or 0 if there is none."""
        return int(self._find(rf"{name}(?: =)? (\d+)\s*[;\n]") or 0)

    def _find(self, pattern: str) -> str:
        match = re.search(pattern, self._code)
        return match[1] if match else ""
