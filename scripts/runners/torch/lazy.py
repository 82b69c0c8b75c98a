"""PyTorch/XLA: the eager step is traced on lazy tensors, and XLA compiles it as one graph."""

from collections.abc import Iterator

import torch
import torch_xla
from biased import BiasedVariance
from torch import Tensor
from torch_xla.core.xla_model import wait_device_ops

from samestep_kit import Floats, Indices, Setup, serve


class Lazy(BiasedVariance):
    version = torch_xla.__version__
    capturable = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, torch_xla.device())
        self.device = torch_xla.runtime.device_type().lower()

    def take(self, data: Tensor, batches: Indices) -> Iterator[Tensor]:
        # A slice's bounds would be constants of the graph, and each step would compile again.
        return (data.index_select(0, torch.from_numpy(rows).to(self.place)) for rows in batches)

    def load(self, weights: list[Floats]) -> None:
        super().load(weights)
        torch_xla.sync(wait=True)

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
