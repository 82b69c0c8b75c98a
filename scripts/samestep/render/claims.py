"""The sentences that say who is faster. Each carries the figures from which it follows."""

from collections.abc import Sequence
from typing import NamedTuple

from samestep.analyse.intervals import SAME_WITHIN, Estimate, Verdict
from samestep.analyse.leaders import Frameworks, Lead, changed_row_beside, lead
from samestep.analyse.rows import Row
from samestep.render.text import UNITS_IN_WORDS, interval, listed, number, times

_NAMED = 3
_CLOSE = 0.8  # of the leader's speed; a rival that is further behind is undecided for the noise alone
_IS: dict[Verdict, str] = {
    "faster": "is faster",
    "slower": "is slower",
    "same": "is as fast",
    "undecided": "may be faster or slower",
}


class Claim(NamedTuple):
    verdict: str
    figures: str
    decided: bool = True


def speed_of(row: Row) -> str:
    return number(row.speed and row.speed.value)


def speed_in_words(row: Row) -> str:
    return f"{speed_of(row)} {UNITS_IN_WORDS[row.entry.unit]} a second"


def ratio_of(row: Row, other: Row) -> str:
    return times((ratio := row.ratio(other)).value) + interval(ratio)


def ratio_in_words(name: str, other_name: str, ratio: Estimate, verdict: Verdict) -> str:
    """Gives a clause such as "a is slower, at 0.51x the speed of b (0.48 to 0.55)"."""
    return f"{name} {_IS[verdict]}, at {times(ratio.value)} the speed of {other_name}{interval(ratio)}"


def verdict_in_words(row: Row, other: Row) -> str:
    links = {"faster": "faster than", "slower": "slower than", "same": "same as", "undecided": "undecided against"}
    return f"{links[row.against(other)]} {other.runner}"


def some(names: Sequence[str]) -> str:
    """Lists names in words, and cuts a long list short."""
    return listed(names if len(names) <= _NAMED + 1 else [*names[:_NAMED], f"{len(names) - _NAMED} more"])


def _of_that(row: Row, leader: Row) -> str:
    return f"{times((ratio := row.ratio(leader)).value)} that{interval(ratio)}"


def _name(row: Row, frameworks: Frameworks) -> str:
    return frameworks.name(row) + ("" if row.is_stock else " with a workaround")


def _changed_row_ahead(contest: Sequence[Row], leader: Row) -> str:
    """Names the changed row that has a higher figure than the leader, if there is one."""
    row = changed_row_beside(contest)
    if not row or row is leader:
        return ""
    return f" With code of its own in place of the framework's, {row.runner} reaches {_of_that(row, leader)}."


def _verdict(found: Lead, frameworks: Frameworks) -> str:
    close = some([frameworks.base(row) for row in (found.row, *found.undecided, *found.same)])
    if found.undecided:
        ratios = [rival.ratio(found.row) for rival in found.undecided]
        are_close = all(ratio.low and ratio.value > _CLOSE for ratio in ratios)
        return f"Too {'close' if are_close else 'noisy'} to call yet between {close}"
    if found.same:
        return f"{close} are equally fast, within {SAME_WITHIN:.0%}"
    return f"{frameworks.base(found.row)} is fastest"


def leader_claim(contest: Sequence[Row], frameworks: Frameworks) -> Claim:
    """Says who is fastest in a contest, and how far behind the nearest rival is."""
    if not (found := lead(contest, frameworks)):
        if lines := [f"{row.runner} does {speed_in_words(row)}" for row in contest if row.speed]:
            return Claim("No framework was measured", f"For reference, {listed(lines)}.")
        statuses = some([f"{row.runner} is {row.entry.status}" for row in contest])
        return Claim("No row has a result", f"Here {statuses}.")
    leader, name = found.row, _name(found.row, frameworks)
    rival = next(iter(found.undecided or found.same), found.next_best)  # the one whose figures bear the verdict out
    is_alone = not (found.undecided or found.same)
    figures = f"{'It' if is_alone and name == frameworks.base(leader) else name} does {speed_in_words(leader)}"
    if not rival:
        return Claim(f"Only {frameworks.base(leader)} has a result", f"{figures}.{_changed_row_ahead(contest, leader)}")
    if is_alone:
        figures += f". Next is {_name(rival, frameworks)}, at {_of_that(rival, leader)}."
    else:
        figures += f", and {_name(rival, frameworks)} {_of_that(rival, leader)}."
    verdict = _verdict(found, frameworks)
    return Claim(verdict, figures + _changed_row_ahead(contest, leader), decided=not found.undecided)
