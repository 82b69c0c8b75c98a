"""Layers with every shape worked out: their tensors and their arithmetic. docs/protocol.md defines each.

A shape is that of one sample: (channels, rows, columns), (places, width) or (width,).
"""

import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from samestep.schema import Frozen

Shape = tuple[int, ...]


class Tensor(NamedTuple):
    name: str
    shape: Shape
    centre: float = 0  # of its initial values
    trained: bool = True

    @property
    def decays(self) -> bool:
        return len(self.shape) > 1


def _affine(shape: Shape, bias: bool, prefix: str = "") -> list[Tensor]:
    return [Tensor(f"{prefix}weight", shape), *([Tensor(f"{prefix}bias", shape[:1])] if bias else [])]


class Base(Frozen):
    input: Shape
    output: Shape

    @property
    def tensors(self) -> list[Tensor]:
        return []

    @property
    def flop(self) -> int:
        """The arithmetic of its matrix products, forward, for one sample."""
        return 0

    @property
    def scratch(self) -> int:
        """How many values the reference keeps for one sample."""
        return math.prod(self.output)


class Plain(Base):
    type: Literal["relu", "tanh", "gelu", "flatten"]


class Dense(Base):
    type: Literal["dense"] = "dense"
    bias: bool = True

    @property
    def tensors(self) -> list[Tensor]:
        return _affine((self.output[-1], self.input[-1]), self.bias)

    @property
    def flop(self) -> int:
        return 2 * self.input[-1] * math.prod(self.output)


class Conv(Base):
    type: Literal["conv"] = "conv"
    kernel: int
    stride: int
    padding: int
    bias: bool = True

    @property
    def tensors(self) -> list[Tensor]:
        return _affine((self.output[0], self.input[0], self.kernel, self.kernel), self.bias)

    @property
    def flop(self) -> int:
        return 2 * self.input[0] * self.kernel**2 * math.prod(self.output)

    @property
    def scratch(self) -> int:
        padded = self.input[0] * math.prod(side + 2 * self.padding for side in self.input[1:])
        return padded + (self.output[0] + self.input[0] * self.kernel**2) * math.prod(self.output[1:])


class Pool(Base):
    type: Literal["maxpool", "avgpool"]
    kernel: int  # 0: the whole image
    stride: int


class BatchNorm(Base):
    type: Literal["batchnorm"] = "batchnorm"
    epsilon: float = 1e-5
    momentum: float = 0.1

    @property
    def tensors(self) -> list[Tensor]:
        shape = self.input[:1]
        statistics = [Tensor("running_mean", shape, trained=False), Tensor("running_var", shape, 1, trained=False)]
        return [Tensor("weight", shape, 1), Tensor("bias", shape), *statistics]


class LayerNorm(Base):
    type: Literal["layernorm"] = "layernorm"
    epsilon: float = 1e-5
    bias: bool = True

    @property
    def tensors(self) -> list[Tensor]:
        return [Tensor("weight", self.input[-1:], 1), *([Tensor("bias", self.input[-1:])] if self.bias else [])]


class Embedding(Base):
    type: Literal["embedding"] = "embedding"
    vocabulary: int

    @property
    def tensors(self) -> list[Tensor]:
        return [Tensor("token", (self.vocabulary, self.output[1])), Tensor("position", self.output)]


class Attention(Base):
    """Causal self-attention. Keys have no bias: its true gradient is zero, so Adam would train it on rounding."""

    type: Literal["attention"] = "attention"
    heads: int
    bias: bool = True

    @property
    def tensors(self) -> list[Tensor]:
        square, parts = (self.input[1],) * 2, ("query", "key", "value", "output")
        return [tensor for part in parts for tensor in _affine(square, self.bias and part != "key", f"{part}.")]

    @property
    def flop(self) -> int:
        places, width = self.input
        return 2 * places * width * (4 * width + 2 * places)

    @property
    def scratch(self) -> int:
        places, width = self.input
        return places * (5 * width + self.heads * places)


class Residual(Base):
    type: Literal["residual"] = "residual"
    body: tuple["Layer", ...]
    shortcut: tuple["Layer", ...] = ()


Layer = Annotated[
    Plain | Dense | Conv | Pool | BatchNorm | LayerNorm | Embedding | Attention | Residual, Field(discriminator="type")
]


def walk(layers: Iterable[Layer]) -> Iterator[Layer]:
    """Yields every layer, those inside a residual too, in the order of their tensors."""
    for layer in layers:
        yield layer
        if isinstance(layer, Residual):
            yield from walk(layer.body + layer.shortcut)
