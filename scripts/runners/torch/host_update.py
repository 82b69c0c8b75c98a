"""Gradients on the accelerator and the update on the host, with one transfer each way per step."""

import torch
from runner import Eager, mean_loss
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from samestep_kit import Floats, serve


class HostUpdate(Eager):
    def optimise(self, decaying: list[Tensor], others: list[Tensor]) -> None:
        self.weights = decaying + others
        self.resident = parameters_to_vector(self.weights).detach()
        vector_to_parameters(self.resident, self.weights)  # each is now a view of the vector
        self.host = self.resident.to("cpu", copy=True)
        self.border = [sum(weight.numel() for weight in decaying)]
        self.parts = self.host.tensor_split(self.border)
        super().optimise([self.parts[0]], [self.parts[1]])

    def load(self, weights: list[Floats]) -> None:
        super().load(weights)
        self.host.copy_(self.resident)

    def step(self, images: Tensor, labels: Tensor) -> None:
        gradients = torch.autograd.grad(mean_loss(self.forward(images), labels), self.weights)
        arrived = torch.cat([gradient.flatten() for gradient in gradients]).cpu()
        self.parts[0].grad, self.parts[1].grad = arrived.tensor_split(self.border)
        self.optimiser.step()
        self.resident.copy_(self.host)


if __name__ == "__main__":
    serve(HostUpdate)
