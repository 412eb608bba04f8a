"""Kernels and small helpers that the tests share."""

import numpy as np

import simpler_nb as snb


@snb.kernel("aiv")
def copy(source, out):
    out[...] = source


@snb.kernel("aiv")
def fill(out, value):
    out[...] = value


@snb.kernel("aiv")
def bump(x):
    x += 1


@snb.kernel("aiv")
def add(a, b, out):
    out[...] = a + b


@snb.kernel("aiv")
def accumulate(part, total):
    total += part


@snb.kernel("aiv")
def nothing(*args):
    pass


@snb.kernel("aic")
def cube_nothing(*args):
    pass


def zeros(g, shape, name=None, dtype="float32"):
    return g.tensor(np.zeros(shape, dtype), name=name)


def counting(g, shape, name=None, dtype="float32"):
    return g.tensor(np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype), name=name)


def edge_rows(subject):
    return [(e.pred.index, e.succ.index, e.arg, e.source, e.overlap) for e in subject.edges]


def verdicts(report, *severities):
    """(kind, task indices) of the findings with these severities; by default, all but the notes."""
    wanted = severities or ("error", "warning")
    return [(f.kind, *(task.index for task in f.tasks)) for f in report.findings if f.severity in wanted]


def steps_of(run, kind):
    """The first step of this kind of event, by task index."""
    return {event.task.index: event.step for event in reversed(run.events) if event.kind == kind}
