"""Keras's optimisers, set up for a network."""

import keras

from samestep_kit import Setup


def optimizer_for(setup: Setup, variables: list[keras.Variable], adamw: type[keras.Optimizer]) -> keras.Optimizer:
    settings = setup.optimizer
    if settings.name == "sgd":
        return keras.optimizers.SGD(setup.learning_rate, setup.momentum)
    optimizer = adamw(setup.learning_rate, settings.weight_decay, *settings.betas, settings.epsilon)
    optimizer.exclude_from_weight_decay([variables[slot.index] for slot in setup.tensors if not slot.decays])
    return optimizer
