"""TensorFlow's core API: a gradient tape inside tf.function."""

import sys

import numpy as np
import profiling
import tensorflow as tf
from network import Network
from optimizers import AdamW, Momentum

from samestep_kit import Floats, Indices, Runner, Setup, serve
from samestep_layout import from_channels_last, to_channels_last


class TensorFlow(Runner):
    version = tf.__version__

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        gpus = [] if setup.device == "cpu" else tf.config.list_physical_devices("GPU")[:1]
        tf.config.set_visible_devices(gpus, "GPU")
        tf.config.threading.set_intra_op_parallelism_threads(setup.threads)
        tf.config.experimental.enable_tensor_float_32_execution(setup.precision == "tf32")
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
            self.device = "metal" if sys.platform == "darwin" else "cuda"
            self.device_name = tf.config.experimental.get_device_details(gpu).get("device_name", "")

        # `identity` moves a tensor to the GPU, unless it is int32.
        self.images = tf.identity(
            setup.images.astype(np.int64) if setup.context else setup.images.transpose(0, 2, 3, 1)
        )
        self.labels = tf.identity(setup.labels.astype(np.int64))
        self.network = Network(setup)
        self.weights = [variable for variable in self.network.variables if variable.trainable]
        self.optimizer = (AdamW if setup.optimizer.name == "adamw" else Momentum)(setup, self.weights)

        # Batches are assembled outside XLA, which could compile again for each start of a slice.
        xla = setup.options["compiler"] == "xla"
        update = tf.function(self.update, jit_compile=True) if xla else self.update
        logits = tf.function(self.network, jit_compile=True) if xla else self.network
        rows = tf.TensorSpec([setup.batch], tf.int32)
        if setup.task == "train":
            step = tf.function(lambda rows: update(self.take(self.images, rows), self.take(self.labels, rows)))
        else:
            step = tf.function(lambda rows: logits(self.take(self.images, rows)))
        self.step = step.get_concrete_function(rows)

    def take(self, data: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        if self.setup.shuffle:
            return tf.gather(data, rows)
        return tf.ensure_shape(data[rows[0] : rows[0] + self.setup.batch], [self.setup.batch, *data.shape[1:]])

    def update(self, x: tf.Tensor, y: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(tf.reshape(y, [-1]), self.network(x)))
        # An embedding's gradient comes as slices, but the update concerns all of its rows.
        self.optimizer.apply([tf.convert_to_tensor(gradient) for gradient in tape.gradient(loss, self.weights)])

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)])
    def steps(self, batches: tf.Tensor) -> None:
        for rows in batches:
            self.step(rows)

    def load(self, weights: list[Floats]) -> None:
        for variable, tensor in zip(self.network.variables, to_channels_last(self.setup.layers, weights), strict=True):
            variable.assign(tensor)
        for variable in self.optimizer.state:
            variable.assign(tf.zeros_like(variable))

    def train(self, batches: Indices) -> None:
        if self.setup.options["loop"] == "graph":
            self.steps(batches)
        else:
            for rows in batches:
                self.step(tf.constant(rows))
        self.weights[-1].numpy()  # waits for the device

    def infer(self, batches: Indices) -> list[Floats]:
        logits = [self.step(tf.constant(rows)) for rows in batches]
        return [batch.numpy() for batch in logits]

    def save(self) -> list[Floats]:
        return from_channels_last(self.setup.layers, self.network.variables)

    def profile(self, batches: Indices) -> dict[str, float]:
        return profiling.operations(lambda: getattr(self, self.setup.task)(batches), on_gpu=self.device == "cuda")

    def device_memory(self) -> int | None:
        return tf.config.experimental.get_memory_info("GPU:0")["peak"] if self.device == "cuda" else None


serve(TensorFlow)
