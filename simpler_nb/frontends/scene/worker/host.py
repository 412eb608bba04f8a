"""Stands in for a Worker of level 3, which drives several chips.

The host's own Python orchestration runs, and its tasks are collected. Tasks for chips are then handed over together, as
a *batch*, so that their kernels can wait for each other. Tasks that are Python functions run between the batches.
"""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import mmap
import struct
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from types import SimpleNamespace
from typing import Any

from . import Unusable, unsupported_version
from .checkout import users_frame
from .naming import names_on_stack

SEVERAL_HOSTS = "It uses more than one host, or a Worker above level 3, and simpler_nb models one host with its chips."
_CONTEXT = struct.Struct("<16xIIQ1024x")  # upstream's CommContext: the rank, the number of ranks and the window's size
_MOST_RANKS = 64
_FOR_OTHER_HOSTS = ("remote", "mpirun", "global_domain", "add_worker")


class SeveralHosts(BaseException):
    """The script spans several hosts. Like SystemExit, this passes the script's handlers."""


@dataclass(eq=False)
class MemoryBlock:
    """A block of memory that tasks can be given. `chip` is None for the host's own.

    `window` is its place in a window, as model.geometry.view.WindowPart has it. `dtype` and `shape` may be unknown.
    """

    address: int
    nbytes: int
    name: str = ""
    chip: int | None = None
    window: tuple[int, int, int, int, bool] | None = None
    dtype: str = ""
    shape: tuple[int, ...] = ()
    keeps_alive: Any = None


@dataclass
class Member:
    """What one chip, or one Python function, gets of a task."""

    chip: int | None
    tensors: list[tuple[MemoryBlock, Any, str]]  # with upstream's Tensor, and its tag
    scalars: list[int]


@dataclass(eq=False)
class HostTask:
    """A task of the host. `target` is a ChipCallable, or a Python function. `after` has the tasks that it waits for."""

    target: Any
    name: str
    members: list[Member]
    config: Any
    frame: traceback.FrameSummary | None
    after: list[HostTask] = field(default_factory=list)


RunBatch = Callable[["HostStandIn", list[HostTask]], None]


class _StandsIn:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if any(word in name for word in _FOR_OTHER_HOSTS):
            raise SeveralHosts
        raise Unusable(
            f"The script uses `{name}` of a Worker for several chips, which simpler_nb cannot stand in for. Run it "
            "yourself, and open its output folder."
        )


class HostStandIn(_StandsIn):
    """What scripts need of upstream's Worker. All memory is in this process, and a run has ended when it returns."""

    level = 3

    def __init__(self, run_batch: RunBatch, registry: Any, **config: Any) -> None:
        """The `registry` is a real Worker that is never started. It makes and checks the handles of callables."""
        try:
            import simpler.buffer
        except ImportError as error:
            raise Unusable(unsupported_version(f"for several chips, {error}")) from None
        self.platform, self.runtime = config.get("platform", ""), config.get("runtime", "")
        self.on_chips: list[MemoryBlock] = []
        self._buffers, self._run_batch, self._chips = simpler.buffer, run_batch, len(config.get("device_ids", ()))
        self._owner_instance_id, self._next_buffer_id = (
            simpler.buffer.mint_owner_instance_id(),
            itertools.count(1).__next__,
        )
        self._fork_tensor_handles: dict[int, Any] = {}
        self._memory: dict[tuple[int, int], MemoryBlock] = {}  # by address and size
        self._registry, self._targets = registry, dict[bytes, tuple[Any, str]]()  # by the handle's digest
        self._next_alloc_id = 0
        self.live_domains: dict[str, Any] = {}
        self._live_domains = self.live_domains  # PyPTO looks at this and at the next, to keep a domain for later runs
        self._building_run_resources = SimpleNamespace(live_domains={}, domain_lock=threading.Lock())

    def register(self, target: Any, *, name: str = "", **options: Any) -> Any:
        handle = self._registry.register(target, **options)
        self._targets[handle.digest] = target, name or getattr(target, "__name__", "")
        return handle

    def unregister(self, handle: Any) -> None:
        self._registry.unregister(handle)

    def target_of(self, handle: Any) -> tuple[Any, str]:
        """Return what a handle stands for, and its name. Raise upstream's own error if it is not registered."""
        self._registry._resolve_handle(handle)
        return self._targets[handle.digest]

    def init(self, *_: Any, **__: Any) -> None:
        """There is no process to start, and so nothing for `close` to do either."""

    close = release_buffer = __exit__ = init

    def __enter__(self) -> HostStandIn:
        return self

    def run(self, function: Any, args: Any = None, config: Any = None) -> None:
        from simpler.task_interface import CallConfig

        orchestrator = OrchestratorStandIn(self)
        function(orchestrator, args, CallConfig() if config is None else config)
        orchestrator.finish()
        for handle in list(self._building_run_resources.live_domains.values()):
            handle.release()

    def submit(self, function: Any, args: Any = None, config: Any = None) -> Any:
        self.run(function, args, config)
        return SimpleNamespace(done=True, wait=lambda timeout=None: None, result=lambda timeout=None: None)

    def make_tensor_arg(self, tensor: Any, *args: Any, **options: Any) -> Any:
        from simpler.worker import Worker

        made = Worker.make_tensor_arg(self, tensor, *args, **options)
        memory, whole = self.memory_of(made), getattr(tensor, "_base", None)
        memory.keeps_alive, whole = tensor, tensor if whole is None else whole
        if hasattr(whole, "is_contiguous") and whole.is_contiguous():
            memory.shape = tuple(whole.shape)
        return made

    def create_buffer(self, nbytes: int) -> Any:
        memory = self._allocate(nbytes)
        shared = {"access": self._buffers.AccessMode.READWRITE, "backend_kind": self._buffers.BackendKind.FORK_SHM}
        buffer = self._buffers.wrap_fork_inherited(memory.address, nbytes, *self._identity(), **shared)
        buffer.shm = SimpleNamespace(buf=memoryview(memory.keeps_alive)[:nbytes], close=self.close, unlink=self.close)
        return buffer

    def alloc_shared_tensor(self, shapes: Sequence[int], dtype: Any) -> Any:
        return self.create_buffer(_size_of(shapes, dtype))

    def alloc_child_tensor(self, worker_id: int, shapes: Sequence[int], dtype: Any) -> Any:
        memory = self._allocate(_size_of(shapes, dtype))
        memory.chip = self.checked_chip(worker_id)
        self.on_chips.append(memory)
        return self._buffers.wrap_device_malloc(
            memory.address, memory.nbytes, *self._identity(), owner_worker_id=worker_id
        )

    def free(self, buffer: Any) -> None:
        self.on_chips = [each for each in self.on_chips if each.address != buffer.base]

    def committed_device_memory(self, worker_id: int = 0) -> int:
        return sum(each.nbytes for each in self.on_chips if each.chip == worker_id)

    def copy_to(self, destination: Any, source: Any) -> None:
        address, nbytes = self._host_side(source, destination)
        ctypes.memmove(destination.base, address, nbytes)

    def copy_from(self, destination: Any, source: Any) -> None:
        address, nbytes = self._host_side(destination, source)
        ctypes.memmove(address, source.base, nbytes)

    def checked_chip(self, chip: int) -> int:
        if not 0 <= chip < self._chips:
            raise ValueError(f"worker {chip} is not one of this Worker's {self._chips} chips")
        return int(chip)

    def memory_of(self, tensor: Any) -> MemoryBlock:
        """Return the block that one of upstream's tensors lies in."""
        if tensor.buffer.backend_kind.name == "POSIX_SHM":
            raise Unusable("The script makes shared memory of its own. Use worker.create_buffer for that tensor.")
        key = int.from_bytes(tensor.buffer.body, "little"), tensor.buffer.nbytes
        return self._memory.setdefault(key, MemoryBlock(*key))

    def allocate_domain(
        self, *, name: str, workers: Sequence[int], window_size: int, buffers: Sequence[Any] = ()
    ) -> Any:
        """Make a window and a context for each chip, and return upstream's handle for them."""
        from simpler.task_interface import CommDomainHandle

        chips = tuple(map(self.checked_chip, workers))
        if not 0 < len(chips) == len(set(chips)) <= _MOST_RANKS or name in self.live_domains:
            raise ValueError(f"allocate_domain: {name!r} is in use, or workers does not list different chips")
        if sum(each.nbytes for each in buffers) > window_size or window_size <= 0:
            raise ValueError(f"allocate_domain: the buffers do not fit in a window_size of {window_size}")
        self._next_alloc_id += 1
        contexts = {chip: self._window(name, chips, chip, window_size, buffers) for chip in chips}
        self.live_domains[name] = CommDomainHandle(
            name=name,
            workers=chips,
            contexts=contexts,
            allocation_id=self._next_alloc_id,
            _release_fn=self._release,
        )
        self._building_run_resources.live_domains[name] = self.live_domains[name]
        return self.live_domains[name]

    def _release(self, handle: Any) -> None:
        """Give up a domain's name. Its memory stays, since tasks that were submitted may not have run yet."""
        handle._freed = True
        self.live_domains.pop(handle.name, None)
        self._building_run_resources.live_domains.pop(handle.name, None)

    def _window(self, domain: str, chips: Sequence[int], chip: int, size: int, specs: Sequence[Any]) -> Any:
        from simpler.task_interface import ChipDomainContext

        rank, window, context = chips.index(chip), self._allocate(size), self._allocate(_CONTEXT.size)
        _CONTEXT.pack_into(context.keeps_alive, 0, rank, len(chips), size)
        context.name, context.dtype, context.chip = f"chip{chip}.{domain}.context", "UINT64", chip
        context.window = self._next_alloc_id, chip, rank, 0, True
        self.on_chips.append(context)
        parts, start, buffers = [(each.name, each.nbytes, each.dtype) for each in specs], 0, {}
        for name, nbytes, dtype in [*parts, (f"{domain}.rest", size - sum(part[1] for part in parts), "int32")]:
            place = self._next_alloc_id, chip, rank, start, False
            label = f"chip{chip}.{name.partition('__ssa')[0]}"  # without what PyPTO adds to a variable's name
            part = MemoryBlock(window.address + start, nbytes, label, chip, place, dtype.upper(), (), window)
            if nbytes:
                self._memory[part.address, nbytes] = part
                self.on_chips.append(part)
            buffers[name] = self._buffers.wrap_vmm_window(part.address, nbytes, *self._identity(), owner_worker_id=chip)
            start += nbytes
        del buffers[f"{domain}.rest"]
        return ChipDomainContext(domain, rank, len(chips), context.address, window.address, size, buffers)

    def _allocate(self, nbytes: int) -> MemoryBlock:
        block = mmap.mmap(-1, max(nbytes, 1))
        memory = MemoryBlock(ctypes.addressof(ctypes.c_char.from_buffer(block)), nbytes, keeps_alive=block)
        self._memory[memory.address, nbytes] = memory
        return memory

    def _identity(self) -> tuple[bytes, int, str]:
        return self._owner_instance_id, self._next_buffer_id(), "L3"

    def _host_side(self, host: Any, on_chip: Any) -> tuple[int, int]:
        address, nbytes = (host.base, host.nbytes) if hasattr(host, "identity") else self._buffers.host_ptr_nbytes(host)
        if nbytes > on_chip.nbytes:
            raise ValueError(f"a copy of {nbytes} bytes does not fit a buffer of {on_chip.nbytes}")
        return address, nbytes


class OrchestratorStandIn(_StandsIn):
    """What an orchestration function is given. It infers the edges between tasks from their tags, as upstream does."""

    def __init__(self, host: HostStandIn) -> None:
        self._worker, self._pending = host, list[HostTask]()
        self._writers: dict[MemoryBlock, list[tuple[Any, HostTask]]] = {}
        self.allocate_domain, self.alloc = host.allocate_domain, host.alloc_shared_tensor
        self.alloc_child_tensor, self.free = host.alloc_child_tensor, host.free
        self.committed_device_memory, self.scope_begin, self.scope_end = (
            host.committed_device_memory,
            host.init,
            host.init,
        )

    def submit_next_level(self, handle: Any, args: Any, config: Any = None, *, worker: int) -> None:
        self.submit_next_level_group(handle, [args], config, workers=[worker])

    def submit_next_level_group(
        self, handle: Any, args_list: list[Any], config: Any = None, *, workers: list[int]
    ) -> None:
        if not len(args_list) == len(workers) == len(set(workers)):
            raise ValueError("workers must list a different chip for each entry of args_list")
        if callable(self._worker.target_of(handle)[0]):
            raise TypeError("submit_next_level takes a ChipCallable. For a Python function, use submit_sub")
        self._submit(handle, args_list, list(map(self._worker.checked_chip, workers)), config)

    def submit_sub(self, handle: Any, args: Any = None) -> None:
        from simpler.task_interface import TaskArgs

        self.submit_sub_group(handle, [TaskArgs() if args is None else args])

    def submit_sub_group(self, handle: Any, args_list: list[Any]) -> None:
        self._submit(handle, args_list, [None] * len(args_list), None)

    def release_domain(self, handle: Any) -> None:
        handle.release()

    def copy_to(self, destination: Any, source: Any) -> None:
        self.finish()
        self._worker.copy_to(destination, source)

    def copy_from(self, destination: Any, source: Any) -> None:
        self.finish()
        self._worker.copy_from(destination, source)

    @contextlib.contextmanager
    def scope(self) -> Iterator[OrchestratorStandIn]:
        yield self

    def finish(self) -> None:
        """Run the tasks that have been submitted: each Python function as early as it can, and then a batch."""
        while self._pending:
            batch, unfinished, held_up = [], set(self._pending), set[HostTask]()
            for task in self._pending:
                if callable(task.target) and unfinished.isdisjoint(task.after):
                    self._call(task)
                    unfinished.remove(task)
                elif callable(task.target) or not held_up.isdisjoint(task.after):
                    held_up.add(task)
                else:
                    batch.append(task)
            self._pending = [task for task in self._pending if task in held_up]
            if batch:
                self._worker._run_batch(self._worker, batch)

    def _submit(self, handle: Any, args_list: list[Any], chips: Sequence[int | None], config: Any) -> None:
        task = HostTask(*self._worker.target_of(handle), [], config, users_frame(traceback.extract_stack()))
        for args, chip in zip(args_list, chips, strict=True):
            member = Member(chip, [], [args.scalar(at) for at in range(args.scalar_count())])
            for at in range(args.tensor_count()):
                tensor, tag = args.tensor(at), args.tag(at).name
                memory = self._worker.memory_of(tensor)
                if memory.chip not in (None, chip):
                    raise ValueError(f"tensor {at} lies on chip {memory.chip}, and the task does not run there")
                member.tensors.append((memory, tensor, tag))
                self._infer_edges(task, memory, tensor, tag)
            task.members.append(member)
        if nameless := [each for member in task.members for each, _, _ in member.tensors if not each.name]:
            names = names_on_stack()
            for memory in nameless:
                memory.name = names.get(memory.address, "")
        self._pending.append(task)

    def _infer_edges(self, task: HostTask, memory: MemoryBlock, tensor: Any, tag: str) -> None:
        writers = self._writers.setdefault(memory, [])
        if tag in ("INPUT", "INOUT"):
            task.after += [other for theirs, other in writers if other is not task and _overlap(tensor, theirs)]
        if tag not in ("INPUT", "NO_DEP"):
            writers[:] = [*(each for each in writers if _layout(each[0]) != _layout(tensor)), (tensor, task)]

    def _call(self, task: HostTask) -> None:
        from simpler.buffer import ImportedBuffer, MappedArg, MappedArgs

        for member in task.members:
            tensors = []
            for memory, each, _ in member.tensors:
                own = each.buffer
                imported = ImportedBuffer(own.identity, memory.address, memory.nbytes, own.address_space, None, own)
                tensors.append(MappedArg(imported, each.byte_offset, each.shapes, each.strides, each.dtype))
            task.target(MappedArgs(tensors, tuple(member.scalars)))


def element_size(dtype: Any) -> int:
    """Return the size in bytes of one of upstream's types, which may be given by its number."""
    from simpler.task_interface import DataType, get_element_size

    return int(get_element_size(DataType(getattr(dtype, "value", dtype))))


def _size_of(shapes: Sequence[int], dtype: Any) -> int:
    return int(prod(shapes)) * element_size(dtype)


def _layout(tensor: Any) -> tuple[Any, ...]:
    return tensor.byte_offset, tuple(tensor.shapes), tuple(tensor.strides), element_size(tensor.dtype)


def _overlap(one: Any, other: Any) -> bool:
    """Whether two tensors in one block share a byte. Column blocks of one matrix, for example, do not."""
    import torch

    layouts = _layout(one), _layout(other)
    extents = [1 + sum((n - 1) * step for n, step in zip(shape, steps, strict=True)) for _, shape, steps, _ in layouts]
    ends = [start + extent * size for (start, _, _, size), extent in zip(layouts, extents, strict=True)]
    if max(layouts[0][0], layouts[1][0]) >= min(ends):
        return False
    if layouts[0] == layouts[1] or all(prod(each[1]) == n for each, n in zip(layouts, extents, strict=True)):
        return True
    marks = torch.zeros(max(ends), dtype=torch.bool)
    first, second = (
        marks.as_strided((*shape, size), (*(step * size for step in steps), 1), start)
        for start, shape, steps, size in layouts
    )
    first.fill_(True)
    return bool(second.any())
