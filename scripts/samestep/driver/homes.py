"""The home folders in which frameworks keep what they compile, from one round of a cell to the next."""

import contextlib
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import Timeout

from samestep.prepare import cache


@contextlib.contextmanager
def own_home(recipe: str, empty: bool) -> Iterator[Path]:
    """The cell's first home that no other job is using, as one may be on a cluster."""
    for number in itertools.count():
        home = cache.entry("homes", f"{recipe}-{number}")
        try:
            held = cache.lock_of(home).acquire(blocking=False)
        except Timeout:
            continue
        with held:
            if empty:
                shutil.rmtree(home, ignore_errors=True)
            yield home
            return
