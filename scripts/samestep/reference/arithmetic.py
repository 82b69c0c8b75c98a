"""The number formats in which the reference can work."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Weights = list[Array]


def _in_pairs(x: Array, axis: int) -> Array:
    return x.sum(axis, keepdims=True)


@dataclass(frozen=True)
class Arithmetic:
    """A number format to work in, with narrower ones to emulate around each product."""

    dtype: type = np.float64
    operands: Callable[[Array], Array] = np.asarray
    results: Callable[[Array], Array] = np.asarray
    total: Callable[[Array, int], Array] = _in_pairs  # a norm's sum along an axis, which it keeps

    def mean(self, x: Array, axis: int) -> Array:
        return self.total(x, axis) / x.shape[axis]

    def product(self, left: Array, right: Array) -> Array:
        return self.results(self.operands(left) @ self.operands(right))


EXACT = Arithmetic()
