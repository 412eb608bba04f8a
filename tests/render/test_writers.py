"""Who the tensor pane says wrote an element."""

import numpy as np

import simpler_nb as snb
from simpler_nb.analysis.values.dataflow import Dataflow
from simpler_nb.model.trace import NEVER
from simpler_nb.render.debugger.panes.moments import BY_HOST, Moments
from tests.kernels import fill, steps_of, zeros


def test_the_orchestration_is_named_until_a_task_writes_over_it():
    g = snb.Graph()
    y = zeros(g, 4)
    g.submit(fill, snb.Output(y[:3]), 2.0)
    for at in (0, 1):
        g.write(y, at, 99)
    g.submit(fill, snb.InOut(y[1:2]), 3.0)
    run = g.run()
    moments = Moments(Dataflow(run._execution), None, None)
    whole = run._execution.program.buffers[0].whole
    assert moments.writers(whole, NEVER).tolist() == [BY_HOST, 1, 0, -1]
    assert not np.any(moments.writers(whole, steps_of(run, "complete")[0]) == BY_HOST)
