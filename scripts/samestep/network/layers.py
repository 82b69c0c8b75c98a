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

    @property
    def form(self) -> str | None:
        """What a manifest must list besides its type, if anything."""
        return None


PlainType = Literal["relu", "tanh", "gelu", "gelu-tanh", "silu", "flatten"]
BranchesType = Literal["residual", "gated", "concat"]


class Plain(Base):
    type: PlainType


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
    groups: int = 1
    bias: bool = True

    @property
    def form(self) -> str | None:
        return "conv-groups" if self.groups > 1 else None

    @property
    def tensors(self) -> list[Tensor]:
        return _affine((self.output[0], self.input[0] // self.groups, self.kernel, self.kernel), self.bias)

    @property
    def flop(self) -> int:
        return 2 * self.input[0] // self.groups * self.kernel**2 * math.prod(self.output)

    @property
    def scratch(self) -> int:
        padded = self.input[0] * math.prod(side + 2 * self.padding for side in self.input[1:])
        return padded + (self.output[0] + self.input[0] * self.kernel**2) * math.prod(self.output[1:])


class Pool(Base):
    type: Literal["maxpool", "avgpool"]
    kernel: int  # 0: the whole image
    stride: int
    padding: int = 0

    @property
    def form(self) -> str | None:
        return "pool-stride" if self.padding or self.stride != self.kernel else None


class Upsample(Base):
    """Repeats each pixel, `stride` times along each side."""

    type: Literal["upsample"] = "upsample"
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


class RmsNorm(Base):
    type: Literal["rmsnorm"] = "rmsnorm"
    epsilon: float = 1e-5

    @property
    def tensors(self) -> list[Tensor]:
        return [Tensor("weight", self.input[-1:], 1)]


class Embedding(Base):
    type: Literal["embedding"] = "embedding"
    vocabulary: int
    positions: bool = True

    @property
    def form(self) -> str | None:
        return None if self.positions else "token-embedding"

    @property
    def tensors(self) -> list[Tensor]:
        token = Tensor("token", (self.vocabulary, self.output[1]))
        return [token, Tensor("position", self.output)] if self.positions else [token]


class Unembedding(Base):
    """A tied head: a dense layer with no bias, whose weight is the embedding's table of tokens."""

    type: Literal["unembedding"] = "unembedding"

    @property
    def flop(self) -> int:
        return 2 * self.input[-1] * math.prod(self.output)


class Attention(Base):
    """Self-attention."""

    type: Literal["attention"] = "attention"
    heads: int
    key_heads: int  # each serves so many query heads in a row
    head_width: int
    causal: bool = True
    rotary: float = 0  # the base of the rotary positions, or 0 for none
    bias: bool = True
    output_bias: bool = True

    @property
    def form(self) -> str | None:
        is_square = self.key_heads == self.heads and self.heads * self.head_width == self.input[1]
        is_usual = is_square and self.causal and not self.rotary and self.bias == self.output_bias
        return None if is_usual else "attention-forms"

    @property
    def tensors(self) -> list[Tensor]:
        width, queries, keys = self.input[1], self.heads * self.head_width, self.key_heads * self.head_width
        # Unless keys are rotated, their bias changes nothing. Adam would then train it on rounding alone.
        return [
            *_affine((queries, width), self.bias, "query."),
            *_affine((keys, width), self.bias and bool(self.rotary), "key."),
            *_affine((keys, width), self.bias, "value."),
            *_affine((width, queries), self.output_bias, "output."),
        ]

    @property
    def flop(self) -> int:
        places, width = self.input
        return 4 * places * self.head_width * (width * (self.heads + self.key_heads) + places * self.heads)

    @property
    def scratch(self) -> int:
        places, width = self.input
        return places * (width + self.heads * (4 * self.head_width + places))


class Branches(Base):
    """Two branches on one input, whose outputs are added, multiplied or joined."""

    type: BranchesType = "residual"
    body: tuple["Layer", ...]
    shortcut: tuple["Layer", ...] = ()


Norm = BatchNorm | LayerNorm | RmsNorm
Layer = Annotated[
    Plain | Dense | Conv | Pool | Upsample | Norm | Embedding | Unembedding | Attention | Branches,
    Field(discriminator="type"),
]


def walk(layers: Iterable[Layer]) -> Iterator[Layer]:
    """Yields every layer, those inside branches too, in the order of their tensors."""
    for layer in layers:
        yield layer
        if isinstance(layer, Branches):
            yield from walk(layer.body + layer.shortcut)
