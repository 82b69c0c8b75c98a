"""Self-attention, with a key-value cache of fixed size where the network generates."""

import itertools
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from samestep_kit import Layer


class Cursor:
    """Which places of the sequence a call has, and which places each of those may see. All layers share one."""

    def __init__(self, batch: int, context: int, device: torch.device) -> None:
        self.batch = batch
        self._causal = torch.ones(context, context, dtype=torch.bool, device=device).tril()
        self.move(0, context)

    def move(self, position: int, count: int) -> None:
        self.places = torch.arange(position, position + count, device=self._causal.device)
        self.visible = self._causal[self.places]


class Attention(nn.Module):
    """One product gives the queries, keys and values."""

    def __init__(self, layer: Layer, cursor: Cursor | None) -> None:
        super().__init__()
        self.cursor, self.causal, self.rotary = cursor, layer.causal, bool(layer.rotary)
        self.head_width, self.has_key_bias = layer.head_width, layer.has("key.bias")
        self.heads = [layer.heads, layer.key_heads, layer.key_heads]
        self.grouping = {"enable_gqa": True} if layer.key_heads < layer.heads else {}
        self.qkv = nn.Linear(layer.input[-1], sum(self.heads) * layer.head_width, layer.bias)
        self.output = nn.Linear(layer.heads * layer.head_width, layer.input[-1], layer.has("output.bias"))
        if self.rotary:
            cos, sin = map(torch.from_numpy, layer.rotations())
            self.register_buffer("cos", torch.cat([cos, cos], -1))
            self.register_buffer("sin", torch.cat([-sin, sin], -1))
        if cursor:
            self.register_buffer("keys", torch.zeros(cursor.batch, layer.key_heads, layer.input[0], layer.head_width))
            self.register_buffer("values", torch.zeros_like(self.keys))

    def rotate(self, x: Tensor) -> Tensor:
        cos, sin = (table[self.cursor.places] if self.cursor else table for table in (self.cos, self.sin))
        return (x * cos + x.roll(self.head_width // 2, -1) * sin).to(x.dtype)

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if not self.cursor:
            return scaled_dot_product_attention(query, key, value, is_causal=self.causal, **self.grouping)
        keys = self.keys.index_copy_(2, self.cursor.places, key)
        values = self.values.index_copy_(2, self.cursor.places, value)
        return scaled_dot_product_attention(query, keys, values, self.cursor.visible, **self.grouping)

    def forward(self, x: Tensor) -> Tensor:
        batch, places, _ = x.shape
        parts = self.qkv(x).view(batch, places, -1, self.head_width).split(self.heads, 2)
        query, key, value = (part.transpose(1, 2) for part in parts)
        if self.rotary:
            query, key = self.rotate(torch.cat([query, key], 1)).split(self.heads[:2], 1)
        return self.output(self.attend(query, key, value).transpose(1, 2).reshape(batch, places, -1))

    def tensors(self) -> Iterator[tuple[Tensor, slice]]:
        """Leaves out the keys' bias where it cannot change the result."""
        borders = itertools.accumulate((count * self.head_width for count in self.heads), initial=0)
        query, key, value = itertools.starmap(slice, itertools.pairwise(borders))
        weight, bias = self.qkv.weight, self.qkv.bias
        parts = [(weight, query), (bias, query), (weight, key), (bias if self.has_key_bias else None, key)]
        parts += [(weight, value), (bias, value), (self.output.weight, slice(None)), (self.output.bias, slice(None))]
        yield from ((tensor, rows) for tensor, rows in parts if tensor is not None)
