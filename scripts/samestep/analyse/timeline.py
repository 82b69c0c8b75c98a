"""One runner's speed from revision to revision: where it steps, and where it first goes wrong."""

from collections.abc import Sequence
from typing import NamedTuple

from samestep.analyse.rows import Row, grouped
from samestep.analyse.steps import Speeds


class Point(NamedTuple):
    row: Row
    step: float | None  # the speed from here on over that before, if it changes here beyond noise
    first_wrong: bool

    @property
    def mark(self) -> str:
        if self.step:
            return f"{abs(self.step - 1):.0%} {'faster' if self.step > 1 else 'slower'}"
        return "first wrong" if self.first_wrong else ""


def _all_but_revision(row: Row) -> tuple[object, ...]:
    entry = row.entry
    return (entry.runner, entry.overrides, entry.device, row.contest, entry.version_of and entry.version_of.lineage)


def _lines(rows: Sequence[Row]) -> list[list[Row]]:
    dated = sorted(((row.entry.version_of.place, at) for at, row in enumerate(rows) if row.entry.version_of))
    return list(grouped((rows[at] for _, at in dated), _all_but_revision).values())


def _measured(line: Sequence[Row]) -> tuple[list[Row], Speeds]:
    measured = [row for row in line if row.speed]
    return measured, Speeds([row.log_speed for row in measured if row.log_speed])


def timelines(rows: Sequence[Row]) -> list[list[Point]]:
    """For each runner, model and line of descent, its revisions from old to new."""
    found = []
    for line in _lines(rows):
        measured, speeds = _measured(line)
        steps = {measured[at].runner: ratio for at, ratio in speeds.steps().items()}
        wrong = next((row for row in line if row.entry.status == "wrong"), None)
        found.append([Point(row, steps.get(row.runner) if row.speed else None, row is wrong) for row in line])
    return found


def undecided(rows: Sequence[Row]) -> list[Row]:
    """The revisions that need more rounds, before it can be told whether the speed steps beside them."""
    return [measured[at] for measured, speeds in map(_measured, _lines(rows)) for at in sorted(speeds.undecided())]
