"""Builds the network from mlx.nn. Its images and filters have channels last."""

from collections.abc import Callable, Iterator, Sequence

import mlx.core as mx
from mlx import nn

from samestep_kit import Layer, Setup, Slot

_NAMES = {"token": "token.weight", "position": "position.weight"}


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


class Cursor:
    """Where in the sequence a call's tokens begin. All layers share one."""

    position = 0


class Cache:
    """One layer's keys and values. It is no module, so that they do not count as parameters."""

    def __init__(self, layer: Layer, setup: Setup) -> None:
        shape = (setup.batch, layer.key_heads, setup.context, layer.head_width)
        self.keys, self.values = mx.zeros(shape, dtype(setup)), mx.zeros(shape, dtype(setup))

    def extended(self, key: mx.array, value: mx.array, start: int) -> tuple[mx.array, mx.array]:
        end = start + key.shape[2]
        self.keys[:, :, start:end], self.values[:, :, start:end] = key, value
        return self.keys[:, :, :end], self.values[:, :, :end]


class Embedding(nn.Module):
    def __init__(self, layer: Layer, setup: Setup, cursor: Cursor) -> None:
        super().__init__()
        context, width = layer.output
        self.token = nn.Embedding(layer.vocabulary, width)
        if layer.has("position"):
            self.position = nn.Embedding(context, width)
        self.dtype, self.cursor = dtype(setup), cursor

    def __call__(self, tokens: mx.array) -> mx.array:
        x, start = self.token(tokens), self.cursor.position
        if "position" in self:
            x += self.position.weight[start : start + tokens.shape[1]]
        return x.astype(self.dtype)


class Attention(nn.Module):
    """Self-attention as mlx-lm's models have it."""

    def __init__(self, layer: Layer, setup: Setup, cursor: Cursor) -> None:
        super().__init__()
        width, queries, keys = layer.input[-1], layer.heads * layer.head_width, layer.key_heads * layer.head_width
        self.query = nn.Linear(width, queries, layer.bias)
        self.key = nn.Linear(width, keys, layer.has("key.bias"))
        self.value = nn.Linear(width, keys, layer.bias)
        self.output = nn.Linear(queries, width, layer.has("output.bias"))
        self.rope = nn.RoPE(layer.head_width, base=layer.rotary) if layer.rotary else None
        self.head_width, self.causal, self.cursor = layer.head_width, layer.causal, cursor
        self.cache = Cache(layer, setup) if setup.prompt else None

    def __call__(self, x: mx.array) -> mx.array:
        (batch, places, _), start = x.shape, self.cursor.position
        projections = self.query, self.key, self.value
        query, key, value = (part(x).reshape(batch, places, -1, self.head_width).swapaxes(1, 2) for part in projections)
        if self.rope is not None:
            query, key = self.rope(query, offset=start), self.rope(key, offset=start)
        if self.cache:
            key, value = self.cache.extended(key, value, start)
        mask = "causal" if self.causal and places > 1 else None
        mixed = mx.fast.scaled_dot_product_attention(query, key, value, scale=self.head_width**-0.5, mask=mask)
        return self.output(mixed.swapaxes(1, 2).reshape(batch, places, -1))


class Branches(nn.Module):
    def __init__(self, kind: str, body: nn.Sequential, shortcut: nn.Sequential) -> None:
        super().__init__()
        self.kind, self.body, self.shortcut = kind, body, shortcut

    def __call__(self, x: mx.array) -> mx.array:
        body, shortcut = self.body(x), self.shortcut(x)
        if self.kind == "concat":
            return mx.concatenate([body, shortcut], axis=-1)
        return body * shortcut if self.kind == "gated" else body + shortcut


class Builder:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.cursor = setup, Cursor()

    def sequential(self, layers: Sequence[Layer]) -> nn.Sequential:
        return nn.Sequential(*map(self._module, layers))

    def _module(self, layer: Layer) -> Callable[[mx.array], mx.array]:
        window = layer.kernel, layer.stride, layer.padding
        match layer.type:
            case "dense":
                return nn.Linear(layer.input[-1], layer.output[-1], layer.bias)
            case "conv":
                return nn.Conv2d(layer.input[0], layer.output[0], *window, groups=layer.groups, bias=layer.bias)
            case "maxpool":
                return nn.MaxPool2d(*window)
            case "avgpool":
                return nn.AvgPool2d(*window) if layer.kernel else lambda x: x.mean(axis=(1, 2), keepdims=True)
            case "upsample":
                return nn.Upsample(layer.stride)
            case "flatten":
                return lambda x: channels_first(x).flatten(1)
            case "batchnorm":
                return BatchNorm(layer.input[0], layer.epsilon, layer.momentum)
            case "layernorm":
                return nn.LayerNorm(layer.input[-1], layer.epsilon, bias=layer.bias)
            case "rmsnorm":
                return nn.RMSNorm(layer.input[-1], layer.epsilon)
            case "embedding":
                self._embedding = Embedding(layer, self.setup, self.cursor)
                return self._embedding
            case "unembedding":
                return lambda x: x @ self._embedding.token.weight.astype(x.dtype).T
            case "attention":
                return Attention(layer, self.setup, self.cursor)
            case "residual" | "gated" | "concat":
                return Branches(layer.type, self.sequential(layer.body), self.sequential(layer.shortcut))
            case "gelu-tanh":
                return nn.gelu_approx
            case activation:
                return getattr(nn, activation)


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
