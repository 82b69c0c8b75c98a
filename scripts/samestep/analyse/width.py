"""Step time against width, as a fixed overhead plus arithmetic at a sustained rate."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from samestep.analyse.rows import Row, grouped

LEAST_WIDTHS = 3  # for a fit


class Fit(NamedTuple):
    overhead_s: float
    per_unit_s: float  # for each hidden unit

    def step_s(self, hidden: int) -> float:
        return self.overhead_s + self.per_unit_s * hidden

    @property
    def break_even(self) -> int:
        """The width at which the arithmetic takes as long as the overhead."""
        return max(1, round(self.overhead_s / self.per_unit_s))


def width_of(row: Row) -> int:
    return row.entry.conditions.hidden or 0


def fit(rows: Sequence[Row]) -> Fit:
    """Least squares on relative errors, or the widest network alone would decide. Neither term may be negative."""
    from scipy.optimize import nnls

    terms = np.array([[1, width_of(row)] for row in rows]) / np.array([[row.step_s] for row in rows], float)
    return Fit(*map(float, nnls(terms, np.ones(len(rows)))[0]))


def series(rows: Sequence[Row]) -> list[list[Row]]:
    """For each runner and device, its rows from narrow to wide."""

    def all_but_width(row: Row) -> tuple[object, ...]:
        return (row.runner, row.entry.device, row.entry.conditions.model_copy(update={"hidden": 0, "network": ""}))

    measured = sorted((row for row in rows if row.speed and width_of(row)), key=lambda row: (row.runner, width_of(row)))
    return list(grouped(measured, all_but_width).values())


def flips(own: Sequence[Row], others: Sequence[Sequence[Row]]) -> Iterator[str]:
    """Only orders that are beyond noise at both widths count."""
    for other in others:
        both = [(a, b) for a in own for b in other if a is not b and a.contest == b.contest]
        decided = [(width_of(a), a.beats(b)) for a, b in both if a.beats(b) or b.beats(a)]
        for (narrow, was_ahead), (wide, ahead) in itertools.pairwise(decided):
            if was_ahead != ahead:
                yield f"{'overtakes' if ahead else 'falls behind'} {other[0].runner} between {narrow} and {wide}"
