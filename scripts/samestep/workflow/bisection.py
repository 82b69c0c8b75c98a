"""Finds the commit that made a runner slower or wrong."""

import contextlib
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field

from samestep import paths
from samestep.errors import CellError, UserError
from samestep.files import digest, write_atomically
from samestep.plan.selection import find_machine, select_cells
from samestep.plan.settings import Settings
from samestep.schema import Frozen
from samestep.sources.revisions import Checkout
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


class _Progress(Frozen):
    """What a search has found so far. It is kept until the search ends, so that one that is interrupted carries on."""

    ratio: float | None  # None if BAD is wrong
    reason: str
    findings: dict[str, tuple[Finding, str]] = Field(default_factory=dict)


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
    def __init__(self, side: str, good: str, settings: Settings, budget: float) -> None:
        self._side, self._good, self._settings, self._budget = side, good, settings, budget

    def name(self, commit: str) -> str:
        return f"{self._side}#{commit[:12]}"

    def trouble(self, commit: str) -> CellError | None:
        try:
            check_side(self.name(commit), self._settings)
        except CellError as error:
            return error
        return None

    def begin(self, last: str, good: str, bad: str) -> _Progress:
        """Finds what is the matter with the last commit. `good` and `bad` are the user's names for the two ends."""
        if error := self.trouble(self._good):
            raise UserError(f"GOOD must work, but {good} is {error.status}: {error.reason}")
        if error := self.trouble(last):
            if error.status != "wrong":
                raise UserError(f"BAD must build and run, but {bad} is {error.status}: {error.reason}")
            return _Progress(ratio=None, reason=error.reason)
        found = run_comparison(self.name(self._good), self.name(last), self._settings, self._budget, _SAME, None)
        if found.verdict != "slower":
            speed = f"{bad} passes the check, and has {found.ratio:.2f} times the speed of {good}"
            if found.verdict == "undecided":
                raise UserError(f"{speed}, which is within the noise; name other ends, or give a longer --budget")
            raise UserError(f"{speed}, so there is nothing to look for")
        return _Progress(ratio=found.ratio, reason="")

    def by_result(self, commit: str) -> tuple[Finding, str]:
        if not (error := self.trouble(commit)):
            return "good", "it passes the check"
        return "bad" if error.status == "wrong" else "broken", error.reason

    def by_speed(self, commit: str, threshold: float) -> tuple[Finding, str]:
        sides = self.name(self._good), self.name(commit)
        try:
            check_side(self.name(commit), self._settings)
            found = run_comparison(*sides, self._settings, self._budget, _ANY_MARGIN, threshold)
        except CellError as error:
            return "broken", error.reason
        speed = f"{found.ratio:.3f} times the speed of GOOD"
        if found.ratio_low < threshold < found.ratio_high:
            return "undecided", f"at {speed}, it is too near the middle to tell"
        return "bad" if found.ratio < threshold else "good", speed


def _progress_path(ends: Sequence[str], settings: Settings, budget: float) -> Path:
    """Its name changes with all that decides the findings."""
    machine = find_machine(settings)
    recipes = [cell.recipe for cell in select_cells(settings.replace(runners=ends), machine)]
    return paths.STATE / "bisections" / f"{digest(recipes, machine.label, budget)}.json"


def _read_progress(path: Path) -> _Progress | None:
    with contextlib.suppress(OSError, ValueError):
        progress = _Progress.model_validate_json(path.read_bytes())
        print("Carrying on with the search that was interrupted.", file=sys.stderr)
        return progress
    return None


def bisect(runner: str, checkout: Checkout, good: str, bad: str, settings: Settings, budget: float) -> Culprit:
    """Looks for a wrong result if BAD is wrong, and else for the first speed that is nearer to BAD's than GOOD's."""
    commits = checkout.between(good, bad)
    judge = _Judge(f"{runner}@{checkout.path}", commits[0], settings, budget)
    path = _progress_path([judge.name(commits[0]), judge.name(commits[-1])], settings, budget)
    progress = _read_progress(path) or judge.begin(commits[-1], good, bad)
    ratio, findings = progress.ratio, progress.findings

    def judged(commit: str) -> Finding:
        if commit not in findings:
            write_atomically(path, progress.model_dump_json())
            findings[commit] = judge.by_speed(commit, math.sqrt(ratio)) if ratio else judge.by_result(commit)
        finding, why = findings[commit]
        print(f"{commit[:12]} is {finding if finding in ('good', 'bad') else 'skipped'}: {why}", file=sys.stderr)
        return finding

    candidates = narrow(commits, judged)
    path.unlink(missing_ok=True)
    return Culprit(
        kind="slower" if ratio else "wrong",
        commit=candidates[0] if len(candidates) == 1 else None,
        candidates=tuple(candidates),
        ratio=ratio,
        reason=progress.reason,
    )
