"""MLX's optimisers, set to the protocol's formulas."""

from typing import Any

import mlx.core as mx
from mlx import nn, optimizers
from mlx.utils import tree_flatten, tree_map, tree_unflatten
from network import paths

from samestep_kit import Setup


class Update:
    """One optimiser for all tensors, or one for those that decay and one for the rest.

    `optimizers.MultiOptimizer` would do the same, but it cannot merge its parts' results for every network.
    """

    def __init__(self, model: nn.Module, setup: Setup) -> None:
        self.model, given = model, setup.optimizer
        self.decays = {path: slot.decays for path, slot in paths(setup.layers) if slot.trained}
        if given.name == "sgd":
            self.optimisers = {False: optimizers.SGD(setup.learning_rate, setup.momentum)}
        else:
            self.optimisers = {
                decays: optimizers.AdamW(
                    setup.learning_rate, given.betas, given.epsilon, given.weight_decay * decays, bias_correction=True
                )
                for decays in set(self.decays.values())
            }
        for decays, optimiser in self.optimisers.items():
            optimiser.init(self.part(model.trainable_parameters(), decays))
        self.state = [optimiser.state for optimiser in self.optimisers.values()]

    def part(self, tree: dict[str, Any], decays: bool) -> dict[str, Any]:
        if len(self.optimisers) == 1:
            return tree
        return tree_unflatten([(path, x) for path, x in tree_flatten(tree) if self.decays[path] == decays])

    def __call__(self, gradients: dict[str, Any]) -> None:
        for decays, optimiser in self.optimisers.items():
            optimiser.update(self.model, self.part(gradients, decays))

    def reset(self) -> None:
        for state in self.state:
            state.update(tree_map(mx.zeros_like, {key: state[key] for key in ("step", "layers")}))
