"""Each layer's forward pass, which also gives its backward pass.

Features lie on an activation's first axis and samples on its last, which keeps every copy and comparison contiguous.
In a sequence, each place of each window is a sample of its own; only the embedding and attention know better.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtr

from samestep.network import layers
from samestep.reference.arithmetic import Arithmetic, Array


@dataclass
class Own:
    """One layer's part in one pass."""

    weights: dict[str, Array]
    arithmetic: Arithmetic
    training: bool
    deeper: bool  # whether any earlier layer needs the gradient of this one's input
    found: dict[str, Array] = field(default_factory=dict)  # each weight's gradient, and each statistic's next value


Backward = Callable[[Array], Any]  # from the gradient of a layer's output to that of its input
Passed = tuple[Array, Backward]


def taps(x: Array, layer: layers.Conv | layers.Pool) -> list[Array]:
    """For each position in the window, the view of what lies there in every window."""
    (rows, columns), step = layer.output[1:], layer.stride
    offsets = np.ndindex(layer.kernel, layer.kernel)
    return [x[:, row::step, column::step][:, :rows, :columns] for row, column in offsets]


def _affine(x: Array, own: Own, prefix: str = "") -> Passed:
    weight, bias, arithmetic = own.weights[f"{prefix}weight"], own.weights.get(f"{prefix}bias"), own.arithmetic
    matrix = weight.reshape(len(weight), -1)

    def backward(dy: Array) -> Array | None:
        own.found[f"{prefix}weight"] = arithmetic.product(dy, x.T).reshape(weight.shape)
        if bias is not None:
            own.found[f"{prefix}bias"] = arithmetic.results(dy.sum(axis=1))
        return arithmetic.product(matrix.T, dy) if own.deeper else None

    y = arithmetic.product(matrix, x)
    return y if bias is None else arithmetic.results(y + bias[:, None]), backward


def dense(x: Array, _: layers.Dense, own: Own) -> Passed:
    return _affine(x, own)


def conv(x: Array, layer: layers.Conv, own: Own) -> Passed:
    pad = layer.padding
    padded = np.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0))) if pad else x
    unrolled = np.stack(taps(padded, layer), axis=1)
    y, affine_backward = _affine(unrolled.reshape(len(x) * layer.kernel**2, -1), own)

    def backward(dy: Array) -> Array | None:
        if (d_unrolled := affine_backward(dy.reshape(len(dy), -1))) is None:
            return None
        dx = np.zeros_like(padded)
        for tap, part in zip(taps(dx, layer), d_unrolled.reshape(unrolled.shape).swapaxes(0, 1), strict=True):
            tap += part
        return dx[:, pad : pad + x.shape[1], pad : pad + x.shape[2]]

    return y.reshape(*layer.output, -1), backward


def maxpool(x: Array, layer: layers.Pool, _: Own) -> Passed:
    windows = taps(x, layer)
    y = windows[0].copy()
    for tap in windows[1:]:
        np.maximum(y, tap, out=y)

    def backward(dy: Array) -> Array:
        dx, unclaimed = np.zeros_like(x), np.ones(y.shape, bool)
        for tap, d_tap in zip(windows, taps(dx, layer), strict=True):  # of equal values, the first gets the gradient
            wins = (tap == y) & unclaimed
            unclaimed ^= wins
            np.multiply(dy, wins, out=d_tap)
        return dx

    return y, backward


def avgpool(x: Array, layer: layers.Pool, _: Own) -> Passed:
    if not layer.kernel:
        area = math.prod(layer.input[1:])
        return x.mean(axis=(1, 2), keepdims=True), lambda dy: np.broadcast_to(dy / area, x.shape)

    def backward(dy: Array) -> Array:
        dx = np.zeros_like(x)
        for d_tap in taps(dx, layer):
            d_tap[...] = dy / layer.kernel**2
        return dx

    return np.mean(taps(x, layer), axis=0), backward


def relu(x: Array, *_: object) -> Passed:
    return np.maximum(x, 0), lambda dy: dy * (x > 0)


def tanh(x: Array, _: layers.Plain, own: Own) -> Passed:
    y = own.arithmetic.results(np.tanh(x))
    return y, lambda dy: dy * (1 - y * y)


def gelu(x: Array, _: layers.Plain, own: Own) -> Passed:
    below = ndtr(x)
    return own.arithmetic.results(x * below), lambda dy: dy * (below + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi))


def flatten(x: Array, layer: layers.Plain, _: Own) -> Passed:
    return x.reshape(*layer.output, -1), lambda dy: dy.reshape(x.shape)


def _normalised(x: Array, axis: int, epsilon: float, own: Own, correction: int) -> Passed:
    """Normalises a matrix along one axis, then scales and shifts its rows."""
    count, weight = x.shape[axis] - correction, own.weights["weight"][:, None]
    total, mean = own.arithmetic.total, own.arithmetic.mean
    centred = x - mean(x, axis)
    scale = 1 / np.sqrt(total(centred * centred, axis) / count + epsilon)
    unit = centred * scale

    def backward(dy: Array) -> Array:
        own.found |= {"weight": total(dy * unit, 1).ravel(), "bias": total(dy, 1).ravel()}
        dy = dy * weight
        return scale * (dy - mean(dy, axis) - unit * (total(dy * unit, axis) / count))

    y = unit * weight
    return own.arithmetic.results(y + own.weights["bias"][:, None] if "bias" in own.weights else y), backward


def layernorm(x: Array, layer: layers.LayerNorm, own: Own, correction: int = 0) -> Passed:
    return _normalised(x, 0, layer.epsilon, own, correction)


def batchnorm(x: Array, layer: layers.BatchNorm, own: Own, correction: int = 0) -> Passed:
    rows, (weight, bias, mean, variance) = x.reshape(len(x), -1), own.weights.values()
    if not own.training:
        scale = weight / np.sqrt(variance + layer.epsilon)
        y = own.arithmetic.results((rows - mean[:, None]) * scale[:, None] + bias[:, None])
        return y.reshape(x.shape), lambda _: None
    batch_mean = own.arithmetic.mean(rows, 1)
    batch_variance = own.arithmetic.total((rows - batch_mean) ** 2, 1) / (rows.shape[1] - 1)
    own.found["running_mean"] = mean + layer.momentum * (batch_mean.ravel() - mean)
    own.found["running_var"] = variance + layer.momentum * (batch_variance.ravel() - variance)
    y, backward = _normalised(rows, 1, layer.epsilon, own, correction)
    return y.reshape(x.shape), lambda dy: backward(dy.reshape(rows.shape)).reshape(x.shape)


def embedding(x: Array, layer: layers.Embedding, own: Own) -> Passed:
    tokens, (table, position) = x.T.astype(int), own.weights.values()

    def backward(dy: Array) -> None:
        chosen = (tokens.ravel() == np.arange(layer.vocabulary)[:, None]).astype(dy.dtype)
        own.found |= {"token": chosen @ dy.T, "position": dy.reshape(-1, *tokens.shape).sum(axis=1).T}

    return np.ascontiguousarray((table[tokens] + position).reshape(tokens.size, -1).T), backward


def attention(x: Array, layer: layers.Attention, own: Own, causal: bool = True, scaled: bool = True) -> Passed:
    (places, width), product = layer.input, own.arithmetic.product
    scale = math.sqrt(layer.heads / width) if scaled else 1

    def apart(whole: Array) -> Array:
        """Gives (window, head, place, feature)."""
        return np.ascontiguousarray(whole.reshape(layer.heads, width // layer.heads, -1, places).transpose(2, 0, 3, 1))

    def joined(heads: Array) -> Array:
        return heads.transpose(1, 3, 0, 2).reshape(width, -1)

    projections = [_affine(x, own, f"{part}.") for part in ("query", "key", "value")]
    query, key, value = (apart(projected) for projected, _ in projections)
    scores = product(query, key.mT) * scale
    if causal:
        scores += np.triu(np.full((places, places), -np.inf, x.dtype), 1)
    shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
    shares /= shares.sum(axis=-1, keepdims=True)
    y, output_backward = _affine(joined(product(shares, value)), own, "output.")

    def backward(dy: Array) -> Array:
        d_mixed = apart(output_backward(dy))
        d_shares = product(d_mixed, value.mT)
        d_scores = scale * shares * (d_shares - (d_shares * shares).sum(axis=-1, keepdims=True))
        parts = (product(d_scores, key), product(d_scores.mT, query), product(shares.mT, d_mixed))
        return np.sum([back(joined(part)) for (_, back), part in zip(projections, parts, strict=True)], axis=0)

    return y, backward


Pass = Callable[[Array, Any, Own], Passed]
_ALL: tuple[Pass, ...] = (dense, conv, maxpool, avgpool, relu, tanh, gelu, flatten)
PASSES: dict[str, Pass] = {x.__name__: x for x in (*_ALL, layernorm, batchnorm, embedding, attention)}
