"""Attempts: the outputs of measuring jobs, which lie under their cell's key and are never overwritten.

`3.json` is the first attempt at round 3, and `3.1.json` the next, after trouble, a busy machine or `samestep redo`.
"""

import contextlib
import re
from pathlib import Path

from samestep.hardware.devices import Hardware
from samestep.plan.cells import Outcome
from samestep.store.rounds import Round, Stored

NAME = r"[0-9]+(?:\.[0-9]+)?"


class Series(Stored):
    """Rounds that belong together. `redo` starts a new series, which counts only once it has `size` rounds."""

    number: int = 0
    size: int = 0


class Attempt(Stored):
    """What one job found: a round, trouble, or neither if an earlier attempt made it pointless."""

    run: str
    series: Series = Series()
    hardware: Hardware | None = None
    seconds: float = 0
    round: Round | None = None
    trouble: Outcome | None = None


def place_of(name: str) -> tuple[int, int]:
    """The round's number and the attempt's, from a name such as `3.1`."""
    number, _, index = name.partition(".")
    return int(number), int(index or 0)


class Attempts:
    """All attempts under one key. A file that cannot be read counts as one that found nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._all: dict[tuple[int, int], Attempt] = {}
        for path in folder.glob("*.json"):
            if re.fullmatch(NAME, path.stem):
                self._all[place_of(path.stem)] = Attempt(run="")
                with contextlib.suppress(ValueError, FileNotFoundError):
                    self._all[place_of(path.stem)] = Attempt.model_validate_json(path.read_bytes())
        self._all = dict(sorted(self._all.items()))

    def path(self, number: int, index: int) -> Path:
        return self.folder / (f"{number}.{index}.json" if index else f"{number}.json")

    def next_path(self, number: int) -> Path:
        return self.path(number, 1 + max((index for at, index in self._all if at == number), default=-1))

    def add(self, path: Path, attempt: Attempt) -> None:
        """Counts in an attempt that is about to be written."""
        self._all[place_of(path.stem)] = attempt

    def kinds_of_hardware(self, series: Series) -> list[Hardware]:
        """What the series ran on, the most used first. There are several if a cluster's nodes are unlike."""
        used = [x.hardware for x in self._all.values() if x.round and x.hardware and x.series == series]
        keys = [hardware.key for hardware in used]
        return sorted({hardware.key: hardware for hardware in used}.values(), key=lambda x: -keys.count(x.key))

    def measured(self, series: Series) -> dict[tuple[int, int], Attempt]:
        """The series' attempts that gave a round, on its most used hardware."""
        usual = [hardware.key for hardware in self.kinds_of_hardware(series)[:1]]
        own = {place: x for place, x in self._all.items() if x.round and x.series == series}
        return {place: x for place, x in own.items() if x.hardware and x.hardware.key in usual}

    def rounds(self, series: Series) -> list[Round]:
        """The last attempt at each round of the series."""
        last = {number: x.round for (number, _), x in self.measured(series).items() if x.round}
        return [last[number] for number in sorted(last)]

    def missing(self, series: Series, count: int) -> list[int]:
        """The numbers of the rounds still to measure. A verdict other than `ok` would only be repeated."""
        rounds = self.rounds(series)
        if any(round_.status != "ok" for round_ in rounds):
            return []
        return sorted(set(range(count)) - {round_.number for round_ in rounds})

    @property
    def standing(self) -> Series:
        """The last series that is complete."""
        found = sorted({x.series for x in self._all.values() if x.round}, key=lambda series: -series.number)
        return next((series for series in found if not self.missing(series, series.size)), Series())

    @property
    def last_hardware(self) -> Hardware | None:
        return next((x.hardware for x in reversed(self._all.values()) if x.hardware), None)

    def new_series(self, size: int) -> Series:
        return Series(number=1 + max((x.series.number for x in self._all.values()), default=0), size=size)

    def trouble(self, run: str) -> Outcome | None:
        """What went wrong in this run, if anything did. Later runs try again."""
        return next((x.trouble for x in self._all.values() if x.run == run and x.trouble), None)
