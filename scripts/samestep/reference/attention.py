"""Self-attention, forward and backward. A planted fault replaces one of its methods."""

import math

import numpy as np

from samestep.network import layers
from samestep.reference.arithmetic import Array
from samestep.reference.passes import Own, Passed, affine


class Attention:
    """Inside, an activation is (window, head, place, feature)."""

    def positions(self, count: int) -> Array:
        return np.arange(count)

    def rotated(self, x: Array, layer: layers.Attention, direction: int = 1) -> Array:
        """Turns each feature of a head's first half together with its fellow in the second half."""
        if not layer.rotary:
            return x
        speeds = (layer.rotary ** (-np.arange(0, layer.head_width, 2) / layer.head_width)).astype(x.dtype)
        angles = direction * self.positions(x.shape[2]).astype(x.dtype)[:, None] * speeds
        (first, second), cos, sin = np.split(x, 2, axis=-1), np.cos(angles), np.sin(angles)
        return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)

    def key_head_of(self, layer: layers.Attention) -> Array:
        """Gives, for each query head, the key head that serves it."""
        return np.arange(layer.heads) // (layer.heads // layer.key_heads)

    def scale(self, layer: layers.Attention) -> float:
        return 1 / math.sqrt(layer.head_width)

    def mixed(self, query: Array, key: Array, value: Array, layer: layers.Attention, own: Own) -> tuple[Array, Array]:
        """Gives the mixed values, and each place's shares of attention."""
        scores = own.arithmetic.product(query, key.mT) * self.scale(layer)
        if layer.causal:
            scores += np.triu(np.full(scores.shape[-2:], -np.inf, scores.dtype), 1)
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        shares /= shares.sum(axis=-1, keepdims=True)
        return own.arithmetic.product(shares, value), shares

    def __call__(self, x: Array, layer: layers.Attention, own: Own) -> Passed:
        places, product, served_by = layer.input[0], own.arithmetic.product, self.key_head_of(layer)

        def apart(whole: Array) -> Array:
            heads = whole.reshape(len(whole) // layer.head_width, layer.head_width, -1, places)
            return np.ascontiguousarray(heads.transpose(2, 0, 3, 1))

        def joined(heads: Array) -> Array:
            return heads.transpose(1, 3, 0, 2).reshape(heads.shape[1] * layer.head_width, -1)

        def by_key_head(heads: Array) -> Array:
            return np.stack([heads[:, served_by == head].sum(axis=1) for head in range(layer.key_heads)], axis=1)

        projections = [affine(x, own, f"{part}.") for part in ("query", "key", "value")]
        query, key, value = (apart(projected) for projected, _ in projections)
        query, key, value = self.rotated(query, layer), self.rotated(key, layer)[:, served_by], value[:, served_by]
        mixed, shares = self.mixed(query, key, value, layer, own)
        y, output_backward = affine(joined(mixed), own, "output.")

        def backward(dy: Array) -> Array:
            d_mixed = apart(output_backward(dy))
            d_shares = product(d_mixed, value.mT)
            d_scores = self.scale(layer) * shares * (d_shares - (d_shares * shares).sum(axis=-1, keepdims=True))
            parts = (
                self.rotated(product(d_scores, key), layer, -1),
                self.rotated(by_key_head(product(d_scores.mT, query)), layer, -1),
                by_key_head(product(shares.mT, d_mixed)),
            )
            return np.sum([back(joined(part)) for (_, back), part in zip(projections, parts, strict=True)], axis=0)

        return y, backward
