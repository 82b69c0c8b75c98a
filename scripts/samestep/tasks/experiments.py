"""The experiments that tell rounding from different mathematics. See docs/parity.md.

Each is one trial, repeated with its weights and pixels nudged. That changes the rounding, and leaves a fault as it is.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from samestep.network.networks import Network
from samestep.network.rewriting import on_small_images, without_switches
from samestep.plan.cells import Problem
from samestep.prepare.data import Split, write_split
from samestep.reference import inputs
from samestep.reference.model import Array, Weights
from samestep.reference.parity import STEPS
from samestep.reference.scores import Samples, Trial

REPEATS = 8  # at most. A rounding error in one number has the same sign in so many once in 128 times.
_NUDGE = 0.003  # less would leave the rounding of a sum of 50,000 terms as it was
_DITHER = 0.05  # on a blank background, all terms of a long sum would be rounded the same way
_PROBE_BATCH, _PROBE_SIDE = 8, 8


def nudged(weights: Weights, seed: int, repeat: int) -> Weights:
    random = inputs.generator(seed, 6, repeat)
    return [(x * (1 + _NUDGE * random.standard_normal(x.shape))).astype(np.float32) for x in weights]


@dataclass(frozen=True)
class Repeats:
    """A problem with its weights, and with a nudged copy of a trial's batches for each repeat."""

    name: str
    problem: Problem
    weights: Weights
    samples: Samples  # of all repeats, one after another

    def handed_over(self, scratch: Path) -> Split:
        return write_split(scratch, *self.samples)

    def batches_of(self, number: int) -> Array:
        count, copies = len(self.samples.images) // REPEATS, self.problem.copies
        rows = inputs.generator(self.problem.seed, 7).permutation(count) if self.problem.shuffle else np.arange(count)
        return (number * count + rows).repeat(copies).reshape(-1, self.problem.batch)


def _repeated(problem: Problem, samples: Samples, nudge: Callable[[Array, Array], Array]) -> Samples:
    """Gives a copy of the samples for each repeat. `nudge` maps pixels and noise to pixels; text stays as it is."""
    images, labels = samples.take(np.tile(np.arange(len(samples.images)), REPEATS))
    if not problem.network.context:
        noise = _NUDGE * inputs.generator(problem.seed, 8).standard_normal(images.shape)
        images = nudge(images, noise).astype(np.float32)
    return Samples(images, labels)


def _with_network(problem: Problem, network: Network, batch: int) -> Problem:
    """Gives the problem of an experiment, whose weights are no checkpoint's. Only indices can repeat a sample."""
    own = problem.model_copy(update={"network": network.model_copy(update={"checkpoint": None}), "batch": batch})
    return own.model_copy(update={"shuffle": True}) if own.copies > 1 else own


def same_size(name: str, problem: Problem, trial: Trial) -> Repeats:
    """Repeats a trial as it is, but on dithered pixels."""
    images, labels = (array[:: problem.copies] for array in trial.samples)
    problem = _with_network(problem, problem.network, problem.batch)
    if not problem.network.context:
        images = images + _DITHER * inputs.generator(problem.seed, 9).standard_normal(images.shape)
    return Repeats(name, problem, trial.weights, _repeated(problem, Samples(images, labels), np.add))


def smooth_twin(problem: Problem, trial: Trial, kinds: Collection[str]) -> Repeats:
    """Repeats a trial with the same sizes, and so the same kernels, but no switch that could magnify rounding."""
    twin = without_switches(problem.network, kinds)
    name = "its smooth twin" if twin != problem.network else "a nudged trial"
    return same_size(name, _with_network(problem, twin, problem.batch), trial)


def small_probe(problem: Problem, data: Samples) -> Repeats:
    """Repeats a trial of the same layers on a few small images, where switches seldom flip and faults are large.

    Blank pixels stay blank, so that pooling meets its ties.
    """
    network = on_small_images(problem.network, _PROBE_SIDE)
    problem = _with_network(problem, network, max(2, min(_PROBE_BATCH, problem.batch)))
    count = STEPS * problem.batch // problem.copies
    images, labels = data.take(inputs.generator(problem.seed, 10).randint(len(data.images), size=count))
    labels = labels % network.layers[-1].output[-1]  # an output with no head shrinks with the images
    shapes = zip(images.shape[1:], network.layers[0].input, strict=True)
    centre = [slice((whole - part) // 2, (whole + part) // 2) for whole, part in shapes]
    samples = _repeated(problem, Samples(images[:, *centre], labels), lambda pixels, noise: pixels * (1 + noise))
    weights = inputs.initial_weights(network, problem.seed)
    return Repeats("a small probe", problem, weights, samples)
