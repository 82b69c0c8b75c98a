"""The parity check's three short trials, and what they must give. See docs/parity.md."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from samestep.network import optimizers
from samestep.network.layers import Tensor
from samestep.network.networks import Network
from samestep.plan.cells import Problem
from samestep.reference import inputs, model
from samestep.reference.model import Array, Trainer, Weights
from samestep.reference.rounding import ARITHMETIC
from samestep.reference.scores import Score as Score
from samestep.reference.scores import Trial as Trial
from samestep.reference.scores import median_score as median_score
from samestep.reference.undone import undone_weights
from samestep.reference.updates import AdamW, State, Update, update_of
from samestep.schema import Frozen

TRIALS = 3
STEPS = 3  # one step cannot see momentum; by twenty, correct CNNs have drifted apart
LIMIT = 16.0
MARGIN = 1e-6
_EMULATED_SCORE = 4  # what the reference scores in the runner's own precision, where storage does not set the unit
_CANDIDATES = 8  # batches, where samples cannot be screened one by one
_NOISE = 2.0**-21  # of a gradient's root mean square
_SGD_RATE = 0.05
_WIDEST_AT_THAT_RATE = 640  # inputs of a layer


class Calibration(Frozen):
    least_unit: float  # of relative error
    planted: str
    planted_score: float


def under_sgd(problem: Problem) -> Problem | None:
    """The second problem with which to check a training by AdamW, which cannot see a gradient's scale.

    Wide layers get a lower rate. Or SGD would diverge, and the score would come to measure the order of a sum.
    """
    if problem.network.runners_optimizer == optimizers.Sgd():
        return None
    widest = max(math.prod(tensor.shape[1:]) for tensor in problem.network.tensors.values())
    rate = _SGD_RATE * min(1, _WIDEST_AT_THAT_RATE / widest)
    network = problem.network.model_copy(update={"optimizer": optimizers.Sgd(), "learning_rate": rate})
    return problem.model_copy(update={"network": network, "epochs": 0})


def _screened_batch(network: Network, weights: Weights, images: Array, batch: int, random: Any) -> Array:
    """Samples clear of every switch; in a network so large that few are, the clearest that were drawn."""
    if "batchnorm" in network.kinds:  # each sample then depends on the others
        best, widest = np.empty(0, int), -1.0
        for candidate in random.randint(len(images), size=(_CANDIDATES, batch)):
            if widest <= MARGIN and (margin := model.margins(network, weights, images[candidate]).min()) > widest:
                best, widest = candidate, margin
        return best
    drawn, clearance = np.empty(0, int), np.empty(0)
    while (clearance > MARGIN).sum() < batch and len(drawn) < 20 * max(batch, 16):
        more = random.randint(len(images), size=max(batch, 16))
        drawn = np.concatenate([drawn, more])
        clearance = np.concatenate([clearance, model.margins(network, weights, images[more])])
    return drawn[np.argsort(-np.minimum(clearance, MARGIN), kind="stable")[:batch]]


def _well_defined(trainer: Trainer) -> Weights:
    """Which elements Adam has moved by their gradient. Where that is near zero, it blows rounding up into a step."""
    usual = [float(np.sqrt(state.second.mean())) for state in trainer.states]
    masks, undone = [], undone_weights(trainer.network)
    for (name, tensor), state, own in zip(trainer.network.tensors.items(), trainer.states, usual, strict=True):
        mask = np.sqrt(state.second) > max(0.01 * own, 1e-5 * max(usual))
        # A running mean follows any bias before it. The check under SGD counts all that is left out here.
        counted = tensor.name != "running_mean" and name not in (*undone, *undone.values())
        masks.append((mask if tensor.trained else np.ones(tensor.shape, bool)) & counted)
    return masks


def _training_trial(problem: Problem, images: Array, labels: Array, number: int) -> Trial:
    network, start = problem.network, inputs.initial_weights(problem.network, problem.seed, number)
    exact, random, batches, masks = Trainer(network, start), inputs.generator(problem.seed, 3, number), [], []
    for _ in range(STEPS):
        batches.append(_screened_batch(network, exact.weights, images, problem.batch, random))
        exact.step(images[batches[-1]], labels[batches[-1]])
        masks += [_well_defined(exact)] if isinstance(network.optimizer, optimizers.AdamW) else []
    change = [(end - begin).astype(np.float32) for end, begin in zip(exact.weights, start, strict=True)]
    counted = [np.all(steps, axis=0) for steps in zip(*masks, strict=True)]
    return training_trial(network, np.array(batches, "<i4"), start, change, counted)


def training_trial(network: Network, batches: Array, start: Weights, change: Weights, counted: Weights) -> Trial:
    cancelling = bool(network.kinds & {"batchnorm", "layernorm", "attention"})
    return Trial(list(network.parameters), batches, start, change, counted or None, cancelling, undone_weights(network))


def _planted(problem: Problem) -> tuple[str, Update]:
    """The small fault by which the check's strength is judged."""
    update = update_of(problem.network)
    if problem.precision == "fp32" and problem.network.is_plain:
        return "weight decay of 1e-4", replace(update, decay=1e-4)
    return "a learning rate off by 5%", replace(update, rate=1.05 * update.rate)


def _calibration(
    trials: Sequence[Trial], emulated: Sequence[Score], planted: str, faulty: Sequence[Weights]
) -> Calibration:
    errors = [max(error for error, _ in score.tensors.values()) for score in emulated]
    unit = statistics.median(errors) / _EMULATED_SCORE
    scores = [trial.score(answer, unit).value for trial, answer in zip(trials, faulty, strict=True)]
    return Calibration(least_unit=unit, planted=planted, planted_score=statistics.median(scores))


@dataclass(frozen=True)
class _NoisyAdamW(AdamW):
    """Adds to each gradient what another order of summing would leave in it."""

    random: np.random.RandomState

    def apply(self, tensor: Tensor, weight: Array, gradient: Array, state: State) -> None:
        noise = _NOISE * np.sqrt(np.mean(gradient**2)) * self.random.standard_normal(gradient.shape)
        super().apply(tensor, weight, gradient + noise.astype(gradient.dtype), state)


def _emulated_update(problem: Problem, number: int) -> Update:
    """The update with which the reference repeats a trial in the cell's precision, to learn what rounding costs.

    A batch norm cancels the gradients of a feature that is alike in all samples, such as an image's blank corner.
    Adam turns what rounding leaves of them into steps, which matter once a later batch differs there.
    """
    update = update_of(problem.network)
    if isinstance(update, AdamW) and "batchnorm" in problem.network.kinds:
        return _NoisyAdamW(**vars(update), random=inputs.generator(problem.seed, 6, number))
    return update


def training_trials(problem: Problem, images: Array, labels: Array) -> tuple[list[Trial], Calibration]:
    network, (planted, fault) = problem.network, _planted(problem)
    trials, emulated, faulty = [], [], []
    for number in range(TRIALS):
        trials.append(trial := _training_trial(problem, images, labels, number))
        rounded = Trainer(network, trial.start, ARITHMETIC[problem.precision], _emulated_update(problem, number))
        emulated.append(trial.score(rounded.run(images, labels, trial.batches)))
        faulty.append(Trainer(network, trial.start, ARITHMETIC["fp32"], fault).run(images, labels, trial.batches))
    return trials, _calibration(trials, emulated, planted, faulty)


def inference_trials(problem: Problem, weights: Weights, images: Array) -> tuple[list[Trial], Calibration]:
    """Logits are continuous across every switch, so these batches need no screening."""
    network, trials, emulated, faulty = problem.network, [], [], []
    for number in range(TRIALS):
        batches = inputs.generator(problem.seed, 3, number).randint(len(images), size=(STEPS, problem.batch))
        chosen = images[batches.ravel()]
        exact = model.logits(network, weights, chosen)
        trial = Trial(["logits"], batches.astype("<i4"), [np.zeros_like(exact)], [exact])
        trials.append(trial)
        emulated.append(trial.score([model.logits(network, weights, chosen, ARITHMETIC[problem.precision])]))
        fp32 = problem.precision == "fp32"
        faulty.append([model.logits(network, weights, chosen, ARITHMETIC["tf32"]) if fp32 else exact * 1.05])
    planted = "TF32 rounding" if problem.precision == "fp32" else "logits off by 5%"
    return trials, _calibration(trials, emulated, planted, faulty)
