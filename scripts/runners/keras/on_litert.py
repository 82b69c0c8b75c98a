"""A Keras model exported for LiteRT (TensorFlow Lite), whose interpreter hands fp32 operations to XNNPACK."""

import tempfile

import numpy as np
import tensorflow as tf
from model import Keras

from samestep_kit import Floats, Indices, Setup, serve


class KerasOnLiteRT(Keras):
    backend_version = tf.__version__

    def __init__(self, setup: Setup) -> None:
        tf.config.set_visible_devices([], "GPU")
        super().__init__(setup)
        self.images = self.images.numpy()
        self.exported: list[Floats] = []

    def load(self, weights: list[Floats]) -> None:
        """Exports the model with these weights, unless they are the ones it has."""
        if not self.exported or not all(map(np.array_equal, weights, self.exported)):
            super().load(weights)
            self.interpreter, self.exported = self.export(), weights

    def export(self) -> tf.lite.Interpreter:
        batch = tf.TensorSpec([self.setup.batch, *self.images.shape[1:]], self.images.dtype)
        with tempfile.NamedTemporaryFile(suffix=".tflite") as file:
            self.model.export(file.name, "litert", verbose=False, input_signature=[batch])
            interpreter = tf.lite.Interpreter(model_content=file.read(), num_threads=self.setup.threads)
        interpreter.allocate_tensors()
        return interpreter

    def infer(self, batches: Indices) -> list[Floats]:
        (samples,), (logits,) = self.interpreter.get_input_details(), self.interpreter.get_output_details()
        answers = []
        for rows in batches:
            self.interpreter.set_tensor(samples["index"], self.images[self.setup.rows(rows)])
            self.interpreter.invoke()
            answers.append(self.interpreter.get_tensor(logits["index"]))
        return answers


serve(KerasOnLiteRT)
