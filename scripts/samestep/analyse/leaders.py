"""Who leads a contest, and how surely."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from samestep.analyse.rows import Row, grouped
from samestep.errors import UserError, unknown
from samestep.plan.manifests import Runner


@dataclass(frozen=True)
class Frameworks:
    """Whose kernels each runner uses, and which framework the report features."""

    built_on: Mapping[str, str] = field(default_factory=dict)  # by runner, for those that wrap another framework
    featured: str = ""

    @classmethod
    def of(cls, runners: Mapping[str, Runner], featured: str = "") -> "Frameworks":
        return cls({name: runner.about.built_on for name, runner in runners.items()}, featured)

    def base(self, row: Row) -> str:
        """The framework that does the row's work. A wrapper is no rival of that one."""
        return self.built_on.get(row.entry.runner) or row.entry.framework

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


def best_rows(contest: Sequence[Row], key: Callable[[Row], str]) -> list[Row]:
    """The fastest row of each group, the fastest first. Reference lines are left out."""
    entrants = (row for row in contest if row.speed and not row.entry.reference_line)
    return [own[0] for own in grouped(sorted(entrants, key=lambda row: -(row.speed or (0,))[0]), key).values()]


class Lead(NamedTuple):
    row: Row  # the highest figure among the frameworks
    tied: list[Row]  # the best rows of its rivals that it does not beat
    next_best: Row | None  # the best row of a rival
    lines: list[Row]  # the reference lines
    frameworks: int  # how many have a result, not counting wrappers

    @property
    def ranked(self) -> bool:
        return all(row.rank is not None for row in (self.row, *self.tied))


def lead(contest: Sequence[Row], frameworks: Frameworks | None = None) -> Lead | None:
    if not (entrants := best_rows(contest, (frameworks or Frameworks()).base)):
        return None
    best, *rivals = entrants
    lines = [row for row in contest if row.speed and row.entry.reference_line]
    tied = [row for row in rivals if not best.beats(row)]
    return Lead(best, tied, rivals[0] if rivals else None, lines, len(entrants))


class Standing(NamedTuple):
    """Where the featured framework's best row stands among its rivals' best."""

    row: Row
    rival: Row | None  # the fastest of them
    ahead: int  # how many beat it
    level: int
    behind: int


def standing(contest: Sequence[Row], frameworks: Frameworks) -> Standing | None:
    own = (row for row in contest if row.speed and frameworks.features(row))
    if not (row := max(own, key=lambda row: (row.speed or (0,))[0], default=None)):
        return None
    others = [x for x in contest if not frameworks.features(x) and frameworks.base(x) != frameworks.featured]
    rivals = best_rows(others, frameworks.base)
    ahead, behind = sum(x.beats(row) for x in rivals), sum(map(row.beats, rivals))
    return Standing(row, rivals[0] if rivals else None, ahead, len(rivals) - ahead - behind, behind)
