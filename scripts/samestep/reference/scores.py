"""How far a runner's answer lies from the reference's, in units of what rounding costs. See docs/parity.md."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from samestep.reference.arithmetic import Array, Weights
from samestep.schema import Frozen

_STORAGE = 2.0**-24
_STILL = 2.0**-18  # a tensor that moves less than this share of its norm has no update to compare with


class Score(Frozen):
    value: float
    tensors: dict[str, tuple[float, float]]  # each tensor's relative error and score

    @property
    def worst(self) -> str:
        return max(self.tensors, key=lambda name: self.tensors[name][1])


def median_score(scores: Sequence[Score]) -> Score:
    return sorted(scores, key=lambda score: score.value)[len(scores) // 2]


def norm(x: Array) -> float:
    return float(np.linalg.norm(np.asarray(x, np.float64)))


@dataclass(frozen=True)
class Trial:
    """Answers are compared as changes from `start`: the update when training, and the logits from zero."""

    names: Sequence[str]
    batches: Array
    start: Weights
    change: Weights
    counted: Weights | None = None  # which elements of each tensor count, if not all do
    cancelling: bool = False  # a gradient can be zero by cancellation, as for a bias before a batch norm
    cancelled: Collection[str] = ()  # the tensors whose gradient is known to, but for a norm's epsilon

    def _counted(self, tensors: Sequence[Array]) -> Weights:
        return [x[mask] for x, mask in zip(tensors, self.counted, strict=True)] if self.counted else list(tensors)

    def misses(self, answer: Sequence[Array]) -> Weights:
        parts = zip(answer, self.start, self.change, strict=True)
        return self._counted([np.subtract(got, start, dtype=np.float64) - change for got, start, change in parts])

    def score(self, answer: Sequence[Array], least_unit: float = 0) -> Score:
        starts, changes, misses = self._counted(self.start), self._counted(self.change), self.misses(answer)
        sizes = [norm(start + change) for start, change in zip(starts, changes, strict=True)]
        moves = [norm(change) for change in changes]
        moving = [move > _STILL * size for move, size in zip(moves, sizes, strict=True)]
        storage = max((_STORAGE * s / m for s, m, ok in zip(sizes, moves, moving, strict=True) if ok), default=_STORAGE)
        unit = max(storage, least_unit)
        usual_move = norm(np.array(moves)) / max(1, sum(x.size for x in changes)) ** 0.5
        tensors = {}
        for at, name in enumerate(self.names):
            miss = norm(misses[at]) if np.isfinite(answer[at]).all() else np.inf
            # What rounding leaves of a sum that cancels is as large as what it leaves in the sums that do not.
            like_others = usual_move * changes[at].size ** 0.5 if self.cancelling else 0
            if moving[at] or unit * like_others > _STORAGE * sizes[at]:
                cancels = not moving[at] or (name in self.cancelled and like_others > moves[at])
                error = miss / (like_others if cancels else moves[at])
                tensors[name] = (error, error / unit)
            else:
                error = miss / (sizes[at] or 1)
                tensors[name] = (error, error / _STORAGE)
        return Score(value=max(score for _, score in tensors.values()), tensors=tensors)
