"""The optimisers' formulas."""

import math
from dataclasses import dataclass

import numpy as np

from samestep.network import optimizers
from samestep.network.layers import Tensor
from samestep.network.networks import Network
from samestep.reference.arithmetic import Array


@dataclass
class State:
    """What an optimiser remembers of one tensor."""

    first: Array  # SGD's velocity, or the mean of the gradient
    second: Array  # the mean of its square; empty for SGD
    steps: int = 0


@dataclass(frozen=True)
class Sgd:
    rate: float
    momentum: float = optimizers.MOMENTUM
    decay: float = 0  # only ever planted

    def start(self, weight: Array) -> State:
        return State(np.zeros_like(weight), np.empty(0))

    def apply(self, tensor: Tensor, weight: Array, gradient: Array, state: State) -> None:
        state.first *= self.momentum
        state.first += gradient + self.decay * weight if self.decay else gradient
        weight -= self.rate * state.first


@dataclass(frozen=True)
class AdamW:
    rate: float
    betas: tuple[float, ...]
    epsilon: float
    decay: float
    epsilon_hat: bool = False  # epsilon is added to the root before the bias correction

    def start(self, weight: Array) -> State:
        return State(np.zeros_like(weight), np.zeros_like(weight))

    def apply(self, tensor: Tensor, weight: Array, gradient: Array, state: State) -> None:
        if tensor.decays:
            weight *= 1 - self.rate * self.decay
        state.first += (1 - self.betas[0]) * (gradient - state.first)
        state.second += (1 - self.betas[1]) * (gradient * gradient - state.second)
        weight -= self.rate * self.direction(state)

    def corrections(self, steps: int) -> list[float]:
        return [1 - beta**steps for beta in self.betas]

    def direction(self, state: State) -> Array:
        first, second = self.corrections(state.steps)
        epsilon = self.epsilon / math.sqrt(second) if self.epsilon_hat else self.epsilon
        return state.first / first / (np.sqrt(state.second / second) + epsilon)


Update = Sgd | AdamW


def update_of(network: Network) -> Update:
    if isinstance(chosen := network.optimizer, optimizers.AdamW):
        epsilon_hat = "epsilon-hat" in network.conventions
        return AdamW(network.learning_rate, chosen.betas, chosen.epsilon, chosen.weight_decay, epsilon_hat)
    return Sgd(network.learning_rate)
