"""Who leads a contest, and how surely."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from samestep.analyse.intervals import Verdict
from samestep.analyse.rows import Row, grouped
from samestep.errors import UserError, unknown
from samestep.plan.manifests import Runner


@dataclass(frozen=True)
class Frameworks:
    """Whose kernels each row uses, and which framework the report features."""

    featured: str = ""
    # By framework and runner, for records that do not say.
    built_on: Mapping[tuple[str, str], str] = field(default_factory=dict)

    @classmethod
    def of(cls, runners: Mapping[str, Runner], featured: str = "") -> "Frameworks":
        return cls(featured, {(x.about.framework, name): x.about.built_on for name, x in runners.items()})

    def base(self, row: Row) -> str:
        """The framework that does the row's work. A wrapper is no rival of that one."""
        framework, runner = row.entry.framework, row.entry.runner
        while runner and (framework, runner) not in self.built_on:  # a variant that is gone goes by its name's stem
            runner = runner.rpartition("-")[0]
        return row.entry.built_on or self.built_on.get((framework, runner)) or framework

    def name(self, row: Row) -> str:
        """That framework, with the wrapper through which the row uses it."""
        return self.base(row) + ("" if self.base(row) == row.entry.framework else f" via {row.entry.framework}")

    def features(self, row: Row) -> bool:
        return row.entry.framework == self.featured


def framework_named(name: str, by_runner: Mapping[str, str]) -> str:
    """The framework that has this name in any case, or that has a runner of this name."""
    known = dict(by_runner) | {framework.casefold(): framework for framework in by_runner.values()}
    if not (found := known.get(name.strip().casefold())):
        raise UserError(f"feature: {unknown('framework', name, known)}")
    return found


def _fastest_first(rows: Iterable[Row]) -> list[Row]:
    """Gives the rows that have a speed. Reference lines are left out."""
    entrants = (row for row in rows if row.speed and not row.entry.reference_line)
    return sorted(entrants, key=lambda row: -(row.speed or (0,))[0])


def best_rows(contest: Sequence[Row], key: Callable[[Row], str]) -> list[Row]:
    """Gives the fastest stock row of each group, the fastest first. If there is none at all, changed rows count."""
    entrants = _fastest_first(contest)
    stock = [row for row in entrants if row.is_stock]
    return [own[0] for own in grouped(stock or entrants, key).values()]


def changed_row_beside(rows: Sequence[Row]) -> Row | None:
    """Gives the fastest of these rows if it is a changed one, which is then shown beside the best stock row."""
    return next((row for row in _fastest_first(rows)[:1] if not row.is_stock), None)


def lines_of(rows: Iterable[Row], frameworks: Frameworks) -> dict[tuple[str, str], list[Row]]:
    """Groups rows by framework. One with kernels of its own has a further line for each other's that it can use."""
    lines: dict[tuple[str, str], list[Row]] = {}
    for name, own in grouped(rows, lambda row: row.entry.framework).items():
        by_base = grouped(own, frameworks.base)
        lines |= {(name, base): x for base, x in by_base.items()} if name in by_base else {(name, ""): own}
    return lines


class Lead(NamedTuple):
    row: Row  # the highest figure among the stock rows
    same: list[Row]  # the best rows of those rivals that are the same within the margin
    undecided: list[Row]  # and of those that it may or may not beat
    next_best: Row | None  # the best row of a rival
    lines: list[Row]  # the reference lines
    frameworks: int  # how many have a result, not counting wrappers


def lead(contest: Sequence[Row], frameworks: Frameworks | None = None) -> Lead | None:
    if not (entrants := best_rows(contest, (frameworks or Frameworks()).base)):
        return None
    best, *rivals = entrants
    lines = [row for row in contest if row.speed and row.entry.reference_line]
    by_verdict = grouped(rivals, best.against)
    same, undecided = by_verdict.get("same", []), by_verdict.get("undecided", [])
    return Lead(best, same, undecided, rivals[0] if rivals else None, lines, len(entrants))


def rival_of(row: Row, contest: Sequence[Row], frameworks: Frameworks) -> Row | None:
    """Gives the row that a table holds this one against: the leader, or for the leader the next framework's best."""
    found = lead(contest, frameworks)
    timed = [other for other in contest if other.speed and other is not row]
    if not (row.speed and timed):
        return None
    if found and found.row is not row:
        return found.row
    return (found and found.next_best) or timed[0]


class Standing(NamedTuple):
    """Where the featured framework's best row stands among its rivals' best."""

    row: Row
    rival: Row | None  # the fastest of them
    verdicts: Counter[Verdict]  # how many of them it is faster than, slower than, and so on


def standing(contest: Sequence[Row], frameworks: Frameworks) -> Standing | None:
    own = [row for row in contest if row.speed and frameworks.features(row)]
    if not (row := next(iter(best_rows(own, lambda _: "") or own), None)):
        return None
    others = [x for x in contest if not frameworks.features(x) and frameworks.base(x) != frameworks.featured]
    rivals = best_rows(others, frameworks.base)
    return Standing(row, rivals[0] if rivals else None, Counter(map(row.against, rivals)))
