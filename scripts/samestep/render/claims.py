"""The sentences that say who is fastest. Each carries the figures from which it follows."""

from collections.abc import Sequence
from typing import NamedTuple

from samestep.analyse.leaders import Frameworks, lead
from samestep.analyse.rows import Row
from samestep.render.text import interval, listed, number, times, unit, with_spread

_NAMED = 3


class Claim(NamedTuple):
    verdict: str
    figures: str


def speed_of(row: Row) -> str:
    return number(row.speed and row.speed.value)


def ratio_of(row: Row, other: Row) -> str:
    return times((ratio := row.ratio(other)).value) + interval(ratio)


def some(names: Sequence[str]) -> str:
    """A list in words, cut short if it is long."""
    return listed(names if len(names) <= _NAMED + 1 else [*names[:_NAMED], f"{len(names) - _NAMED} more"])


def leader_claim(contest: Sequence[Row], frameworks: Frameworks) -> Claim:
    per = unit(contest[0].entry)
    if not (found := lead(contest, frameworks)):
        lines = [f"{row.runner} does {with_spread(row.speed)} {per}" for row in contest if row.speed]
        if lines:
            return Claim("Only reference lines were measured", listed(lines))
        return Claim("No row has a result", some([f"{row.runner} is {row.entry.status}" for row in contest]))
    row, name = found.row, frameworks.base(found.row)
    through = "" if name == row.entry.framework else f" via {row.entry.framework}"
    # The rival whose figures bear the verdict out: one with too few rounds, or else one that ties.
    if not (rival := min(found.tied, key=lambda x: x.rank is not None, default=found.next_best)):
        return Claim(f"Only {name} has a result", f"{with_spread(row.speed)} {per}{through}")
    ratio = row.ratio(rival)
    against = f"{times(ratio.value)} the {speed_of(rival)} of {frameworks.name(rival)}{interval(ratio)}"
    if not found.ranked:
        verdict = f"{name} has the highest figure, in too few rounds to claim an order"
    else:
        verdict = f"{name} ties with {some(list(map(frameworks.base, found.tied)))}" if found.tied else f"{name} leads"
    return Claim(verdict, f"{speed_of(row)} {per}{through}, {against}")
