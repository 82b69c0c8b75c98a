"""Checks a live runner against the reference, through the verbs that are timed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samestep.driver.session import Session
from samestep.errors import CellError
from samestep.plan.cells import Cell
from samestep.plan.manifests import Deviation
from samestep.reference import parity
from samestep.reference.model import Array, Weights
from samestep.reference.parity import Score, Trial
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


def _deviation(cell: Cell) -> Deviation | None:
    deviation = cell.program.setup.deviation if cell.program else None
    kinds = cell.problem.network.kinds
    if deviation is None or cell.problem.network.task not in deviation.tasks:
        return None
    return deviation if not deviation.layers or kinds & set(deviation.layers) else None


def _fault(cell: Cell, median: Score, limit: float, as_fp32: float) -> str:
    if math.isinf(median.value):
        return f"{median.worst} holds NaN or infinity"
    if median.value > limit:
        error = median.tensors[median.worst][0]
        return f"{median.worst} is off by {error:.2g} (relative): parity {median.value:.3g}, limit {limit:g}"
    if cell.problem.precision in ("bf16", "fp16") and as_fp32 <= parity.LIMIT:
        return f"it computed in fp32 (parity {as_fp32:.2g} by that standard), though asked for {cell.problem.precision}"
    return ""


class Tried(NamedTuple):
    score: Score
    as_fp32: Score  # by the standard of fp32, whatever the cell's precision
    times: list[float]
    too_exact: bool
    answer: Weights


def _is_too_exact(trial: Trial, answer: Sequence[Array]) -> bool:
    """Whether nearly every number is the exact one rounded once. Arithmetic in fp32 gets about half of them so."""
    start, change, got = (np.concatenate(x, axis=None) for x in (trial.start, trial.change, answer))
    moved = np.abs(change) > 16 * np.spacing(np.abs(start))
    exact = (start.astype(np.float64) + change).astype(np.float32)
    return bool(moved.sum() >= 100 and (got == exact)[moved].mean() > 0.9)


def run_trial(session: Session, task: Task, number: int) -> Tried:
    trial = task.trial(number)
    answer, times = task.answer_trial(session, trial, np.split(trial.batches, _CUTS[number]))
    score = trial.score(answer, task.calibration().least_unit)
    as_fp32 = score if task.problem.precision == "fp32" else trial.score(answer)
    return Tried(score, as_fp32, times, _is_too_exact(trial, answer), answer)


def _limit(cell: Cell) -> float:
    deviation = _deviation(cell)
    return max(deviation.limit, parity.LIMIT) if deviation else parity.LIMIT


def _run_trials(session: Session, task: Task, limit: float) -> list[Tried]:
    tried: list[Tried] = []
    try:
        for number in range(len(_CUTS)):
            tried.append(run_trial(session, task, number))
    except CellError as error:
        # A switch that screening missed can fail one trial, but a runner that then breaks down has no such excuse.
        best = min((trial.score for trial in tried), key=lambda score: score.value, default=None)
        if best is None or best.value <= limit:
            raise
        raise CellError("wrong", f"{_fault(session.cell, best, limit, math.inf)}; then {error.reason}") from None
    return tried


def _finite(value: float) -> float:
    return value if value < _HUGE else _HUGE


def check_parity(session: Session, task: Task, explain: bool = True, rate_is_right: bool = False) -> Checked:
    """Runs the trials. With `explain`, a wrong answer's fault also names its cause, if that is a known one."""
    cell, calibration = session.cell, task.calibration()
    limit, deviation = _limit(cell), _deviation(cell)
    tried = _run_trials(session, task, limit)
    scores = [trial.score for trial in tried]
    # One odd trial can be a switch that screening missed, but NaN is never rounding.
    median = next((score for score in scores if math.isinf(score.value)), parity.median_score(scores))
    fault = _fault(cell, median, limit, parity.median_score([trial.as_fp32 for trial in tried]).value)
    if explain and limit < median.value < math.inf and cell.problem.precision == "fp32":
        failed = {number: trial.answer for number, trial in enumerate(tried) if trial.score.value > limit}
        fault += f"; {task.diagnose(_CUTS, failed, rate_is_right)}"
    fault = fault or task.hidden_fault([trial.answer for trial in tried])
    tensors = {name: (_finite(error), _finite(score)) for name, (error, score) in median.tensors.items()}
    result = Parity(
        score=_finite(median.value),
        trials=tuple(_finite(score.value) for score in scores),
        tensor=median.worst,
        tensors=tensors if fault else {},
        limit=limit,
        deviation=scrub(deviation.reason) if deviation and median.value > parity.LIMIT else "",
        weak=f"it would pass {calibration.planted}" if calibration.planted_score <= limit else "",
        too_exact=all(trial.too_exact for trial in tried),
    )
    times = [seconds for trial in tried for seconds in trial.times]
    return Checked(result, times[0], sum(times), fault)


def verify(session: Session, task: Task, sample: Sample) -> None:
    """Raises `wrong` unless a timed slice was honest work, and the runner still passes the parity check."""
    task.verify(session, sample)
    if run_trial(session, task, 1).score.value <= _limit(session.cell):
        return
    if fault := check_parity(session, task).fault:
        raise CellError("wrong", f"it passed the check before it was timed, and fails it afterwards: {fault}")
