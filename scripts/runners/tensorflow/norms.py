"""Batch norm and layer norm. Their statistics are in fp32, whatever the format of the activations."""

import tensorflow as tf

from samestep_kit import Layer

Tensors = dict[str, tf.Variable]


def batch_norm(layer: Layer, x: tf.Tensor, tensors: Tensors, training: bool) -> tf.Tensor:
    """TensorFlow's fused kernel, which also gives the next running statistics."""
    y, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
        x=x if len(layer.input) == 3 else tf.reshape(x, [-1, 1, 1, *layer.input]),
        scale=tensors["weight"],
        offset=tensors["bias"],
        mean=tensors["running_mean"],
        variance=tensors["running_var"],
        epsilon=layer.epsilon,
        exponential_avg_factor=layer.momentum if training else 1.0,
        is_training=training,
    )
    if training:
        tensors["running_mean"].assign(mean)
        tensors["running_var"].assign(variance)
    return y if len(layer.input) == 3 else tf.reshape(y, [-1, *layer.input])


def layer_norm(layer: Layer, x: tf.Tensor, tensors: Tensors) -> tf.Tensor:
    wide = tf.cast(x, tf.float32)
    mean, variance = tf.nn.moments(wide, [-1], keepdims=True)
    y = (wide - mean) * tf.math.rsqrt(variance + layer.epsilon) * tensors["weight"]
    return tf.cast(tf.nn.bias_add(y, tensors["bias"]) if layer.bias else y, x.dtype)
