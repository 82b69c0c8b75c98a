"""The parity check's three short trials, and what they must give. See docs/parity.md."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from samestep.network import optimizers
from samestep.network.networks import Network
from samestep.network.rewriting import has_switches
from samestep.plan.cells import Problem
from samestep.reference import inputs, model
from samestep.reference.model import Arithmetic, Array, Trainer, Weights
from samestep.reference.rounding import ARITHMETIC
from samestep.reference.scores import Samples, Trial
from samestep.reference.updates import Update, update_of
from samestep.schema import Frozen

TRIALS = 3
STEPS = 3  # one step cannot see momentum; by twenty, correct CNNs have drifted apart
LIMIT = 16.0
MARGIN = 1e-6
EMULATED_SCORE = 4  # what the reference scores in the runner's own precision, where storage does not set the unit
_CANDIDATES = 8  # batches, where samples cannot be screened one by one
_NEAR_ZERO = 0.01  # of a tensor's gradient, for one of its elements
_CANCELLED = 1e-3  # of the usual tensor's gradient
_SGD_RATE = 0.05
_WIDEST_AT_THAT_RATE = 640  # inputs of a layer


class Calibration(Frozen):
    least_unit: float  # of relative error
    planted: str
    planted_score: float
    screened: bool = False  # rounding can flip no switch that would magnify it in these trials


def under_sgd(problem: Problem) -> Problem | None:
    """The second problem with which to check a training by AdamW, which cannot see a gradient's scale.

    Wide layers get a lower rate. Or SGD would diverge, and the score would come to measure the order of a sum.
    """
    if problem.network.runners_optimizer == optimizers.Sgd():
        return None
    widest = max(math.prod(tensor.shape[1:]) for tensor in problem.network.tensors.values())
    rate = _SGD_RATE * min(1, _WIDEST_AT_THAT_RATE / widest)
    changes = {"optimizer": optimizers.Sgd(), "learning_rate": rate, "conventions": ()}
    return problem.model_copy(update={"network": problem.network.model_copy(update=changes), "epochs": 0})


def _screened_batch(network: Network, weights: Weights, images: Array, batch: int, random: Any) -> tuple[Array, bool]:
    """Draws samples that are clear of every switch, or else the clearest that it finds, and says which.

    With batch norm, a sample depends on the others, and on sums that may round by more than the margin.
    """
    if "batchnorm" in network.kinds:
        best, widest = np.empty(0, int), -1.0
        for candidate in random.randint(len(images), size=(_CANDIDATES, batch)):
            if widest <= MARGIN and (margin := model.margins(network, weights, images[candidate]).min()) > widest:
                best, widest = candidate, margin
        return best, False
    drawn, clearance = np.empty(0, int), np.empty(0)
    while (clearance > MARGIN).sum() < batch and len(drawn) < 20 * max(batch, 16):
        more = random.randint(len(images), size=max(batch, 16))
        drawn = np.concatenate([drawn, more])
        clearance = np.concatenate([clearance, model.margins(network, weights, images[more])])
    clearest = np.argsort(-np.minimum(clearance, MARGIN), kind="stable")[:batch]
    return drawn[clearest], bool((clearance[clearest] > MARGIN).all())


def _well_defined(trainer: Trainer) -> Weights:
    """Which elements Adam has moved by their gradient. Where that is near zero, it blows rounding up into a step.

    Running statistics follow those steps, so none of them counts. The check under SGD counts all that is left out here.
    """
    roots = [np.sqrt(state.second) for state in trainer.states]
    sizes = [float(np.sqrt(state.second.mean())) for state in trainer.states]
    tensors = trainer.network.tensors.values()
    usual = statistics.median_high([size for size, tensor in zip(sizes, tensors, strict=True) if tensor.trained])
    return [root > max(_NEAR_ZERO * size, _CANCELLED * usual) for root, size in zip(roots, sizes, strict=True)]


def _trained(network: Network, start: Weights, data: Samples, steps: int, choose: Callable[[Weights], Array]) -> Trial:
    """Trains in float64. `choose` gives each step's batch, from the weights before it."""
    exact, batches, masks = Trainer(network, start), [], []
    for _ in range(steps):
        batches.append(choose(exact.weights))
        exact.step(*data.take(batches[-1]))
        if isinstance(network.optimizer, optimizers.AdamW):
            masks.append(_well_defined(exact))
    change = [(end - begin).astype(np.float32) for end, begin in zip(exact.weights, start, strict=True)]
    counted = [np.all(by_step, axis=0) for by_step in zip(*masks, strict=True)]
    rows = np.array(batches, "<i4")
    return Trial(start, rows, data.take(rows), list(network.parameters), start, change, counted or None)


def training_trial(network: Network, start: Weights, data: Samples, batches: Array) -> Trial:
    remaining = iter(batches)
    return _trained(network, start, data, len(batches), lambda _: next(remaining))


def outputs(
    network: Network,
    weights: Weights,
    samples: Array,
    arithmetic: Arithmetic = model.EXACT,
    passes: Mapping[str, model.Pass] = model.PASSES,
) -> Weights:
    """Gives what a runner that does not train must answer: the logits, or those of the prompt and of the steps."""
    logits = model.logits(network, weights, samples, arithmetic, passes)
    return [logits[:, network.prompt - 1], logits[:, network.prompt :]] if network.prompt else [logits]


def output_trial(network: Network, weights: Weights, batches: Array, samples: Samples, due: Weights) -> Trial:
    names = ["the prompt's logits", "the steps' logits"] if network.prompt else ["logits"]
    return Trial(weights, batches.astype("<i4"), samples, names, [np.zeros(x.shape, np.float32) for x in due], due)


def inference_trial(network: Network, weights: Weights, data: Samples, batches: Array) -> Trial:
    samples = data.take(batches)
    return output_trial(network, weights, batches, samples, outputs(network, weights, samples.images))


def emulated_training(network: Network, trial: Trial, arithmetic: Arithmetic, update: Update | None = None) -> Weights:
    return Trainer(network, trial.weights, arithmetic, update).run(*trial.samples, trial.own_batches)


def emulated_inference(network: Network, trial: Trial, arithmetic: Arithmetic) -> Weights:
    return outputs(network, trial.weights, trial.samples.images, arithmetic)


def least_unit(trial: Trial, emulated: Weights) -> float:
    """Gives the relative error that scores 1, from the reference's own answer in the runner's precision."""
    return max(error for error, _ in trial.score(emulated).tensors.values()) / EMULATED_SCORE


def _planted(problem: Problem) -> tuple[str, Update]:
    """The small fault by which the check's strength is judged."""
    update = update_of(problem.network)
    if problem.precision == "fp32" and problem.network.is_plain:
        return "weight decay of 1e-4", replace(update, decay=1e-4)
    return "a learning rate off by 5%", replace(update, rate=1.05 * update.rate)


def _calibration(
    trials: Sequence[Trial], emulated: Sequence[Weights], planted: str, faulty: Sequence[Weights]
) -> Calibration:
    unit = statistics.median(map(least_unit, trials, emulated))
    scores = [trial.score(answer, unit).value for trial, answer in zip(trials, faulty, strict=True)]
    return Calibration(least_unit=unit, planted=planted, planted_score=statistics.median(scores))


def _calibrating(problem: Problem, trials: Sequence[Trial]) -> Sequence[Trial]:
    return trials[:1] if problem.is_large else trials


def _drawn(problem: Problem, data: Samples, random: Any) -> Array:
    return random.randint(len(data.images), size=problem.batch // problem.copies).repeat(problem.copies)


def training_trials(
    problem: Problem, data: Samples, start: Callable[[int], Weights]
) -> tuple[list[Trial], Calibration]:
    """`start` gives each trial's weights."""
    network, (planted, fault) = problem.network, _planted(problem)
    trials, clear = [], []

    def choose(random: Any, weights: Weights) -> Array:
        if problem.is_large and (problem.copies > 1 or "batchnorm" in network.kinds):  # too many switches to screen
            batch, is_clear = _drawn(problem, data, random), False
        else:
            distinct = problem.batch // problem.copies
            batch, is_clear = _screened_batch(network, weights, data.images, distinct, random)
            batch = batch.repeat(problem.copies)
        clear.append(is_clear)
        return batch

    for number in range(TRIALS):
        trials.append(
            _trained(network, start(number), data, STEPS, partial(choose, inputs.generator(problem.seed, 3, number)))
        )
    own = _calibrating(problem, trials)
    emulated = [emulated_training(network, trial, ARITHMETIC[problem.precision]) for trial in own]
    faulty = [emulated_training(network, trial, ARITHMETIC["fp32"], fault) for trial in own]
    calibration = _calibration(own, emulated, planted, faulty)
    return trials, calibration.model_copy(update={"screened": has_switches(network) and all(clear)})


def inference_trials(problem: Problem, weights: Weights, data: Samples) -> tuple[list[Trial], Calibration]:
    """Logits are continuous across every switch, so these batches need no screening."""
    network, trials = problem.network, []
    for number in range(TRIALS):
        random = inputs.generator(problem.seed, 3, number)
        batches = np.array([_drawn(problem, data, random) for _ in range(1 if network.prompt else STEPS)])
        trials.append(inference_trial(network, weights, data, batches))
    own = _calibrating(problem, trials)
    emulated = [emulated_inference(network, trial, ARITHMETIC[problem.precision]) for trial in own]
    if problem.precision == "fp32":
        planted, faulty = "TF32 rounding", [emulated_inference(network, x, ARITHMETIC["tf32"]) for x in own]
    else:
        planted, faulty = "logits off by 5%", [[1.05 * due for due in trial.change] for trial in own]
    return trials, _calibration(own, emulated, planted, faulty).model_copy(update={"screened": True})
