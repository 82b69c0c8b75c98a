"""Each layer's forward pass, which also gives its backward pass.

Features lie on an activation's first axis and samples on its last, which keeps every copy and comparison contiguous.
In a sequence, each place of each window is a sample of its own; only the embedding and attention know better.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, ndtr

from samestep.network import layers
from samestep.reference.arithmetic import Arithmetic, Array


@dataclass
class Own:
    """One layer's part in one pass."""

    weights: dict[str, Array]
    arithmetic: Arithmetic
    training: bool
    deeper: bool  # whether any earlier layer needs the gradient of this one's input
    copies: int = 1  # how often each sample stands in the batch
    found: dict[str, Array] = field(default_factory=dict)  # each weight's gradient, and each statistic's next value


Backward = Callable[[Array], Any]  # from the gradient of a layer's output to that of its input
Passed = tuple[Array, Backward]


def taps(x: Array, layer: layers.Conv | layers.Pool) -> list[Array]:
    """For each position in the window, the view of what lies there in every window."""
    (rows, columns), step = layer.output[1:], layer.stride
    offsets = np.ndindex(layer.kernel, layer.kernel)
    return [x[:, row::step, column::step][:, :rows, :columns] for row, column in offsets]


def affine(x: Array, own: Own, prefix: str = "") -> Passed:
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
    return affine(x, own)


def _padded(x: Array, layer: layers.Conv | layers.Pool, value: float = 0) -> Array:
    margin = (layer.padding, layer.padding)
    return np.pad(x, ((0, 0), margin, margin, (0, 0)), constant_values=value) if layer.padding else x


def _unpadded(x: Array, layer: layers.Conv | layers.Pool) -> Array:
    pad, (rows, columns) = layer.padding, layer.input[1:]
    return x[:, pad : pad + rows, pad : pad + columns]


def conv(x: Array, layer: layers.Conv, own: Own) -> Passed:
    weight, bias, arithmetic = own.weights["weight"], own.weights.get("bias"), own.arithmetic
    padded = _padded(x, layer)
    unrolled = np.stack(taps(padded, layer), axis=1)
    patches = unrolled.reshape(layer.groups, weight[0].size, -1)
    filters = weight.reshape(layer.groups, -1, weight[0].size)

    def backward(dy: Array) -> Array | None:
        if bias is not None:
            own.found["bias"] = arithmetic.results(dy.reshape(len(dy), -1).sum(axis=1))
        dy = dy.reshape(*filters.shape[:2], -1)
        own.found["weight"] = arithmetic.product(dy, patches.mT).reshape(weight.shape)
        if not own.deeper:
            return None
        dx, d_unrolled = np.zeros_like(padded), arithmetic.product(filters.mT, dy).reshape(unrolled.shape)
        for tap, part in zip(taps(dx, layer), d_unrolled.swapaxes(0, 1), strict=True):
            tap += part
        return _unpadded(dx, layer)

    y = arithmetic.product(filters, patches).reshape(*layer.output, -1)
    return y if bias is None else arithmetic.results(y + bias[:, None, None, None]), backward


def pool_windows(x: Array, layer: layers.Pool) -> list[Array]:
    """Gives the taps of a max-pool, in whose padding nothing can win."""
    return taps(_padded(x, layer, -np.inf), layer)


def spread(parts: Iterable[Array], like: Array, layer: layers.Pool) -> Array:
    """Adds up a pool's gradient, from its part for each position in the window."""
    dx = _padded(np.zeros_like(like), layer)
    for tap, part in zip(taps(dx, layer), parts, strict=True):
        tap += part
    return _unpadded(dx, layer)


def maxpool(x: Array, layer: layers.Pool, _: Own) -> Passed:
    windows = pool_windows(x, layer)
    y = windows[0].copy()
    for tap in windows[1:]:
        np.maximum(y, tap, out=y)

    def parts(dy: Array) -> Iterator[Array]:
        unclaimed = np.ones(y.shape, bool)
        for tap in windows:  # of equal values, the first gets the gradient
            wins = (tap == y) & unclaimed
            unclaimed ^= wins
            yield dy * wins

    return y, lambda dy: spread(parts(dy), x, layer)


def avgpool(x: Array, layer: layers.Pool, _: Own) -> Passed:
    if not layer.kernel:
        area = math.prod(layer.input[1:])
        return x.mean(axis=(1, 2), keepdims=True), lambda dy: np.broadcast_to(dy / area, x.shape)
    area = layer.kernel**2
    return np.mean(taps(_padded(x, layer), layer), axis=0), lambda dy: spread([dy / area] * area, x, layer)


def upsample(x: Array, layer: layers.Upsample, _: Own) -> Passed:
    (channels, rows, columns), factor = layer.input, layer.stride
    y = x.repeat(factor, axis=1).repeat(factor, axis=2)
    return y, lambda dy: dy.reshape(channels, rows, factor, columns, factor, -1).sum(axis=(2, 4))


def relu(x: Array, *_: object) -> Passed:
    return np.maximum(x, 0), lambda dy: dy * (x > 0)


def tanh(x: Array, _: layers.Plain, own: Own) -> Passed:
    y = own.arithmetic.results(np.tanh(x))
    return y, lambda dy: dy * (1 - y * y)


def gelu(x: Array, _: layers.Plain, own: Own) -> Passed:
    below = ndtr(x)
    return own.arithmetic.results(x * below), lambda dy: dy * (below + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi))


def gelu_tanh(x: Array, _: layers.Plain, own: Own) -> Passed:
    scale, cubic = math.sqrt(2 / math.pi), 0.044715
    bent = np.tanh(scale * x * (1 + cubic * x * x))

    def backward(dy: Array) -> Array:
        return dy * (1 + bent + x * (1 - bent * bent) * scale * (1 + 3 * cubic * x * x)) / 2

    return own.arithmetic.results(x * (1 + bent) / 2), backward


def silu(x: Array, _: layers.Plain, own: Own) -> Passed:
    gate = expit(x)
    return own.arithmetic.results(x * gate), lambda dy: dy * gate * (1 + x * (1 - gate))


def flatten(x: Array, layer: layers.Plain, _: Own) -> Passed:
    return x.reshape(*layer.output, -1), lambda dy: dy.reshape(x.shape)


def _normalised(x: Array, axis: int, epsilon: float, own: Own, correction: float) -> Passed:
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


def rmsnorm(x: Array, layer: layers.RmsNorm, own: Own) -> Passed:
    weight, mean = own.weights["weight"][:, None], own.arithmetic.mean
    scale = 1 / np.sqrt(mean(x * x, 0) + layer.epsilon)
    unit = x * scale

    def backward(dy: Array) -> Array:
        own.found["weight"] = own.arithmetic.total(dy * unit, 1).ravel()
        dy = dy * weight
        return scale * (dy - unit * mean(dy * unit, 0))

    return own.arithmetic.results(unit * weight), backward


def batchnorm(x: Array, layer: layers.BatchNorm, own: Own, correction: int = 0) -> Passed:
    rows, (weight, bias, mean, variance) = x.reshape(len(x), -1), own.weights.values()
    if not own.training:
        scale = weight / np.sqrt(variance + layer.epsilon)
        y = own.arithmetic.results((rows - mean[:, None]) * scale[:, None] + bias[:, None])
        return y.reshape(x.shape), lambda _: None
    batch_mean = own.arithmetic.mean(rows, 1)
    batch_variance = own.arithmetic.total((rows - batch_mean) ** 2, 1) / (rows.shape[1] - 1 / own.copies)
    own.found["running_mean"] = mean + layer.momentum * (batch_mean.ravel() - mean)
    own.found["running_var"] = variance + layer.momentum * (batch_variance.ravel() - variance)
    y, backward = _normalised(rows, 1, layer.epsilon, own, correction / own.copies)
    return y.reshape(x.shape), lambda dy: backward(dy.reshape(rows.shape)).reshape(x.shape)


def embedding(x: Array, layer: layers.Embedding, own: Own) -> Passed:
    tokens, table = x.T.astype(int), own.weights["token"]

    def backward(dy: Array) -> None:
        d_table = own.found.setdefault("token", np.zeros_like(table))  # a tied head's part is there already
        np.add.at(d_table, tokens.ravel(), dy.T)
        own.found["position"] = dy.reshape(-1, *tokens.shape).sum(axis=1).T

    rows = table[tokens] + own.weights.get("position", 0)
    return np.ascontiguousarray(rows.reshape(tokens.size, -1).T), backward


def unembedding(x: Array, _: layers.Unembedding, own: Own) -> Passed:
    """`own` is the embedding's."""
    table, product = own.weights["token"], own.arithmetic.product

    def backward(dy: Array) -> Array:
        own.found["token"] = product(dy, x.T) + own.found.get("token", 0)
        return product(table.T, dy)

    return product(table, x), backward
