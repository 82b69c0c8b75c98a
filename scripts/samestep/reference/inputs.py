"""What the harness owns and hands to every runner alike: initial weights and the order of batches."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from samestep.network.networks import Network
from samestep.plan.cells import Problem
from samestep.reference.model import Array, Weights


def generator(seed: int, *stream: int) -> np.random.RandomState:
    """The legacy generator, because NumPy promises that its streams never change."""
    return np.random.RandomState(np.random.MT19937(np.random.SeedSequence(seed, spawn_key=stream)))


def initial_weights(network: Network, seed: int, trial: int | None = None) -> Weights:
    """He-uniform weights. Biases are not zero, since correct frameworks disagree on ReLU's slope at zero."""
    random = generator(seed, 0) if trial is None else generator(seed, 1, trial)
    weights = []
    for _, shape, centre, _ in network.tensors.values():
        bound = math.sqrt(6 / math.prod(shape[1:])) if len(shape) > 1 else 0.05
        weights.append((centre + random.uniform(-bound, bound, shape)).astype(np.float32))
    return weights


def batches(problem: Problem, count: int, epochs: int) -> Array:
    """Rows of indices into `count` samples. Each epoch drops its last partial batch."""
    random, whole = generator(problem.seed, 2), count - count % problem.batch
    orders = [(random.permutation(count) if problem.shuffle else np.arange(count))[:whole] for _ in range(epochs)]
    return np.array(orders, "<i4").reshape(-1, problem.batch)


def training_batches(problem: Problem, count: int) -> Array:
    """The batches of the full training: so many epochs, or the network's own number of steps."""
    if not (problem.epochs and (steps := problem.network.steps)):
        return batches(problem, count, problem.epochs)
    return batches(problem, count, -(-steps // (count // problem.batch)))[:steps]


def pack(weights: Iterable[Array]) -> Array:
    return np.concatenate([np.empty(0), *(weight.ravel() for weight in weights)], dtype="<f4")


def unpack(network: Network, flat: Array) -> Weights:
    shapes = list(network.parameters.values())
    parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes], dtype=int))[:-1]
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


class MappedWeights(list[Array]):
    """Weights that lie in a weights file already, which every process maps."""

    def __init__(self, network: Network, path: Path) -> None:
        super().__init__(unpack(network, np.asarray(np.memmap(path, "<f4", "r"))) if network.size else [])
        self.path = path
