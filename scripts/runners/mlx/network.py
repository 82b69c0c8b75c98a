"""Builds the network from mlx.nn. Its images and filters have channels last."""

from collections.abc import Callable, Iterator, Sequence

import mlx.core as mx
from mlx import nn

from samestep_kit import Layer, Setup, Slot

_NAMES = {
    "token": "token.weight",
    "position": "position.weight",
    "query.weight": "query_proj.weight",
    "query.bias": "query_proj.bias",
    "key.weight": "key_proj.weight",
    "value.weight": "value_proj.weight",
    "value.bias": "value_proj.bias",
    "output.weight": "out_proj.weight",
    "output.bias": "out_proj.bias",
}


def dtype(setup: Setup) -> mx.Dtype:
    return {"bf16": mx.bfloat16, "fp16": mx.float16}.get(setup.precision, mx.float32)


def channels_last(x: mx.array) -> mx.array:
    return mx.contiguous(mx.moveaxis(x, 1, -1)) if x.ndim == 4 else x


def channels_first(x: mx.array) -> mx.array:
    return mx.moveaxis(x, -1, 1) if x.ndim == 4 else x


class BatchNorm(nn.BatchNorm):
    """Normalises in float32, since a sum of squares over a whole batch overflows float16."""

    def __call__(self, x: mx.array) -> mx.array:
        return super().__call__(x.astype(mx.float32)).astype(x.dtype)


class Embedding(nn.Module):
    def __init__(self, layer: Layer, setup: Setup) -> None:
        super().__init__()
        context, width = layer.output
        self.token, self.position = nn.Embedding(layer.vocabulary, width), nn.Embedding(context, width)
        self.dtype = dtype(setup)

    def __call__(self, tokens: mx.array) -> mx.array:
        return (self.token(tokens) + self.position.weight).astype(self.dtype)


class Attention(nn.MultiHeadAttention):
    def __init__(self, layer: Layer) -> None:
        width = layer.input[-1]
        super().__init__(width, layer.heads, bias=layer.bias)
        self.key_proj = nn.Linear(width, width, bias=False)

    def __call__(self, x: mx.array) -> mx.array:
        return super().__call__(x, x, x, mask="causal")


class Residual(nn.Module):
    def __init__(self, layer: Layer, setup: Setup) -> None:
        super().__init__()
        self.body, self.shortcut = sequential(layer.body, setup), sequential(layer.shortcut, setup)

    def __call__(self, x: mx.array) -> mx.array:
        return self.body(x) + self.shortcut(x)


def module(layer: Layer, setup: Setup) -> Callable[[mx.array], mx.array]:
    match layer.type:
        case "dense":
            return nn.Linear(layer.input[-1], layer.output[-1], layer.bias)
        case "conv":
            channels = layer.input[0], layer.output[0]
            return nn.Conv2d(*channels, layer.kernel, layer.stride, layer.padding, bias=layer.bias)
        case "maxpool":
            return nn.MaxPool2d(layer.kernel)
        case "avgpool":
            return nn.AvgPool2d(layer.kernel) if layer.kernel else lambda x: x.mean(axis=(1, 2), keepdims=True)
        case "flatten":
            return lambda x: channels_first(x).flatten(1)
        case "batchnorm":
            return BatchNorm(layer.input[0], layer.epsilon, layer.momentum)
        case "layernorm":
            return nn.LayerNorm(layer.input[-1], layer.epsilon, bias=layer.bias)
        case "embedding":
            return Embedding(layer, setup)
        case "attention":
            return Attention(layer)
        case "residual":
            return Residual(layer, setup)
        case activation:
            return getattr(nn, activation)


def sequential(layers: Sequence[Layer], setup: Setup) -> nn.Sequential:
    return nn.Sequential(*(module(layer, setup) for layer in layers))


def paths(layers: Sequence[Layer], prefix: str = "") -> Iterator[tuple[str, Slot]]:
    """Yields each tensor with the name that MLX gives it, in the order of a weights file."""
    for at, layer in enumerate(layers):
        here = f"{prefix}layers.{at}."
        yield from ((here + _NAMES.get(slot.name, slot.name), slot) for slot in layer.tensors)
        yield from paths(layer.body, f"{here}body.")
        yield from paths(layer.shortcut, f"{here}shortcut.")


def is_reduced(owner: nn.Module, key: str, value: object) -> bool:
    """Selects the weights that are cast under `bf16` and `fp16`. The others sum over a batch, so they stay float32."""
    return nn.Module.valid_parameter_filter(owner, key, value) and not isinstance(owner, BatchNorm | nn.Embedding)
