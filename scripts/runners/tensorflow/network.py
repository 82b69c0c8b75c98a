"""The network in TensorFlow's core operations. Images have channels last, and a sequence has a row for each place."""

import numpy as np
import tensorflow as tf
from norms import Tensors, batch_norm, layer_norm

from samestep_kit import Layer, Setup
from samestep_layout import flatten_transposes, to_channels_last


class Network:
    """The variables, in the order of a weights file, and the function from a batch to its logits in fp32."""

    def __init__(self, setup: Setup) -> None:
        self.layers = setup.layers
        self.on_cpu = setup.device == "cpu"
        self.training = setup.task == "train"
        self.dtype = {"bf16": tf.bfloat16, "fp16": tf.float16}.get(setup.precision, tf.float32)
        self.add_bias = tf.add if setup.options.get("bias") == "plain" else tf.nn.bias_add
        zeros = to_channels_last(setup.layers, [np.zeros(shape, np.float32) for shape in setup.parameters])
        self.variables = [tf.Variable(zeros[slot.index], trainable=slot.trained) for slot in setup.tensors]

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        x = self.cast(x) if x.dtype.is_floating else x
        for layer in self.layers:
            x = self.apply(layer, x)
        return tf.cast(x, tf.float32)

    def cast(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast(x, self.dtype)

    def apply(self, layer: Layer, x: tf.Tensor) -> tf.Tensor:
        tensors = {slot.name: self.variables[slot.index] for slot in layer.tensors}
        match layer.type:
            case "dense":
                return self.dense(x, tensors)
            case "conv":
                x = self.convolve(layer, x, self.cast(tensors["weight"]))
                return tf.nn.bias_add(x, self.cast(tensors["bias"])) if layer.bias else x
            case "maxpool":
                return tf.nn.max_pool2d(x, layer.kernel, layer.stride, "VALID")
            case "avgpool" if layer.kernel:
                return tf.nn.avg_pool2d(x, layer.kernel, layer.stride, "VALID")
            case "avgpool":
                return self.cast(tf.reduce_mean(tf.cast(x, tf.float32), [1, 2], keepdims=True))
            case "flatten":
                if len(layer.input) == 3 and flatten_transposes(self.layers):
                    x = tf.transpose(x, [0, 3, 1, 2])
                return tf.reshape(x, [-1, *layer.output])
            case "batchnorm":
                return batch_norm(layer, x, tensors, self.training)
            case "layernorm":
                return layer_norm(layer, x, tensors)
            case "embedding":
                x = tf.nn.embedding_lookup(tensors["token"], x) + tensors["position"]
                return self.cast(tf.reshape(x, [-1, layer.output[-1]]))
            case "attention":
                return self.attention(layer, x, tensors)
            case "residual":
                body = shortcut = x
                for inner in layer.body:
                    body = self.apply(inner, body)
                for inner in layer.shortcut:
                    shortcut = self.apply(inner, shortcut)
                return body + shortcut
        return {"relu": tf.nn.relu, "tanh": tf.tanh, "gelu": tf.nn.gelu}[layer.type](x)

    def dense(self, x: tf.Tensor, tensors: Tensors, prefix: str = "") -> tf.Tensor:
        x = tf.matmul(x, self.cast(tensors[f"{prefix}weight"]))
        bias = tensors.get(f"{prefix}bias")
        return x if bias is None else self.add_bias(x, self.cast(bias))

    def convolve(self, layer: Layer, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        if not layer.padding:
            return tf.nn.conv2d(x, kernel, layer.stride, "VALID")
        if layer.stride == 1 and layer.kernel == 2 * layer.padding + 1:
            return tf.nn.conv2d(x, kernel, 1, "SAME")
        padding = [[0, 0], [layer.padding] * 2, [layer.padding] * 2, [0, 0]]
        if self.on_cpu:  # where the gradients of an explicit padding are slower, and inexact in bf16
            return tf.nn.conv2d(tf.pad(x, padding), kernel, layer.stride, "VALID")
        return tf.nn.conv2d(x, kernel, layer.stride, padding)

    def attention(self, layer: Layer, x: tf.Tensor, tensors: Tensors) -> tf.Tensor:
        """Causal self-attention, for which TensorFlow has no operation."""
        places, width = layer.input
        size = width // layer.heads
        query, key, value = (
            tf.transpose(tf.reshape(self.dense(x, tensors, name), [-1, places, layer.heads, size]), [0, 2, 1, 3])
            for name in ("query.", "key.", "value.")
        )
        future = tf.constant(np.triu(np.full((places, places), float(self.dtype.min) / 2), 1), self.dtype)
        scores = tf.matmul(query, key, transpose_b=True) * size**-0.5 + future
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores), value), [0, 2, 1, 3])
        return self.dense(tf.reshape(mixed, [-1, width]), tensors, "output.")
