"""Inference in LiteRT (TensorFlow Lite), whose interpreter hands fp32 operations to XNNPACK."""

import numpy as np
import tensorflow as tf
from network import Network

from samestep_kit import Floats, Indices, Runner, Setup, serve
from samestep_layout import to_channels_last


class LiteRT(Runner):
    version = tf.__version__

    def __init__(self, setup: Setup) -> None:
        tf.config.set_visible_devices([], "GPU")
        self.setup = setup
        self.samples = setup.images if setup.context else np.ascontiguousarray(setup.images.transpose(0, 2, 3, 1))
        self.network = Network(setup)
        self.converted: list[Floats] = []

    def load(self, weights: list[Floats]) -> None:
        """Converts the network with these weights as constants, unless they are the ones it has."""
        if self.converted and all(map(np.array_equal, weights, self.converted)):
            return
        for variable, tensor in zip(self.network.variables, to_channels_last(self.setup.layers, weights), strict=True):
            variable.assign(tensor)
        batch = tf.TensorSpec([self.setup.batch, *self.samples.shape[1:]], self.samples.dtype)
        function = tf.function(self.network).get_concrete_function(batch)
        model = tf.lite.TFLiteConverter.from_concrete_functions([function]).convert()
        self.interpreter = tf.lite.Interpreter(model_content=model, num_threads=self.setup.threads)
        self.interpreter.allocate_tensors()
        self.input = self.interpreter.get_input_details()[0]["index"]
        self.output = self.interpreter.get_output_details()[0]["index"]
        self.converted = weights

    def predict(self, rows: Indices) -> Floats:
        self.interpreter.set_tensor(self.input, self.samples[self.setup.rows(rows)])
        self.interpreter.invoke()
        return self.interpreter.get_tensor(self.output)

    def infer(self, batches: Indices) -> list[Floats]:
        return [self.predict(rows) for rows in batches]


serve(LiteRT)
