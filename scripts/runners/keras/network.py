"""The network in Keras's functional API, channels last."""

import math
from collections.abc import Sequence
from functools import partial

import keras
from attention import Attention
from keras import KerasTensor, layers, ops

from samestep_kit import Layer, Setup
from samestep_layout import flatten_transposes

_JOINS = {"residual": layers.Add, "gated": layers.Multiply, "concat": layers.Concatenate}


class TokenAndPosition(keras.Layer):
    """A token's embedding, plus its place's if the layer has those."""

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.token = layers.Embedding(layer.vocabulary, layer.output[1])
        self.position = layers.Embedding(*layer.output) if layer.has("position") else None

    def build(self, *_: object) -> None:
        for table in filter(None, (self.token, self.position)):
            table.build((None,))

    def call(self, tokens: KerasTensor, places: KerasTensor | None = None) -> KerasTensor:
        if self.position is None:
            return self.token(tokens)
        return self.token(tokens) + self.position(ops.arange(self.position.input_dim) if places is None else places)


class Unembedding(keras.Layer):
    def __init__(self, table: layers.Embedding) -> None:
        super().__init__()
        self.table = table

    def call(self, x: KerasTensor) -> KerasTensor:
        return ops.einsum("bpw,vw->bpv", x, ops.cast(self.table.embeddings, x.dtype))


class Network:
    """The model, with its variables in the order of a weights file, and the biases of keys, which the file lacks.

    One that generates takes tokens, their places and the caches. It gives the last place's logits, and the new caches.
    """

    def __init__(
        self, setup: Setup, dense: type[keras.Layer], conv: type[keras.Layer], max_pool: type[keras.Layer]
    ) -> None:
        self.dense, self.conv, self.max_pool, self.batch = dense, conv, max_pool, setup.batch
        self.transposes = flatten_transposes(setup.layers)
        self.variables: list[keras.Variable] = []
        self.key_biases: list[keras.Variable] = []
        self.caches: list[KerasTensor] = []
        self.new_caches: list[KerasTensor] = []
        if setup.prompt:
            tokens, self.places = (keras.Input((None,), setup.batch, "int32") for _ in range(2))
            logits = self.chain(setup.layers[-1:], self.chain(setup.layers[:-1], tokens)[:, -1:])
            self.model = keras.Model([tokens, self.places, *self.caches], [logits, *self.new_caches])
            return
        shape, dtype = (setup.shape, "int32") if setup.context else ((*setup.shape[1:], setup.shape[0]), "float32")
        inputs, self.places = keras.Input(shape, dtype=dtype), None
        self.model = keras.Model(inputs, self.chain(setup.layers, inputs))

    def chain(self, sequence: Sequence[Layer], x: KerasTensor) -> KerasTensor:
        for layer in sequence:
            if join := _JOINS.get(layer.type):
                x = join()([self.chain(layer.body, x), self.chain(layer.shortcut, x)])
            elif layer.type == "attention":
                x = self.attend(layer, x)
            elif layer.type == "embedding":
                self.embedding = TokenAndPosition(layer)
                x = self.embedding(x, self.places)
                self.variables += self.embedding.weights
            elif layer.type == "unembedding":
                x = Unembedding(self.embedding.token)(x)
            else:
                for part in self.parts(layer):
                    x = part(x)
                    self.variables += part.weights
        return x

    def attend(self, layer: Layer, x: KerasTensor) -> KerasTensor:
        is_plain = layer.heads == layer.key_heads and not layer.rotary and layer.bias == layer.has("output.bias")
        if is_plain and self.places is None:
            stock = layers.MultiHeadAttention(layer.heads, layer.head_width, use_bias=layer.bias)
            x = stock(x, x, use_causal_mask=layer.causal)
            self.variables += [*stock.query_dense.weights, stock.key_dense.kernel]
            self.variables += [*stock.value_dense.weights, *stock.output_dense.weights]
            self.key_biases += [stock.key_dense.bias] if layer.bias else []
            return x
        attention = Attention(layer)
        if self.places is None:
            x = attention(x)
        else:
            shape = (layer.input[0], 2, layer.key_heads, layer.head_width)
            self.caches.append(keras.Input(shape, self.batch, attention.compute_dtype))
            x, cache = attention(x, self.places, self.caches[-1])
            self.new_caches.append(cache)
        self.variables += attention.weights
        return x

    def parts(self, layer: Layer) -> list[keras.Layer]:
        zeros = [layers.ZeroPadding2D(layer.padding)] if layer.padding else []
        match layer.type:
            case "dense":
                return [self.dense(layer.output[-1], use_bias=layer.bias)]
            case "conv" if layer.padding and layer.stride == 1 and layer.kernel == 2 * layer.padding + 1:
                return [
                    self.conv(layer.output[0], layer.kernel, padding="same", groups=layer.groups, use_bias=layer.bias)
                ]
            case "conv":
                return [
                    *zeros,
                    self.conv(layer.output[0], layer.kernel, layer.stride, groups=layer.groups, use_bias=layer.bias),
                ]
            case "maxpool" if layer.padding:
                margins = [(0, 0), *[(layer.padding, layer.padding)] * 2, (0, 0)]
                lowest = layers.Lambda(lambda x: ops.pad(x, margins, constant_values=-math.inf))
                return [lowest, self.max_pool(layer.kernel, layer.stride)]
            case "maxpool":
                return [self.max_pool(layer.kernel, layer.stride)]
            case "avgpool" if layer.kernel:
                return [*zeros, layers.AveragePooling2D(layer.kernel, layer.stride)]
            case "avgpool":
                return [layers.GlobalAveragePooling2D(keepdims=True)]
            case "upsample":
                return [layers.UpSampling2D(layer.stride)]
            case "flatten" if self.transposes and len(layer.input) == 3:
                return [layers.Permute((3, 1, 2)), layers.Flatten()]
            case "flatten":
                return [layers.Flatten()]
            case "batchnorm":  # Keras's momentum is the share that the running statistics keep
                return [layers.BatchNormalization(momentum=1 - layer.momentum, epsilon=layer.epsilon)]
            case "layernorm":
                return [layers.LayerNormalization(epsilon=layer.epsilon, center=layer.bias)]
            case "rmsnorm":
                return [layers.RMSNormalization(epsilon=layer.epsilon)]
            case "gelu-tanh":
                return [layers.Activation(partial(keras.activations.gelu, approximate=True))]
        return [layers.Activation(layer.type)]
