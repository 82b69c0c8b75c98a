"""Batch norm and layer norm. Their statistics are in fp32, whatever the format of the activations."""

import math

import tensorflow as tf

from samestep_kit import Layer

Tensors = dict[str, tf.Variable]


def channel_means(x: tf.Tensor) -> tf.Tensor:
    """Reduces one axis at a time. Over all at once, the CPU keeps one running sum, which loses two or three digits."""
    for _ in x.shape[:-1]:
        x = tf.reduce_mean(x, 0)
    return x


def batch_norm(layer: Layer, x: tf.Tensor, tensors: Tensors, training: bool) -> tf.Tensor:
    wide = tf.cast(x, tf.float32)
    mean, variance = running_mean, running_var = tensors["running_mean"], tensors["running_var"]
    if training:
        mean = channel_means(wide)
        variance = channel_means(tf.math.squared_difference(wide, tf.stop_gradient(mean)))
        count = math.prod(x.shape[:-1])
        running_mean.assign_add(layer.momentum * (mean - running_mean))
        running_var.assign_add(layer.momentum * (variance * (count / (count - 1)) - running_var))
    y = tf.nn.batch_normalization(wide, mean, variance, tensors["bias"], tensors["weight"], layer.epsilon)
    return tf.cast(y, x.dtype)


def fused_batch_norm(layer: Layer, x: tf.Tensor, tensors: Tensors, training: bool) -> tf.Tensor:
    """One kernel, of oneDNN or cuDNN, which also gives the next running statistics."""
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
