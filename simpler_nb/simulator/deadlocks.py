"""Explains why a ring is full: which task is its oldest, why that task cannot be freed, and how to make room."""

from collections.abc import Container, Mapping, Sequence

from msgspec import Struct

from simpler_nb.model.errors import RuntimeFault
from simpler_nb.model.labels import located
from simpler_nb.model.program import Program, TaskRecord
from simpler_nb.simulator.rings import Ring
from simpler_nb.support.text import byte_size, count


class Situation(Struct, frozen=True):
    """The runtime's state at the moment when `task` finds a ring full.

    `retaining` maps each unfinished task to the tasks whose memory it keeps allocated.
    """

    program: Program
    task: TaskRecord
    rings: list[Ring]
    open_scopes: Container[int]
    done: Sequence[bool]
    retaining: Mapping[int, list[int]]

    @property
    def ring(self) -> Ring:
        return self.rings[self.task.ring]

    def tail(self, number: int | None = None) -> str:
        """Say what keeps a ring from reclaiming its oldest task. The default is the ring of the waiting task."""
        number = self.task.ring if number is None else number
        tasks, oldest = self.program.tasks, self.rings[number].oldest
        if oldest is None or oldest == self.task.index:
            return f"Ring {number} holds no earlier task, so waiting cannot help"
        if tasks[oldest].scope in self.open_scopes:
            why = f"is pinned by {self.program.scopes[tasks[oldest].scope].label}, which is still open"
        elif not self.done[oldest]:
            why = "has not completed"
        else:
            holder = next(at for at in self.program.consumers[oldest] if oldest in self.retaining.get(at, ()))
            why = f"is retained by {tasks[holder].label}, which has not completed"
        return f"The tail of ring {number} is {located(tasks[oldest])}. It {why}"

    def fault(self, code: int, problem: str, way_out: str, tail: str | None = None) -> RuntimeFault:
        """Build the fault with this code. Its message gives the problem, the ring's oldest task, and the fix."""
        line = f"\n    {self.task.source.text}" if self.task.source and self.task.source.text else ""
        return RuntimeFault(
            code, f"{located(self.task)} {problem}{line}\n{tail or self.tail()}.\n{way_out}", self.task.index, way_out
        )


def scope_full(now: Situation) -> RuntimeFault:
    """Return the fault for a scope that has more tasks than its ring's window can hold (code 1)."""
    slots, scope = now.ring.sizes.slots, now.program.scopes[now.task.scope]
    problem = (
        f"does not fit: {scope.label} already holds {count(slots, 'task')}, "
        f"which is all that the window of ring {now.task.ring} ({slots + 1:,}) allows."
    )
    return now.fault(1, problem, "Submit the tasks in several smaller scopes, or raise task_window.")


def window_full(now: Situation) -> RuntimeFault:
    """Return the fault for a ring that has no free task slot (code 3)."""
    shared = " Scopes of depth 3 and more share that ring." if now.task.ring == 3 else ""
    problem = f"finds all {now.ring.sizes.slots:,} usable slots of ring {now.task.ring} taken.{shared}"
    return now.fault(3, problem, "End that scope sooner, nest less deeply, or raise task_window.")


def heap_full(now: Situation, nbytes: int) -> RuntimeFault:
    """Return the fault for a ring whose heap has no room for `nbytes` (code 2)."""
    size, live = now.ring.sizes.heap_bytes, now.ring.bytes_taken - now.ring.bytes_freed
    problem = f"needs {byte_size(nbytes)} in one piece of the heap of ring {now.task.ring} ({byte_size(size)})"
    if nbytes > size:
        return now.fault(2, f"{problem}.", "Make its outputs smaller, or raise heap_bytes.")
    way_out = "Allocate temporaries in an inner scope that ends sooner, or raise heap_bytes."
    return now.fault(2, f"{problem}, where {byte_size(live)} cannot be reclaimed.", way_out)


def spill_pool_full(now: Situation, edges: int, spilled: int) -> RuntimeFault:
    """Return the fault for a task whose producers do not fit in the ring's overflow pool (code 4)."""
    problem = (
        f"has {edges:,} producers, of which {spilled:,} must spill into a pool of ring {now.task.ring} "
        f"that has {now.ring.spill.capacity - now.ring.spill.used:,} entries free.{_widest_argument(now)}"
    )
    return now.fault(4, problem, "Pass a smaller view for that argument, or else raise dep_pool.")


def dep_pool_full(now: Situation, edges: int) -> RuntimeFault:
    """Return the fault for a task whose edges do not fit in the ring's dep pool (code 4)."""
    links = now.ring.links
    problem = (
        f"needs {count(edges, 'link')} in the dep pool of ring {now.task.ring}, which has "
        f"{links.capacity - links.used:,} of {links.capacity:,} free. Links are freed only after 64 more tasks have "
        f"been reclaimed.{_widest_argument(now) if edges > 2 else ''}"
    )
    return now.fault(4, problem, "Pass smaller views, use smaller scopes, or raise dep_pool.")


def tensormap_full(now: Situation) -> RuntimeFault:
    """Return the fault for a TensorMap that has no free entry (code 11)."""
    fullest = max(range(len(now.rings)), key=lambda ring: len(now.rings[ring].tasks) - now.rings[ring].watermark)
    entries = now.program.target.limits.tensormap_entries
    problem = f"finds all {entries:,} entries of the TensorMap taken; each InOut or Output argument takes one."
    return now.fault(
        11,
        problem,
        "That size cannot be changed. End scopes sooner, or give the tasks fewer Output and InOut arguments.",
        now.tail(fullest),
    )


def _widest_argument(now: Situation) -> str:
    """Return a sentence that names the argument which gives the task the most producers."""
    by_arg: dict[int, set[int]] = {}
    for edge in now.task.edges:
        by_arg.setdefault(edge.arg, set()).add(edge.pred)
    arg = max(by_arg, key=lambda arg: len(by_arg[arg]))
    view = now.task.args[arg].view if arg >= 0 else None
    origin = f"`{now.program.buffer_name(view.buffer)}` (argument {arg})" if view else "after="
    return f" {origin} gives the task {count(len(by_arg[arg]), 'producer')}."
