"""Logs in the runtime's formats, and the small programs that they are of."""

import simpler_nb as snb
from simpler_nb import InOut, Input, New, Output
from tests.kernels import bump, copy, counting, fill, zeros

FULL_HEAP = """\
[INFO] Ring buffer sizes: task_window=[64,64,64,64] heap=[4096,4096,4096,4096] dep_pool=[128,128,128,128]
[WARN] [TaskAllocator ring=1] BLOCKED: tasks=4/64, heap_used=4096/4096, heap_available=0, heap_cursor=4096, on=heap
[ERROR] report_deadlock: FATAL: Task Allocator Deadlock - Heap Exhausted! ring=1
[ERROR] report_deadlock:   Task ring 1: current=4, last_alive=0, active=4/64 (6.2%)
[ERROR] report_deadlock:   Heap ring 1: top=4096, tail=0, size=4096, used=0, available=0
[ERROR] report_deadlock:   Requested:  1024 bytes
[ERROR] report_deadlock:   Head task 0: state=1, consumers=0/0, scope_released=0
[ERROR] aicpu_execute: PTO2 runtime failed with rc=-2
"""
_ROUND = "[STALL thread=0 idle_iterations=900]"
STALL = f"""\
{_ROUND} TASK ring=1 task_id=4294967297 state=RUNNING fanin_refcount=2/2 kernels=[aic:-1 aiv0:1 aiv1:-1] \
running_on=[owner_thread=0 cores=[core=11(aiv)]]
{_ROUND} TASK ring=1 task_id=4294967298 state=WAIT    fanin_refcount=1/2 kernels=[aic:-1 aiv0:0 aiv1:-1] missing_deps=1
{_ROUND} SUMMARY completed=1/3 last_progress_iteration=7 scan_ready=0 scan_waiting=1 scan_running=1
{_ROUND} TIMEOUT_EXIT after_idle_iterations=900 sub_class=S1:running-stalled completed=1/3 running=1 ready=0 \
waiting=1 orch_done=1 stuck_task_id=4294967297 stuck_core=11
[ERROR] aicpu_execute: PTO2 runtime failed with rc=-100
"""


def six_temporaries():
    """The program of FULL_HEAP."""
    g = snb.Graph()
    with g.scope():  # pins the ring
        for _ in range(6):
            g.submit(fill, New((256,), "float32"), 1.0)
    return g


def three_in_a_row():
    """The program of STALL."""
    g = snb.Graph()
    x, middle, out = counting(g, 8, "x"), zeros(g, 8, "middle"), zeros(g, 8, "out")
    with g.scope():
        g.submit(copy, Input(x), Output(middle), name="first")
        g.submit(bump, InOut(middle))
        g.submit(copy, Input(middle), Output(out), name="last")
    return g
