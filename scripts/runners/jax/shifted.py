"""Two rewrites as element-wise work on shifted images, which XLA fuses with its neighbours.

On a CPU, XLA's own convolution is slow when there is a single input channel, and so is `lax.reduce_window`.
"""

from functools import partial, reduce

import jax
import jax.numpy as jnp
import network
from jax import Array

from samestep_kit import Layer, Setup

LARGEST_KERNEL = 5  # the sum has a term for each of a kernel's weights


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def weighted_shifts(layer: Layer, x: Array, weight: Array) -> Array:
    sides, (_, rows, columns), stride = (layer.padding,) * 2, layer.output, layer.stride
    x, offsets = jnp.pad(x, ((0, 0), sides, sides, (0, 0))).astype(jnp.float32), range(layer.kernel)
    terms = [x[:, i::stride, j::stride][:, :rows, :columns] * weight[i, j, 0] for i in offsets for j in offsets]
    return sum(terms[1:], terms[0]).astype(weight.dtype)


def forward(layer: Layer, x: Array, weight: Array) -> tuple[Array, tuple[Array, Array]]:
    """Stores the sum. Worked out twice, it may round in two ways, and a pool would no longer find its maximum."""
    return jax.lax.optimization_barrier(weighted_shifts(layer, x, weight)), (x, weight)


def backward(layer: Layer, inputs: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """Takes the gradients of XLA's convolution, which are faster than those of the sum."""
    return jax.vjp(partial(network.conv, layer), *inputs)[1](gradient)


weighted_shifts.defvjp(forward, backward)


def is_wanted(setup: Setup) -> bool:
    return setup.options.get("conv") == "shifted"


def suits(layer: Layer) -> bool:
    """Whether a convolution is faster as `weighted_shifts`."""
    return layer.input[0] == 1 and layer.kernel <= LARGEST_KERNEL


def conv(layer: Layer, x: Array, weight: Array, bias: Array | None = None) -> Array:
    if not suits(layer):
        return network.conv(layer, x, weight, bias)
    return network.add_bias(weighted_shifts(layer, x, weight.astype(x.dtype)), bias)


def max_pool(x: Array, size: int) -> Array:
    batch, rows, columns, channels = x.shape
    rows, columns = rows // size, columns // size
    x = x[:, : rows * size, : columns * size].reshape(batch, rows, size, columns, size, channels)
    return reduce(jnp.maximum, (x[:, :, i, :, j] for i in range(size) for j in range(size)))
