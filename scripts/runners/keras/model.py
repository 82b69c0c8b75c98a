"""What all of Keras's backends share: a compiled model, channels last.

Each backend's runner calls the model's `train_step` and `predict_step` as `fit` and `predict` do. Those two build an
input pipeline on every call, and `train_on_batch` waits for the device at every step.
"""

import math
from typing import Any

import keras
import numpy as np
from network import Network
from optimizers import optimizer_for

from samestep_kit import Floats, Indices, Runner, Setup, walk
from samestep_layout import from_channels_last, to_channels_last


def variance_scales(setup: Setup) -> dict[int, float]:
    """Gives (n - 1) / n by the index of each running variance, since Keras trains it towards the biased one."""
    return {
        slot.index: 1 - 1 / (setup.batch * math.prod(layer.input[1:]))
        for layer in walk(setup.layers)
        for slot in layer.tensors
        if slot.name == "running_var" and setup.task == "train"
    }


class Keras(Runner):
    """A backend's subclass chooses the device, and may replace these classes, before it calls this constructor."""

    version = keras.__version__
    backend_version: str
    dense: type[keras.Layer] = keras.layers.Dense
    conv: type[keras.Layer] = keras.layers.Conv2D
    max_pool: type[keras.Layer] = keras.layers.MaxPooling2D
    adamw: type[keras.Optimizer] = keras.optimizers.AdamW

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        keras.config.set_dtype_policy(
            {"bf16": "mixed_bfloat16", "fp16": "mixed_float16"}.get(setup.precision, "float32")
        )
        self.network = Network(setup, self.dense, self.conv, self.max_pool)
        self.model = self.network.model
        self.caches = [keras.ops.zeros(cache.shape, cache.dtype) for cache in self.network.caches]
        self.state_of_training = list(self.network.key_biases)
        if setup.task == "train":
            optimizer = optimizer_for(setup, self.network.variables, self.adamw)
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
            self.model.compile(
                optimizer, loss, auto_scale_loss=False
            )  # which would skip steps while it looks for a scale
            optimizer.build(self.model.trainable_variables)
            self.state_of_training += [x for x in optimizer.variables if x is not optimizer.learning_rate]
        samples = setup.images if setup.context else np.ascontiguousarray(setup.images.transpose(0, 2, 3, 1))
        self.images = keras.ops.convert_to_tensor(samples)

    def load(self, weights: list[Floats]) -> None:
        tensors = to_channels_last(self.setup.layers, weights)
        for index, scale in variance_scales(self.setup).items():
            tensors[index] = (tensors[index].astype(float) * scale).astype(np.float32)
        for variable, tensor in zip(self.network.variables, tensors, strict=True):
            variable.assign(tensor.reshape(variable.shape))
        for variable in self.state_of_training:
            variable.assign(keras.ops.zeros(variable.shape, variable.dtype))

    def call(self, inputs: list[Any]) -> list[Any]:
        """Calls the model that generates, as its backend does that fastest."""
        raise NotImplementedError

    def decode(self, tokens: Indices, position: int) -> Floats:
        places = np.tile(position + np.arange(tokens.shape[1], dtype=np.int32), (len(tokens), 1))
        logits, *self.caches = keras.tree.flatten(self.call([np.ascontiguousarray(tokens), places, *self.caches]))
        return keras.ops.convert_to_numpy(keras.ops.cast(logits, "float32"))[:, 0]

    def save(self) -> list[Floats]:
        tensors = [variable.numpy() for variable in self.network.variables]
        for index, scale in variance_scales(self.setup).items():
            tensors[index] = tensors[index].astype(float) / scale
        return from_channels_last(self.setup.layers, tensors)

    def details(self) -> dict[str, str]:
        return {"backend": f"{keras.backend.backend()} {self.backend_version}"}
