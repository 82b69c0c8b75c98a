"""Keras's layers with the rewrites that JAX's other wrappers get, on which XLA is faster on a CPU."""

from functools import reduce

import jax
import jax.numpy as jnp
import keras
from jax import Array

LARGEST_KERNEL = 5  # the sum has a term for each of a kernel's weights


class ShiftedConv(keras.layers.Conv2D):
    """Writes a convolution of one input channel as a weighted sum of shifted images. Its gradients stay XLA's."""

    def convolution_op(self, inputs: Array, kernel: keras.Variable) -> Array:
        usual, (side, _, channels, _) = super().convolution_op, kernel.shape
        if channels > 1 or side > LARGEST_KERNEL or self.strides != (1, 1):
            return usual(inputs, kernel)

        @jax.custom_vjp
        def weighted_shifts(x: Array, weight: Array) -> Array:
            margin = (side // 2,) * 2 if self.padding == "same" else (0, 0)
            x = jnp.pad(x, ((0, 0), margin, margin, (0, 0)))
            rows, columns = (length - side + 1 for length in x.shape[1:3])
            places = ((i, j) for i in range(side) for j in range(side))
            return reduce(jnp.add, (x[:, i : i + rows, j : j + columns] * weight[i, j, 0] for i, j in places))

        # In training the sum is stored, for the reason that ../jax/shifted.py gives.
        weighted_shifts.defvjp(
            lambda *operands: (jax.lax.optimization_barrier(weighted_shifts(*operands)), operands),
            lambda operands, gradient: jax.vjp(usual, *operands)[1](gradient),
        )
        return weighted_shifts(inputs, keras.ops.convert_to_tensor(kernel))


class ShiftedMaxPool(keras.layers.MaxPooling2D):
    def call(self, inputs: Array) -> Array:
        side, (batch, rows, columns, channels) = self.pool_size[0], self.compute_output_shape(inputs.shape)
        windows = inputs[:, : rows * side, : columns * side].reshape(batch, rows, side, columns, side, channels)
        return reduce(jnp.maximum, (windows[:, :, i, :, j] for i in range(side) for j in range(side)))
