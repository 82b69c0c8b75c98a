"""What differs between the releases of tinygrad that the runner supports, and the commits between them."""

import inspect
import math
from contextlib import AbstractContextManager

from tinygrad import Context, Device, GlobalCounters, Tensor, helpers


def configure(threads: int, tf32: bool) -> None:
    for name, value in {"NUM_CPU_THREADS": threads, "CPU_COUNT": threads, "ALLOW_TF32": int(tf32)}.items():
        if hasattr(helpers, name):
            getattr(helpers, name).value = value


def training() -> AbstractContextManager[object]:
    return Context(TRAINING=1) if hasattr(helpers, "TRAINING") else Tensor.train()


def gelu(x: Tensor) -> Tensor:
    """The exact GELU. Before 0.13, tinygrad's own is always the approximation by tanh."""
    if "approximate" in inspect.signature(Tensor.gelu).parameters:
        return x.gelu(approximate="none")
    return x * 0.5 * (1 + (x / math.sqrt(2)).erf())


def memory_used() -> int:
    by_device = getattr(GlobalCounters, "mem_used_per_device", None)
    return GlobalCounters.mem_used if by_device is None else by_device[Device.DEFAULT]
