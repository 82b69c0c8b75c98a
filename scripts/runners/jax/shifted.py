"""A convolution of one input channel as a weighted sum of shifted images, which XLA fuses with ReLU and pooling.

On a CPU, XLA's own convolution is slow when there is a single input channel.
"""

from functools import partial

import jax
import jax.numpy as jnp
import network
from jax import Array

from samestep_kit import Layer

LARGEST_KERNEL = 5  # the sum has a term for each of a kernel's weights


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def weighted_shifts(layer: Layer, x: Array, weight: Array) -> Array:
    sides, (_, rows, columns), stride = (layer.padding,) * 2, layer.output, layer.stride
    x, offsets = jnp.pad(x, ((0, 0), sides, sides, (0, 0))).astype(jnp.float32), range(layer.kernel)
    terms = [x[:, i::stride, j::stride][:, :rows, :columns] * weight[i, j, 0] for i in offsets for j in offsets]
    return sum(terms[1:], terms[0]).astype(weight.dtype)


def forward(layer: Layer, x: Array, weight: Array) -> tuple[Array, tuple[Array, Array]]:
    return weighted_shifts(layer, x, weight), (x, weight)


def backward(layer: Layer, inputs: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """Takes the gradients of XLA's convolution, which are faster than those of the sum."""
    return jax.vjp(partial(network.conv, layer), *inputs)[1](gradient)


weighted_shifts.defvjp(forward, backward)


def conv(layer: Layer, x: Array, weight: Array, bias: Array | None = None) -> Array:
    if layer.input[0] > 1 or layer.kernel > LARGEST_KERNEL:
        return network.conv(layer, x, weight, bias)
    return network.add_bias(weighted_shifts(layer, x, weight.astype(x.dtype)), bias)
