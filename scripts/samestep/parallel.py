"""Spreads the harness's own work over the CPUs."""

import gc
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_in_parallel(work: Callable[[T], R], items: Sequence[T], worthwhile: bool = True) -> list[R]:
    """Does the work in several processes, if there is enough of it to be worth starting them."""
    if not worthwhile or len(items) < 2:
        return list(map(work, items))
    from concurrent.futures import ProcessPoolExecutor

    # Records are many small objects with no cycles, on which the collector would spend most of the time.
    usual, rarely = gc.get_threshold(), (10**6,)
    gc.set_threshold(*rarely)
    try:
        with ProcessPoolExecutor(min(8, os.cpu_count() or 1), initializer=gc.set_threshold, initargs=rarely) as pool:
            return list(pool.map(work, items))
    finally:
        gc.set_threshold(*usual)
