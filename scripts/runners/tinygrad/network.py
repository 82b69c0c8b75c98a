"""Builds the network from tinygrad.nn and the methods of Tensor."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import cast

import releases
from tinygrad import Tensor, nn
from tinygrad.uop.ops import UOp

from samestep_kit import Layer

Module = Callable[[Tensor], Tensor]


@dataclass
class Style:
    """What all layers of a network share."""

    dtype: str
    contiguous: bool  # whether GELU's result is stored; fused into the next product, it is worked out for every output
    cached_batch: int  # for generating: the batch for which keys and values are kept; else 0
    position: int | UOp = 0  # where in the sequence a call's tokens begin
    table: Tensor | None = None  # the embedding's

    def rows_of(self, table: Tensor, count: int) -> Tensor:
        """Gives the rows of a table by place that belong to this call's tokens."""
        return table[self.position : self.position + count] if self.cached_batch else table


class Product:
    """A dense layer or convolution that computes in `dtype`, with gradients that flow back to its float32 weights."""

    def __init__(self, layer: nn.Linear | nn.Conv2d, dtype: str) -> None:
        self.layer, self.dtype = layer, dtype

    def __call__(self, x: Tensor) -> Tensor:
        layer = copy(self.layer)
        layer.weight = layer.weight.cast(self.dtype)
        if layer.bias is not None:
            layer.bias = layer.bias.cast(self.dtype)
        return layer(x.cast(self.dtype))


class BatchNorm(nn.BatchNorm):
    def __call__(self, x: Tensor) -> Tensor:
        return super().__call__(x.float()).cast(x.dtype)


class LayerNorm(nn.LayerNorm):
    """Allows a weight without a bias, which nn.LayerNorm would ignore."""

    def __init__(self, layer: Layer) -> None:
        super().__init__(layer.input[-1], layer.epsilon)
        if not layer.bias:
            self.bias = None

    def __call__(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return x.float().layernorm(eps=self.eps) * self.weight
        return super().__call__(x.float())


class Embedding:
    def __init__(self, layer: Layer, style: Style) -> None:
        context, width = layer.output
        self.token = nn.Embedding(layer.vocabulary, width)
        self.position = nn.Embedding(context, width) if layer.has("position") else None
        self.rows_of, style.table = style.rows_of, self.token.weight

    def __call__(self, tokens: Tensor) -> Tensor:
        x = self.token(tokens)
        return x + self.rows_of(self.position.weight, tokens.shape[1]) if self.position else x


def rotation(layer: Layer, style: Style) -> Module:
    """Its tables are in a closure, where tinygrad does not take them for weights."""
    tables = [Tensor(table).realize() for table in layer.rotations()]

    def rotate(x: Tensor) -> Tensor:
        (first, second), (cos, sin) = x.chunk(2, -1), (style.rows_of(table, x.shape[2]) for table in tables)
        return (first * cos - second * sin).cat(second * cos + first * sin, dim=-1).cast(x.dtype)

    return rotate


def cached_attention(layer: Layer, style: Style) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    shape = (2, style.cached_batch, layer.key_heads, layer.input[0], layer.head_width)
    cache = Tensor.zeros(shape, dtype=style.dtype).contiguous().realize()

    def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        start, places = style.position, query.shape[2]
        cache[:, :, :, start : start + places].assign(key.stack(value)).realize()
        if places == 1:  # a prompt sees only itself
            key, value = (cache[part, :, :, : start + 1] for part in range(2))
        return query.scaled_dot_product_attention(key, value, is_causal=places > 1, enable_gqa=True)

    return attend


class Attention:
    def __init__(self, layer: Layer, style: Style) -> None:
        width, queries, keys = layer.input[-1], layer.heads * layer.head_width, layer.key_heads * layer.head_width
        sizes = {"query": (width, queries), "key": (width, keys), "value": (width, keys), "output": (queries, width)}
        self.query, self.key, self.value, self.output = (
            Product(nn.Linear(*size, layer.has(f"{name}.bias")), style.dtype) for name, size in sizes.items()
        )
        self.head_width, self.rotate = layer.head_width, rotation(layer, style) if layer.rotary else None
        grouping = {"enable_gqa": True} if layer.key_heads < layer.heads else {}
        self.attend: Callable[[Tensor, Tensor, Tensor], Tensor]
        if style.cached_batch:
            self.attend = cached_attention(layer, style)
        else:
            self.attend = partial(Tensor.scaled_dot_product_attention, is_causal=layer.causal, **grouping)

    def __call__(self, x: Tensor) -> Tensor:
        projections = self.query, self.key, self.value
        q, k, v = (project(x).unflatten(-1, (-1, self.head_width)).transpose(1, 2) for project in projections)
        if self.rotate:
            q, k = self.rotate(q), self.rotate(k)
        return self.output(self.attend(q, k, v).transpose(1, 2).flatten(2))


class Branches:
    def __init__(self, layer: Layer, style: Style) -> None:
        self.type, self.axis = layer.type, 1 if len(layer.output) == 3 else -1
        self.body, self.shortcut = sequence(layer.body, style), sequence(layer.shortcut, style)
        self.stored = bool(style.cached_batch)  # as in tinygrad's own language models

    def __call__(self, x: Tensor) -> Tensor:
        body, shortcut = x.sequential(self.body), x.sequential(self.shortcut)
        if self.type == "concat":
            return body.cat(shortcut, dim=self.axis)
        y = body * shortcut if self.type == "gated" else body + shortcut
        return y.contiguous() if self.stored else y


def module(layer: Layer, style: Style) -> Module:
    dtype, window = style.dtype, {"kernel_size": layer.kernel, "stride": layer.stride, "padding": layer.padding}
    match layer.type:
        case "dense":
            return Product(nn.Linear(layer.input[-1], layer.output[-1], layer.bias), dtype)
        case "conv":
            channels = layer.input[0], layer.output[0]
            return Product(nn.Conv2d(*channels, **window, groups=layer.groups, bias=layer.bias), dtype)
        case "maxpool":
            return partial(Tensor.max_pool2d, **window)
        case "avgpool" if layer.kernel:
            return partial(Tensor.avg_pool2d, **window)
        case "avgpool":
            return partial(Tensor.mean, axis=(2, 3), keepdim=True)
        case "flatten":
            return partial(Tensor.flatten, start_dim=1)
        case "gelu" if style.contiguous:
            return lambda x: releases.gelu(x).contiguous()
        case "gelu":
            return releases.gelu
        case "batchnorm":
            return BatchNorm(layer.input[0], layer.epsilon, momentum=layer.momentum)
        case "layernorm":
            return LayerNorm(layer)
        case "rmsnorm":
            return nn.RMSNorm(layer.input[-1], layer.epsilon)
        case "gelu-tanh":
            return Tensor.gelu
        case "upsample":
            return lambda x: x.repeat_interleave(layer.stride, 2).repeat_interleave(layer.stride, 3)
        case "embedding":
            return Embedding(layer, style)
        case "unembedding":
            return lambda x: x.cast(dtype).linear(cast(Tensor, style.table).cast(dtype).T)
        case "attention":
            return Attention(layer, style)
        case "residual" | "gated" | "concat":
            return Branches(layer, style)
        case activation:
            return getattr(Tensor, activation)


def sequence(layers: Sequence[Layer], style: Style) -> list[Module]:
    return [module(layer, style) for layer in layers]


class Network:
    """The layers, and their tensors in the order of a weights file, which is the order in which they are made."""

    def __init__(self, layers: Sequence[Layer], style: Style) -> None:
        self.layers = sequence(layers, style)
        named = nn.state.get_state_dict(self.layers)
        self.tensors = [tensor for name, tensor in named.items() if not name.endswith("num_batches_tracked")]
