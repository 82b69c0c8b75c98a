"""The network as Equinox modules, each of which takes one sample, channels first."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import shifted
from jax import Array
from network import gelu

from samestep_kit import Layer

BATCH_AXIS = "batch"


class AtEachPlace(eqx.Module):
    layer: eqx.Module

    def __call__(self, x: Array, *, key: Array | None = None) -> Array:
        return jax.vmap(self.layer)(x)


class Embedding(eqx.Module):
    token: eqx.nn.Embedding
    position: eqx.nn.Embedding

    def __call__(self, tokens: Array, *, key: Array | None = None) -> Array:
        return jax.vmap(self.token)(tokens) + self.position.weight


class CausalAttention(eqx.Module):
    attention: eqx.nn.MultiheadAttention

    def __call__(self, x: Array, *, key: Array | None = None) -> Array:
        return self.attention(x, x, x, mask=jnp.tri(len(x), dtype=bool))


class InFloat32(eqx.nn.StatefulLayer):
    """Keeps batch norm's statistics in float32 under mixed precision."""

    norm: eqx.nn.BatchNorm

    def __call__(self, x: Array, state: Any, *, key: Array | None = None) -> tuple[Array, Any]:
        y, state = self.norm(x.astype(jnp.float32), state)
        return y.astype(x.dtype), state


class Residual(eqx.nn.StatefulLayer):
    body: eqx.nn.Sequential
    shortcut: eqx.nn.Sequential

    def is_stateful(self) -> bool:
        return self.body.is_stateful() or self.shortcut.is_stateful()

    def __call__(self, x: Array, state: Any = None, *, key: Array | None = None) -> Any:
        y, state = self.body(x, state)
        x, state = self.shortcut(x, state)
        return (y + x, state) if self.is_stateful() else y + x


class ShiftedConv(eqx.Module):
    conv: eqx.nn.Conv2d
    layer: Layer = eqx.field(static=True)

    def __call__(self, x: Array, *, key: Array | None = None) -> Array:
        y = shifted.weighted_shifts(self.layer, x.transpose(1, 2, 0)[None], self.conv.weight.transpose(2, 3, 1, 0))
        y = y[0].transpose(2, 0, 1)
        return y if self.conv.bias is None else y + self.conv.bias


def shifted_max_pool(x: Array, size: int) -> Array:
    return shifted.max_pool(x.transpose(1, 2, 0)[None], size)[0].transpose(2, 0, 1)


def module(layer: Layer, key: Array, shifts: bool) -> eqx.Module:
    width, bias = layer.input[-1], layer.bias
    on_last_axis = AtEachPlace if len(layer.input) == 2 else lambda flat: flat
    match layer.type:
        case "dense":
            return on_last_axis(eqx.nn.Linear(width, layer.output[-1], bias, key=key))
        case "conv":
            window = layer.kernel, layer.stride, layer.padding
            conv = eqx.nn.Conv2d(layer.input[0], layer.output[0], *window, use_bias=bias, key=key)
            return ShiftedConv(conv, layer) if shifts and shifted.suits(layer) else conv
        case "maxpool" if shifts:
            return eqx.nn.Lambda(partial(shifted_max_pool, size=layer.kernel))
        case "maxpool":
            return eqx.nn.MaxPool2d(layer.kernel, layer.stride)
        case "avgpool" if layer.kernel:
            return eqx.nn.AvgPool2d(layer.kernel, layer.stride)
        case "avgpool":
            return eqx.nn.Lambda(partial(jnp.mean, axis=(1, 2), keepdims=True))
        case "batchnorm":
            kept = 1 - layer.momentum
            return InFloat32(eqx.nn.BatchNorm(layer.input[0], BATCH_AXIS, layer.epsilon, momentum=kept, mode="batch"))
        case "layernorm":
            return on_last_axis(eqx.nn.LayerNorm(width, layer.epsilon, use_bias=bias))
        case "embedding":
            return Embedding(*(eqx.nn.Embedding(*slot.shape, key=key) for slot in layer.tensors))
        case "attention":
            biases = {"use_query_bias": bias, "use_value_bias": bias, "use_output_bias": bias}
            return CausalAttention(eqx.nn.MultiheadAttention(layer.heads, width, **biases, key=key))
        case "residual":
            return Residual(sequential(layer.body, key, shifts), sequential(layer.shortcut, key, shifts))
    return eqx.nn.Lambda({"relu": jax.nn.relu, "tanh": jnp.tanh, "gelu": gelu, "flatten": jnp.ravel}[layer.type])


def sequential(layers: Sequence[Layer], key: Array, shifts: bool) -> eqx.nn.Sequential:
    return eqx.nn.Sequential([module(layer, key, shifts) for layer in layers])
