"""The network as pure functions, channels last. Flax's and Equinox's runners share what they have no layer for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from samestep_kit import Layer, walk
from samestep_layout import flatten_transposes

Tensors = dict[int, Array]  # by their places in a weights file


def _pool(
    x: Array, start: float, combine: Callable[[Array, Array], Array], size: int, stride: int, padding: int
) -> Array:
    margins = [(0, 0), (padding, padding), (padding, padding), (0, 0)]
    return lax.reduce_window(x, start, combine, (1, size, size, 1), (1, stride or size, stride or size, 1), margins)


def max_pool(x: Array, size: int, stride: int = 0, padding: int = 0) -> Array:
    return _pool(x, -jnp.inf, lax.max, size, stride, padding)


def average_pool(x: Array, size: int, stride: int = 0, padding: int = 0) -> Array:
    return _pool(x, 0.0, lax.add, size, stride, padding) / size**2


def gelu(x: Array) -> Array:
    return jax.nn.gelu(x, approximate=False)


def weightless(layer: Layer, x: Array, transposes: bool) -> Array:
    """Applies an activation, a mean over the whole image, or `flatten`, which with `transposes` puts channels first."""
    if layer.type == "avgpool":
        return x.mean((1, 2), keepdims=True)
    if layer.type == "flatten":
        return (jnp.moveaxis(x, -1, 1) if transposes else x).reshape(len(x), -1)
    activations = {"relu": jax.nn.relu, "tanh": jnp.tanh, "gelu": gelu, "gelu-tanh": jax.nn.gelu, "silu": jax.nn.silu}
    return activations[layer.type](x)


def add_bias(x: Array, bias: Array | None) -> Array:
    return x if bias is None else x + bias.astype(x.dtype)


def dense(x: Array, weight: Array, bias: Array | None = None) -> Array:
    """Multiplies all places of all sequences as one matrix, for whose gradient XLA makes faster code on a CPU."""
    return add_bias(x.reshape(-1, len(weight)) @ weight.astype(x.dtype), bias).reshape(*x.shape[:-1], -1)


def conv(layer: Layer, x: Array, weight: Array, bias: Array | None = None) -> Array:
    strides, padding, axes = [layer.stride] * 2, [(layer.padding, layer.padding)] * 2, ("NHWC", "HWIO", "NHWC")
    y = lax.conv_general_dilated(x, weight.astype(x.dtype), strides, padding, None, None, axes, layer.groups)
    return add_bias(y, bias)


class Kernels(NamedTuple):
    """The operations for which `shifted` has rewrites."""

    conv: Callable[..., Array] = conv
    max_pool: Callable[[Array, int], Array] = max_pool


@dataclass
class Cache:
    """Each attention layer's keys and values, by the index of its first tensor; and where the new tokens begin."""

    entries: dict[int, tuple[Array, Array]]
    position: Array

    @staticmethod
    def empty(network: Sequence[Layer], batch: int, dtype: DTypeLike) -> dict[int, tuple[Array, Array]]:
        attending = (layer for layer in walk(network) if layer.type == "attention")
        shapes = {x.tensors[0].index: (batch, x.input[0], x.key_heads, x.head_width) for x in attending}
        return {index: (jnp.zeros(shape, dtype), jnp.zeros(shape, dtype)) for index, shape in shapes.items()}


def rows_at(table: ArrayLike, count: int, cache: Cache | None) -> Array:
    """Gives the rows of a table by place that belong to this call's tokens."""
    return lax.dynamic_slice_in_dim(table, cache.position, count) if cache else jnp.asarray(table)


def rotate(layer: Layer, x: Array, cache: Cache | None) -> Array:
    cos, sin = (rows_at(table, x.shape[1], cache)[:, None] for table in layer.rotations())
    first, second = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(x.dtype)


def attention(layer: Layer, x: Array, own: dict[str, Array], cache: Cache | None) -> Array:
    def project(name: str, x: Array) -> Array:
        return dense(x, own[f"{name}.weight"], own.get(f"{name}.bias"))

    batch, places, _ = x.shape
    query, key, value = (
        project(name, x).reshape(batch, places, -1, layer.head_width) for name in ("query", "key", "value")
    )
    if layer.rotary:
        query, key = rotate(layer, query, cache), rotate(layer, key, cache)
    if cache:
        index = layer.tensors[0].index
        stored = zip(cache.entries[index], (key, value), strict=True)
        key, value = (lax.dynamic_update_slice_in_dim(old, new, cache.position, axis=1) for old, new in stored)
        cache.entries[index] = key, value
        visible = jnp.arange(key.shape[1]) <= cache.position + jnp.arange(places)[:, None]
        mixed = jax.nn.dot_product_attention(query, key, value, mask=visible[None, None])
    else:
        mixed = jax.nn.dot_product_attention(query, key, value, is_causal=layer.causal)
    return project("output", mixed.reshape(batch, places, -1))


def normalise(layer: Layer, x: Array, mean: Array, variance: Array, own: dict[str, Array]) -> Array:
    scaled = (x - mean) * (lax.rsqrt(variance + layer.epsilon) * own["weight"])
    return add_bias(scaled, own.get("bias")).astype(x.dtype)


def moments(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """Gives the mean and the biased variance, in float32."""
    x = x.astype(jnp.float32)
    mean = x.mean(axes, keepdims=True)
    return mean, jnp.square(x - mean).mean(axes, keepdims=True)


def predict(
    network: Sequence[Layer],
    tensors: Tensors,
    x: Array,
    dtype: DTypeLike,
    training: bool,
    kernels: Kernels,
    cache: Cache | None = None,
) -> tuple[Array, Tensors]:
    """Gives the logits, computed in `dtype`, and in training the next running statistics.

    With a cache, it adds to that, and gives only the last place's logits.
    """
    running: Tensors = {}

    def batch_norm(layer: Layer, x: Array, own: dict[str, Array]) -> Array:
        if not training:
            return normalise(layer, x, own["running_mean"], own["running_var"], own)
        mean, variance = moments(x, tuple(range(x.ndim - 1)))
        count = x.size // x.shape[-1]
        for slot, seen in zip(layer.tensors[2:], (mean, variance * count / (count - 1)), strict=True):
            running[slot.index] = (1 - layer.momentum) * own[slot.name] + layer.momentum * seen.ravel()
        return normalise(layer, x, mean, variance, own)

    def apply(layers: Sequence[Layer], x: Array) -> Array:
        for layer in layers:
            own = {slot.name: tensors[slot.index] for slot in layer.tensors}
            match layer.type:
                case "dense":
                    x = dense(x, **own)
                case "conv":
                    x = kernels.conv(layer, x, **own)
                case "maxpool" if layer.padding or layer.stride != layer.kernel:
                    x = max_pool(x, layer.kernel, layer.stride, layer.padding)
                case "maxpool":
                    x = kernels.max_pool(x, layer.kernel)
                case "avgpool" if layer.kernel:
                    x = average_pool(x, layer.kernel, layer.stride, layer.padding)
                case "upsample":
                    x = x.repeat(layer.stride, axis=1).repeat(layer.stride, axis=2)
                case "batchnorm":
                    x = batch_norm(layer, x, own)
                case "layernorm":
                    x = normalise(layer, x, *moments(x, (-1,)), own)
                case "rmsnorm":
                    x = normalise(
                        layer, x, jnp.zeros(()), jnp.square(x.astype(jnp.float32)).mean(-1, keepdims=True), own
                    )
                case "embedding" if "position" in own:
                    x = (own["token"][x] + rows_at(own["position"], x.shape[1], cache)).astype(dtype)
                case "embedding":
                    x = own["token"][x].astype(dtype)
                case "unembedding":
                    x = jnp.einsum("bpw,vw->bpv", x, tensors[0].astype(x.dtype))
                case "attention":
                    x = attention(layer, x, own, cache)
                case "residual":
                    x = apply(layer.body, x) + apply(layer.shortcut, x)
                case "gated":
                    x = apply(layer.body, x) * apply(layer.shortcut, x)
                case "concat":
                    x = jnp.concatenate([apply(layer.body, x), apply(layer.shortcut, x)], axis=-1)
                case _:
                    x = weightless(layer, x, flatten_transposes(network))
        return x

    if cache:
        return apply(network[-1:], apply(network[:-1], x)[:, -1:])[:, 0], running
    return apply(network, x), running


def cross_entropy(logits: Array, labels: Array) -> Array:
    log_probabilities = jax.nn.log_softmax(logits.astype(jnp.float32))
    return -(log_probabilities * jax.nn.one_hot(labels, logits.shape[-1])).sum(-1).mean()
