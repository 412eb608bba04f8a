"""Paged attention with online softmax: four tasks for each page of each sequence's key and value cache."""

import numpy as np

from simpler_nb.api.graph import Graph
from simpler_nb.api.task import Task
from simpler_nb.api.tensor import InOut, Input, New, Output
from simpler_nb.building.builder import HEAP_ALIGNMENT
from simpler_nb.examples.example import Example, random_values
from simpler_nb.model.dtypes import Array
from simpler_nb.model.kernel import kernel
from simpler_nb.simulator.machine import Machine


@kernel("aic", cost=2)
def qk(query: Array, keys: Array, scores: Array) -> None:
    """Compute the attention scores of one page: the query times the transposed keys."""
    scores[...] = query @ keys.T


@kernel("aiv")
def softmax(scores: Array, weights: Array, peak: Array, total: Array, scale: float, valid: int) -> None:
    """Compute the unnormalised softmax of one page. Only its first `valid` positions belong to the sequence."""
    scaled = scores[:, :valid] * scale
    peak[...] = scaled.max(axis=1, keepdims=True)
    weights[:, :valid], weights[:, valid:] = np.exp(scaled - peak), 0
    total[...] = weights.sum(axis=1, keepdims=True)


@kernel("aic", cost=2)
def pv(weights: Array, values: Array, mixed: Array) -> None:
    """Multiply one page's attention weights by its values."""
    mixed[...] = weights @ values


@kernel("aiv")
def update(page_peak: Array, page_total: Array, page_mixed: Array, peak: Array, total: Array, mixed: Array) -> None:
    """Fold one page into the running result, rescaling both to their common maximum."""
    highest = np.maximum(peak, page_peak)
    old, new = np.exp(peak - highest), np.exp(page_peak - highest)
    peak[...], total[...], mixed[...] = highest, old * total + new * page_total, old * mixed + new * page_mixed


@kernel("aiv")
def normalise(mixed: Array, total: Array, out: Array) -> None:
    """Divide the accumulated result by the sum of the weights."""
    out[...] = mixed / total


def paged_attention(
    batch: int = 2,
    pages: int = 2,
    heads: int = 4,
    head_dim: int = 8,
    page_size: int = 16,
    manual: bool = False,
    small_rings: bool = False,
) -> Example:
    """Return a paged attention example with `batch * (4 * pages + 2)` tasks.

    With `manual`, the edges are given by hand in a manual scope. With `small_rings`, the machine has room for only a
    few pages at a time, so the orchestrator has to wait and the heap is reused.
    """
    queries = random_values(6, batch, heads, head_dim)
    keys, values = (random_values(seed, batch * pages, page_size, head_dim) for seed in (7, 8))
    table = np.random.default_rng(9).permutation(batch * pages).reshape(batch, pages).astype("int32")
    lengths = (pages * page_size - np.arange(batch) % page_size).astype("int32")
    scale, row, block = head_dim**-0.5, (heads, 1), (heads, head_dim)

    g = Graph()
    query, out = g.tensor(queries, name="query"), g.tensor(queries, name="out", direction="out")
    key_cache, value_cache = g.tensor(keys, name="key_cache"), g.tensor(values, name="value_cache")
    page_table, context_lengths = g.tensor(table, name="page_table"), g.tensor(lengths, name="context_lengths")

    def after(*tasks: Task) -> tuple[Task, ...]:
        return tasks if manual else ()

    for sequence in range(batch):
        length, own_query = int(g.read(context_lengths, sequence)), query[sequence]
        with g.scope(manual=manual):
            start = g.alloc(
                New(row, name="peak", fill=-np.inf), New(row, name="total", fill=0), New(block, name="mixed", fill=0)
            )
            (peak, total, mixed), latest = start.outputs, start
            for nth in range(pages):
                page, valid = int(g.read(page_table, (sequence, nth))), min(length - nth * page_size, page_size)
                with g.scope(manual=manual):
                    scores = g.submit(
                        qk, Input(own_query), Input(key_cache[page]), New((heads, page_size), name="scores")
                    )
                    news = (
                        New((heads, page_size), name="weights"),
                        New(row, name="page_peak"),
                        New(row, name="page_total"),
                    )
                    soft = g.submit(softmax, Input(scores.output), *news, scale, valid, after=after(scores))
                    weights, page_peak, page_total = soft.outputs
                    part = g.submit(
                        pv, Input(weights), Input(value_cache[page]), New(block, name="page_mixed"), after=after(soft)
                    )
                    inputs = Input(page_peak), Input(page_total), Input(part.output)
                    running = InOut(peak), InOut(total), InOut(mixed)
                    latest = g.submit(update, *inputs, *running, after=after(soft, part, latest, start))
            g.submit(normalise, Input(mixed), Input(total), Output(out[sequence]), after=after(latest, start))

    largest = -(-4 * heads * max(page_size, head_dim) // HEAP_ALIGNMENT) * HEAP_ALIGNMENT
    machine = Machine(task_window=8, heap_bytes=8 * largest) if small_rings else Machine()
    return Example(g, {"out": _attention(queries, keys[table], values[table], lengths)}, machine, 1e-4)


def _attention(queries: Array, keys: Array, values: Array, lengths: Array) -> Array:
    """Compute the golden values, with plain softmax attention over each whole sequence."""
    out = np.zeros(queries.shape)
    for sequence, length in enumerate(lengths):
        k, v = (cache[sequence].reshape(-1, cache.shape[-1])[:length].astype(float) for cache in (keys, values))
        weights = np.exp(queries[sequence] @ k.T / np.sqrt(k.shape[1]))
        out[sequence] = weights / weights.sum(axis=1, keepdims=True) @ v
    return out
