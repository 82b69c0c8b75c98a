"""What the harness asks of a runner: the data, the network and its training. `samestep_kit` exports these names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]


@dataclass(frozen=True)
class Slot:
    """One tensor of a layer."""

    name: str  # within its layer, such as `weight`, `running_var` or `query.bias`
    shape: tuple[int, ...]
    index: int  # its place among the weights that `load` takes and `save` gives
    trained: bool = True  # false for running statistics
    decays: bool = False  # AdamW's weight decay applies to it


@dataclass(frozen=True)
class Layer:
    """A layer, with its shapes for one sample. A field that does not concern its type is zero or empty."""

    type: str
    input: tuple[int, ...]
    output: tuple[int, ...]
    kernel: int = 0
    stride: int = 0
    padding: int = 0
    bias: bool = False
    heads: int = 0
    vocabulary: int = 0
    epsilon: float = 0
    momentum: float = 0  # the batch's share in batch norm's running statistics
    body: tuple[Layer, ...] = ()
    shortcut: tuple[Layer, ...] = ()
    tensors: tuple[Slot, ...] = ()
    groups: int = 0
    key_heads: int = 0
    head_width: int = 0
    causal: bool = False
    rotary: float = 0  # the base of attention's rotary positions, or 0 for none

    def has(self, tensor: str) -> bool:
        return any(slot.name == tensor for slot in self.tensors)

    def rotations(self) -> tuple[Floats, Floats]:
        """Gives the cosines and sines of the rotary positions, as (place, half a head's width)."""
        speeds = self.rotary ** (-np.arange(0, self.head_width, 2) / self.head_width)
        angles = np.arange(self.input[0])[:, None] * speeds
        return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


@dataclass(frozen=True)
class Optimizer:
    """`sgd`, with `Setup.momentum`; or `adamw`, with these."""

    name: str = "sgd"
    betas: tuple[float, float] = (0, 0)
    epsilon: float = 0
    weight_decay: float = 0


def walk(layers: Iterable[Layer]) -> Iterator[Layer]:
    """Yields every layer, those inside branches too, in the order of their tensors."""
    for layer in layers:
        yield layer
        yield from walk(layer.body + layer.shortcut)


@dataclass(frozen=True)
class Setup:
    runner: str
    options: dict[str, str]
    device: str
    precision: str
    threads: int
    task: str
    batch: int
    batch_varies: bool
    shuffle: bool
    learning_rate: float
    momentum: float
    images: NDArray[Any]  # float32 pixels; for text, each window's int32 tokens
    labels: Indices  # one for each image; for text, the next token at each place of each window
    shape: tuple[int, ...]
    classes: int
    layers: list[Layer]
    parameters: list[tuple[int, ...]]
    optimizer: Optimizer = Optimizer()
    context: int = 0  # the length of a window of text; 0 for images
    prompt: int = 0  # for `generate`: how many of those tokens are given
    checkpoint: str | None = None  # the folder that the weights come from, if they are a checkpoint's

    @property
    def tensors(self) -> list[Slot]:
        """All tensors, in the order of `parameters`."""
        return [slot for layer in walk(self.layers) for slot in layer.tensors]

    def rows(self, batch: Indices) -> Indices | slice:
        """What to index the data set with: a slice, and so no copy, unless batches are shuffled."""
        return batch if self.shuffle else slice(int(batch[0]), int(batch[0]) + len(batch))


def _known(kind: Any, message: dict[str, Any]) -> dict[str, Any]:
    """The message's values for the fields of a class, with lists as tuples."""
    given = {field.name: message[field.name] for field in fields(kind) if field.name in message}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}


def _read_layer(message: dict[str, Any]) -> Layer:
    inner: dict[str, Any] = {part: tuple(map(_read_layer, message.get(part, ()))) for part in ("body", "shortcut")}
    inner["tensors"] = tuple(Slot(**_known(Slot, slot)) for slot in message["tensors"])
    return Layer(**_known(Layer, message) | inner)


def read_setup(request: dict[str, Any]) -> Setup:
    images = np.fromfile(request["images"], "<f4").reshape(request["count"], *request["shape"])
    labels, text = np.fromfile(request["labels"], "<i4"), request["context"]
    read: dict[str, Any] = {
        "images": images.astype(np.int32) if text else images,
        "labels": labels.reshape(images.shape) if text else labels,
        "layers": list(map(_read_layer, request["layers"])),
        "parameters": [tuple(shape) for shape in request["parameters"]],
        "optimizer": Optimizer(**_known(Optimizer, request["optimizer"])),
    }
    return Setup(**_known(Setup, request) | read)
