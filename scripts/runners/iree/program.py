"""The step and the forward pass in JAX, which only traces them: each becomes a StableHLO module."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from samestep_kit import Layer, Setup


def convolve(layer: Layer, x: Array, kernel: Array) -> Array:
    strides, padding = [layer.stride] * 2, [(layer.padding, layer.padding)] * 2
    return lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def max_pool(layer: Layer, x: Array) -> Array:
    window = (1, layer.kernel, layer.kernel, 1)
    return lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID")


def convolve_by_patches(layer: Layer, x: Array, kernel: Array, training: bool) -> Array:
    """As one matrix product, whose gradient IREE compiles to faster code than that of a convolution.

    In inference, one input channel gives a weighted sum of shifted images instead, which needs no copy of them.
    """
    sides = (layer.padding, layer.padding)
    x = jnp.pad(x, ((0, 0), sides, sides, (0, 0)))
    _, rows, columns = layer.output
    offsets, stride = range(layer.kernel), layer.stride
    patches = [x[:, i::stride, j::stride][:, :rows, :columns] for i in offsets for j in offsets]
    if layer.input[0] == 1 and not training:
        return reduce(jnp.add, map(jnp.multiply, patches, kernel.reshape(len(patches), -1)))
    return jnp.concatenate(patches, -1) @ kernel.reshape(-1, kernel.shape[-1])


def max_pool_by_reshaping(layer: Layer, x: Array) -> Array:
    (channels, rows, columns), size = layer.output, layer.kernel
    return x[:, : rows * size, : columns * size].reshape(-1, rows, size, columns, size, channels).max((2, 4))


def logits(setup: Setup, params: Sequence[Array], x: Array) -> Array:
    """Images and kernels have their channels last."""
    pairs, rewritten = zip(params[::2], params[1::2], strict=True), setup.options.get("conv") == "shifted"
    conv = partial(convolve_by_patches, training=setup.task == "train") if rewritten else convolve
    for layer in setup.layers:
        match layer.type:
            case "dense" | "conv":
                kernel, bias = next(pairs)
                x = (x @ kernel if layer.type == "dense" else conv(layer, x, kernel)) + bias
            case "maxpool":
                x = max_pool_by_reshaping(layer, x) if rewritten else max_pool(layer, x)
            case "flatten":
                x = jnp.moveaxis(x, -1, 1).reshape(-1, *layer.output)
            case "relu":
                x = jax.nn.relu(x)
            case "tanh":
                x = jnp.tanh(x)
    return x


def stablehlo(setup: Setup, arrays: list[Any]) -> str:
    """A module whose `main` maps a batch's indices and `arrays` (images, labels, state) to the next state or logits."""
    (channels, *sides), count = setup.shape, len(setup.parameters)

    def take(array: Array, rows: Array) -> Array:
        if setup.shuffle:
            return array.at[rows].get(mode="promise_in_bounds")
        return lax.dynamic_slice_in_dim(array, rows[0], setup.batch)

    def infer(rows: Array, images: Array, labels: Array, *params: Array) -> Array:
        x = take(images, rows).reshape(-1, *sides, channels)
        return logits(setup, params, x)

    def train(rows: Array, images: Array, labels: Array, *state: Array) -> list[Array]:
        def loss(params: Sequence[Array]) -> Array:
            targets = jax.nn.one_hot(take(labels, rows), setup.classes)
            return -jnp.sum(targets * jax.nn.log_softmax(infer(rows, images, labels, *params))) / setup.batch

        params, velocity = state[:count], state[count:]
        moved = [setup.momentum * v + g for v, g in zip(velocity, jax.grad(loss)(params), strict=True)]
        return [p - setup.learning_rate * v for p, v in zip(params, moved, strict=True)] + moved

    shapes = [jax.ShapeDtypeStruct(tuple(array.shape), array.dtype) for array in arrays]
    traced = jax.jit(train if setup.task == "train" else infer, keep_unused=True)
    return traced.lower(jax.ShapeDtypeStruct((setup.batch,), jnp.int32), *shapes).as_text()
