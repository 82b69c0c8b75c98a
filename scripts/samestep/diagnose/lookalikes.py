"""Finds a fault that is smaller than the parity limit by its direction: the unbiased variance in a batch norm.

Over thousands of values, it differs from the biased one by no more than a careless sum does. But rounding does not
lead towards the answer that this fault gives.
"""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from samestep.diagnose.planted import Planted
from samestep.prepare import cache
from samestep.prepare.expected import Expected
from samestep.reference import parity, passes
from samestep.reference.arithmetic import Array, Weights
from samestep.reference.scores import norm
from samestep.reference.updates import update_of

_NEARER = 3  # times as near to the fault's answer as to the right one
_RESOLVED = 8 * 2.0**-24  # of a tensor's norm


def applies(expected: Expected) -> bool:
    problem = expected.problem
    return "batchnorm" in problem.network.kinds and problem.precision == "fp32" and not problem.is_large


def faulty_answers(expected: Expected) -> Path:
    """The folder with each trial's answer under the fault."""
    network = expected.problem.network
    unbiased = {"batchnorm": functools.partial(passes.batchnorm, correction=1)}

    def fill(folder: Path) -> None:
        for number in range(parity.TRIALS):
            answer = Planted(network, update_of(network), unbiased).train([(expected.trial(number), [])])
            np.savez(folder / f"{number}.npz", *answer)

    return cache.ensure(expected.beside_trials("unbiased"), np.errstate(all="ignore")(fill))


def _leans(expected: Expected, number: int, answer: Sequence[Array]) -> bool:
    trial = expected.trial(number)
    with np.load(faulty_answers(expected) / f"{number}.npz") as stored:
        effects, misses = trial.misses(list(stored.values())), trial.misses(answer)
    resolved = [at for at, effect in enumerate(effects) if norm(effect) > _RESOLVED * norm(trial.start[at])]
    # The later norms' statistics show it best, since no ReLU's switch makes them jump.
    chosen = [at for at in resolved if trial.names[at].endswith("running_var")] or resolved
    return bool(chosen) and _NEARER * _size([misses[at] - effects[at] for at in chosen]) < _size(
        [misses[at] for at in chosen]
    )


def _size(tensors: Weights) -> float:
    return norm(np.concatenate(tensors, axis=None))


def lookalike(expected: Expected, answers: Sequence[Weights]) -> str:
    """Names the fault if the answers to most trials lean towards it."""
    if applies(expected) and 2 * sum(_leans(expected, *numbered) for numbered in enumerate(answers)) > len(answers):
        return "it is within the parity limit, but it matches the unbiased variance in the normalisation"
    return ""
