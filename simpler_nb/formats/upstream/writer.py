"""Writes a run of the model in upstream's file formats, so that upstream's own tools can read it."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import IO, Any

import numpy as np

from simpler_nb.model.dtypes import UPSTREAM_NAME, Array, bits
from simpler_nb.model.dump import AFTER, BEFORE, Record, Unknown
from simpler_nb.model.geometry.view import EXTERNAL, View
from simpler_nb.model.program import Alias, EdgeRecord, Program, Tag, TaskRecord, runtime_of
from simpler_nb.model.trace import NEVER, Trace
from simpler_nb.simulator.execution import Execution
from simpler_nb.simulator.machine import RINGS

Json = dict[str, Any]
CYCLES_PER_TICK = 1000  # at 1 GHz, so that upstream's tools show one modelled tick as one microsecond
MAX_REPEATED_BYTES = 4 << 20
_EXTERNAL_BASE, _HEAP_BASE = 0x5500_0000_0040, 0x7F00_0000_0000


def deps_json(program: Program, trace: Trace) -> Json:
    """Return the contents of deps.json. If the run stopped early, it has only the tasks that were submitted."""
    tasks = [task for task in program.outer_tasks if trace.milestones[0, task.index] != NEVER and task.kind != "alloc"]
    addresses, tensors = _addresses(program, trace), dict[str, Json]()
    has_flags = runtime_of(program).retains and not program.target.dependencies.lookups_retain

    def described(view: View, new_handle: Alias | None, prefix: str = "") -> Json:
        start = view.offset - (new_handle.start // view.dtype.itemsize if new_handle else 0)
        return {
            f"{prefix}shape": view.shape,
            f"{prefix}start_offset": str(max(start, 0)),
            f"{prefix}strides": view.strides,
        }

    @cache
    def tensor_id(buffer: int, new_handle: Alias | None) -> str:
        record = program.buffers[buffer]
        start, nbytes, version = (
            (new_handle.start, new_handle.nbytes, new_handle.version) if new_handle else (0, record.nbytes, 0)
        )
        address = addresses[buffer] + start
        name = str(_fnv1a(address.to_bytes(8, "little") + version.to_bytes(4, "little")))
        row = {"tensor_id": name, "buffer_addr": str(address), "version": version, "dtype": UPSTREAM_NAME[record.dtype]}
        tensors.setdefault(name, row | {"buffer_numel": str(nbytes // record.dtype.itemsize)})
        return name

    def task_row(task: TaskRecord) -> Json:
        args = []
        for position, arg in enumerate(task.args):
            args.append({"idx": position, "type": "UNKNOWN" if arg.tag is Tag.NO_DEP else arg.tag.upstream})
            if arg.tag is not Tag.NEW and (view := arg.view):
                args[-1] |= {
                    "tensor_id": tensor_id(view.buffer, arg.new_handle),
                    "dtype": UPSTREAM_NAME[view.dtype],
                    **described(view, arg.new_handle),
                }
        kernel_ids = [program.func_ids[kernel] if kernel else -1 for kernel in task.kernels]
        head = {"task_id": str(task.id), "scope": "manual" if task.manual else "auto", "early_dispatch": task.early}
        return head | {"kernel_ids": kernel_ids, "block_num": task.blocks, "args": args}

    def edge_row(edge: EdgeRecord) -> Json:
        row: Json = {"pred": str(program.tasks[edge.pred].id), "succ": str(program.tasks[edge.succ].id)}
        row |= {"arg": edge.arg, "source": edge.source}
        if has_flags:
            row["flags"] = ["wait"] if edge.source == "tensormap" else ["wait", "retain"]
        new_handle = program.tasks[edge.succ].args[edge.arg].new_handle if edge.arg >= 0 else None
        if edge.arg >= 0:
            view = program.view_of(edge.succ, edge.arg)
            row |= {"tensor_id": tensor_id(view.buffer, new_handle), "consumer_dtype": UPSTREAM_NAME[view.dtype]}
            row |= described(view, new_handle, "consumer_")
        return (
            row | {"overlap": edge.overlap, **described(edge.producer_view, new_handle, "producer_")}
            if edge.producer_view
            else row
        )

    rows = [task_row(task) for task in tasks]
    edges = [edge_row(edge) for task in tasks for edge in task.edges if not program.tasks[edge.pred].is_node]
    return {"runtime": program.runtime, "tasks": rows, "tensors": list(tensors.values()), "edges": edges}


def args_dump_json(execution: Execution, payloads: IO[bytes]) -> Json | None:
    """Write the dumped tensors to `payloads`, and return the contents of args_dump.json, or None if it is empty."""
    program, rows = execution.program, dict[int, list[Json]]()
    for task in program.tasks:
        records, store = execution.dump.of_task(task.index), _Store(task, payloads)
        rows[task.id] = [_record_row(task, record, store) for record in records]
    listed = [row for task_id in sorted(rows) for row in rows[task_id]]
    tally = Counter(row[key] for row in listed for key in ("stage", "role"))
    manifest = {
        "run_dir": "args_dump",
        "bin_format": {"type": "logical_contiguous", "byte_order": "little_endian"},
        "dump_args_level": execution.dump.level,
        "total_args": len(listed),
        **{stage: tally[stage] for stage in (BEFORE, AFTER)},
        **{f"{role}_args": tally[role] for role in ("input", "output", "inout")},
        **dict.fromkeys(("truncated_args", "dropped_records", "dropped_overwrite"), 0),
        "bin_file": "args.bin" if payloads.tell() else None,
        "args": listed,
    }
    return manifest if listed else None


def swimlane_json(execution: Execution) -> Json:
    """Return the contents of chip_swimlane_records.json, with modelled times."""
    trace, dispatched, rows = execution.trace, Counter[int](), []
    for lane, task, _, start, end in trace.spans[trace.spans["end"] != NEVER].tolist():
        dispatched[lane] += 1
        cycles = [round((1 + trace.time_at(step)) * CYCLES_PER_TICK) for step in (start, end)]
        rows.append([lane, execution.program.tasks[task].id, dispatched[lane], *cycles, 0])
    cores = [lane.split()[0].lower() for lane in trace.lanes]
    metadata = {"clock_freq_hz": 10**9, "num_cores": len(cores), "core_types": cores, "time_source": "modelled"}
    return {"chip_swimlane_level": 1, "metadata": metadata, "aicore_tasks": rows, "aicpu_tasks": []}


def scope_stats_lines(execution: Execution) -> Iterator[Any]:
    """Yield the lines of scope_stats.jsonl, starting with its header."""
    machine, lines, has_rings = (
        execution.settings.machine,
        execution.scope_stats or (),
        runtime_of(execution.program).retains,
    )
    sizes = {"task_window_max": machine.task_window, "heap_max": machine.heap_bytes, "dep_pool_max": machine.dep_pool}
    header: Json = {"version": 6, "fatal": execution.failure is not None, "dropped": 0, "total": len(lines)}
    header |= {name: values if has_rings else [0] * RINGS for name, values in sizes.items()}
    yield header | {"tensormap_max": execution.program.target.limits.tensormap_entries if has_rings else 0}
    yield from lines


def name_map_json(program: Program) -> Json:
    """Return the contents of the file that names the kernels."""
    names = {str(func_id): kernel.name for kernel, func_id in program.func_ids.items()}
    return {"level": 2, "orchestrator_name": None, "callable_id_to_name": names}


class _Store:
    """Writes the dumped tensors of one task.

    Every block dumps its inputs again. An input that has not changed is written only once. Changed inputs are written
    up to a limit, and after that only their metadata is kept.
    """

    def __init__(self, task: TaskRecord, payloads: IO[bytes]) -> None:
        self._payloads, self._repeats, self._room = payloads, task.blocks > 1, MAX_REPEATED_BYTES
        self._latest: dict[tuple[int, str], tuple[Array, tuple[int, int]]] = {}

    def place(self, record: Record) -> tuple[int, int]:
        """Write a record's bytes if necessary, and return their offset and size in the file."""
        if isinstance(value := record.load(), Unknown) or not value.nbytes:
            return 0, 0
        if earlier := self._latest.get(key := (record.arg, record.stage)):
            if np.may_share_memory(value, earlier[0]) or np.array_equal(bits(value), bits(earlier[0])):
                return earlier[1]
            if value.nbytes > self._room:
                return 0, 0
            self._room -= value.nbytes
        place = self._payloads.tell(), self._payloads.write(value.tobytes())
        if self._repeats:
            self._latest[key] = value, place
        return place


def _record_row(task: TaskRecord, record: Record, store: _Store) -> Json:
    view = task.args[record.arg].view if record.shape else None
    row: Json = {"task_id": f"0x{task.id:016x}", "func_id": record.func_ids, "arg_index": record.arg}
    row |= {"role": record.role, "stage": record.stage, "kind": "tensor" if view else "scalar"}
    row["dtype"] = UPSTREAM_NAME.get(record.dtype, "UINT64")  # a double travels as its bits
    if view is None:
        row |= {
            "value": _scalar(record.load()),
            "is_contiguous": True,
            "shape": [],
            "strides": [],
            "start_offset": 0,
            "numel": 1,
        }
    else:
        row |= {"is_contiguous": view.is_contiguous, "shape": view.shape, "strides": view.strides}
        row |= {"start_offset": view.offset, "numel": view.size}
    offset, size = store.place(record) if view else (0, 0)
    row |= {"bin_offset": offset, "bin_size": size, "truncated": False, "overwritten": False}
    return row


def _scalar(value: Any) -> Any:
    if isinstance(value, np.float32):
        return (
            None if math.isnan(value) else {math.inf: "$Inf", -math.inf: "-$Inf"}.get(float(value), float(str(value)))
        )
    if isinstance(value, int | np.bool_ | np.int32 | np.int64):
        return value if isinstance(value, int) else value.item()
    return int.from_bytes(value.tobytes(), "little")


def _addresses(program: Program, trace: Trace) -> list[int]:
    """Return an address for each buffer. The bases are made up, but the offsets in each ring's heap are the run's."""
    stride = -(-max((ring.heap_bytes for ring in trace.rings), default=0) // 1024) * 1024
    addresses, external, within_block = [], _EXTERNAL_BASE, Counter[int]()
    for buffer in program.buffers:
        if buffer.owner == EXTERNAL or trace.addresses is None:
            addresses.append(external)
            external += (buffer.nbytes // 1024 + 1) * 1024
        else:
            block = _HEAP_BASE + program.tasks[buffer.owner].ring * stride + int(trace.addresses[buffer.owner])
            addresses.append(block + within_block[buffer.owner])
            within_block[buffer.owner] += buffer.nbytes
    return addresses


def _fnv1a(data: bytes) -> int:
    """Compute the hash from which upstream makes a tensor id."""
    value = 0xCBF29CE484222325
    for byte in data:
        value = (value ^ byte) * 0x100000001B3 % (1 << 64)
    return value
