"""Keras's optimisers, set up for a network."""

import keras
from keras import ops

from samestep_kit import Setup


def with_corrected_epsilon(adamw: type[keras.Optimizer]) -> type[keras.Optimizer]:
    """Gives an AdamW whose epsilon counts as added after the bias correction. Keras adds it before."""
    backends_own = type(adamw())  # on PyTorch, another class, which updates all tensors at once

    class CorrectedAdamW(backends_own):  # type: ignore[misc, valid-type]
        @property
        def epsilon(self) -> keras.KerasTensor:
            step = ops.cast(self.iterations + 1, "float32")
            return self.given_epsilon * ops.sqrt(1 - ops.power(self.beta_2, step))

        @epsilon.setter
        def epsilon(self, value: float) -> None:
            self.given_epsilon = value

    return CorrectedAdamW


def optimizer_for(setup: Setup, variables: list[keras.Variable], adamw: type[keras.Optimizer]) -> keras.Optimizer:
    settings = setup.optimizer
    if settings.name == "sgd":
        return keras.optimizers.SGD(setup.learning_rate, setup.momentum)
    if setup.options.get("epsilon") == "corrected":
        adamw = with_corrected_epsilon(adamw)
    optimizer = adamw(setup.learning_rate, settings.weight_decay, *settings.betas, settings.epsilon)
    optimizer.exclude_from_weight_decay([variables[slot.index] for slot in setup.tensors if not slot.decays])
    return optimizer
