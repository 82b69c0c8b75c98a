"""Converts weights for frameworks that keep channels last, so that their steps need no transposition."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from samestep_kit import Floats, Layer, Slot, walk

_ACTIVATIONS = ("relu", "tanh", "gelu", "gelu-tanh", "silu")


def _readers(layers: Sequence[Layer]) -> Iterator[tuple[Layer, Layer | None]]:
    """Yields each flatten that reorders an image, with the first layer after it that is no activation."""
    for at, layer in enumerate(layers):
        yield from _readers(layer.body)
        yield from _readers(layer.shortcut)
        if layer.type == "flatten" and 1 < layer.input[0] < math.prod(layer.input):
            yield layer, next((x for x in layers[at + 1 :] if x.type not in _ACTIVATIONS), None)


def flatten_transposes(layers: Sequence[Layer]) -> bool:
    """Whether `flatten` must put channels first. If only dense layers read it, their weights are reordered instead."""
    return any(reader is None or reader.type != "dense" for _, reader in _readers(layers))


def _kernels(layers: Sequence[Layer]) -> Iterator[tuple[Slot, tuple[int, ...]]]:
    """Yields each weight of a product, with its shape as (out, channel, row, column)."""
    readers = () if flatten_transposes(layers) else _readers(layers)
    images = {reader: flatten.input for flatten, reader in readers}
    for layer in walk(layers):
        for slot in layer.tensors:
            if layer.type == "conv" and len(slot.shape) == 4:
                yield slot, slot.shape
            elif layer.type in ("dense", "attention") and len(slot.shape) == 2:
                yield slot, (slot.shape[0], *images.get(layer, (slot.shape[1], 1, 1)))


def to_channels_last(layers: Sequence[Layer], weights: list[Floats]) -> list[Floats]:
    """Gives (row, column, in, out) for `conv`, and (in, out) for the matrices of `dense` and `attention`."""
    converted = list(weights)
    for slot, shape in _kernels(layers):
        kernel = np.ascontiguousarray(weights[slot.index].reshape(shape).transpose(2, 3, 1, 0))
        converted[slot.index] = kernel if len(slot.shape) == 4 else kernel.reshape(-1, shape[0])
    return converted


def from_channels_last(layers: Sequence[Layer], weights: Iterable[ArrayLike]) -> list[Floats]:
    """Undoes `to_channels_last`."""
    converted = [np.asarray(tensor, np.float32) for tensor in weights]
    for slot, (out, channels, rows, columns) in _kernels(layers):
        kernel = converted[slot.index].reshape(rows, columns, channels, out).transpose(3, 2, 0, 1)
        converted[slot.index] = kernel.reshape(slot.shape)
    return converted
