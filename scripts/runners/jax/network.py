"""The network as pure functions, channels last. Flax's and Equinox's runners share what they have no layer for."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from samestep_kit import Layer
from samestep_layout import flatten_transposes

Tensors = dict[int, Array]  # by their places in a weights file


def max_pool(x: Array, size: int) -> Array:
    window = (1, size, size, 1)
    return lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID")


def average_pool(x: Array, size: int) -> Array:
    window = (1, size, size, 1)
    return lax.reduce_window(x, 0.0, lax.add, window, window, "VALID") / size**2


def gelu(x: Array) -> Array:
    return jax.nn.gelu(x, approximate=False)


def weightless(layer: Layer, x: Array, transposes: bool) -> Array:
    """Applies an activation, a mean over the whole image, or `flatten`, which with `transposes` puts channels first."""
    if layer.type == "avgpool":
        return x.mean((1, 2), keepdims=True)
    if layer.type == "flatten":
        return (jnp.moveaxis(x, -1, 1) if transposes else x).reshape(len(x), -1)
    return {"relu": jax.nn.relu, "tanh": jnp.tanh, "gelu": gelu}[layer.type](x)


def add_bias(x: Array, bias: Array | None) -> Array:
    return x if bias is None else x + bias.astype(x.dtype)


def dense(x: Array, weight: Array, bias: Array | None = None) -> Array:
    """Multiplies all places of all sequences as one matrix, for whose gradient XLA makes faster code on a CPU."""
    return add_bias(x.reshape(-1, len(weight)) @ weight.astype(x.dtype), bias).reshape(*x.shape[:-1], -1)


def conv(layer: Layer, x: Array, weight: Array, bias: Array | None = None) -> Array:
    strides, padding, axes = [layer.stride] * 2, [(layer.padding, layer.padding)] * 2, ("NHWC", "HWIO", "NHWC")
    return add_bias(lax.conv_general_dilated(x, weight.astype(x.dtype), strides, padding, dimension_numbers=axes), bias)


class Kernels(NamedTuple):
    """The operations for which `shifted` has rewrites."""

    conv: Callable[..., Array] = conv
    max_pool: Callable[[Array, int], Array] = max_pool


def attention(layer: Layer, x: Array, own: dict[str, Array]) -> Array:
    def project(name: str, x: Array) -> Array:
        return dense(x, own[f"{name}.weight"], own.get(f"{name}.bias"))

    query, key, value = (project(name, x).reshape(*x.shape[:2], layer.heads, -1) for name in ("query", "key", "value"))
    return project("output", jax.nn.dot_product_attention(query, key, value, is_causal=True).reshape(x.shape))


def normalise(layer: Layer, x: Array, mean: Array, variance: Array, own: dict[str, Array]) -> Array:
    scaled = (x - mean) * (lax.rsqrt(variance + layer.epsilon) * own["weight"])
    return add_bias(scaled, own.get("bias")).astype(x.dtype)


def moments(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """Gives the mean and the biased variance, in float32."""
    x = x.astype(jnp.float32)
    mean = x.mean(axes, keepdims=True)
    return mean, jnp.square(x - mean).mean(axes, keepdims=True)


def predict(
    network: Sequence[Layer], tensors: Tensors, x: Array, dtype: DTypeLike, training: bool, kernels: Kernels
) -> tuple[Array, Tensors]:
    """Gives the logits, computed in `dtype`, and in training the next running statistics."""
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
                case "maxpool":
                    x = kernels.max_pool(x, layer.kernel)
                case "avgpool" if layer.kernel:
                    x = average_pool(x, layer.kernel)
                case "batchnorm":
                    x = batch_norm(layer, x, own)
                case "layernorm":
                    x = normalise(layer, x, *moments(x, (-1,)), own)
                case "embedding":
                    x = (own["token"][x] + own["position"]).astype(dtype)
                case "attention":
                    x = attention(layer, x, own)
                case "residual":
                    x = apply(layer.body, x) + apply(layer.shortcut, x)
                case _:
                    x = weightless(layer, x, flatten_transposes(network))
        return x

    return apply(network, x), running


def cross_entropy(logits: Array, labels: Array) -> Array:
    log_probabilities = jax.nn.log_softmax(logits.astype(jnp.float32))
    return -(log_probabilities * jax.nn.one_hot(labels, logits.shape[-1])).sum(-1).mean()
