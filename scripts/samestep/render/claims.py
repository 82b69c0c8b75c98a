"""The sentences that say who is fastest. Each carries the figures from which it follows."""

from collections.abc import Sequence
from typing import NamedTuple

from samestep.analyse.intervals import SAME_WITHIN
from samestep.analyse.leaders import Frameworks, changed_row_beside, lead
from samestep.analyse.rows import Row
from samestep.render.text import interval, listed, number, times, with_spread

_NAMED = 3


class Claim(NamedTuple):
    verdict: str
    figures: str
    decided: bool = True


def speed_of(row: Row) -> str:
    return number(row.speed and row.speed.value)


def ratio_of(row: Row, other: Row) -> str:
    return times((ratio := row.ratio(other)).value) + interval(ratio)


def verdict_in_words(row: Row, other: Row) -> str:
    links = {"faster": "faster than", "slower": "slower than", "same": "same as", "undecided": "undecided against"}
    return f"{links[row.against(other)]} {other.runner}"


def some(names: Sequence[str]) -> str:
    """A list in words, cut short if it is long."""
    return listed(names if len(names) <= _NAMED + 1 else [*names[:_NAMED], f"{len(names) - _NAMED} more"])


def changed_ahead(contest: Sequence[Row], frameworks: Frameworks) -> str:
    """Names the changed row that has a higher figure than the leader, if there is one."""
    found, row = lead(contest, frameworks), changed_row_beside(contest)
    if not (found and row and row is not found.row):
        return ""
    return f"With changes, {row.runner} does {speed_of(row)}, {ratio_of(row, found.row)} the fastest stock row."


def leader_claim(contest: Sequence[Row], frameworks: Frameworks) -> Claim:
    per = contest[0].entry.unit
    if not (found := lead(contest, frameworks)):
        lines = [f"{row.runner} does {with_spread(row.speed)} {per}" for row in contest if row.speed]
        if lines:
            return Claim("Only reference lines were measured", listed(lines))
        return Claim("No row has a result", some([f"{row.runner} is {row.entry.status}" for row in contest]))
    row, name = found.row, frameworks.base(found.row)
    through = "" if name == row.entry.framework else f" via {row.entry.framework}"
    through += "" if row.is_stock else " with changes"
    # The rival whose figures bear the verdict out.
    rival = next(iter(found.undecided or found.same), found.next_best)
    if not rival:
        return Claim(f"Only {name} has a result", f"{with_spread(row.speed)} {per}{through}")
    ratio = row.ratio(rival)
    against = f"{times(ratio.value)} the {speed_of(rival)} of {frameworks.name(rival)}{interval(ratio)}"
    figures = f"{speed_of(row)} {per}{through}, {against}"
    close = some([name, *map(frameworks.base, (*found.undecided, *found.same))])
    if found.undecided:
        return Claim(f"Undecided between {close}", figures, decided=False)
    return Claim(f"{close} are the same within {SAME_WITHIN:.0%}" if found.same else f"{name} leads", figures)
