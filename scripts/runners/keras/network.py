"""The network in Keras's functional API, channels last."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from samestep_kit import Layer, Setup
from samestep_layout import flatten_transposes


class TokenAndPosition(keras.Layer):
    """The sum of a token's embedding and its place's."""

    def __init__(self, vocabulary: int, places: int, width: int) -> None:
        super().__init__()
        self.token, self.position = layers.Embedding(vocabulary, width), layers.Embedding(places, width)

    def build(self, shape: tuple[int, ...]) -> None:
        self.token.build(shape)
        self.position.build(shape[1:])

    def call(self, tokens: KerasTensor) -> KerasTensor:
        return self.token(tokens) + self.position(keras.ops.arange(self.position.input_dim))


class Network:
    """The model, with its variables in the order of a weights file, and the biases of keys, which the file lacks."""

    def __init__(
        self, setup: Setup, dense: type[keras.Layer], conv: type[keras.Layer], max_pool: type[keras.Layer]
    ) -> None:
        self.dense, self.conv, self.max_pool = dense, conv, max_pool
        self.transposes = flatten_transposes(setup.layers)
        self.variables: list[keras.Variable] = []
        self.key_biases: list[keras.Variable] = []
        shape, dtype = (setup.shape, "int32") if setup.context else ((*setup.shape[1:], setup.shape[0]), "float32")
        inputs = keras.Input(shape, dtype=dtype)
        self.model = keras.Model(inputs, self.chain(setup.layers, inputs))

    def chain(self, sequence: Sequence[Layer], x: KerasTensor) -> KerasTensor:
        for layer in sequence:
            if layer.type == "residual":
                x = layers.Add()([self.chain(layer.body, x), self.chain(layer.shortcut, x)])
            elif layer.type == "attention":
                x = self.attend(layer, x)
            else:
                for part in self.parts(layer):
                    x = part(x)
                    self.variables += part.weights
        return x

    def attend(self, layer: Layer, x: KerasTensor) -> KerasTensor:
        attention = layers.MultiHeadAttention(layer.heads, layer.input[-1] // layer.heads, use_bias=layer.bias)
        x = attention(x, x, use_causal_mask=True)
        self.variables += [*attention.query_dense.weights, attention.key_dense.kernel]
        self.variables += [*attention.value_dense.weights, *attention.output_dense.weights]
        self.key_biases += [attention.key_dense.bias] if layer.bias else []
        return x

    def parts(self, layer: Layer) -> list[keras.Layer]:
        match layer.type:
            case "dense":
                return [self.dense(layer.output[-1], use_bias=layer.bias)]
            case "conv" if layer.padding and layer.stride == 1 and layer.kernel == 2 * layer.padding + 1:
                return [self.conv(layer.output[0], layer.kernel, padding="same", use_bias=layer.bias)]
            case "conv":
                conv = self.conv(layer.output[0], layer.kernel, layer.stride, use_bias=layer.bias)
                return [layers.ZeroPadding2D(layer.padding), conv] if layer.padding else [conv]
            case "maxpool":
                return [self.max_pool(layer.kernel)]
            case "avgpool" if layer.kernel:
                return [layers.AveragePooling2D(layer.kernel)]
            case "avgpool":
                return [layers.GlobalAveragePooling2D(keepdims=True)]
            case "flatten" if self.transposes and len(layer.input) == 3:
                return [layers.Permute((3, 1, 2)), layers.Flatten()]
            case "flatten":
                return [layers.Flatten()]
            case "batchnorm":  # Keras's momentum is the share that the running statistics keep
                return [layers.BatchNormalization(momentum=1 - layer.momentum, epsilon=layer.epsilon)]
            case "layernorm":
                return [layers.LayerNormalization(epsilon=layer.epsilon, center=layer.bias)]
            case "embedding":
                return [TokenAndPosition(layer.vocabulary, *layer.output)]
        return [layers.Activation(layer.type)]
