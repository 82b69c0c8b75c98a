"""Builds the network from paddle.nn, and converts its weights."""

import math
from collections.abc import Sequence

import numpy as np
import paddle
from paddle import nn

from samestep_kit import Floats, Layer, Setup, walk


class Embedding(nn.Layer):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        context, width = layer.output
        self.token, self.position = nn.Embedding(layer.vocabulary, width), nn.Embedding(context, width)

    def forward(self, tokens: paddle.Tensor) -> paddle.Tensor:
        return self.token(tokens) + self.position.weight


class Attention(nn.Layer):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        width, self.heads = layer.input[-1], layer.heads
        self.query, self.key, self.value, self.output = (
            nn.Linear(width, width, bias_attr=bias) for bias in (layer.bias, False, layer.bias, layer.bias)
        )

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        q, k, v = (project(x).reshape([0, 0, self.heads, -1]) for project in (self.query, self.key, self.value))
        return self.output(nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).flatten(2))


class Residual(nn.Layer):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.body, self.shortcut = sequential(layer.body), sequential(layer.shortcut)

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return self.body(x) + self.shortcut(x)


def module(layer: Layer) -> nn.Layer:
    match layer.type:
        case "dense":
            return nn.Linear(layer.input[-1], layer.output[-1], bias_attr=layer.bias)
        case "conv":
            channels = layer.input[0], layer.output[0]
            return nn.Conv2D(*channels, layer.kernel, layer.stride, layer.padding, bias_attr=layer.bias)
        case "maxpool":
            return nn.MaxPool2D(layer.kernel)
        case "avgpool":
            return nn.AvgPool2D(layer.kernel) if layer.kernel else nn.AdaptiveAvgPool2D(1)
        case "batchnorm":
            norm = nn.BatchNorm2D if len(layer.input) == 3 else nn.BatchNorm1D
            return norm(layer.input[0], 1 - layer.momentum, layer.epsilon)  # Paddle's momentum weighs the old value
        case "layernorm":
            return nn.LayerNorm(layer.input[-1], layer.epsilon, bias_attr=None if layer.bias else False)
        case "embedding":
            return Embedding(layer)
        case "attention":
            return Attention(layer)
        case "residual":
            return Residual(layer)
    return {"relu": nn.ReLU, "tanh": nn.Tanh, "gelu": nn.GELU, "flatten": nn.Flatten}[layer.type]()


def sequential(layers: Sequence[Layer]) -> nn.Sequential:
    return nn.Sequential(*map(module, layers))


class Network:
    """The model, and its tensors in the order of a weights file, which is the order in which they are made."""

    def __init__(self, setup: Setup, device: str) -> None:
        self.model = sequential(setup.layers)
        if setup.task == "infer":
            self.model.eval()
        self.tensors = self.model.parameters()
        self.transposed: list[int] = []  # Paddle keeps a dense weight as (in, out)
        self.scales: dict[int, float] = {}  # on the CPU its running variance is the biased one; cuDNN's is not
        for layer in walk(setup.layers):
            for slot in layer.tensors:
                if layer.type in ("dense", "attention") and len(slot.shape) == 2:
                    self.transposed.append(slot.index)
                elif slot.name == "running_var" and setup.task == "train" and device == "cpu":
                    self.scales[slot.index] = 1 - 1 / (setup.batch * math.prod(layer.input[1:]))

    def load(self, weights: list[Floats]) -> None:
        for at, (tensor, weight) in enumerate(zip(self.tensors, weights, strict=True)):
            tensor.set_value(np.ascontiguousarray(self.swap(at, weight) * self.scales.get(at, 1)))

    def save(self) -> list[Floats]:
        return [self.swap(at, tensor.numpy()) / self.scales.get(at, 1) for at, tensor in enumerate(self.tensors)]

    def swap(self, at: int, weight: Floats) -> Floats:
        return weight.T if at in self.transposed else weight
