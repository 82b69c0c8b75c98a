"""The forward pass as ONNX nodes, in the form that exporters give it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx.helper import make_node
from onnx.numpy_helper import from_array

from samestep_kit import Floats, Layer, Slot

_PLAIN = {"relu": "Relu", "tanh": "Tanh", "flatten": "Flatten"}


def name_of(slot: Slot) -> str:
    return f"w{slot.index}"


class Builder:
    """With `cached`, the graph also takes `places`, and each attention layer takes its past and gives its present."""

    def __init__(self, cached: bool = False) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.caches: dict[str, Layer] = {}  # by the name that follows `past_` and `present_`
        self._cached = cached

    def op(self, kind: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"value{len(self.nodes)}"
        self.nodes.append(make_node(kind, inputs, [output], output, **attributes))
        return output

    def constant(self, value: ArrayLike, dtype: type = np.int64) -> str:
        self.constants.append(from_array(np.asarray(value, dtype), name := f"constant{len(self.constants)}"))
        return name

    def number(self, value: ArrayLike) -> str:
        return self.constant(value, np.float32)

    def sequence(self, layers: Sequence[Layer], x: str) -> str:
        for layer in layers:
            x = self._layer(layer, x, {slot.name: name_of(slot) for slot in layer.tensors})
        return x

    def _by_place(self, table: str) -> str:
        return self.op("Gather", table, "places") if self._cached else table

    def _linear(self, x: str, weight: str, bias: str | None) -> str:
        """On a sequence. ONNX Runtime folds the transposition into the weight."""
        y = self.op("MatMul", x, self.op("Transpose", weight))
        return self.op("Add", y, bias) if bias else y

    def _rotated(self, layer: Layer, x: str) -> str:
        cos, sin = layer.rotations()
        cos_rows, sin_rows = (self._by_place(self.number(np.hstack(x))) for x in ((cos, cos), (-sin, sin)))
        swapped = self.op(
            "Gather", x, self.constant(np.roll(np.arange(layer.head_width), layer.head_width // 2)), axis=3
        )
        return self.op("Add", self.op("Mul", x, cos_rows), self.op("Mul", swapped, sin_rows))

    def _attention(self, layer: Layer, x: str, own: dict[str, str]) -> str:
        def heads_of(part: str) -> str:
            rows = self._linear(x, own[f"{part}.weight"], own.get(f"{part}.bias"))
            y = self.op(
                "Transpose", self.op("Reshape", rows, self.constant([0, 0, -1, layer.head_width])), perm=[0, 2, 1, 3]
            )
            if layer.rotary and part != "value":
                y = self._rotated(layer, y)
            if self._cached and part != "query":
                self.caches[name := f"{part}{layer.tensors[0].index}"] = layer
                y = self.op("Concat", f"past_{name}", y, axis=2, output=f"present_{name}")
            if layer.key_heads == layer.heads:
                return y
            # Query heads get an axis within their group, over which keys and values are broadcast.
            group = layer.heads // layer.key_heads if part == "query" else 1
            return self.op("Reshape", y, self.constant([0, layer.key_heads, group, -1, layer.head_width]))

        query, key, value = map(heads_of, ("query", "key", "value"))
        turned = [0, 1, 3, 2] if layer.key_heads == layer.heads else [0, 1, 2, 4, 3]
        scores = self.op("MatMul", query, self.op("Transpose", key, perm=turned))
        scores = self.op("Mul", scores, self.number(layer.head_width**-0.5))
        if layer.causal:
            scores = self.op("Add", scores, "mask")
        mixed = self.op("MatMul", self.op("Softmax", scores, axis=-1), value)
        mixed = self.op("Reshape", mixed, self.constant([0, layer.heads, -1, layer.head_width]))
        rows = self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), self.constant([0, 0, -1]))
        return self._linear(rows, own["output.weight"], own.get("output.bias"))

    def _layer(self, layer: Layer, x: str, own: dict[str, str]) -> str:
        window: dict[str, Any]
        window = {"kernel_shape": [layer.kernel] * 2, "strides": [layer.stride] * 2, "pads": [layer.padding] * 4}
        match layer.type:
            case "dense" if len(layer.input) == 1:
                return self.op("Gemm", x, *own.values(), transB=1)
            case "dense":
                return self._linear(x, own["weight"], own.get("bias"))
            case "conv":
                return self.op("Conv", x, *own.values(), group=layer.groups, **window)
            case "maxpool":
                return self.op("MaxPool", x, **window)
            case "avgpool" if layer.kernel:
                return self.op("AveragePool", x, count_include_pad=1, **window)
            case "avgpool":
                return self.op("GlobalAveragePool", x)
            case "upsample":
                factors = self.number([1, 1, layer.stride, layer.stride])
                return self.op(
                    "Resize", x, "", factors, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
                )
            case "gelu":
                return self.op("Gelu", x, domain="com.microsoft")
            case "gelu-tanh":
                return self.op("FastGelu", x, domain="com.microsoft")
            case "silu":
                return self.op("Mul", x, self.op("Sigmoid", x))
            case "batchnorm":
                return self.op("BatchNormalization", x, *own.values(), epsilon=layer.epsilon)
            case "layernorm":
                return self.op("LayerNormalization", x, *own.values(), epsilon=layer.epsilon)
            case "rmsnorm":
                return self.op("SimplifiedLayerNormalization", x, own["weight"], epsilon=layer.epsilon, axis=-1)
            case "embedding":
                self._table = own["token"]
                rows = self.op("Gather", own["token"], x)
                return self.op("Add", rows, self._by_place(own["position"])) if "position" in own else rows
            case "unembedding":
                return self._linear(x, self._table, None)
            case "attention":
                return self._attention(layer, x, own)
            case "residual" | "gated":
                kind = "Add" if layer.type == "residual" else "Mul"
                return self.op(kind, self.sequence(layer.body, x), self.sequence(layer.shortcut, x))
            case "concat":
                axis = 1 if len(layer.output) == 3 else -1
                return self.op("Concat", self.sequence(layer.body, x), self.sequence(layer.shortcut, x), axis=axis)
        return self.op(_PLAIN[layer.type], x)


def causal_mask(position: int, count: int) -> Floats:
    """Gives what is added to the scores of so many new tokens."""
    return np.triu(np.full((count, position + count), -math.inf, np.float32), position + 1)
