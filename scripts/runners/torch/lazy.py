"""PyTorch/XLA: the eager step is traced on lazy tensors, and XLA compiles it as one graph."""

import math
from collections.abc import Iterator

import torch
import torch_xla
from runner import Eager
from torch import Tensor
from torch_xla.core.xla_model import wait_device_ops

from samestep_kit import Floats, Indices, Setup, serve, walk


class Lazy(Eager):
    version = torch_xla.__version__
    capturable = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, torch_xla.device())
        self.device = torch_xla.runtime.device_type().lower()
        # Training keeps a biased running variance here, unlike in PyTorch itself, so `load` and `save` rescale it.
        self.scales = [1.0] * len(setup.parameters)
        for layer in walk(setup.layers):
            if layer.type == "batchnorm" and setup.task == "train":
                self.scales[layer.tensors[-1].index] = 1 - 1 / (setup.batch * math.prod(layer.input[1:]))

    def take(self, data: Tensor, batches: Indices) -> Iterator[Tensor]:
        # A slice's bounds would be constants of the graph, and each step would compile again.
        return (data.index_select(0, torch.from_numpy(rows).to(self.place)) for rows in batches)

    def load(self, weights: list[Floats]) -> None:
        super().load([weight * scale for weight, scale in zip(weights, self.scales, strict=True)])
        torch_xla.sync(wait=True)

    def save(self) -> list[Floats]:
        return [weight / scale for weight, scale in zip(super().save(), self.scales, strict=True)]

    def train(self, batches: Indices) -> None:
        for images, labels in zip(self.take(self.images, batches), self.take(self.labels, batches), strict=True):
            self.step(images, labels)
            self.optimiser.zero_grad()  # a tensor that is still alive would become an output of the graph
            del images, labels
            torch_xla.sync()
        wait_device_ops()

    @torch.no_grad()
    def infer(self, batches: Indices) -> list[Floats]:
        return [self.forward(images).cpu().numpy() for images in self.take(self.images, batches)]


if __name__ == "__main__":
    serve(Lazy)
