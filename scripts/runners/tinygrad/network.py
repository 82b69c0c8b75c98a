"""Builds the network from tinygrad.nn and the methods of Tensor."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import NamedTuple

import releases
from tinygrad import Tensor, nn

from samestep_kit import Layer

Module = Callable[[Tensor], Tensor]


class Style(NamedTuple):
    dtype: str
    contiguous: bool  # whether GELU's result is stored; fused into the next product, it is worked out for every output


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
    def __init__(self, layer: Layer) -> None:
        context, width = layer.output
        self.token, self.position = nn.Embedding(layer.vocabulary, width), nn.Embedding(context, width)

    def __call__(self, tokens: Tensor) -> Tensor:
        return self.token(tokens) + self.position.weight


class Attention:
    def __init__(self, layer: Layer, dtype: str) -> None:
        width, self.heads = layer.input[-1], layer.heads
        self.query, self.key, self.value, self.output = (
            Product(nn.Linear(width, width, bias), dtype) for bias in (layer.bias, False, layer.bias, layer.bias)
        )

    def __call__(self, x: Tensor) -> Tensor:
        projections = self.query, self.key, self.value
        q, k, v = (project(x).unflatten(-1, (self.heads, -1)).transpose(1, 2) for project in projections)
        return self.output(q.scaled_dot_product_attention(k, v, is_causal=True).transpose(1, 2).flatten(2))


class Residual:
    def __init__(self, layer: Layer, style: Style) -> None:
        self.body, self.shortcut = sequence(layer.body, style), sequence(layer.shortcut, style)

    def __call__(self, x: Tensor) -> Tensor:
        return x.sequential(self.body) + x.sequential(self.shortcut)


def module(layer: Layer, style: Style) -> Module:
    dtype = style.dtype
    match layer.type:
        case "dense":
            return Product(nn.Linear(layer.input[-1], layer.output[-1], layer.bias), dtype)
        case "conv":
            channels = layer.input[0], layer.output[0]
            return Product(nn.Conv2d(*channels, layer.kernel, layer.stride, layer.padding, bias=layer.bias), dtype)
        case "maxpool":
            return partial(Tensor.max_pool2d, kernel_size=layer.kernel)
        case "avgpool" if layer.kernel:
            return partial(Tensor.avg_pool2d, kernel_size=layer.kernel)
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
        case "embedding":
            return Embedding(layer)
        case "attention":
            return Attention(layer, dtype)
        case "residual":
            return Residual(layer, style)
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
