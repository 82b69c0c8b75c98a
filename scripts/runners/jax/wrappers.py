"""What the runners of Flax and Equinox share: Optax's optimisers, and how their tensors differ from the protocol's."""

import math
from collections.abc import Callable
from typing import Any

import optax

from samestep_kit import Layer, Setup, Slot, Unsupported, walk


def optimizer(setup: Setup, decays: Callable[[Any], Any]) -> optax.GradientTransformation:
    """Makes the optimiser. `decays` maps the parameters to a tree that is true where weight decay applies."""
    chosen = setup.optimizer
    if chosen.name == "sgd":
        return optax.sgd(setup.learning_rate, setup.momentum)
    return optax.adamw(
        setup.learning_rate, *chosen.betas, chosen.epsilon, weight_decay=chosen.weight_decay, mask=decays
    )


def biased_variances(setup: Setup) -> dict[int, float]:
    """Gives the factor that turns each running variance into the biased one, which these libraries keep in training."""
    norms = [layer for layer in walk(setup.layers) if layer.type == "batchnorm" and setup.task == "train"]
    if norms and setup.batch_varies:
        raise Unsupported("its running variance is biased, which cannot be undone if the size of batches varies")
    return {layer.tensors[-1].index: 1 - 1 / (setup.batch * math.prod(layer.input[1:])) for layer in norms}


def flax_path(layer: Layer, slot: Slot) -> tuple[str, ...]:
    """Gives the names under which Flax keeps a tensor within its layer."""
    if layer.type == "embedding":
        return slot.name, "embedding"
    weight = "scale" if layer.type in ("batchnorm", "layernorm") else "kernel"
    names = {"weight": weight, "output": "out", "running_mean": "mean", "running_var": "var"}
    return tuple(names.get(part, part) for part in slot.name.split("."))
