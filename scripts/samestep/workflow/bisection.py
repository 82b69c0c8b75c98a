"""Finds the commit that made a runner slower or wrong."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Literal

from samestep import paths
from samestep.analyse.comparison import Comparison
from samestep.errors import CellError, UserError
from samestep.files import digest
from samestep.plan.cells import Outcome
from samestep.plan.overrides import NO_OVERRIDES, Overrides
from samestep.plan.selection import find_machine, select_cells
from samestep.plan.settings import Settings
from samestep.schema import Frozen
from samestep.sources.revisions import Checkout
from samestep.store.log import SUFFIX, new_name
from samestep.store.records import open_log
from samestep.workflow.comparison import check_side, run_comparison

Finding = Literal["good", "bad", "broken", "undecided"]
_MOST_UNDECIDED = 4  # in the range that is left; each has used up a whole budget, and so would the rest
_SAME = 0.01  # GOOD and BAD that are this near in speed leave nothing to look for
_ANY_MARGIN = 1e9  # with this, a comparison ends as soon as it is clear of its threshold


class Culprit(Frozen):
    kind: Literal["slower", "wrong"]
    commit: str | None  # None if it is one of several that could not be judged
    candidates: tuple[str, ...]
    ratio: float | None  # BAD's speed over GOOD's
    reason: str  # why BAD is wrong


def narrow(commits: Sequence[str], judge: Callable[[str], Finding]) -> list[str]:
    """The commits of which one is the first bad one, given that the first is good and the last is bad."""
    good, bad = 0, len(commits) - 1
    skipped: dict[int, Finding] = {}
    while untried := [at for at in range(good + 1, bad) if at not in skipped]:
        inside = [at for at in skipped if good < at < bad]
        if sum(skipped[at] == "undecided" for at in inside) >= _MOST_UNDECIDED:
            break
        # The middle of the longest untried stretch, since a skipped commit's neighbours often share its trouble.
        at = max(untried, key=lambda at: min(abs(at - tried) for tried in (good, bad, *inside)))
        match finding := judge(commits[at]):
            case "good":
                good = at
            case "bad":
                bad = at
            case _:
                skipped[at] = finding
    return list(commits[good + 1 : bad + 1])


class _Judge:
    """Judges commits. All that it measures goes into one log, from which a search that was interrupted carries on."""

    def __init__(self, side: str, overrides: Overrides, good: str, settings: Settings, budget_s: float) -> None:
        self._overrides = overrides
        self._side, self._good, self._settings, self._budget_s = side, good, settings, budget_s
        first = settings.replace(runners=[self._name(good)])
        machine = find_machine(first)
        recipes = [cell.recipe for cell in select_cells(first, machine)]
        self._path = paths.COMPARISONS / f"bisect-unfinished-{digest(recipes, machine.label)}{SUFFIX}"
        if self._path.exists():
            print("Carrying on with the search that was interrupted.", file=sys.stderr)
        self._log = open_log(self._path)

    def end(self) -> None:
        """Gives the log its lasting name, so that the next search starts afresh."""
        if self._path.exists():
            self._path.rename(self._path.with_name(f"bisect-{new_name()}{SUFFIX}"))

    def _name(self, commit: str) -> str:
        return f"{self._side}#{commit[:12]}{self._overrides}"

    def check(self, commit: str) -> Outcome:
        try:
            check_side(self._name(commit), f"{commit}-check", self._settings, self._log)
        except CellError as error:
            return Outcome(status=error.status, reason=error.reason)
        return Outcome(status="ok")

    def compare(self, commit: str, margin: float, threshold: float | None) -> Comparison:
        names = self._name(self._good), self._name(commit)
        return run_comparison(names, commit, self._settings, self._log, self._budget_s, margin, threshold)

    def by_result(self, commit: str) -> tuple[Finding, str]:
        outcome = self.check(commit)
        if outcome.status == "ok":
            return "good", "it passes the check"
        return "bad" if outcome.status == "wrong" else "broken", outcome.reason

    def by_speed(self, commit: str, threshold: float) -> tuple[Finding, str]:
        try:
            found = self.compare(commit, _ANY_MARGIN, threshold)
        except CellError as error:
            return "broken", error.reason
        speed = f"{found.ratio:.3f} times the speed of GOOD"
        if found.ratio_low < threshold < found.ratio_high:
            return "undecided", f"at {speed}, it is too near the middle to tell"
        return "bad" if found.ratio < threshold else "good", speed


def _slowdown(judge: _Judge, last: str, good: str, bad: str) -> float:
    """Gives the last commit's speed over the first's, and refuses ends that leave nothing to look for."""
    found = judge.compare(last, _SAME, None)
    if found.verdict == "slower":
        return found.ratio
    speed = f"{bad} passes the check, and has {found.ratio:.2f} times the speed of {good}"
    if found.verdict == "undecided":
        raise UserError(f"{speed}, which is undecided; name other ends, or give a longer --budget")
    raise UserError(f"{speed}, so there is nothing to look for")


def _search(judge: _Judge, commits: Sequence[str], good: str, bad: str) -> Culprit:
    if (first := judge.check(commits[0])).status != "ok":
        raise UserError(f"GOOD must work, but {good} is {first.status}: {first.reason}")
    if (last := judge.check(commits[-1])).status not in ("ok", "wrong"):
        raise UserError(f"BAD must build and run, but {bad} is {last.status}: {last.reason}")
    ratio = _slowdown(judge, commits[-1], good, bad) if last.status == "ok" else None

    def judged(commit: str) -> Finding:
        finding, why = judge.by_speed(commit, math.sqrt(ratio)) if ratio else judge.by_result(commit)
        print(f"{commit[:12]} is {finding if finding in ('good', 'bad') else 'skipped'}: {why}", file=sys.stderr)
        return finding

    candidates = narrow(commits, judged)
    return Culprit(
        kind="slower" if ratio else "wrong",
        commit=candidates[0] if len(candidates) == 1 else None,
        candidates=tuple(candidates),
        ratio=ratio,
        reason=last.reason,
    )


def bisect(
    runner: str,
    checkout: Checkout,
    good: str,
    bad: str,
    settings: Settings,
    budget_s: float,
    overrides: Overrides = NO_OVERRIDES,
) -> Culprit:
    """Looks for a wrong result if BAD is wrong, and else for the first speed that is nearer to BAD's than GOOD's."""
    commits = checkout.between(good, bad)
    judge = _Judge(f"{runner}@{checkout.path}", overrides, commits[0], settings, budget_s)
    try:
        culprit = _search(judge, commits, good, bad)
    except (UserError, CellError):
        judge.end()
        raise
    judge.end()
    return culprit
