"""A base for backends that keep the biased running variance, unlike PyTorch itself."""

import functools
import math

from runner import Eager

from samestep_kit import Floats, walk


class BiasedVariance(Eager):
    """Rescales the running variances in `load` and `save`."""

    @functools.cached_property
    def scales(self) -> list[float]:
        scales = [1.0] * len(self.setup.parameters)
        for layer in walk(self.setup.layers):
            if layer.type == "batchnorm" and self.setup.task == "train":
                scales[layer.tensors[-1].index] = 1 - 1 / (self.setup.batch * math.prod(layer.input[1:]))
        return scales

    def load(self, weights: list[Floats]) -> None:
        super().load([weight * scale for weight, scale in zip(weights, self.scales, strict=True)])

    def save(self) -> list[Floats]:
        return [weight / scale for weight, scale in zip(super().save(), self.scales, strict=True)]
