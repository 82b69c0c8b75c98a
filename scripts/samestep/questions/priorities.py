"""Which rows need more timing, and which of them first: those in the comparisons that readers will see."""

import functools
import itertools
from collections.abc import Iterator, Sequence

from samestep.analyse.leaders import Frameworks, changed_row_beside, lead, lines_of
from samestep.analyse.rows import Row, grouped
from samestep.analyse.studies import pairs_of
from samestep.analyse.timeline import undecided
from samestep.plan.studies import Analysis, Study
from samestep.questions.race import LEAST_ROUNDS, Priorities

HALF_WIDTHS = {"full": 0.03, "quick": 0.07}  # the goal for a row that readers see
_HEADLINE, _SEEN, _CONTENDER, _NEIGHBOUR = 2, 1, 0.5, 0.25  # weights
_HEADLINE_A_FRAMEWORK = 0.5  # so that the headline keeps about half of the rounds, however large the field
_IN_REACH = 0.85  # of another row's speed; a row that is further behind is not likely to overtake it
_HISTORY_ROUNDS = 3  # of every revision

Weighted = tuple[Row, float]


def _is_wide(row: Row, goal: float) -> bool:
    half_width = row.speed.half_width if row.speed else 0
    return half_width is None or half_width > goal or len(row.entry.rounds) < LEAST_ROUNDS


def _contends(row: Row, best: Row) -> bool:
    """Whether a row may yet turn out to be as fast as a better one."""
    return row is not best and (row.over(best) or 0) > _IN_REACH and row.against(best) == "undecided"


def _both_sides(row: Row, other: Row, weight: float) -> Iterator[Weighted]:
    """Yields the rows of an open comparison, but not one whose interval is already by far the narrower."""
    for one, rival in ((row, other), (other, row)):
        assert one.log_speed and rival.log_speed
        if one.log_speed.variance > rival.log_speed.variance / 3:
            yield one, weight


def _open_in(contest: Sequence[Row], goal: float) -> Iterator[Weighted]:
    lines = lines_of(contest, Frameworks())
    if found := lead(contest, Frameworks()):
        in_this_field = _HEADLINE_A_FRAMEWORK * len(lines)
        if _is_wide(found.row, goal):
            yield found.row, max(_SEEN, in_this_field)
        for rival in found.undecided:
            # Until there are second rounds every rival is undecided. After that, each one keeps the headline open.
            has_error = rival.log_speed is not None and rival.log_speed.degrees > 0
            if has_error or _contends(rival, found.row) or rival is found.next_best:
                yield from _both_sides(found.row, rival, max(_HEADLINE, in_this_field))
    for own in lines.values():
        best, *variants = [row for row in own if row.is_stock] or own
        yield from ((row, _SEEN) for row in (best, changed_row_beside(own)) if row and _is_wide(row, goal))
        yield from ((row, _CONTENDER) for row in variants if _contends(row, best))
    yield from ((row, _NEIGHBOUR) for row in contest if len(row.entry.rounds) < LEAST_ROUNDS)
    for row, neighbour in itertools.pairwise(contest):
        if row.against(neighbour) == "undecided":
            yield from _both_sides(row, neighbour, _NEIGHBOUR)


def _heaviest(weighted: Iterator[Weighted]) -> list[Weighted]:
    """Keeps each row once, with the highest weight that it was given."""
    return list({id(row): (row, weight) for row, weight in sorted(weighted, key=lambda pair: pair[1])}.values())


def for_the_matrix(rows: Sequence[Row], goal: float) -> list[Weighted]:
    """Weighs each model's leader most, then each framework's best row, and then neighbours."""
    contests = grouped((row for row in rows if row.speed), lambda row: row.contest).values()
    return _heaviest(itertools.chain.from_iterable(_open_in(contest, goal) for contest in contests))


def for_a_study(rows: Sequence[Row], analysis: Analysis, goal: float) -> list[Weighted]:
    """Weighs the pairs that an analysis compares most. Every one of its rows is seen."""

    def open_rows() -> Iterator[Weighted]:
        yield from ((row, _SEEN) for row in rows if row.speed and _is_wide(row, goal))
        for pair in pairs_of(analysis, rows):
            if pair.row.against(pair.base) == "undecided":
                yield from _both_sides(pair.row, pair.base, _HEADLINE)

    return _heaviest(open_rows())


def for_a_history(rows: Sequence[Row]) -> list[Weighted]:
    """Gives every revision a few rounds, and then more to those beside a step that is undecided."""
    few = [row for row in rows if row.speed and len(row.entry.rounds) < _HISTORY_ROUNDS]
    return [(row, _SEEN) for row in few or undecided(rows)]


def priorities_for(study: Study | None, preset: str) -> Priorities:
    if not (study and study.analysis):
        return functools.partial(for_the_matrix, goal=HALF_WIDTHS[preset])
    if study.analysis == "history":
        return for_a_history
    return functools.partial(for_a_study, analysis=study.analysis, goal=HALF_WIDTHS[preset])
