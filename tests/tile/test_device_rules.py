"""The rules about the device apply to tile kernels too, and `sync` satisfies them."""

import pytest

from simpler_nb import tile as tl
from tests.tile.kernels import arrays, multiplier


def graded(program, target):
    return {(finding.kind, finding.severity) for finding in program.check(target).findings}


@tl.kernel
def twice(first, second, out):
    one, other = tl.load(first, (0, 0), (1, 8)), tl.load(second, (0, 0), (1, 8))
    tl.store(out, (0, 0), one)
    tl.store(out, (0, 0), other)


@pytest.mark.parametrize("target", ["a2a3", "a5"])
@pytest.mark.parametrize(
    ("trace", "pipe", "severity"),
    [
        (lambda: twice.trace(*arrays(*[(1, 8)] * 3)), "MTE3", "error"),
        (lambda: multiplier().trace(*arrays((16, 64), (64, 16), (16, 16))), "M", "warning"),
    ],
)
def test_sync_puts_a_barrier_where_a_pipe_can_overtake_itself(trace, pipe, severity, target):
    synced = trace().sync(target)
    assert graded(synced, target) == set()
    barriers = [barrier for barrier in synced.barriers if barrier.pipes == (pipe,)]
    assert barriers and all(graded(synced.without(each), target) <= {("pipe_barrier", severity)} for each in barriers)
    assert any(graded(synced.without(each), target) for each in barriers)


@pytest.mark.parametrize(
    ("rows", "target", "is_found"),
    [(184, "a2a3", False), (188, "a2a3", True), (192, "a2a3", False), (188, "a5", False)],
)
def test_a_tile_in_the_library_s_part_of_ub_is_a_warning(rows, target, is_found):
    @tl.kernel
    def clear(out):
        tl.store(out, (0, 0), tl.fill((rows, 256), 0, "float32"))

    findings = graded(clear.trace(*arrays((rows, 256))).sync(target), target)
    assert findings == ({("reserved_memory", "warning")} if is_found else set())
