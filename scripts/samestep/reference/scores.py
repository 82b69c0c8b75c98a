"""How far a runner's answer lies from the reference's, in units of what rounding costs. See docs/parity.md."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from samestep.reference.arithmetic import Array, Weights
from samestep.schema import Frozen

_STORAGE = 2.0**-24
_STILL = 2.0**-18  # a tensor that moves less than this share of its norm has no update to compare with
_CANCELLED = 0.05  # of the usual tensor's move; a smaller one is what is left of a sum that cancels


class Score(Frozen):
    value: float
    tensors: dict[str, tuple[float, float]]  # each tensor's relative error and score

    @property
    def worst(self) -> str:
        return max(self.tensors, key=lambda name: self.tensors[name][1])

    @property
    def error(self) -> float:
        return self.tensors[self.worst][0]


def median_score(scores: Sequence[Score]) -> Score:
    return sorted(scores, key=lambda score: score.value)[len(scores) // 2]


def norm(x: Array) -> float:
    return float(np.linalg.norm(np.asarray(x, np.float64)))


class Samples(NamedTuple):
    images: Array  # or windows of text
    labels: Array

    def take(self, rows: Array) -> "Samples":
        return Samples(self.images[rows.ravel()], self.labels[rows.ravel()])


class _Lengths(NamedTuple):
    """Norms, one for each tensor."""

    sizes: Array
    moves: Array
    usual_moves: Array  # if its elements moved as far as the median tensor's
    moving: Array


@dataclass(frozen=True)
class Trial:
    """A few batches from known weights, and the answer that they must give.

    Answers are compared as changes from `start`: the update when training, and the logits from zero.
    """

    weights: Weights  # that the runner loads
    batches: Array  # indices into the runner's data
    samples: Samples  # those that the batches hold, in order
    names: Sequence[str]  # of the answer's tensors
    start: Weights
    change: Weights
    counted: Weights | None = None  # which elements of each tensor count, if not all do
    fine: bool = False  # the median tensor sets the unit, and not the one that loses most in storage

    @property
    def own_batches(self) -> Array:
        """The batches as indices into `samples`."""
        return np.arange(self.batches.size).reshape(self.batches.shape)

    def _counted(self, tensors: Sequence[Array]) -> Weights:
        if not self.counted:
            return list(tensors)
        return [np.where(mask, tensor, 0) for tensor, mask in zip(tensors, self.counted, strict=True)]

    def misses(self, answer: Sequence[Array]) -> Weights:
        parts = zip(answer, self.start, self.change, strict=True)
        return self._counted([np.subtract(got, start, dtype=np.float64) - change for got, start, change in parts])

    @cached_property
    def _lengths(self) -> _Lengths:
        changes = self._counted(self.change)
        ends = [start + change for start, change in zip(self._counted(self.start), changes, strict=True)]
        sizes, moves = np.array(list(map(norm, ends))), np.array(list(map(norm, changes)))
        roots = np.sqrt([mask.sum() for mask in self.counted] if self.counted else [x.size for x in changes])
        usual_moves = roots * statistics.median_low([*(moves[roots > 0] / roots[roots > 0])] or [0])
        return _Lengths(sizes, moves, usual_moves, (moves > _STILL * sizes) & (moves > _CANCELLED * usual_moves))

    def yardsticks(self, least_unit: float) -> tuple[list[float], float]:
        """Gives the length against which each tensor's miss is measured, and the relative error that scores 1."""
        sizes, moves, usual_moves, moving = self._lengths
        storage = [*(_STORAGE * sizes[moving] / moves[moving])] or [_STORAGE]
        unit = max(statistics.median_low(storage) if self.fine else max(storage), least_unit)
        # What rounding leaves of a sum that cancels is as large as what it leaves in the sums that do not.
        lengths = np.maximum(np.where(moving, moves, usual_moves), _STORAGE * sizes / unit)
        return [float(length) or 1 for length in lengths], float(unit)

    def score(self, answer: Sequence[Array], least_unit: float = 0) -> Score:
        lengths, unit = self.yardsticks(least_unit)
        tensors = {}
        for name, got, miss, length in zip(self.names, answer, self.misses(answer), lengths, strict=True):
            error = norm(miss) / length if np.isfinite(got).all() else math.inf
            tensors[name] = (error, error / unit)
        return Score(value=max(score for _, score in tensors.values()), tensors=tensors)

    def scaled_misses(self, answer: Sequence[Array], least_unit: float) -> Weights:
        """Gives each tensor's miss as a vector whose length is that tensor's score."""
        lengths, unit = self.yardsticks(least_unit)
        return [miss.ravel() / (length * unit) for miss, length in zip(self.misses(answer), lengths, strict=True)]


class Attempt(NamedTuple):
    """A runner's answer to a trial."""

    trial: Trial
    cuts: list[int]  # where its batches were cut into requests
    answer: Weights
    score: Score
    times: list[float]  # of each request
