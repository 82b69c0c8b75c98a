"""Checks a live runner against the reference, through the verbs that are timed. See docs/parity.md."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samestep.driver.session import Session
from samestep.errors import CellError
from samestep.measure import inquiry
from samestep.plan.cells import Cell
from samestep.plan.manifests import Deviation
from samestep.reference import parity
from samestep.reference.scores import Attempt, Score, median_score
from samestep.store.privacy import scrub
from samestep.store.rounds import Parity
from samestep.tasks.task import Sample, Task

# Where each trial is cut into two requests. Two of the three show whether momentum survives from one to the next.
_CUTS: tuple[list[int], ...] = ([1], [], [2])
_HUGE = 1e30  # stands for the score of NaN, which JSON cannot hold


@dataclass(frozen=True)
class Checked:
    parity: Parity
    first_step_s: float
    seconds: float
    fault: str  # empty if it passed
    attempts: list[Attempt]


class _Verdict(NamedTuple):
    fault: str = ""
    by_tensor: Score | None = None  # the score that shows the fault best
    rounding: str = ""  # what showed that a score over the limit is rounding


def _deviation(cell: Cell) -> Deviation | None:
    deviation = cell.program.setup.deviation if cell.program else None
    return deviation if deviation and deviation.concerns(cell.problem.network) else None


def _limit(cell: Cell) -> float:
    deviation = _deviation(cell)
    return max(deviation.limit, parity.LIMIT) if deviation else parity.LIMIT


def _how_far_off(score: Score, limit: float) -> str:
    if math.isinf(score.value):
        return f"{score.worst} holds NaN or infinity"
    return f"{score.worst} is off by {score.error:.2g} (relative): parity {score.value:.3g}, limit {limit:g}"


def _is_too_exact(attempt: Attempt) -> bool:
    """Whether nearly every number is the exact one rounded once. Arithmetic in fp32 gets about half of them so."""
    trial = attempt.trial
    start, change, got = (np.concatenate(x, axis=None) for x in (trial.start, trial.change, attempt.answer))
    moved = np.abs(change) > 16 * np.spacing(np.abs(start))
    exact = (start.astype(np.float64) + change).astype(np.float32)
    return bool(moved.sum() >= 100 and (got == exact)[moved].mean() > 0.9)


def _attempt(session: Session, task: Task, number: int) -> Attempt:
    return task.attempt(session, task.trial(number), _CUTS[number], task.calibration().least_unit)


def _attempts(session: Session, task: Task) -> list[Attempt]:
    attempts: list[Attempt] = []
    try:
        for number in range(parity.TRIALS):
            attempts.append(_attempt(session, task, number))
    except CellError as error:
        limit = _limit(session.cell)
        best = min(attempts, key=lambda attempt: attempt.score.value, default=None)
        if not best or best.score.value <= limit or inquiry.may_be_rounding(task, best):
            raise
        raise CellError("wrong", f"{_how_far_off(best.score, limit)}; then {error.reason}") from None
    return attempts


def _typical(attempts: Sequence[Attempt]) -> Attempt:
    """Gives the median attempt, since one odd trial can be a switch that screening missed. NaN is never that."""
    in_order = sorted(attempts, key=lambda attempt: attempt.score.value)
    return in_order[-1] if math.isinf(in_order[-1].score.value) else in_order[len(in_order) // 2]


@dataclass(frozen=True)
class _Judge:
    task: Task
    explain: bool
    rate_is_right: bool

    def within_the_limit(self, attempts: Sequence[Attempt]) -> _Verdict:
        precision = self.task.problem.precision
        if precision in ("bf16", "fp16"):
            as_fp32 = median_score([attempt.trial.score(attempt.answer) for attempt in attempts]).value
            if as_fp32 <= parity.LIMIT:
                return _Verdict(
                    f"it computed in fp32 (parity {as_fp32:.2g} by that standard), though asked for {precision}"
                )
        return _Verdict(self.task.hidden_fault([attempt.answer for attempt in attempts]))

    def wrong(self, session: Session, attempts: Sequence[Attempt], unit: float, *evidence: str) -> _Verdict:
        """Adds to the evidence of a fault where in the network it lies, and its cause if that is a known one."""
        typical, problem = _typical(attempts), session.cell.problem
        layer, by_tensor, cause = "", None, ""
        if self.explain:
            with contextlib.suppress(CellError):  # the verdict stands without it
                layer, by_tensor = self.task.locate(session, typical.trial)
        if self.explain and problem.precision == "fp32" and math.isfinite(typical.score.value):
            cause = self.task.diagnose(problem.network, attempts, unit, self.rate_is_right)
        return _Verdict("; ".join(filter(None, (*evidence, layer, cause))), by_tensor)

    def in_the_timed_process(self, session: Session, attempts: Sequence[Attempt], accusation: str) -> _Verdict:
        """Looks for a fault that is large enough to show through flipped switches."""
        typical = _typical(attempts)
        if typical.score.error > inquiry.VISIBLE:
            result = inquiry.conduct(session, self.task, inquiry.in_the_timed_process(self.task, typical.trial))
            if result.fault:
                return self.wrong(session, attempts, self.task.calibration().least_unit, accusation, result.fault)
        return _Verdict()

    def inquire(self, session: Session, attempts: Sequence[Attempt], accusation: str) -> _Verdict:
        """Clears a runner only if every experiment does."""
        assert session.cell.program
        cleared, doubts = [], []
        for repeats in self.task.experiments(_typical(attempts).trial, session.cell.program.setup.layers):
            experiment = inquiry.in_a_second_process(self.task, repeats)
            try:
                with session.another(repeats) as second:
                    result = inquiry.conduct(second, self.task, experiment)
                    if result.fault:
                        return self.wrong(second, result.attempts, experiment.unit, accusation, result.fault)
                    cleared.append(f"{result.best:.2g} in {repeats.name}")
            except CellError as error:
                doubts.append(f"it may be rounding, but {repeats.name} could not be run: {error.reason}")
        if (verdict := self.in_the_timed_process(session, attempts, accusation)).fault:
            return verdict
        if doubts:
            raise CellError("failed", f"{accusation}; {doubts[0]}")
        return _Verdict(rounding=f"it scores {' and '.join(cleared)}, with no error that repeats")


def _finite(value: float) -> float:
    return value if value < _HUGE else _HUGE


def check_parity(
    session: Session, task: Task, explain: bool = True, rate_is_right: bool = False, rounding: str = ""
) -> Checked:
    """Runs the trials, and starts an inquiry if their score is over the limit.

    With `explain`, a fault also names its layer and its cause. `rounding` is what an earlier inquiry into this cell
    found, which is then not repeated.
    """
    cell, calibration, judge = session.cell, task.calibration(), _Judge(task, explain, rate_is_right)
    assert cell.program
    limit, deviation, attempts = _limit(cell), _deviation(cell), _attempts(session, task)
    score = (typical := _typical(attempts)).score
    if score.value <= limit:
        verdict = judge.within_the_limit(attempts)
    elif not inquiry.may_be_rounding(task, typical):
        verdict = judge.wrong(session, attempts, calibration.least_unit, _how_far_off(score, limit))
    elif rounding:
        verdict = _Verdict(rounding=rounding)
    else:
        verdict = judge.inquire(session, attempts, _how_far_off(score, limit))
    tensors = (verdict.by_tensor or score).tensors if verdict.fault else {}
    sources = cell.program.setup.conventions
    result = Parity(
        score=_finite(score.value),
        trials=tuple(_finite(attempt.score.value) for attempt in attempts),
        tensor=score.worst,
        tensors={name: (_finite(error), _finite(own)) for name, (error, own) in tensors.items()},
        limit=limit,
        rounding=verdict.rounding,
        conventions={name: scrub(sources[name]) for name in task.problem.network.conventions},
        deviation=scrub(deviation.reason) if deviation and score.value > parity.LIMIT else "",
        weak=f"it would pass {calibration.planted}" if calibration.planted_score <= limit else "",
        distinct=task.problem.batch // task.problem.copies if task.problem.copies > 1 else None,
        too_exact=all(map(_is_too_exact, attempts)),
    )
    times = [seconds for attempt in attempts for seconds in attempt.times]
    return Checked(result, times[0], sum(times), verdict.fault, attempts)


def verify(session: Session, task: Task, sample: Sample, before: Parity) -> None:
    """Raises `wrong` unless a timed slice was honest work, and the runner does as well in the trials as before."""
    task.verify(session, sample)
    if _attempt(session, task, 1).score.value <= max(before.limit, before.trials[1]):
        return
    attempts = _attempts(session, task)
    typical = _typical(attempts)
    if typical.score.value <= max(before.limit, before.score):
        return
    judge, accusation = _Judge(task, explain=True, rate_is_right=False), _how_far_off(typical.score, before.limit)
    # A second process could not show what has become of this one.
    if before.rounding and inquiry.may_be_rounding(task, typical):
        verdict = judge.in_the_timed_process(session, attempts, accusation)
    else:
        verdict = judge.wrong(session, attempts, task.calibration().least_unit, accusation)
    if verdict.fault:
        raise CellError("wrong", f"it passed the check before it was timed, and fails it afterwards: {verdict.fault}")
