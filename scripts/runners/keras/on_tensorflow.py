"""Keras on TensorFlow."""

import sys
from typing import Any

import keras
import tensorflow as tf
from model import Keras

from samestep_kit import Floats, Indices, Setup, serve


class PlainBiasDense(keras.layers.Dense):
    """Adds the bias with AddV2, where Keras would choose BiasAdd."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        product = keras.ops.matmul(inputs, self.kernel)
        return tf.add(product, keras.ops.convert_to_tensor(self.bias)) if self.use_bias else product


class DenseAdamW(keras.optimizers.AdamW):
    """Sums the slices of an embedding's gradient first. Keras squares them one by one, even where a token repeats."""

    def update_step(self, gradient: tf.Tensor | tf.IndexedSlices, variable: tf.Variable, rate: tf.Tensor) -> None:
        super().update_step(tf.convert_to_tensor(gradient), variable, rate)


class KerasOnTensorFlow(Keras):
    backend_version = tf.__version__

    def __init__(self, setup: Setup) -> None:
        tf.config.threading.set_intra_op_parallelism_threads(setup.threads)
        tf.config.experimental.enable_tensor_float_32_execution(setup.precision == "tf32")
        if setup.device != "cpu" and (gpus := tf.config.list_physical_devices("GPU")):
            self.device = "metal" if sys.platform == "darwin" else "cuda"
            self.device_name = tf.config.experimental.get_device_details(gpus[0]).get("device_name", "")
        else:
            tf.config.set_visible_devices([], "GPU")
        if setup.options.get("bias") == "plain":
            self.dense = PlainBiasDense
        if setup.options.get("gradients") == "dense":
            self.adamw = DenseAdamW
        super().__init__(setup)
        # `identity` moves a tensor to the GPU, unless it is int32.
        self.images = tf.identity(setup.images.astype("int64") if setup.context else self.images)
        self.labels = tf.identity(setup.labels.astype("int64"))

        # Keras's own default is XLA where there is a GPU that has it.
        train_step = tf.function(self.model.train_step, jit_compile=self.device == "cuda")
        predict_step = tf.function(self.model.predict_step, jit_compile=self.device == "cuda")

        def take(data: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
            batch = tf.gather(data, rows) if setup.shuffle else data[rows[0] : rows[0] + setup.batch]
            return tf.ensure_shape(batch, [setup.batch, *data.shape[1:]])

        @tf.function(input_signature=[tf.TensorSpec([None, setup.batch], tf.int32)])
        def steps(batches: tf.Tensor) -> None:
            for rows in batches:
                train_step((take(self.images, rows), take(self.labels, rows)))

        self.steps, self.compiled_call = steps, tf.function(self.model, jit_compile=self.device == "cuda")
        self.predict = tf.function(lambda rows: predict_step((take(self.images, rows),)))

    def train(self, batches: Indices) -> None:
        self.steps(batches)
        self.model.weights[-1].numpy()  # waits for the device

    def infer(self, batches: Indices) -> list[Floats]:
        logits = [self.predict(tf.constant(rows)) for rows in batches]
        return [batch.numpy() for batch in logits]

    def call(self, inputs: list[Any]) -> list[Any]:
        return self.compiled_call(inputs)

    def device_memory(self) -> int | None:
        return tf.config.experimental.get_memory_info("GPU:0")["peak"] if self.device == "cuda" else None


serve(KerasOnTensorFlow)
