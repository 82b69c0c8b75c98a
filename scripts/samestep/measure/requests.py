"""What can be asked of the bench."""

import math
from pathlib import Path
from typing import NamedTuple

from samestep.plan.cells import Cell
from samestep.store.entries import Entry

FIRST_LOOK = 4  # visits


class Entrant(NamedTuple):
    """A cell that is being measured."""

    cell: Cell
    entry: Entry
    log: Path  # for what its processes print


class Order(NamedTuple):
    """One fresh process of a cell, and how often to visit it."""

    entrant: Entrant  # its entry holds the rounds so far
    visits: int = FIRST_LOOK
    profiled: bool = False  # after its visits, it also runs under its framework's profiler, if that works


class Request(NamedTuple):
    orders: list[Order]
    seconds: float = math.inf  # of the budget, after which no visit or process is begun
    paired: bool = False  # two orders, of which each takes the pacer's place for the other


class Rules(NamedTuple):
    """What holds for all of a command's requests."""

    job: str  # what others who wait for the machine are told
    timeout: float
    busy_repeats: int = 0
    timed: bool = True  # false: only the verdict matters, so there is no pacer, and other jobs may run meanwhile
    in_full: bool = False  # a cell's first process starts with empty caches, and runs the whole training or test set
    adaptive: bool = False  # the intervals, and not the setting `rounds`, decide on further rounds
    any_device: bool = False
