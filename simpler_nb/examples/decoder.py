"""The layers of a transformer decoder: RMS norm, causal attention and a gated MLP, with projections cut into tiles."""

import numpy as np

from simpler_nb.api.graph import Graph
from simpler_nb.api.tensor import InOut, Input, New, Output, Tensor
from simpler_nb.examples.example import Example, random_values, tiles_of
from simpler_nb.model.dtypes import Array
from simpler_nb.model.kernel import Kernel, kernel

_EPSILON = 1e-6


@kernel("aiv")
def rms_norm(x: Array, out: Array) -> None:
    """Divide each row by its root mean square."""
    out[...] = x / np.sqrt((x * x).mean(axis=1, keepdims=True) + np.float32(_EPSILON))


@kernel("aic", cost=3)
def attend(q: Array, k: Array, v: Array, out: Array) -> None:
    """Compute one head of causal attention, in which each token sees only itself and earlier tokens."""
    scores = np.where(np.tri(len(q), dtype=bool), q @ k.T * np.float32(q.shape[1] ** -0.5), -np.inf)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    out[...] = weights @ v / weights.sum(axis=1, keepdims=True)


@kernel("aiv")
def silu_gate(gate: Array, up: Array, out: Array) -> None:
    """Compute out = silu(gate) * up."""
    out[...] = gate / (1 + np.exp(-gate)) * up


@kernel("aiv")
def residual(delta: Array, hidden: Array) -> None:
    """Add `delta` to the hidden state."""
    hidden += delta


def _project(x: Array, weight: Array, out: Array) -> None:
    out[...] = x @ weight


_PROJECTIONS: dict[str, Kernel] = {
    name: kernel("aic", name=f"{name}_proj", cost=2)(_project) for name in ("q", "k", "v", "out", "gate", "up", "down")
}


def decoder(
    layers: int = 4, tokens: int = 4, hidden: int = 32, heads: int = 4, mlp: int = 64, tile: int = 16
) -> Example:
    """Return an example that runs the layers of a transformer decoder.

    `decoder(40, hidden=256, heads=16, mlp=512, tile=8)` has 40 layers and 11,000 tasks, like a model with 14 billion
    parameters.
    """
    if hidden % heads:
        raise ValueError(f"hidden ({hidden}) must be a multiple of heads ({heads}).")
    shapes = dict.fromkeys(("q", "k", "v", "out"), (hidden, hidden)) | {
        "gate": (hidden, mlp),
        "up": (hidden, mlp),
        "down": (mlp, hidden),
    }
    arrays = {
        name: random_values(seed, layers, *shape, scale=0.5 * shape[0] ** -0.5)
        for seed, (name, shape) in enumerate(shapes.items())
    }
    start = random_values(10, tokens, hidden)
    g = Graph()
    state = g.tensor(start, name="hidden")
    weights = {name: g.tensor(array, name=f"{name}_weight") for name, array in arrays.items()}

    def project(name: str, layer: int, x: Tensor) -> Tensor:
        out = g.alloc(New((tokens, shapes[name][1]), name=name)).output
        for columns in tiles_of(out.shape[1], tile):
            g.submit(_PROJECTIONS[name], Input(x), Input(weights[name][layer][:, columns]), Output(out[:, columns]))
        return out

    for layer in range(layers):
        with g.scope():
            x = g.submit(rms_norm, Input(state), New(state.shape, name="normed")).output
            qkv = [project(name, layer, x) for name in "qkv"]
            attended = g.alloc(New(state.shape, name="attended")).output
            for head in tiles_of(hidden, hidden // heads):
                g.submit(attend, *(Input(each[:, head]) for each in qkv), Output(attended[:, head]))
            g.submit(residual, Input(project("out", layer, attended)), InOut(state))
            x = g.submit(rms_norm, Input(state), New(state.shape, name="normed_again")).output
            gate, up = project("gate", layer, x), project("up", layer, x)
            gated = g.submit(silu_gate, Input(gate), Input(up), New(gate.shape, name="gated")).output
            g.submit(residual, Input(project("down", layer, gated)), InOut(state))
    return Example(g, {"hidden": _decoded(start.astype(float), arrays, heads)}, tolerance=1e-3)


def _decoded(state: Array, weights: dict[str, Array], heads: int) -> Array:
    def normed(x: Array) -> Array:
        return np.asarray(x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + _EPSILON))

    tokens = len(state)
    for layer in range(len(weights["q"])):
        w = {name: stack[layer] for name, stack in weights.items()}
        q, k, v = ((normed(state) @ w[name]).reshape(tokens, heads, -1) for name in "qkv")
        attention = np.exp(np.einsum("thd,shd->hts", q, k) / np.sqrt(q.shape[-1])) * np.tri(tokens)
        attention /= attention.sum(axis=-1, keepdims=True)
        state = state + np.einsum("hts,shd->thd", attention, v).reshape(tokens, -1) @ w["out"]
        gate, up = normed(state) @ w["gate"], normed(state) @ w["up"]
        state = state + (gate / (1 + np.exp(-gate)) * up) @ w["down"]
    return state
