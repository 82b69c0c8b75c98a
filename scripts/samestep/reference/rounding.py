"""Emulates each precision's rounding."""

import numpy as np

from samestep.reference.arithmetic import Arithmetic, Array
from samestep.terms import Precision


def _keep_bits(x: Array, fraction_bits: int) -> Array:
    """Rounds float32 to the nearest value with so many bits of fraction, ties to even."""
    bits, dropped = np.ascontiguousarray(x, np.float32).view(np.uint32), 23 - fraction_bits
    rounded = bits + ((bits >> dropped) & 1) + np.uint32((1 << (dropped - 1)) - 1)
    return (rounded >> dropped << dropped).view(np.float32)


def tf32(x: Array) -> Array:
    return _keep_bits(x, 10)


def bf16(x: Array) -> Array:
    return _keep_bits(x, 7)


def fp16(x: Array) -> Array:
    return x.astype(np.float16).astype(np.float32)


def _running_total(x: Array, axis: int) -> Array:
    return np.add.accumulate(x, axis).take([-1], axis)


# The coarsest fp32 that is in use. A long running sum drops its smallest terms, and so errs the same way every time.
RUNNING_SUMS = Arithmetic(np.float32, total=_running_total)
ARITHMETIC: dict[Precision, Arithmetic] = {
    "fp32": Arithmetic(np.float32),
    "tf32": Arithmetic(np.float32, operands=tf32),
    "bf16": Arithmetic(np.float32, operands=bf16, results=bf16),
    "fp16": Arithmetic(np.float32, operands=fp16, results=fp16),
}
EPSILON: dict[Precision, float] = {"fp32": 2**-24, "tf32": 2**-11, "bf16": 2**-8, "fp16": 2**-11}
