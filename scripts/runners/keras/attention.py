"""Attention with rotary positions, grouped heads or a key-value cache, written as KerasHub's models have it."""

import keras
from keras import KerasTensor, layers, ops

from samestep_kit import Layer


class Attention(keras.Layer):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.spec = layer
        queries, keys = layer.heads * layer.head_width, layer.key_heads * layer.head_width
        widths = {"query": queries, "key": keys, "value": keys, "output": layer.input[-1]}
        self.projections = [layers.Dense(width, use_bias=layer.has(f"{name}.bias")) for name, width in widths.items()]

    def build(self, *_: object) -> None:
        widths = [self.spec.input[-1]] * 3 + [self.spec.heads * self.spec.head_width]
        for projection, width in zip(self.projections, widths, strict=True):
            projection.build((None, None, width))
        if self.spec.rotary:
            self.cos, self.sin = (ops.cast(table[:, None], self.compute_dtype) for table in self.spec.rotations())

    def compute_output_spec(self, x: KerasTensor, places: object = None, cache: KerasTensor | None = None) -> object:
        y = KerasTensor(x.shape, self.compute_dtype)
        return y if cache is None else (y, KerasTensor(cache.shape, cache.dtype))

    def rotate(self, x: KerasTensor, places: KerasTensor | None) -> KerasTensor:
        cos, sin = (table if places is None else ops.take(table, places, axis=0) for table in (self.cos, self.sin))
        first, second = ops.split(x, 2, axis=-1)
        return ops.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)

    def call(self, x: KerasTensor, places: KerasTensor | None = None, cache: KerasTensor | None = None) -> object:
        """The cache is (batch, place, key or value, head, feature)."""
        spec, (batch, count, _) = self.spec, ops.shape(x)
        *inputs, output = self.projections
        parts = zip(inputs, (spec.heads, spec.key_heads, spec.key_heads), strict=True)
        query, key, value = (ops.reshape(part(x), (batch, count, heads, spec.head_width)) for part, heads in parts)
        if spec.rotary:
            query, key = self.rotate(query, places), self.rotate(key, places)
        visible = None
        if places is not None:
            cache = ops.slice_update(cache, [0, places[0, 0], 0, 0, 0], ops.stack([key, value], axis=2))
            key, value = ops.unstack(cache, axis=2)
            visible = ops.arange(spec.input[0], dtype="int32") <= places[:, None, :, None]
        if spec.key_heads < spec.heads:
            key, value = (ops.repeat(part, spec.heads // spec.key_heads, axis=2) for part in (key, value))
        mixed = ops.dot_product_attention(query, key, value, mask=visible, is_causal=spec.causal and places is None)
        y = output(ops.reshape(mixed, (batch, count, spec.heads * spec.head_width)))
        return y if cache is None else (y, cache)
