"""Where the full training ends, and how far from there rounding alone can take a runner."""

import math
import statistics
from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.special import log_softmax

from samestep.network.networks import Network
from samestep.plan.cells import Problem
from samestep.reference import inputs, model
from samestep.reference.model import Array, Trainer, Weights
from samestep.reference.rounding import ARITHMETIC, EPSILON
from samestep.schema import Frozen

RUNS = 3
_MOST_LOGITS = 2**23  # that are held at once


class Ending(Frozen):
    accuracy: float
    travel: float  # the distance from the initial weights, which sees skipped steps long before accuracy does
    loss: float | None = None


class Band(Frozen):
    """The endings of reference runs whose initial weights differ by rounding."""

    endings: tuple[Ending, ...]
    test_count: int
    least_width: float = 0.003  # of accuracy

    @property
    def accuracy(self) -> float:
        return statistics.fmean(ending.accuracy for ending in self.endings)

    @property
    def travel(self) -> float:
        return statistics.fmean(ending.travel for ending in self.endings)

    @property
    def target(self) -> float:
        """An accuracy that any correct runner reaches: a whole percentage, at least half a point below the band."""
        return math.floor(100 * min(ending.accuracy for ending in self.endings) - 0.5) / 100

    def judge(self, ending: Ending) -> tuple[Literal["within", "drifted", "wrong"], str]:
        accuracies, travels = [x.accuracy for x in self.endings], [x.travel for x in self.endings]
        # Three runs can agree by chance, so each width has a floor; accuracy's is at least three test images.
        accuracy_width = max(2 * (max(accuracies) - min(accuracies)), self.least_width, 3 / self.test_count)
        travel_width = max(2 * (max(travels) - min(travels)), 0.015 * self.travel)
        off = max(
            abs(ending.accuracy - self.accuracy) / accuracy_width, abs(ending.travel - self.travel) / travel_width
        )
        if off <= 1:
            return "within", ""
        return "drifted" if off <= 5 else "wrong", (
            f"after the full training its accuracy is {ending.accuracy:.4f} against the reference's "
            f"{self.accuracy:.4f}, and its weights have moved {ending.travel / self.travel:.2f} times as far"
        )


def least_width(network: Network) -> float:
    """How far accuracy may always differ. Running statistics lag the weights, and make it far less steady."""
    return 0.03 if "batchnorm" in network.kinds else 0.003


def accuracy(logits: Array, labels: Array) -> float:
    return float((logits.argmax(axis=-1) == labels).mean())


def loss(logits: Array, labels: Array) -> float | None:
    """The mean cross-entropy, if it is finite."""
    mean = -float(np.take_along_axis(log_softmax(logits, axis=-1), labels[..., None], -1).mean(dtype=np.float64))
    return mean if math.isfinite(mean) else None


def ending(network: Network, start: Sequence[Array], weights: Sequence[Array], images: Array, labels: Array) -> Ending:
    tensors = zip(network.tensors.values(), weights, start, strict=True)
    travel = math.hypot(*(float(np.linalg.norm(end - begin)) for tensor, end, begin in tensors if tensor.trained))
    size = max(1, _MOST_LOGITS // math.prod(network.layers[-1].output))
    right, lost = 0.0, 0.0
    for part in (slice(at, at + size) for at in range(0, len(images), size)):
        logits, share = (
            model.logits(network, weights, images[part], ARITHMETIC["fp32"]),
            len(images[part]) / len(images),
        )
        right += share * accuracy(logits, labels[part])
        lost += share * (math.inf if (own := loss(logits, labels[part])) is None else own)
    return Ending(accuracy=right, travel=travel, loss=lost if math.isfinite(lost) else None)


def train(problem: Problem, images: Array, labels: Array, run: int) -> Weights:
    """One full training in float32. In every run but the first, the initial weights are off by a few roundings."""
    random, noise = inputs.generator(problem.seed, 4, run), max(2.0**-18, EPSILON[problem.precision]) if run else 0
    start = inputs.initial_weights(problem.network, problem.seed)
    perturbed = [weight * (1 + noise * random.standard_normal(weight.shape)) for weight in start]
    trainer = Trainer(problem.network, perturbed, ARITHMETIC["fp32"])
    return trainer.run(images, labels, inputs.training_batches(problem, len(images)))
